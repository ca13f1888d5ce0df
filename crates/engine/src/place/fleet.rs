//! A runtime's devices, and the threads that wait on them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::desk::Desk;
use crate::coherence::{Attachment, Memories};
use crate::config::Settings;
use crate::device::DeviceInfo;
use crate::error::warn;
use crate::policy::{self, HOST, Policy, Scheduler, Worker};
use crate::sync::lock;

/// The tasks that a device holds, each on a thread: one fetches while another computes.
const DEPTH: usize = 2;
/// A device that fails this many tasks in a row gets no more that can run elsewhere.
const STRIKES: u32 = 3;
/// Policies tell memories apart by one bit each.
const MOST_DEVICES: usize = 63;

/// The devices that started.
pub struct Fleet {
    pub(crate) memories: Arc<Memories>,
    pub(super) scheduler: Scheduler,
    pub(super) threads: usize,
    posts: Box<[Post]>,
    /// Fetches ahead for the host, and keeps the policies' alarms.
    host_courier: Arc<Desk>,
    /// Each memory with the codes that will not build for it.
    unbuildable: Mutex<HashSet<(usize, u64)>>,
    crew: Mutex<Vec<JoinHandle<()>>>,
    pub(super) new_policy: fn(Scheduler, &[Worker]) -> Box<dyn Policy>,
}

pub(super) struct Post {
    pub(super) tasks: Arc<Desk>,
    courier: Arc<Desk>,
    strikes: AtomicU32,
    /// When its latest kernel ended.
    free_since: Mutex<Instant>,
}

impl Fleet {
    /// Starts `attachments`, and warns of those that fail.
    pub(crate) fn start(settings: &Settings, attachments: Vec<Attachment>) -> Self {
        let (host_courier, mut crew) = (Arc::<Desk>::default(), Vec::new());
        let (mut started, mut posts) = (Vec::new(), Vec::new());
        for attachment in attachments.into_iter().take(MOST_DEVICES) {
            let (post, info) = (Post::new(), attachment.device.info());
            let desks = [&post.tasks; DEPTH].into_iter().chain([&post.courier]);
            let mut desks = desks.chain(started.is_empty().then_some(&host_courier));
            let capacity = attachment.device.start().map_err(|e| e.to_string());
            let staffed = capacity.and_then(|capacity| {
                let staff = |desk| serve(desk, info).map(|thread| crew.push(thread));
                desks.try_for_each(staff).map(|()| capacity)
            });
            drop(desks);
            match staffed {
                Ok(mut capacity) => {
                    capacity.free = (capacity.free).min(settings.device_memory.unwrap_or(!0));
                    started.push((attachment, capacity));
                    posts.push(post);
                }
                Err(why) => {
                    warn(format_args!("{info} ({}) is left out: {why}", info.name));
                    post.close();
                }
            }
        }
        Self {
            memories: Arc::new(Memories::new(started)),
            scheduler: settings.scheduler,
            threads: settings.threads,
            posts: posts.into(),
            host_courier,
            unbuildable: Mutex::default(),
            crew: Mutex::new(crew),
            new_policy: policy::new,
        }
    }

    /// Each device with the number of its memory.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = (usize, &DeviceInfo)> {
        (0..self.posts.len()).map(|index| (index + 1, self.info(index + 1)))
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

    pub(super) fn post(&self, memory: usize) -> &Post {
        &self.posts[memory - 1]
    }

    pub(super) fn courier(&self, memory: usize) -> &Desk {
        match memory {
            HOST => &self.host_courier,
            _ => &self.post(memory).courier,
        }
    }

    /// Has `errand`, which moves data to `memory`, done off the workers.
    pub(crate) fn send_courier(&self, memory: usize, errand: impl FnOnce() + Send + 'static) {
        self.courier(memory).post(errand);
    }

    pub(super) fn is_left_out(&self, memory: usize) -> bool {
        memory != HOST && self.post(memory).strikes.load(Relaxed) >= STRIKES
    }

    pub(super) fn strike(&self, memory: usize, why: &str) {
        if self.post(memory).strikes.fetch_add(1, Relaxed) + 1 == STRIKES {
            let device = self.info(memory);
            warn(format_args!(
                "{device} is left out after {STRIKES} failures in a row; its last task {why}"
            ));
        }
    }

    pub(super) fn succeeded(&self, memory: usize) {
        if !self.is_left_out(memory) {
            self.post(memory).strikes.store(0, Relaxed);
        }
    }

    pub(super) fn is_unbuildable(&self, memory: usize, code: u64) -> bool {
        lock(&self.unbuildable).contains(&(memory, code))
    }

    /// True the first time.
    pub(super) fn mark_unbuildable(&self, memory: usize, code: u64) -> bool {
        lock(&self.unbuildable).insert((memory, code))
    }

    /// Ends the threads. No flow is open by now.
    pub(crate) fn dismiss(&self) {
        self.host_courier.close();
        self.posts.iter().for_each(Post::close);
        for thread in std::mem::take(&mut *lock(&self.crew)) {
            // The hook has already printed a panic. No thread can wait for itself.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

impl Post {
    fn new() -> Self {
        Self {
            tasks: Arc::default(),
            courier: Arc::default(),
            strikes: AtomicU32::new(0),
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
        self.courier.close();
    }
}

fn serve(desk: &Arc<Desk>, device: &DeviceInfo) -> Result<JoinHandle<()>, String> {
    let desk = desk.clone();
    let thread = thread::Builder::new()
        .name(format!("anabranch-{}", device.kind))
        .stack_size(crate::stack::BYTES);
    (thread.spawn(move || desk.serve())).map_err(|error| format!("cannot start a thread: {error}"))
}
