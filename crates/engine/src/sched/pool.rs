//! What a runtime's workers share.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::active::ActiveList;
use super::fork_join::ForkJoin;
use super::sleep::Sleep;
use super::watchdog::Watchdog;
use crate::sync::{AtomicBool, thread};

pub(crate) struct WorkerPool {
    /// The workers and one submitter.
    pub(super) threads: usize,
    pub(super) sleep: Sleep,
    pub(super) fork_join: ForkJoin,
    pub(super) active: ActiveList,
    pub(super) watchdog: Watchdog,
    stopped: AtomicBool,
}

impl WorkerPool {
    pub(crate) fn new(threads: usize, stall_warning: Option<Duration>) -> Self {
        Self {
            threads,
            sleep: Sleep::new(threads),
            fork_join: ForkJoin::default(),
            active: ActiveList::default(),
            watchdog: Watchdog::new(stall_warning),
            stopped: AtomicBool::new(false),
        }
    }

    /// Ends the workers. No flow is open by now. Returns the watchdog's thread, to be joined too.
    pub(crate) fn stop(&self) -> Option<thread::JoinHandle<()>> {
        self.stopped.store(true, Relaxed);
        (1..self.threads).for_each(|worker| self.sleep.published_for(worker));
        self.watchdog.stop()
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}
