//! How far submission may run ahead of execution.
//!
//! Long tasks gain from a wide window, in which urgent and independent work is found early. Short
//! ones gain from a narrow one: their nodes stay in the cache, and most predecessors are done before
//! they would be linked. So while tasks finish quickly, the submitter helps long before the window
//! is full. It waits only when it is.

use std::time::Instant;

use super::Flow;
use super::sites::Sites;
use super::wait::Goal;
use crate::task::Seq;

/// The narrow window, for each thread.
const NARROW: u64 = 64;
/// The window while tasks are so short that the submitter runs them all.
const NARROWEST: u64 = 32;
const TINY_NANOS: u64 = 150;
/// Tasks are short if the flow finishes one this often.
const SHORT_NANOS: u64 = 500;

pub(super) struct Window {
    /// Nothing needs checking until this many tasks have been submitted.
    pub(super) next_check: Seq,
    /// The time of the last check, and the tasks that had finished by then.
    last_check: Option<(Instant, u64)>,
    /// Tasks that were found waiting for tags with the window full. They take up none of it.
    parked: u64,
}

impl Window {
    pub(super) fn new(size: usize) -> Self {
        Self {
            next_check: NARROW.min(size as Seq),
            last_check: None,
            parked: 0,
        }
    }

    /// Nanoseconds for each task that has finished since the last check.
    fn pace(&mut self, finished: u64) -> u64 {
        let now = Instant::now();
        let last = self.last_check.replace((now, finished));
        last.and_then(|(then, before)| {
            ((now - then).as_nanos() as u64).checked_div(finished - before)
        })
        .unwrap_or(u64::MAX)
    }
}

impl Flow {
    /// Waits until `bytes` more fit in the window, if unfinished tasks hold released memory.
    pub fn reserve(&mut self, bytes: usize) {
        if let Some(ranks) = &mut self.ranks {
            ranks.count_bytes(bytes);
        } else if self.can_wait_here() {
            let budget = self.runtime.settings.window_bytes;
            self.wait_until(Goal::Bytes(budget.saturating_sub(bytes)));
        }
    }

    /// From now on submitting neither waits nor runs a task, for a submitter that must stay
    /// responsive. It calls [`Flow::wait_for_room`] itself whenever [`Flow::is_full`].
    pub fn keep_submitter_free(&mut self) {
        self.window.next_check = Seq::MAX;
        self.sites = Sites::new(false);
        (self.ranks.iter_mut()).for_each(|ranks| ranks.owes_wait = Some(false));
    }

    /// Whether the window has no room for a task, or for `bytes` more.
    pub fn is_full(&self, bytes: usize) -> bool {
        if let Some(ranks) = &self.ranks {
            return ranks.owes_wait == Some(true);
        }
        let settings = &self.runtime.settings;
        self.in_flight() >= settings.window as u64 + self.window.parked
            || self.arena.held_bytes() > settings.window_bytes.saturating_sub(bytes)
    }

    /// Runs tasks until the window has room for more of them, and for `bytes`.
    pub fn wait_for_room(&mut self, bytes: usize) {
        let waited = self.with_ranks(|flow, ranks| {
            ranks.owes_wait = Some(false);
            flow.wait_at_checkpoint(ranks);
        });
        if waited.is_some() {
            return;
        }
        let next_check = self.window.next_check;
        self.make_room();
        self.reserve(bytes);
        self.window.next_check = self.window.next_check.max(next_check);
    }

    #[cold]
    pub(super) fn make_room(&mut self) {
        let (size, narrow) = (
            self.runtime.settings.window as u64,
            NARROW * self.threads() as u64,
        );
        let in_flight = self.in_flight();
        self.window.parked = self.window.parked.min(in_flight);
        let wide = size + self.window.parked;
        let enough = wide - u64::from(self.arena.report_batch);
        let pace = self.window.pace(self.submitted - in_flight);
        let narrow = if pace < TINY_NANOS { NARROWEST } else { narrow };
        // A task of a kind not seen before may be long. If the submitter ran it, submission would
        // stop, so the workers get a whole window's time to take it.
        let stranger = (self.sites.stranger)
            .is_some_and(|task| task.seq + wide > self.submitted && !task.is_done());
        let ample = match pace < SHORT_NANOS && !stranger {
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
        let room = (size + self.window.parked)
            .saturating_sub(self.in_flight())
            .clamp(1, narrow);
        self.window.next_check = self.submitted + room;
    }
}
