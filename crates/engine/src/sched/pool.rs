//! What a runtime's workers share.

use std::sync::atomic::Ordering::Relaxed;

use super::active::ActiveList;
use super::fork_join::ForkJoin;
use super::sleep::Sleep;
use crate::sync::AtomicBool;

pub(crate) struct WorkerPool {
    /// The workers and one submitter.
    pub(super) threads: usize,
    pub(super) sleep: Sleep,
    pub(super) fork_join: ForkJoin,
    pub(super) active: ActiveList,
    stopped: AtomicBool,
}

impl WorkerPool {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            threads,
            sleep: Sleep::new(threads),
            fork_join: ForkJoin::default(),
            active: ActiveList::default(),
            stopped: AtomicBool::new(false),
        }
    }

    /// Ends the workers. No flow is open by now.
    pub(crate) fn stop(&self) {
        self.stopped.store(true, Relaxed);
        (1..self.threads).for_each(|worker| self.sleep.published_for(worker));
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}
