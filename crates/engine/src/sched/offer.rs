//! Fork and join outside any flow, for loops too short to pay for opening one.
//!
//! Whoever makes an offer also does the work, so nothing depends on a worker seeing it. That is why
//! its atomics are not part of the model checks.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use super::loan::{Job, Loan};
use super::sleep::Sleep;
use super::{SUBMITTER, Seated};
use crate::sync::Padded;

/// An offer this soon after the last is probably one of many, so a worker that it wakes stays awake.
const IN_A_ROW: Duration = Duration::from_micros(30);

#[derive(Default)]
pub(super) struct Offer {
    /// When the last ended. It is locked while there is one.
    turn: Mutex<Option<Instant>>,
    /// How many more workers may join, beside the loan that they then need.
    open: Padded<(AtomicUsize, Loan)>,
}

impl Offer {
    /// Runs `job` here and on up to `helpers` idle workers, unless another offer is open.
    pub(super) fn make(
        &self,
        sleep: &Sleep,
        (helpers, is_long): (usize, bool),
        job: Job<'_>,
    ) -> bool {
        // A panic poisons the lock, and leaves later launches to flows.
        let Ok(mut ended) = self.turn.try_lock() else {
            return false;
        };
        let ((places, loan), _seated) = (&*self.open, Seated::at(SUBMITTER));
        loan.lend(job, || {
            places.store(helpers, Release);
            if is_long || ended.is_some_and(|ended| ended.elapsed() < IN_A_ROW) {
                sleep.published();
            }
            job();
            places.store(0, Relaxed);
        });
        *ended = Some(Instant::now());
        true
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.0.0.load(Relaxed) > 0
    }

    /// For a worker that is searching. True if it helped.
    pub(super) fn accept(&self, sleep: &Sleep, more_work: impl FnOnce() -> bool) -> bool {
        let (places, loan) = &*self.open;
        let has_place = (places.fetch_update(Acquire, Relaxed, |left| left.checked_sub(1))).is_ok();
        if has_place {
            sleep.stop_searching(|| self.is_open() || more_work());
            loan.help();
            sleep.start_searching();
        }
        has_place
    }
}
