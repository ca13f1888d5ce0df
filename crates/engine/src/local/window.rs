//! How far submission may run ahead of execution.
//!
//! Long tasks gain from a wide window, in which urgent and independent work is found early. Short
//! ones gain from a narrow one: their nodes stay in the cache, and most predecessors are done before
//! an edge would be made. So while tasks finish quickly, the submitter helps long before the window
//! is full. It waits only when it is.

use std::time::Instant;

use super::LocalFlow;
use super::wait::Goal;
use crate::task::Seq;

/// The narrow window, for each thread.
const NARROW: u64 = 64;
/// The window while tasks are so short that the submitter runs them all.
const NARROWEST: u64 = 32;
const TINY_NANOS: u64 = 150;
/// Tasks are short if the flow finishes one this often.
const SHORT_NANOS: u64 = 500;

pub(crate) struct Window {
    /// Nothing needs checking until this many tasks have been submitted.
    pub(crate) next_check: Seq,
    /// The time of the last check, and the tasks that had finished by then.
    last_check: Option<Instant>,
    finished: u64,
    /// Tasks that were found waiting for tags with the window full. They take up none of it.
    pub(crate) parked: u64,
    /// The next check waits until released data holds no more than this.
    due_bytes: Option<usize>,
}

impl Window {
    pub(super) fn new(size: usize) -> Self {
        Self {
            next_check: NARROW.min(size as Seq),
            last_check: None,
            finished: 0,
            parked: 0,
            due_bytes: None,
        }
    }

    /// Nanoseconds for each task that has finished since the last check.
    fn pace(&mut self, finished: u64) -> u64 {
        let now = Instant::now();
        let tasks = finished - std::mem::replace(&mut self.finished, finished);
        let nanos = (self.last_check.replace(now)).map(|then| (now - then).as_nanos() as u64);
        (nanos.and_then(|nanos| nanos.checked_div(tasks))).unwrap_or(u64::MAX)
    }
}

impl LocalFlow {
    /// Has the next submission wait if a release of `bytes` has overfilled the window. New data waits
    /// by itself, but a program may have registered all of it at the start.
    pub(super) fn limit_held_bytes(&mut self, bytes: usize) {
        let limit = self.runtime.settings.window_bytes.max(bytes);
        if self.arena.held_bytes() > limit && self.window.next_check != Seq::MAX {
            (self.window.due_bytes, self.window.next_check) = (Some(limit), self.submitted);
        }
    }

    #[cold]
    pub(crate) fn make_room(&mut self) {
        if let Some(limit) = (self.window.due_bytes.take()).filter(|_| self.can_wait_here()) {
            self.wait_until(Goal::Bytes(limit));
        }
        let size = self.runtime.settings.window as u64;
        let narrow = NARROW * self.runtime.settings.threads as u64;
        let in_flight = self.in_flight();
        self.window.parked = self.window.parked.min(in_flight);
        let wide = size + self.window.parked;
        let enough = wide - u64::from(self.arena.report_batch);
        let pace = self.window.pace(self.submitted - in_flight);
        let narrow = if pace < TINY_NANOS { NARROWEST } else { narrow };
        // A task of a kind not seen before may be long. If the submitter ran it, submission would
        // stop, so the workers get a whole window's time to take it.
        let may_be_long = (self.sites.last_unfamiliar)
            .is_some_and(|task| task.seq + wide > self.submitted && !task.is_done());
        let ample = match pace < SHORT_NANOS && !may_be_long {
            // Tasks can run as they are submitted only once their predecessors are done.
            true => Some(0),
            false => (in_flight > enough).then_some(wide - size.div_ceil(2)),
        };
        if let Some(ample) = ample.filter(|_| self.can_wait_here()) {
            self.wait_until(Goal::Room { enough, ample });
            if self.in_flight() > enough {
                self.window.parked = self.in_flight();
            }
        }
        let room = (size + self.window.parked).saturating_sub(self.in_flight());
        self.window.next_check = self.submitted + room.clamp(1, narrow);
    }
}
