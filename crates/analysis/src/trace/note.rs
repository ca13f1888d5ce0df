//! What a trace says about only some of its tasks.

use super::{Nanos, TaskIndex, Text};

/// Why a scheduler put a task where it ran.
pub(crate) struct Placement {
    pub(crate) why: Text,
    pub(crate) predicted: Option<Nanos>,
    pub(crate) choices: Vec<Choice>,
}

/// Where a task could have run, and what that was expected to take.
pub(crate) struct Choice {
    pub(crate) worker: Text,
    pub(crate) variant: Option<Text>,
    pub(crate) predicted: Option<Nanos>,
    pub(crate) transfer: Nanos,
}

pub(crate) struct Transfer {
    pub(crate) bytes: u64,
    /// The task that needed it.
    pub(crate) purpose: Option<TaskIndex>,
    /// The rank at the other end.
    pub(crate) peer: Option<u32>,
}
