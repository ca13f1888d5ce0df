//! Comparing what the ranks have done, which is also where a distributed flow waits for room.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::Ranks;
use crate::error::Error;
use crate::local::{Goal, LocalFlow, TaskId, TaskOptions};
use crate::origin::{Line, Origin};
use crate::ranks::{Act, BoxAccess, JournalEntry};

/// Ranks compare their submissions this many times in a window, and at least this often.
const CHECKPOINTS: usize = 4;
const LONGEST_INTERVAL: usize = 1024;
/// New data brings the next checkpoint nearer, since only there does a rank wait for memory.
const INTERVAL_BYTES: usize = 64 << 20;
/// Messages move on after this many submissions, even if none has to wait.
const POLL_INTERVAL: usize = 32;

impl Ranks {
    /// Notes what the caller does, for the ranks to compare.
    #[track_caller]
    pub(crate) fn record(&mut self, local: &LocalFlow, what: Act, boxes: &[BoxAccess]) {
        self.record_at(local, what, Origin::here(""), boxes);
    }

    pub(super) fn record_at(
        &mut self,
        local: &LocalFlow,
        what: Act,
        mut origin: Origin,
        boxes: &[BoxAccess],
    ) {
        origin.location = local.blamed.unwrap_or(origin.location);
        let numbered = |access: &BoxAccess| BoxAccess {
            whole: self.directory.number(access.whole),
            mode: access.mode,
            bounds: access.bounds.clone(),
        };
        let data: SmallVec<[_; 3]> = boxes.iter().map(numbered).collect();
        let line = (origin.location.number(), origin.name.as_str());
        let facts = FxBuildHasher.hash_one((&what, line, &data));
        self.recorded += 1;
        self.member
            .peers
            .record(facts, JournalEntry { what, origin, data });
    }

    /// Checks that all ranks have come to the same wait.
    #[track_caller]
    pub(crate) fn meet(&mut self, local: &mut LocalFlow, what: &'static str) -> Result<(), Error> {
        self.record(local, Act::Other(what), &[]);
        let task = self.compare(local, Line::caller()).task;
        self.comparisons.drain(..self.comparisons.len() - 1);
        local.wait_until(Goal::Task(task));
        let outcomes = &local.arena.outcomes;
        let failure = outcomes.cause_of(task.seq).into_iter();
        local.report(failure.flat_map(|cause| outcomes.unreported().into_iter().chain([cause])))
    }

    /// The only place where submitting blocks.
    pub(super) fn checkpoint_if_due(&mut self, local: &mut LocalFlow, location: Line) {
        let interval = (self.member.window / CHECKPOINTS).clamp(1, LONGEST_INTERVAL);
        if self.recorded < interval && self.bytes < INTERVAL_BYTES {
            if self.recorded.is_multiple_of(POLL_INTERVAL) {
                local.poll_exchange();
            }
            return;
        }
        self.compare(local, location);
        local.poll_exchange();
        match &mut self.owes_wait {
            Some(owes_wait) => *owes_wait = true,
            None => self.wait_at_checkpoint(local),
        }
    }

    pub(crate) fn wait_at_checkpoint(&mut self, local: &mut LocalFlow) {
        if self.comparisons.len() > CHECKPOINTS
            && let Some(oldest) = self.comparisons.pop_front()
        {
            // If the job has failed, a later wait says why.
            local.wait_until(Goal::Task(oldest.task));
        }
        local.make_room();
        local.window.next_check = u64::MAX;
        local.wait_until(Goal::Bytes(local.runtime.settings.window_bytes));
    }

    fn compare(&mut self, local: &mut LocalFlow, location: Line) -> TaskId {
        (self.recorded, self.bytes) = (0, 0);
        let comparison = self.member.peers.compare();
        let mut options = TaskOptions::internal(Origin::at("compare", location));
        // All that follow a difference differ too, and must not be heard first.
        (self.comparisons.back()).inspect(|&&last| options.add_after(last));
        let task = self.submit_message(local, &[], options, move || Ok(comparison));
        self.comparisons.push_back(task);
        task
    }
}
