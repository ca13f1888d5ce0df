//! Queues of ready tasks, for the policies that make no use of the graph.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use super::workers::{MemorySet, contains};
use super::{Submitted, TaskKey};

/// A task's place in a queue. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub(super) priority: Reverse<i32>,
    number: u64,
    pub(super) task: TaskKey,
}

/// Issues tickets in order of readiness, after the priorities that it has been told of.
#[derive(Default)]
pub(super) struct Tickets {
    priorities: HashMap<TaskKey, i32>,
    issued: u64,
}

impl Tickets {
    pub(super) fn note_priority(&mut self, task: Submitted<'_>) {
        if task.priority != 0 {
            self.priorities.insert(task.key, task.priority);
        }
    }

    pub(super) fn issue(&mut self, task: TaskKey) -> Ticket {
        self.issued += 1;
        Ticket {
            priority: Reverse(self.priorities.get(&task).copied().unwrap_or(0)),
            number: self.issued,
            task,
        }
    }

    pub(super) fn forget(&mut self, task: TaskKey) {
        if !self.priorities.is_empty() {
            self.priorities.remove(&task);
        }
    }
}

/// A queue, split by where its tasks can run so that no worker searches through the others.
#[derive(Clone, Default)]
pub(super) struct TicketQueue(BTreeMap<MemorySet, BinaryHeap<Reverse<Ticket>>>);

impl TicketQueue {
    pub(super) fn push(&mut self, ticket: Ticket, able: MemorySet) {
        self.0.entry(able).or_default().push(Reverse(ticket));
    }

    /// The first task that could run in `memory`, with the set that it was pushed with.
    pub(super) fn pop(&mut self, memory: usize) -> Option<(Ticket, MemorySet)> {
        let parts = self
            .0
            .iter_mut()
            .filter(|(able, _)| contains(**able, memory));
        let (able, heap) = parts.max_by_key(|(_, heap)| heap.peek().copied())?;
        Some((heap.pop()?.0, *able))
    }
}
