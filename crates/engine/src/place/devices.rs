//! A runtime's devices, and the threads that wait on them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::closures::ClosureQueue;
use super::queue::DeviceQueue;
use super::streams::Streams;
use super::{ending, on_device};
use crate::coherence::{Attachment, Memories, Memory};
use crate::config::Settings;
use crate::device::DeviceInfo;
use crate::error::{ErrorKind, warn};
use crate::failure::Failure;
use crate::policy::{self, HOST, Policy, Scheduler, Worker};
use crate::sync::lock;

/// The long tasks that the policy gives a device at once, and the threads that queue them: one
/// fetches or compiles while another launches.
const DEPTH: usize = 2;
/// A device that fails this many tasks in a row gets no more that can run elsewhere.
const MOST_FAILURES: u32 = 3;
/// Policies tell memories apart by one bit each.
const MOST_DEVICES: usize = 63;
/// About what it takes to start a GPU. Each waits until as much work could have used it.
const START_NANOS: u64 = 250_000_000;
/// How long a driver may keep work back while nothing waits for it.
const FLUSH_DELAY: Duration = Duration::from_millis(1);

/// The devices that a runtime may use.
pub struct DeviceSet {
    pub(crate) memories: Arc<Memories>,
    pub(super) scheduler: Scheduler,
    pub(super) threads: usize,
    states: Box<[DeviceState]>,
    /// Fetches ahead for the host, and keeps the policies' alarms.
    host_copies: Arc<ClosureQueue>,
    handles: Mutex<Vec<JoinHandle<()>>>,
    pub(super) new_policy: fn(Scheduler, &[Worker]) -> Box<dyn Policy>,
}

/// One device's queues and health.
pub(super) struct DeviceState {
    pub(super) tasks: Arc<ClosureQueue>,
    /// Prefetches.
    copies: Arc<ClosureQueue>,
    pub(super) streams: Mutex<Streams>,
    pub(super) queue: Arc<DeviceQueue>,
    will_flush: Arc<AtomicBool>,
    /// The nanoseconds of work that it could have had before it started.
    paid: AtomicU64,
    /// In a row.
    failures: AtomicU32,
    /// The codes that will not build for it.
    pub(super) unbuildable: Mutex<HashSet<u64>>,
    /// When its latest task ended, in the trace.
    free_since: Mutex<Instant>,
}

impl DeviceSet {
    /// Devices that were asked for by their kind start now, and are left out if they fail to. Any
    /// other starts with its first task.
    pub(crate) fn new(settings: &Settings, attachments: Vec<Attachment>) -> Self {
        let (host_copies, mut handles) = (Arc::<ClosureQueue>::default(), Vec::new());
        let (mut memories, mut states) = (Vec::new(), Vec::new());
        for attachment in attachments.into_iter().take(MOST_DEVICES) {
            let (state, device) = (DeviceState::new(&attachment), attachment.device.clone());
            let starts_now = settings.devices.is_some() && attachment.is_own;
            let (queue, limit) = (state.queue.clone(), settings.device_memory.unwrap_or(!0));
            let memory = Memory::new(attachment, limit, move || queue.want_oldest());
            let started = starts_now.then(|| memory.start()).transpose();
            let running = started.map_err(|why| why.to_string()).and_then(|_| {
                let for_host = states.is_empty().then_some(&host_copies);
                state.spawn(device.info(), states.len() + 1, for_host, &mut handles)
            });
            match running {
                Ok(()) => {
                    memories.push(memory);
                    states.push(state);
                }
                Err(why) => {
                    warn_left_out(device.info(), why);
                    state.close();
                }
            }
        }
        Self {
            memories: Arc::new(Memories::new(memories)),
            scheduler: settings.scheduler,
            threads: settings.threads,
            states: states.into(),
            host_copies,
            handles: Mutex::new(handles),
            new_policy: policy::new,
        }
    }

    /// Whether the device that has `memory` takes tasks that do not name it.
    pub fn is_own(&self, memory: usize) -> bool {
        self.memories.memory(memory).is_own()
    }

    /// Each device with the number of its memory.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = (usize, &DeviceInfo)> {
        (0..self.states.len()).map(|index| (index + 1, self.info(index + 1)))
    }

    /// The device that has `memory`.
    pub fn info(&self, memory: usize) -> &DeviceInfo {
        self.memories.device(memory).info()
    }

    /// As policies see them: one for each of the host's threads, and then the devices.
    pub(super) fn workers(&self) -> Vec<Worker> {
        let host = (0..self.threads).map(|_| (HOST, 1));
        let all = host.chain(self.devices().map(|(memory, _)| (memory, DEPTH)));
        all.map(|(memory, depth)| Worker { memory, depth })
            .collect()
    }

    pub(super) fn memory_of(&self, worker: usize) -> usize {
        (worker + 1).saturating_sub(self.threads)
    }

    pub(super) fn state(&self, memory: usize) -> &DeviceState {
        &self.states[memory - 1]
    }

    /// For moving data to `memory` off the workers.
    pub(crate) fn copies(&self, memory: usize) -> &ClosureQueue {
        match memory {
            HOST => &self.host_copies,
            _ => &self.state(memory).copies,
        }
    }

    /// Whether `memory` gets tasks that could run elsewhere.
    pub(super) fn is_in_use(&self, memory: usize) -> bool {
        memory == HOST || !(self.is_left_out(memory) || self.is_dormant(memory))
    }

    fn is_left_out(&self, memory: usize) -> bool {
        self.state(memory).failures.load(Relaxed) >= MOST_FAILURES
    }

    /// Whether it is a device's that has not started, and is not yet worth starting.
    pub(super) fn is_dormant(&self, memory: usize) -> bool {
        memory != HOST
            && !self.memories.memory(memory).has_started()
            && self.state(memory).paid.load(Relaxed) < START_NANOS
    }

    /// Counts work that a dormant device could have had.
    pub(super) fn pay_for(&self, memory: usize, seconds: f64) {
        let nanos = ((seconds * 1e9) as u64).min(START_NANOS);
        self.state(memory).paid.fetch_add(nanos, Relaxed);
    }

    /// Does nothing if it has started.
    pub(super) fn start_device(&self, memory: usize) -> Result<(), Failure> {
        let (state, started) = (self.state(memory), self.memories.memory(memory).start());
        started.map(drop).inspect_err(|why| {
            state.paid.store(START_NANOS, Relaxed);
            if state.failures.swap(MOST_FAILURES, Relaxed) < MOST_FAILURES {
                warn_left_out(self.info(memory), why);
            }
        })
    }

    /// Counts `failure` against the device, if that is at fault.
    pub(super) fn blame(&self, memory: usize, failure: &Failure) {
        if failure.kind() == ErrorKind::Device
            && self.state(memory).failures.fetch_add(1, Relaxed) + 1 == MOST_FAILURES
        {
            let device = self.info(memory);
            warn(format_args!(
                "{device} is left out after {MOST_FAILURES} failures in a row; its last task \
                 failed: {failure}"
            ));
        }
    }

    pub(super) fn succeeded(&self, memory: usize) {
        let failures = &self.state(memory).failures;
        if (1..MOST_FAILURES).contains(&failures.load(Relaxed)) {
            failures.store(0, Relaxed);
        }
    }

    /// Makes sure that what has been queued starts, although nothing may wait for it.
    pub(super) fn flush_soon(&self, memory: usize) {
        let (state, device) = (self.state(memory), self.memories.device(memory));
        if device.keeps_work_back() && !state.will_flush.swap(true, Relaxed) {
            let (will_flush, device) = (state.will_flush.clone(), device.clone());
            state.copies.push_at(Instant::now() + FLUSH_DELAY, move || {
                will_flush.store(false, Relaxed);
                device.flush();
            });
        }
    }

    /// Waits for what cancelled flows have queued, which nothing can stop.
    pub(crate) fn wait_for_cancelled(&self) {
        for state in &self.states {
            // Whoever locks them later sees the cancellation, and queues nothing.
            drop(lock(&state.streams));
            state.queue.wait_for_cancelled();
        }
    }

    /// Ends the threads. No flow is open by now.
    pub(crate) fn stop(&self) {
        self.host_copies.close();
        self.states.iter().for_each(DeviceState::close);
        for thread in std::mem::take(&mut *lock(&self.handles)) {
            // The hook has already printed a panic. No thread can wait for itself.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

impl DeviceState {
    fn new(attachment: &Attachment) -> Self {
        Self {
            tasks: Arc::new(ClosureQueue::busy()),
            copies: Arc::default(),
            streams: Mutex::default(),
            queue: Arc::new(DeviceQueue::new(attachment.device.clone())),
            will_flush: Arc::default(),
            paid: AtomicU64::new(0),
            failures: AtomicU32::new(0),
            unbuildable: Mutex::default(),
            free_since: Mutex::new(Instant::now()),
        }
    }

    /// When a task ran, if it started as soon as it was queued and the one before it had ended.
    pub(super) fn place_in_time(&self, queued: Instant, spent: Duration) -> Range<Instant> {
        let mut free_since = lock(&self.free_since);
        let start = queued.max(*free_since);
        *free_since = Instant::now().min(start + spent);
        start..*free_since
    }

    /// Starts the device's threads, and one more for the host's copies if it is given their queue.
    fn spawn(
        &self,
        device: &DeviceInfo,
        memory: usize,
        for_host: Option<&Arc<ClosureQueue>>,
        handles: &mut Vec<JoinHandle<()>>,
    ) -> Result<(), String> {
        let mut spawn = |life: Box<dyn FnOnce() + Send>| {
            let thread = thread::Builder::new()
                .name(format!("anabranch-{}", device.kind))
                .stack_size(crate::stack::BYTES);
            let spawned = thread.spawn(life).map(|thread| handles.push(thread));
            spawned.map_err(|error| format!("cannot start a thread: {error}"))
        };
        let queue = self.queue.clone();
        spawn(Box::new(move || ending::run(&queue, memory)))?;
        let queues = [&self.tasks; DEPTH].into_iter().chain([&self.copies]);
        queues.chain(for_host).cloned().try_for_each(|queue| {
            spawn(Box::new(move || {
                queue.run();
                on_device::unbind_thread();
            }))
        })
    }

    fn close(&self) {
        self.tasks.close();
        self.copies.close();
        self.queue.close();
    }
}

fn warn_left_out(device: &DeviceInfo, why: impl std::fmt::Display) {
    warn(format_args!(
        "{device} ({}) is left out: {why}",
        device.name
    ));
}
