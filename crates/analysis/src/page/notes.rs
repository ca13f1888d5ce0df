//! The page's columns about placements and transfers. Where a value may be absent, that is zero and
//! the others are one more.

use serde::Serialize;

use super::columns;
use crate::trace::{Task, Trace};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NoteColumns {
    is_on_link: String,
    why: String,
    predicted: String,
    bytes: String,
    purpose: String,
    peer: String,
    /// How many of the rows below each task has.
    choices: String,
    choice_worker: String,
    choice_variant: String,
    choice_predicted: String,
    choice_transfer: String,
}

impl NoteColumns {
    pub(super) fn of(trace: &Trace) -> Self {
        let placements = || trace.tasks.iter().map(Task::placement);
        let transfers = || trace.tasks.iter().map(Task::transfer);
        let choices = || placements().flatten().flat_map(|placed| &placed.choices);
        let count = |task: &Task| task.placement().map_or(0, |p| p.choices.len() as u64);
        Self {
            is_on_link: columns::unsigned(trace.tasks.iter().map(|task| task.is_on_link.into())),
            why: optional(placements().map(|placed| Some(placed?.why as u64))),
            predicted: optional(placements().map(|placed| placed?.predicted)),
            bytes: optional(transfers().map(|moved| Some(moved?.bytes))),
            purpose: optional(transfers().map(|moved| Some(moved?.purpose? as u64))),
            peer: optional(transfers().map(|moved| Some(moved?.peer?.into()))),
            choices: columns::unsigned(trace.tasks.iter().map(count)),
            choice_worker: columns::unsigned(choices().map(|choice| choice.worker as u64)),
            choice_variant: optional(choices().map(|choice| Some(choice.variant? as u64))),
            choice_predicted: optional(choices().map(|choice| choice.predicted)),
            choice_transfer: columns::unsigned(choices().map(|choice| choice.transfer)),
        }
    }
}

fn optional(values: impl Iterator<Item = Option<u64>>) -> String {
    columns::unsigned(values.map(|value| value.map_or(0, |value| value + 1)))
}
