//! Which tasks of a flow failed or were skipped, and which failures the program has seen.
//!
//! A task is recorded here before it is marked done. Blocks of data need no mark of their own: a
//! block is poisoned if its last writer is recorded here.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::error::{Error, Fault};
use crate::sync::{AtomicBool, Mutex};
use crate::task::Seq;

/// The cause of tasks skipped by cancellation. It sorts after every real failure.
const CANCELLED: Seq = Seq::MAX - 1;

#[derive(Default)]
pub(crate) struct Outcomes {
    any: AtomicBool,
    cancelled: AtomicBool,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    /// By cause: the task that failed first-hand.
    errors: BTreeMap<Seq, FailedTask>,
    /// The causes that the program has not been told of.
    unreported: BTreeSet<Seq>,
    /// The causes of the errors that the program was given, by their identity.
    reported: HashMap<usize, Seq>,
    /// Tasks without a result, as runs of neighbours with one cause, by the first of each.
    runs: BTreeMap<Seq, Run>,
}

#[derive(Clone, Copy)]
struct Run {
    last: Seq,
    cause: Seq,
}

struct FailedTask {
    error: Error,
    /// The last task submitted when the program was told. Skipping a later one is news again.
    reported_through: Seq,
}

impl Outcomes {
    /// Makes `error` the reason for `task` to have no result.
    pub(crate) fn fail(&self, task: Seq, error: Error) {
        self.add_cause(task, error);
        self.skip(task, task, false);
    }

    fn add_cause(&self, cause: Seq, error: Error) {
        let failure = FailedTask {
            error,
            reported_through: 0,
        };
        let mut records = self.records.lock();
        if let Entry::Vacant(place) = records.errors.entry(cause) {
            place.insert(failure);
        }
    }

    /// Returns the cause that stands for `task`: the first that it was given.
    /// A `quiet` task does not make a cause that was reported news again.
    pub(super) fn skip(&self, task: Seq, cause: Seq, quiet: bool) -> Seq {
        let mut records = self.records.lock();
        if let Some(recorded) = records.cause_of(task) {
            return recorded;
        }
        let first = match records.runs.range(..task).next_back() {
            Some((&first, &run)) if run.last == task - 1 && run.cause == cause => first,
            _ => task,
        };
        let last = match records.runs.get(&(task + 1)) {
            Some(run) if run.cause == cause => run.last,
            _ => task,
        };
        if last != task {
            records.runs.remove(&(task + 1));
        }
        records.runs.insert(first, Run { last, cause });
        if !quiet && task > records.errors[&cause].reported_through {
            records.unreported.insert(cause);
        }
        self.any.store(true, Relaxed);
        cause
    }

    pub(super) fn cancel(&self, reason: Error) {
        self.add_cause(CANCELLED, reason);
        self.cancelled.store(true, Release);
    }

    #[inline]
    pub(crate) fn cancellation(&self) -> Option<Seq> {
        self.cancelled.load(Acquire).then_some(CANCELLED)
    }

    /// The reason for the cancellation, unless the flow has ended.
    pub(super) fn cancellation_error(&self) -> Option<Error> {
        let cause = self.cancellation()?;
        Some(self.records.lock().errors.get(&cause)?.error.clone())
    }

    /// The cancellation, if `fault` only passes on its error, which came from a nested flow.
    pub(super) fn cancellation_behind(&self, fault: &Fault) -> Option<Seq> {
        let is_it = fault.inner_error()?.identity() == self.cancellation_error()?.identity();
        is_it.then_some(CANCELLED)
    }

    /// Why `task`, which is done, has no result.
    #[inline]
    pub(crate) fn cause_of(&self, task: Seq) -> Option<Seq> {
        if self.any.load(Relaxed) {
            self.look_up(task)
        } else {
            None
        }
    }

    #[cold]
    fn look_up(&self, task: Seq) -> Option<Seq> {
        self.records.lock().cause_of(task)
    }

    /// As [`Outcomes::unreported`], but only those that cost a task from `first` on its result.
    pub(crate) fn unreported_from(&self, first: Seq) -> Vec<Seq> {
        let records = self.records.lock();
        let straddling = records.runs.range(..first).next_back();
        let runs = straddling.into_iter().chain(records.runs.range(first..));
        let reaching = runs.filter(|(_, run)| run.last >= first);
        let causes = reaching.map(|(_, run)| run.cause);
        let unreported = causes.filter(|cause| records.unreported.contains(cause));
        BTreeSet::from_iter(unreported).into_iter().collect()
    }

    /// The causes that the program has not been told of, earliest first.
    pub(crate) fn unreported(&self) -> Vec<Seq> {
        if !self.any.load(Relaxed) {
            return Vec::new();
        }
        self.records.lock().unreported.iter().copied().collect()
    }

    /// The earliest failure, or else the reason for the cancellation.
    pub(crate) fn first_failure(&self) -> Option<Error> {
        if !self.any.load(Relaxed) && self.cancellation().is_none() {
            return None;
        }
        Some(self.records.lock().errors.values().next()?.error.clone())
    }

    pub(super) fn error(&self, cause: Seq) -> Error {
        self.records.lock().errors[&cause].error.clone()
    }

    /// The error for `cause`, which the program now knows of for the tasks up to `submitted`.
    pub(crate) fn report(&self, cause: Seq, submitted: Seq) -> Error {
        let mut records = self.records.lock();
        records.unreported.remove(&cause);
        let failure = records.errors.get_mut(&cause).expect("causes have errors");
        failure.reported_through = submitted;
        let error = failure.error.clone();
        records.reported.insert(error.identity(), cause);
        error
    }

    /// The cause that `error` was reported for.
    pub(crate) fn find(&self, error: &Error) -> Option<Seq> {
        self.records.lock().reported.get(&error.identity()).copied()
    }

    /// Drops the program's errors on this thread. Otherwise an idle worker might, much later.
    pub(crate) fn clear(&self) {
        let records = std::mem::take(&mut *self.records.lock());
        drop(records);
    }
}

impl Records {
    fn cause_of(&self, task: Seq) -> Option<Seq> {
        let (_, &Run { last, cause }) = self.runs.range(..=task).next_back()?;
        (task <= last).then_some(cause)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn skipped_neighbours_share_one_record_in_any_order() {
        let outcomes = Outcomes::default();
        outcomes.fail(2, Error::other("no"));
        for task in [5, 3, 7, 4] {
            outcomes.skip(task, 2, false);
        }
        let causes: Vec<_> = (1..=8).map(|task| outcomes.cause_of(task)).collect();
        let two = Some(2);
        assert_eq!(causes, [None, two, two, two, two, None, two, None]);
        assert_eq!(outcomes.records.lock().runs.len(), 2);
    }
}
