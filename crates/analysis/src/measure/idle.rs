//! Why workers were idle.
//!
//! At each instant the idle workers are matched with tasks that they might have run: first ready
//! ones, then ones that lack only their submission. The rest had nothing but dependencies to blame.

use std::ops::Range;

use serde::Serialize;

use super::ratio;
use crate::trace::{Nanos, Task, TaskIndex, Trace};

/// Fractions of all workers' time. They add up to the idle share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct IdleCauses {
    /// Every remaining task needed one that had not ended.
    pub(crate) dependencies: f64,
    /// A task's predecessors had ended, but the program had yet to submit it.
    pub(crate) late_submission: f64,
    /// A task was ready, but the submitting thread was in the program.
    pub(crate) submitting: f64,
    /// A task was ready, and an idle worker did not take it.
    pub(crate) ready: f64,
    /// The late task that ended the pause in submission which cost the most.
    #[serde(skip)]
    pub(crate) latest: Option<TaskIndex>,
}

/// What the sweep counts.
#[derive(Clone, Copy)]
enum Gauge {
    Unsubmitted,
    Ready,
    Running,
    Submitting,
}

impl IdleCauses {
    pub(super) fn of(trace: &Trace) -> Self {
        let (mut sums, mut gauges, mut now) = (Self::default(), [0; 4], 0);
        let (mut late_before_pause, mut worst_cost, mut worst_end) = (0.0, 0.0, None);
        for (time, gauge, step) in changes(trace) {
            if time > now {
                sums.charge((time - now) as f64, trace.lanes.len() as i64, gauges);
                now = time;
            }
            gauges[gauge as usize] += i64::from(step);
            if let (Gauge::Unsubmitted, -1) = (gauge, step) {
                let cost = sums.late_submission - late_before_pause;
                if cost > worst_cost {
                    (worst_cost, worst_end) = (cost, Some(time));
                }
                late_before_pause = sums.late_submission;
            }
        }
        let ends_worst_pause = |task: &Task| {
            Some(task.submitted) == worst_end && trace.unblocked(task) < task.submitted
        };
        let capacity = trace.lanes.len() as f64 * trace.makespan as f64;
        Self {
            dependencies: ratio(sums.dependencies, capacity),
            late_submission: ratio(sums.late_submission, capacity),
            submitting: ratio(sums.submitting, capacity),
            ready: ratio(sums.ready, capacity),
            latest: trace.tasks.iter().position(ends_worst_pause),
        }
    }

    fn charge(&mut self, elapsed: f64, workers: i64, gauges: [i64; 4]) {
        let [unsubmitted, ready, running, submitting] = gauges;
        let idle = workers - running;
        let with_ready = idle.min(ready);
        let submitter = with_ready.min(submitting);
        let with_unsubmitted = (idle - with_ready).min(unsubmitted);
        self.submitting += elapsed * submitter as f64;
        self.ready += elapsed * (with_ready - submitter) as f64;
        self.late_submission += elapsed * with_unsubmitted as f64;
        self.dependencies += elapsed * (idle - with_ready - with_unsubmitted) as f64;
    }
}

/// Every step of every gauge, in order of time.
fn changes(trace: &Trace) -> Vec<(Nanos, Gauge, i8)> {
    let mut changes = Vec::new();
    let mut raise = |gauge, during: Range<Nanos>| {
        if !during.is_empty() {
            changes.extend([(during.start, gauge, 1), (during.end, gauge, -1)]);
        }
    };
    for task in &trace.tasks {
        raise(Gauge::Unsubmitted, trace.unblocked(task)..task.submitted);
        raise(Gauge::Ready, trace.ready(task)..task.start);
        raise(Gauge::Running, task.start..task.end);
    }
    for during in submitting(trace) {
        raise(Gauge::Submitting, during);
    }
    // Lets a run that ends with a task of no duration be charged to its end.
    changes.push((trace.makespan, Gauge::Running, 0));
    changes.sort_unstable_by_key(|&(time, ..)| time);
    changes
}

/// Each gap between the submitting thread's tasks, up to the last submission in that gap.
fn submitting(trace: &Trace) -> Vec<Range<Nanos>> {
    let mut submissions: Vec<_> = trace.tasks.iter().map(|task| task.submitted).collect();
    submissions.sort_unstable();
    let tasks = || {
        trace
            .lanes
            .iter()
            .take(1)
            .flat_map(|lane| trace.tasks_on(lane))
    };
    let gap_starts = std::iter::once(0).chain(tasks().map(|task| task.end));
    let gap_ends = tasks().map(|task| task.start).chain([trace.makespan]);
    let until_last_submission = |(start, end)| {
        let so_far = &submissions[..submissions.partition_point(|&time| time <= end)];
        Some(start..*so_far.last()?)
    };
    gap_starts
        .zip(gap_ends)
        .filter_map(until_last_submission)
        .collect()
}
