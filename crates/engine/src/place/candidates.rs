//! The ways in which calls of one shape can run.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::DeviceSet;
use crate::origin::Name;
use crate::policy::HOST;

/// A task this short gains nothing from a device or a scheduler, and timing it costs too much.
const SHORT_SECONDS: f64 = 5e-6;
/// One short task in this many is still placed and timed, in case things have changed.
const SHORT_SAMPLED: u32 = 64;

/// Of the tasks that a candidate queues on a device, the first few are timed, and then one in so many.
const FIRST_TIMED: u32 = 3;
const QUEUED_SAMPLED: u32 = 64;

/// What is known of one candidate's time, in seconds. By default it learns nothing.
pub trait Costs: Send + Sync {
    /// If there is anything to go by.
    fn predict(&self) -> Option<f64>;

    /// Whether it is worth a measurement, although a rival is predicted to take `best`.
    fn should_try(&self, _best: Option<f64>) -> bool {
        false
    }

    /// A task was sent here to measure it.
    fn trying(&self) {}

    /// A task went to a rival, which is predicted to take `best`.
    fn passed_over(&self, _best: f64) {}

    /// Learns from a run. A time that is not a number only ends a trial.
    fn record(&self, _seconds: f64) {}
}

/// The costs of a task that only follows, which no policy is asked about.
struct Short;

impl Costs for Short {
    fn predict(&self) -> Option<f64> {
        Some(SHORT_SECONDS)
    }
}

/// One variant in one memory.
pub struct Candidate {
    /// [`HOST`], or one more than the device's index.
    pub memory: usize,
    /// What the task's work knows it by.
    pub variant: usize,
    /// For traces.
    pub name: Name,
    /// Identifies its code, so that what will not build for a device is tried once.
    pub code: u64,
    /// Its model.
    pub costs: Arc<dyn Costs>,
}

/// Candidates in order of preference, for the tasks that share their costs.
pub struct Candidates {
    pub(super) id: u64,
    pub(super) list: Box<[Candidate]>,
    /// For each candidate, whether it has proved unable to run these tasks.
    pub(super) unfit: Box<[AtomicBool]>,
    /// For each candidate, how many tasks it has queued on its device.
    queued: Box<[AtomicU32]>,
    /// The device's memory, if all are in one. No policy is asked about such tasks.
    pub(super) only_device: Option<usize>,
    /// Whether its tasks go to a device only behind predecessors that are queued there, and
    /// otherwise run on the host. No policy is asked about these either.
    pub(super) only_follows: bool,
    follower: OnceLock<Arc<Self>>,
    short_calls: AtomicU32,
}

impl Candidates {
    /// There is at least one candidate.
    pub fn new(candidates: Vec<Candidate>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        assert!(!candidates.is_empty(), "there is a candidate");
        let first = candidates[0].memory;
        let is_only = first != HOST && candidates.iter().all(|c| c.memory == first);
        Self {
            queued: candidates.iter().map(|_| AtomicU32::new(0)).collect(),
            only_device: is_only.then_some(first),
            only_follows: false,
            follower: OnceLock::new(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            unfit: candidates.iter().map(|_| AtomicBool::new(false)).collect(),
            list: candidates.into(),
            short_calls: AtomicU32::new(0),
        }
    }

    /// Those of a short task that finishes the work of one of these: on its device if it can be queued
    /// behind it, and otherwise on the host. There are none while these would get no device.
    pub fn follower<'d>(&self, devices: impl Fn() -> &'d DeviceSet) -> Option<Arc<Self>> {
        let on_devices = || self.list.iter().filter(|c| c.memory != HOST);
        let has_host = self.list.iter().any(|c| c.memory == HOST);
        let leader = on_devices().find(|c| !has_host || devices().is_in_use(c.memory))?;
        let make = || {
            let mut memories = Vec::from_iter(on_devices().map(|c| c.memory).chain([HOST]));
            memories.sort_unstable();
            memories.dedup();
            let candidate = |memory| Candidate {
                memory,
                variant: 0,
                name: Name::Static(if memory == HOST { "function" } else { "kernel" }),
                code: !leader.code,
                costs: Arc::new(Short),
            };
            Arc::new(Self {
                only_follows: true,
                ..Self::new(memories.into_iter().map(candidate).collect())
            })
        };
        Some(self.follower.get_or_init(make).clone())
    }

    /// The variant for the next task to run as an ordinary one, if that is known to be short.
    pub fn shortcut(&self) -> Option<usize> {
        let on_host = || self.list.iter().filter(|c| c.memory == HOST);
        let predicted = on_host().filter_map(|c| Some((c, c.costs.predict()?)));
        let (best, seconds) = predicted.min_by(|a, b| a.1.total_cmp(&b.1))?;
        let is_rival = |c: &&Candidate| !std::ptr::eq(*c, best);
        let settled = seconds < SHORT_SECONDS
            && !(on_host().filter(is_rival)).any(|rival| rival.costs.should_try(Some(seconds)));
        let sampled = || (self.short_calls.fetch_add(1, Relaxed) + 1).is_multiple_of(SHORT_SAMPLED);
        (settled && !sampled()).then_some(best.variant)
    }

    pub(super) fn has_queued(&self, index: usize) -> bool {
        self.queued[index].load(Relaxed) > 0
    }

    /// Whether the next task that this candidate queues is due to be timed.
    pub(super) fn is_sampled(&self, index: usize) -> bool {
        let count = self.queued[index].load(Relaxed);
        count < FIRST_TIMED || count.is_multiple_of(QUEUED_SAMPLED)
    }

    pub(super) fn count_queued(&self, index: usize) {
        self.queued[index].fetch_add(1, Relaxed);
    }

    pub(crate) fn has_device(&self) -> bool {
        self.list.iter().any(|c| c.memory != HOST)
    }
}
