//! One event of the Trace Event Format, as it stands in the file. Unknown fields are ignored.

use serde::Deserialize;

use super::Outcome;

#[derive(Deserialize)]
#[serde(expecting = "a trace event")]
pub(super) struct Event {
    pub(super) ph: String,
    pub(super) cat: Option<String>,
    pub(super) name: Option<String>,
    #[serde(default)]
    pub(super) pid: u32,
    pub(super) tid: Option<u32>,
    pub(super) ts: Option<f64>,
    pub(super) dur: Option<f64>,
    #[serde(default)]
    pub(super) args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an event's arguments")]
pub(super) struct Arguments {
    /// A lane's name and kind, in a metadata event.
    pub(super) name: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) id: Option<u64>,
    pub(super) slice_of: Option<u64>,
    pub(super) submitted: Option<f64>,
    pub(super) after: Option<Vec<u64>>,
    pub(super) at: Option<String>,
    pub(super) variant: Option<String>,
    pub(super) color: Option<String>,
    pub(super) priority: Option<i32>,
    pub(super) tag: Option<String>,
    pub(super) outcome: Option<Outcome>,
    pub(super) why: Option<String>,
    pub(super) predicted: Option<f64>,
    pub(super) options: Option<Vec<ListedOption>>,
    pub(super) bytes: Option<u64>,
    pub(super) task: Option<u64>,
    pub(super) peer: Option<u32>,
}

#[derive(Deserialize)]
#[serde(expecting = "one of a task's options")]
pub(super) struct ListedOption {
    pub(super) worker: String,
    pub(super) variant: Option<String>,
    pub(super) predicted: Option<f64>,
    pub(super) transfer: Option<f64>,
}
