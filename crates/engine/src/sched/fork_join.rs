//! Fork and join outside any flow, for loops too short to pay for opening one.
//!
//! Whoever forks also does the work, so nothing depends on a worker seeing it. That is why these
//! atomics are not part of the model checks.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use super::scoped::ScopedFn;
use super::sleep::Sleep;
use super::{WorkerPool, context};
use crate::sync::Padded;

/// A fork this soon after the last is probably one of many, so a worker that it wakes stays awake.
const IN_A_ROW: Duration = Duration::from_micros(30);

#[derive(Default)]
pub(super) struct ForkJoin {
    /// When the last fork ended. It is locked while there is one.
    last_end: Mutex<Option<Instant>>,
    open: Padded<Fork>,
}

#[derive(Default)]
struct Fork {
    /// How many more workers may join.
    vacancies: AtomicUsize,
    code: ScopedFn,
}

impl WorkerPool {
    /// Runs `code` here and on up to `helpers` idle workers, unless another fork is open.
    pub(crate) fn fork_join(
        &self,
        helpers: usize,
        is_long: bool,
        code: &(dyn Fn() + Sync),
    ) -> bool {
        // A panic poisons the lock, and leaves later launches to flows.
        let Ok(mut ended) = self.fork_join.last_end.try_lock() else {
            return false;
        };
        let fork = &self.fork_join.open;
        fork.code.share(code, || {
            fork.vacancies.store(helpers, Release);
            if is_long || ended.is_some_and(|ended| ended.elapsed() < IN_A_ROW) {
                self.sleep.published();
            }
            context::enter(None, Some(0), code);
            fork.vacancies.store(0, Relaxed);
        });
        *ended = Some(Instant::now());
        true
    }
}

impl ForkJoin {
    pub(super) fn is_open(&self) -> bool {
        self.open.vacancies.load(Relaxed) > 0
    }

    /// For a worker that is searching. True if it helped.
    pub(super) fn help(&self, sleep: &Sleep, more_work: impl FnOnce() -> bool) -> bool {
        let take_one = |left: usize| left.checked_sub(1);
        let joined = (self.open.vacancies.fetch_update(Acquire, Relaxed, take_one)).is_ok();
        if joined {
            sleep.stop_searching(|| self.is_open() || more_work());
            self.open.code.help();
            sleep.start_searching();
        }
        joined
    }
}
