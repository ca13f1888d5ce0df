//! Why tasks ran where they did, and how well their times were predicted.

use std::collections::HashMap;

use serde::Serialize;

use super::ratio;
use crate::trace::{Task, TaskIndex, Text, Trace};

pub(crate) struct Placements {
    /// The most time-consuming first.
    pub(crate) predictions: Vec<Prediction>,
    /// The most frequent first.
    pub(crate) reasons: Vec<Reason>,
}

/// The predicted tasks of one name and variant, on one device or on the cores.
#[derive(Default, Serialize)]
pub(crate) struct Prediction {
    /// The task that was furthest off.
    pub(crate) worst: TaskIndex,
    pub(crate) count: usize,
    /// These three are sums, and `error` is of absolute values.
    pub(crate) predicted: f64,
    pub(crate) real: f64,
    pub(crate) error: f64,
}

#[derive(Serialize)]
pub(crate) struct Reason {
    pub(crate) why: Text,
    /// On cores, and on devices.
    pub(crate) counts: [usize; 2],
}

impl Placements {
    pub(super) fn of(trace: &Trace) -> Self {
        let (mut predictions, mut reasons) = (HashMap::new(), HashMap::new());
        for (number, lane) in trace.lanes.iter().enumerate() {
            for (&index, task) in lane.tasks.iter().zip(trace.tasks_on(lane)) {
                let Some(placement) = &task.placement else {
                    continue;
                };
                reasons.entry(placement.why).or_insert([0; 2])[usize::from(lane.is_device)] += 1;
                let kind = trace.kind(task);
                let Some(predicted) = placement.predicted.filter(|_| kind.outcome.is_none()) else {
                    continue;
                };
                let key = (kind.name, kind.variant, lane.is_device.then_some(number));
                let group = predictions.entry(key).or_insert(Prediction {
                    worst: index,
                    ..Prediction::default()
                });
                group.count += 1;
                group.predicted += predicted as f64;
                group.real += task.duration() as f64;
                group.error += error(task);
                if error(task) > error(&trace.tasks[group.worst]) {
                    group.worst = index;
                }
            }
        }
        let mut predictions = Vec::from_iter(predictions.into_values());
        predictions.sort_unstable_by(|a, b| b.real.total_cmp(&a.real).then(a.worst.cmp(&b.worst)));
        let reasons = reasons.into_iter();
        let mut reasons = Vec::from_iter(reasons.map(|(why, counts)| Reason { why, counts }));
        reasons.sort_unstable_by_key(|reason| (!reason.counts.iter().sum::<usize>(), reason.why));
        Self {
            predictions,
            reasons,
        }
    }

    /// The predictions' absolute errors over the real times, if there were any predictions.
    pub(crate) fn error(&self) -> Option<f64> {
        let sums = self.predictions.iter().map(|p| (p.error, p.real));
        let (error, real) = sums.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        Some(ratio(error, real))
    }
}

fn error(task: &Task) -> f64 {
    let predicted = task.placement.as_ref().and_then(|placed| placed.predicted);
    predicted.map_or(0, |predicted| predicted.abs_diff(task.duration())) as f64
}
