//! What moved between memories and ranks.

use serde::Serialize;

use super::ratio;
use crate::trace::{Lane, Trace};

/// The transfers of one link.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Traffic {
    pub(crate) name: String,
    pub(crate) count: usize,
    pub(crate) bytes: f64,
    /// The fraction of the makespan in which it carried anything.
    pub(crate) busy: f64,
}

impl Traffic {
    pub(super) fn of(trace: &Trace, link: &Lane) -> Self {
        let (mut bytes, mut busy, mut covered) = (0.0, 0, 0);
        for task in trace.tasks_on(link) {
            bytes += task.bytes();
            busy += task.end.saturating_sub(covered.max(task.start));
            covered = covered.max(task.end);
        }
        Self {
            name: link.name.clone(),
            count: link.tasks.len(),
            bytes,
            busy: ratio(busy as f64, trace.makespan as f64),
        }
    }
}
