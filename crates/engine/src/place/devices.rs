//! A runtime's devices, and the threads that wait on them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::closures::ClosureQueue;
use crate::coherence::{Attachment, Memories, Memory};
use crate::config::Settings;
use crate::device::DeviceInfo;
use crate::error::warn;
use crate::policy::{self, HOST, Policy, Scheduler, Worker};
use crate::sync::lock;

/// The tasks that a device holds, each on a thread: one fetches while another computes.
const DEPTH: usize = 2;
/// A device that fails this many tasks in a row gets no more that can run elsewhere.
const MOST_FAILURES: u32 = 3;
/// Policies tell memories apart by one bit each.
const MOST_DEVICES: usize = 63;

/// The devices that started.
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
    /// In a row.
    failures: AtomicU32,
    /// The codes that will not build for it.
    pub(super) unbuildable: Mutex<HashSet<u64>>,
    /// When its latest kernel ended.
    free_since: Mutex<Instant>,
}

impl DeviceSet {
    /// Starts `attachments`, and warns of those that fail.
    pub(crate) fn start(settings: &Settings, attachments: Vec<Attachment>) -> Self {
        let (host_copies, mut handles) = (Arc::<ClosureQueue>::default(), Vec::new());
        let (mut started, mut states) = (Vec::new(), Vec::new());
        for attachment in attachments.into_iter().take(MOST_DEVICES) {
            let (state, info) = (DeviceState::new(), attachment.device.info());
            let queues = [&state.tasks; DEPTH].into_iter().chain([&state.copies]);
            let mut queues = queues.chain(started.is_empty().then_some(&host_copies));
            let capacity = attachment.device.start().map_err(|e| e.to_string());
            let running = capacity.and_then(|capacity| {
                let spawn = |queue| spawn_thread(queue, info).map(|thread| handles.push(thread));
                queues.try_for_each(spawn).map(|()| capacity)
            });
            drop(queues);
            match running {
                Ok(mut capacity) => {
                    capacity.free = (capacity.free).min(settings.device_memory.unwrap_or(!0));
                    started.push(Memory::new(attachment, capacity));
                    states.push(state);
                }
                Err(why) => {
                    warn(format_args!("{info} ({}) is left out: {why}", info.name));
                    state.close();
                }
            }
        }
        Self {
            memories: Arc::new(Memories::new(started)),
            scheduler: settings.scheduler,
            threads: settings.threads,
            states: states.into(),
            host_copies,
            handles: Mutex::new(handles),
            new_policy: policy::new,
        }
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

    pub(super) fn is_left_out(&self, memory: usize) -> bool {
        memory != HOST && self.state(memory).failures.load(Relaxed) >= MOST_FAILURES
    }

    pub(super) fn failed(&self, memory: usize, why: &str) {
        if self.state(memory).failures.fetch_add(1, Relaxed) + 1 == MOST_FAILURES {
            let device = self.info(memory);
            warn(format_args!(
                "{device} is left out after {MOST_FAILURES} failures in a row; its last task {why}"
            ));
        }
    }

    pub(super) fn succeeded(&self, memory: usize) {
        if !self.is_left_out(memory) {
            self.state(memory).failures.store(0, Relaxed);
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
    fn new() -> Self {
        Self {
            tasks: Arc::default(),
            copies: Arc::default(),
            failures: AtomicU32::new(0),
            unbuildable: Mutex::default(),
            free_since: Mutex::new(Instant::now()),
        }
    }

    /// The time for which a kernel that has just ended had the device. Launching and waking up are
    /// part of it, and waiting behind another kernel is not.
    pub(super) fn occupancy(&self, queued: Instant) -> Range<Instant> {
        let mut free_since = lock(&self.free_since);
        let now = Instant::now();
        queued.max(std::mem::replace(&mut *free_since, now))..now
    }

    fn close(&self) {
        self.tasks.close();
        self.copies.close();
    }
}

fn spawn_thread(queue: &Arc<ClosureQueue>, device: &DeviceInfo) -> Result<JoinHandle<()>, String> {
    let queue = queue.clone();
    let thread = thread::Builder::new()
        .name(format!("anabranch-{}", device.kind))
        .stack_size(crate::stack::BYTES);
    (thread.spawn(move || queue.run())).map_err(|error| format!("cannot start a thread: {error}"))
}
