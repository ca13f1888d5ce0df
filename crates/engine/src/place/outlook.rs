//! What one task's candidates look like now: which are open to it, and which is best where.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Candidate, Fleet, Menu};
use crate::policy::{Cost, HOST, Scheduler};

pub(super) struct Outlook<'a> {
    menu: &'a Menu,
    /// Each candidate's index and prediction.
    open: SmallVec<[(usize, Option<f64>); 8]>,
    best: Option<(usize, f64)>,
}

/// The candidate that a task would run in some memory.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    pub(super) index: usize,
    pub(super) predicted: Option<f64>,
    pub(super) is_trial: bool,
}

impl<'a> Outlook<'a> {
    /// `barred` have given this task back. Those that have failed other tasks are a last resort.
    pub(super) fn new(menu: &'a Menu, barred: &[usize], fleet: Option<&Fleet>) -> Self {
        let allowed = || (0..menu.candidates.len()).filter(|index| !barred.contains(index));
        let is_sound = |&index: &usize| {
            let memory = menu.candidates[index].memory;
            !menu.unfit[index].load(Relaxed) && fleet.is_none_or(|f| !f.is_left_out(memory))
        };
        let predict = |index: usize| (index, menu.candidates[index].costs.predict());
        let mut open: SmallVec<[_; 8]> = allowed().filter(is_sound).map(predict).collect();
        if open.is_empty() {
            open.extend(allowed().map(predict));
        }
        let best = fastest(open.iter().copied());
        Self { menu, open, best }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn candidate(&self, pick: Pick) -> &'a Candidate {
        &self.menu.candidates[pick.index]
    }

    /// Each open candidate with its prediction.
    pub(super) fn all(&self) -> impl Iterator<Item = (&'a Candidate, Option<f64>)> {
        (self.open.iter()).map(|&(index, seconds)| (&self.menu.candidates[index], seconds))
    }

    fn within(&self, memory: usize) -> impl Iterator<Item = (usize, Option<f64>)> {
        let open = self.open.iter().copied();
        open.filter(move |&(index, _)| self.menu.candidates[index].memory == memory)
    }

    /// One that is due for a measurement, or else the fastest, or else the first.
    pub(super) fn pick(&self, memory: usize) -> Option<Pick> {
        let (best, best_seconds) = self.best.unzip();
        let is_due = |&(index, _): &(usize, _)| {
            Some(index) != best && self.menu.candidates[index].costs.should_try(best_seconds)
        };
        let trial = self.within(memory).find(is_due);
        let (index, predicted) = trial
            .or_else(|| fastest(self.within(memory)).map(|(index, s)| (index, Some(s))))
            .or_else(|| self.within(memory).next())?;
        Some(Pick {
            index,
            predicted,
            is_trial: trial.is_some(),
        })
    }

    /// Tells the models that the task goes to `pick`.
    pub(super) fn commit(&self, pick: Pick) {
        match pick.predicted {
            _ if pick.is_trial => self.candidate(pick).costs.trying(),
            Some(seconds) => {
                let rivals = self.open.iter().filter(|(index, _)| *index != pick.index);
                rivals.for_each(|&(i, _)| self.menu.candidates[i].costs.passed_over(seconds));
            }
            None => {}
        }
    }

    /// What a policy is told of `memory`. At least one memory is not impossible.
    pub(super) fn cost(&self, memory: usize, fleet: &Fleet) -> Cost {
        let Some(pick) = self.pick(memory) else {
            return Cost::Impossible;
        };
        let predicts = !matches!(fleet.scheduler, Scheduler::Eager | Scheduler::Steal);
        let may_refuse = predicts && memory != HOST;
        let on_host = || fastest(self.within(HOST)).map(|(_, seconds)| seconds);
        match pick.predicted {
            _ if pick.is_trial => Cost::Unmeasured,
            // It takes the cores of all the workers, so it has to beat them together.
            Some(seconds)
                if may_refuse
                    && fleet.scheduler == Scheduler::Auto
                    && fleet.info(memory).is_cpu
                    && on_host().is_some_and(|host| seconds * fleet.threads as f64 > host) =>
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

fn fastest(open: impl Iterator<Item = (usize, Option<f64>)>) -> Option<(usize, f64)> {
    let predicted = open.filter_map(|(index, seconds)| Some((index, seconds?)));
    predicted.min_by(|a, b| a.1.total_cmp(&b.1))
}
