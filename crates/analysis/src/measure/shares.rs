//! What workers did with their time.

use serde::Serialize;

use super::ratio;
use crate::trace::{Lane, Trace};

/// Fractions of some workers' time over the makespan. They add up to 1, unless that is zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Shares {
    pub(crate) compute: f64,
    pub(crate) transfer: f64,
    pub(crate) runtime: f64,
    pub(crate) idle: f64,
}

impl Shares {
    pub(super) fn of(trace: &Trace, lanes: &[Lane]) -> Self {
        let mut by_category = [0.0; 3];
        for task in lanes.iter().flat_map(|lane| trace.tasks_on(lane)) {
            by_category[trace.kind(task).category as usize] += task.duration() as f64;
        }
        let [compute, transfer, runtime] = by_category;
        let capacity = lanes.len() as f64 * trace.makespan as f64;
        Self {
            compute: ratio(compute, capacity),
            transfer: ratio(transfer, capacity),
            runtime: ratio(runtime, capacity),
            idle: ratio(capacity - compute - transfer - runtime, capacity),
        }
    }
}
