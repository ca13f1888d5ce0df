//! A checked trace, in memory.

mod arrays;
mod builder;
mod check;
mod event;
mod merge;
mod note;
mod parse;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) use arrays::{ArrayNote, NoteKind};
pub(crate) use merge::merge;
pub(crate) use note::{Choice, Placement, Transfer};
pub(crate) use parse::parse;

pub(crate) const FORMAT_VERSION: u64 = 1;

/// Since the run's first submission.
pub(crate) type Nanos = u64;
/// A position in [`Trace::tasks`].
pub(crate) type TaskIndex = usize;
/// A position in [`Trace::strings`].
pub(crate) type Text = usize;

/// No task starts before it is submitted, before its predecessors end, or while its worker is busy.
#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) about: About,
    /// One for each rank.
    pub(crate) parts: Vec<Part>,
    /// Each part's, in order of id. Transfers are among them.
    pub(crate) tasks: Vec<Task>,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) strings: Vec<String>,
    /// The workers. The first of each part is the submitting thread.
    pub(crate) lanes: Vec<Lane>,
    /// Their transfers may overlap.
    pub(crate) links: Vec<Lane>,
    /// Every task, after all of its predecessors.
    pub(crate) dependency_order: Vec<TaskIndex>,
    /// Of all parts, so several may be about one thing.
    pub(crate) array_notes: Vec<ArrayNote>,
    /// From the first submission to the last end.
    pub(crate) makespan: Nanos,
    /// The time of the first submission in the file.
    origin: Nanos,
    edges: Vec<TaskIndex>,
}

/// The file's `otherData`.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
pub(crate) struct About {
    #[serde(rename = "anabranch")]
    version: Option<u64>,
    pub(crate) scheduler: Option<String>,
    rank: Option<u32>,
    /// The Unix time at which the file's times start.
    epoch_us: Option<f64>,
}

/// What came from one file.
pub(crate) struct Part {
    pub(crate) tasks: Range<TaskIndex>,
    pub(crate) lanes: Range<usize>,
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
    /// Whether it kept a link busy, and no worker.
    pub(crate) is_on_link: bool,
    /// Whether it is a slice of a task that opened flows, and not the last one.
    pub(crate) is_continued: bool,
    pub(crate) placement: Option<Box<Placement>>,
    pub(crate) transfer: Option<Box<Transfer>>,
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

/// A worker or a link.
pub(crate) struct Lane {
    pub(crate) name: String,
    pub(crate) is_device: bool,
    /// In order of time.
    pub(crate) tasks: Vec<TaskIndex>,
}

impl Task {
    pub(crate) fn duration(&self) -> Nanos {
        self.end - self.start
    }

    pub(crate) fn bytes(&self) -> f64 {
        self.transfer.as_ref().map_or(0, |moved| moved.bytes) as f64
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
