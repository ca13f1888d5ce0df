//! The page's columns about placements and transfers. Where a value may be absent, that is zero and
//! the others are one more.

use serde_json::{Value, json};

use super::columns;
use crate::trace::Trace;

pub(super) fn note_columns(trace: &Trace) -> Value {
    let placements = || trace.tasks.iter().map(|task| task.placement.as_ref());
    let transfers = || trace.tasks.iter().map(|task| task.transfer.as_ref());
    let choices = || placements().flatten().flat_map(|placed| &placed.choices);
    let counts = placements().map(|placed| placed.map_or(0, |p| p.choices.len() as u64));
    json!({
        "isOnLink": columns::unsigned(trace.tasks.iter().map(|task| task.is_on_link.into())),
        "why": optional(placements().map(|placed| Some(placed?.why as u64))),
        "predicted": optional(placements().map(|placed| placed?.predicted)),
        "bytes": optional(transfers().map(|moved| Some(moved?.bytes))),
        "purpose": optional(transfers().map(|moved| Some(moved?.purpose? as u64))),
        "peer": optional(transfers().map(|moved| Some(moved?.peer?.into()))),
        // How many of the rows below each task has.
        "choices": columns::unsigned(counts),
        "choiceWorker": columns::unsigned(choices().map(|choice| choice.worker as u64)),
        "choiceVariant": optional(choices().map(|choice| Some(choice.variant? as u64))),
        "choicePredicted": optional(choices().map(|choice| choice.predicted)),
        "choiceTransfer": columns::unsigned(choices().map(|choice| choice.transfer)),
    })
}

fn optional(values: impl Iterator<Item = Option<u64>>) -> String {
    columns::unsigned(values.map(|value| value.map_or(0, |value| value + 1)))
}
