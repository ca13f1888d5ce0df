//! Moves data to a faster worker now and then, though no single task would gain from that.
//!
//! The tasks after it gain if they use the same data, which a policy cannot see. So it spends a small
//! share of the time that it has lost to the slower worker on finding out.

use super::Auto;
use super::choice::Choice;
use super::kinds::ALIKE;

/// If exploring never pays, the flow takes longer by this share at most.
const EXPLORATION_SHARE: f64 = 0.04;

impl Auto {
    /// The same task on the fastest worker, if that is idle and enough has been saved up.
    pub(super) fn explore(&mut self, choice: Choice) -> Option<Choice> {
        let (slot, row) = self.slot_and_row(choice.entry);
        let (kind, chosen) = (&self.kinds[slot], self.workers.memory_of(choice.worker));
        let seconds = Some(kind.seconds[chosen]).filter(|seconds| seconds.is_finite())?;
        let fastest = kind.seconds.iter().position(|&s| s == kind.least)?;
        let worker = (self.workers.idle(fastest)).filter(|_| seconds > ALIKE * kind.least)?;
        let transfer = self.ready.row(row)[fastest].transfer;
        let finish = Some(transfer + kind.least).filter(|&finish| finish > choice.finish)?;
        // Workers that run side by side lose the same seconds.
        self.exploration_budget +=
            EXPLORATION_SHARE * (seconds - kind.least) / (self.workers.busy(chosen) + 1) as f64;
        // The data may have to come back.
        if self.exploration_budget < finish + transfer - choice.finish {
            return None;
        }
        self.exploration_budget = 0.0;
        Some(Choice {
            worker,
            finish,
            reason: "later tasks would be faster with its data here",
            ..choice
        })
    }
}
