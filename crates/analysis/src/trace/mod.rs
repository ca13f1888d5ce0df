//! A checked trace, in memory.

mod builder;
mod check;
mod event;
mod parse;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) use parse::parse;

/// Since the run's first submission.
pub(crate) type Nanos = u64;
/// A position in [`Trace::tasks`].
pub(crate) type TaskIndex = usize;
/// A position in [`Trace::strings`].
pub(crate) type Text = usize;

/// No task starts before it is submitted, before its predecessors end, or while its lane is busy.
pub(crate) struct Trace {
    /// In order of id.
    pub(crate) tasks: Vec<Task>,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) strings: Vec<String>,
    /// The first is the submitting thread.
    pub(crate) lanes: Vec<Lane>,
    /// Every task, after all of its predecessors.
    pub(crate) dependency_order: Vec<TaskIndex>,
    /// From the first submission to the last end.
    pub(crate) makespan: Nanos,
    edges: Vec<TaskIndex>,
}

pub(crate) struct Task {
    pub(crate) id: u64,
    /// A position in [`Trace::kinds`].
    pub(crate) kind: usize,
    pub(crate) submitted: Nanos,
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
    pub(crate) priority: i32,
    pub(crate) tag: Option<Text>,
    edges: Range<usize>,
}

/// What many tasks have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub(crate) name: Text,
    pub(crate) category: Category,
    pub(crate) variant: Option<Text>,
    pub(crate) at: Option<Text>,
    pub(crate) color: Option<u32>,
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Category {
    Compute,
    Transfer,
    Runtime,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Failed,
    Skipped,
}

/// A row of the timeline.
pub(crate) struct Lane {
    pub(crate) name: String,
    /// In order of time.
    pub(crate) tasks: Vec<TaskIndex>,
}

impl Task {
    pub(crate) fn duration(&self) -> Nanos {
        self.end - self.start
    }
}

impl Trace {
    pub(crate) fn predecessors(&self, task: &Task) -> &[TaskIndex] {
        &self.edges[task.edges.clone()]
    }

    pub(crate) fn kind(&self, task: &Task) -> &Kind {
        &self.kinds[task.kind]
    }

    pub(crate) fn tasks_on(&self, lane: &Lane) -> impl Iterator<Item = &Task> {
        lane.tasks.iter().map(|&index| &self.tasks[index])
    }

    /// When the task's last predecessor ended.
    pub(crate) fn unblocked(&self, task: &Task) -> Nanos {
        let ends = self.predecessors(task).iter().map(|&p| self.tasks[p].end);
        ends.max().unwrap_or(0)
    }

    /// When the task could first have started.
    pub(crate) fn ready(&self, task: &Task) -> Nanos {
        self.unblocked(task).max(task.submitted)
    }
}
