//! Why workers were idle.
//!
//! At each instant the idle workers are matched with tasks that they might have run: first ready
//! ones, then those that a scheduler placed, then ones that lack only their submission. The rest had
//! nothing but dependencies to blame. Each rank is matched by itself.

use std::ops::Range;

use serde::Serialize;

use super::ratio;
use crate::trace::{Nanos, Part, Task, TaskIndex, Trace};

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
    /// A task was ready, but the scheduler kept it for another worker, or its data was on its way.
    pub(crate) placement: f64,
    /// The late task that ended the pause in submission which cost the most.
    #[serde(skip)]
    pub(crate) latest: Option<TaskIndex>,
}

/// What the sweep counts.
#[derive(Clone, Copy)]
enum Gauge {
    Unsubmitted,
    Ready,
    Placed,
    Running,
    Submitting,
}

impl IdleCauses {
    pub(super) fn of(trace: &Trace) -> Self {
        let (mut sums, mut worst_pause) = (Self::default(), 0.0);
        for part in &trace.parts {
            sums.sweep(trace, part, &mut worst_pause);
        }
        let capacity = trace.lanes.len() as f64 * trace.makespan as f64;
        Self {
            dependencies: ratio(sums.dependencies, capacity),
            late_submission: ratio(sums.late_submission, capacity),
            submitting: ratio(sums.submitting, capacity),
            ready: ratio(sums.ready, capacity),
            placement: ratio(sums.placement, capacity),
            latest: sums.latest,
        }
    }

    fn sweep(&mut self, trace: &Trace, part: &Part, worst_pause: &mut f64) {
        let (mut gauges, mut now) = ([0; 5], 0);
        let (mut late_before_pause, mut worst_end) = (self.late_submission, None);
        for (time, gauge, step) in changes(trace, part) {
            if time > now {
                self.charge((time - now) as f64, part.lanes.len() as i64, gauges);
                now = time;
            }
            gauges[gauge as usize] += i64::from(step);
            if let (Gauge::Unsubmitted, -1) = (gauge, step) {
                let cost = self.late_submission - late_before_pause;
                if cost > *worst_pause {
                    (*worst_pause, worst_end) = (cost, Some(time));
                }
                late_before_pause = self.late_submission;
            }
        }
        let ends_worst_pause = |&index: &TaskIndex| {
            let task = &trace.tasks[index];
            let is_late = !task.is_on_link && trace.unblocked(task) < task.submitted;
            is_late && Some(task.submitted) == worst_end
        };
        self.latest = part.tasks.clone().find(ends_worst_pause).or(self.latest);
    }

    fn charge(&mut self, elapsed: f64, workers: i64, gauges: [i64; 5]) {
        let [unsubmitted, ready, placed, running, submitting] = gauges;
        let mut idle = workers - running;
        let [ready, placed, unsubmitted] = [ready, placed, unsubmitted].map(|tasks| {
            let matched = idle.min(tasks);
            idle -= matched;
            matched
        });
        let submitter = ready.min(submitting);
        self.submitting += elapsed * submitter as f64;
        self.ready += elapsed * (ready - submitter) as f64;
        self.placement += elapsed * placed as f64;
        self.late_submission += elapsed * unsubmitted as f64;
        self.dependencies += elapsed * idle as f64;
    }
}

fn on_workers<'a>(trace: &'a Trace, part: &Part) -> impl Iterator<Item = &'a Task> + use<'a> {
    (trace.tasks[part.tasks.clone()].iter()).filter(|task| !task.is_on_link)
}

/// Every step of every gauge, in order of time.
fn changes(trace: &Trace, part: &Part) -> Vec<(Nanos, Gauge, i8)> {
    let mut changes = Vec::new();
    let mut raise = |gauge, during: Range<Nanos>| {
        if !during.is_empty() {
            changes.extend([(during.start, gauge, 1), (during.end, gauge, -1)]);
        }
    };
    for task in on_workers(trace, part) {
        let waiting = (task.placement.as_ref()).map_or(Gauge::Ready, |_| Gauge::Placed);
        raise(Gauge::Unsubmitted, trace.unblocked(task)..task.submitted);
        raise(waiting, trace.ready(task)..task.start);
        raise(Gauge::Running, task.start..task.end);
    }
    for during in submitting(trace, part) {
        raise(Gauge::Submitting, during);
    }
    // Lets a run that ends with a task of no duration be charged to its end.
    changes.push((trace.makespan, Gauge::Running, 0));
    changes.sort_unstable_by_key(|&(time, ..)| time);
    changes
}

/// Each gap between the submitting thread's tasks, up to the last submission in that gap.
fn submitting(trace: &Trace, part: &Part) -> Vec<Range<Nanos>> {
    let mut submissions: Vec<_> = on_workers(trace, part).map(|task| task.submitted).collect();
    submissions.sort_unstable();
    let submitter = trace.lanes[part.lanes.clone()].first();
    let tasks = || submitter.into_iter().flat_map(|lane| trace.tasks_on(lane));
    let gap_starts = std::iter::once(0).chain(tasks().map(|task| task.end));
    let gap_ends = tasks().map(|task| task.start).chain([trace.makespan]);
    let until_last_submission = |(start, end)| {
        let so_far = &submissions[..submissions.partition_point(|&time| time <= end)];
        Some(start..*so_far.last()?)
    };
    let gaps = gap_starts.zip(gap_ends);
    gaps.filter_map(until_last_submission).collect()
}
