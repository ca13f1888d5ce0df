//! What one task's candidates look like now: which are open to it, and which is best where.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Candidate, Candidates, DeviceSet};
use crate::policy::{Cost, HOST, Scheduler};

pub(super) struct Predictions<'a> {
    candidates: &'a Candidates,
    open: SmallVec<[Pick; 8]>,
    /// The fastest that has a prediction.
    best: Option<Pick>,
}

/// A candidate by its index, with its predicted seconds.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    pub(super) index: usize,
    pub(super) predicted: Option<f64>,
    pub(super) is_trial: bool,
}

impl<'a> Predictions<'a> {
    /// `barred` have given this task back. Those that have failed other tasks are a last resort.
    pub(super) fn new(
        candidates: &'a Candidates,
        barred: &[usize],
        device_set: Option<&DeviceSet>,
    ) -> Self {
        let allowed = || (0..candidates.list.len()).filter(|index| !barred.contains(index));
        let is_sound = |&index: &usize| {
            let memory = candidates.list[index].memory;
            !candidates.unfit[index].load(Relaxed)
                && device_set.is_none_or(|all| all.is_in_use(memory))
        };
        let predict = |index: usize| Pick {
            index,
            predicted: candidates.list[index].costs.predict(),
            is_trial: false,
        };
        let mut open: SmallVec<[_; 8]> = allowed().filter(is_sound).map(predict).collect();
        if open.is_empty() {
            open.extend(allowed().map(predict));
        }
        let best = fastest(open.iter().copied());
        Self {
            candidates,
            open,
            best,
        }
    }

    pub(super) fn candidate(&self, pick: Pick) -> &'a Candidate {
        &self.candidates.list[pick.index]
    }

    /// The seconds of the fastest that has a prediction.
    pub(super) fn least(&self) -> Option<f64> {
        self.best?.predicted
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Pick> {
        self.open.iter().copied()
    }

    fn within(&self, memory: usize) -> impl Iterator<Item = Pick> {
        self.all()
            .filter(move |&pick| self.candidate(pick).memory == memory)
    }

    /// One that is due for a measurement, or else the fastest, or else the first.
    pub(super) fn pick(&self, memory: usize) -> Option<Pick> {
        let best_seconds = self.least();
        let is_due = |pick: &Pick| {
            self.best.is_none_or(|best| best.index != pick.index)
                && self.candidate(*pick).costs.should_try(best_seconds)
        };
        let trial = self.within(memory).find(is_due);
        (trial.map(|pick| Pick {
            is_trial: true,
            ..pick
        }))
        .or_else(|| fastest(self.within(memory)))
        .or_else(|| self.within(memory).next())
    }

    /// Tells the models that the task goes to `pick`.
    pub(super) fn commit(&self, pick: Pick) {
        match pick.predicted {
            _ if pick.is_trial => self.candidate(pick).costs.trying(),
            Some(seconds) => {
                let rivals = self.all().filter(|rival| rival.index != pick.index);
                rivals.for_each(|rival| self.candidate(rival).costs.passed_over(seconds));
            }
            None => {}
        }
    }

    /// What a policy is told of `memory`. At least one memory is not impossible.
    pub(super) fn cost(&self, memory: usize, device_set: &DeviceSet) -> Cost {
        let Some(pick) = self.pick(memory) else {
            return Cost::Impossible;
        };
        let predicts = !matches!(device_set.scheduler, Scheduler::Eager | Scheduler::Steal);
        let may_refuse = predicts && memory != HOST;
        let on_host = || fastest(self.within(HOST)).and_then(|pick| pick.predicted);
        match pick.predicted {
            _ if pick.is_trial => Cost::Unmeasured,
            // It takes the cores of all the workers, so it has to beat them together.
            Some(seconds)
                if may_refuse
                    && device_set.scheduler == Scheduler::Auto
                    && device_set.info(memory).is_cpu
                    && on_host().is_some_and(|host| seconds * device_set.threads as f64 > host) =>
            {
                Cost::Impossible
            }
            Some(seconds) => Cost::Seconds(seconds),
            // Its first trials are under way, and a burst of tasks must not follow them blindly.
            None if may_refuse && (self.best.is_some() || self.within(HOST).next().is_some()) => {
                Cost::Impossible
            }
            None => Cost::Unmeasured,
        }
    }
}

fn fastest(picks: impl Iterator<Item = Pick>) -> Option<Pick> {
    let predicted = picks.filter_map(|pick| Some((pick, pick.predicted?)));
    Some(predicted.min_by(|a, b| a.1.total_cmp(&b.1))?.0)
}
