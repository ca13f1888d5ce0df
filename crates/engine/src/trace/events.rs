//! What any thread notes about a flow while it runs.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::TracedTask;
use super::nested::NestedFlow;
use crate::coherence::Transfer;
use crate::origin::Name;
use crate::sync::{Mutex, Padded};
use crate::task::Seq;

pub(crate) struct Events {
    /// By worker.
    pub(super) spans: Box<[Padded<Mutex<Vec<Span>>>]>,
    pub(super) others: Mutex<Vec<Event>>,
    /// The flows that have ended in this one's tasks.
    pub(super) children: Mutex<Vec<NestedFlow>>,
    pub(super) tree: Arc<Tree>,
}

/// What an outermost flow shares with its descendants.
pub(super) struct Tree {
    /// That of worker 0.
    pub(super) lane: usize,
    /// The tasks of descendants, which refer to tasks that are not in the trace yet.
    pub(super) flows: Mutex<Vec<Arc<[TracedTask]>>>,
}

/// When a thread ran a task.
pub(super) struct Span {
    pub(super) task: Seq,
    pub(super) time: Range<Instant>,
    /// Another thread's share of the task.
    pub(super) is_helper: bool,
}

pub(crate) enum Event {
    /// A task's last one counts.
    Decided { task: Seq, decision: Box<Decision> },
    RanOnDevice {
        task: Seq,
        memory: usize,
        time: Range<Instant>,
    },
    Copied {
        task: Option<Seq>,
        transfer: Transfer,
    },
    Exchanged {
        message: Message,
        time: Range<Instant>,
    },
}

/// One way that a task could have run. Times are in seconds.
#[derive(Clone)]
pub(crate) struct Alternative {
    pub(crate) memory: usize,
    pub(crate) variant: Name,
    pub(crate) predicted: Option<f64>,
    pub(crate) transfer: f64,
}

/// Why a task ran where it did.
#[derive(Clone)]
pub(crate) struct Decision {
    pub(crate) why: &'static str,
    pub(crate) chosen: Alternative,
    pub(crate) alternatives: Vec<Alternative>,
}

/// Data that went to another rank, or came from one.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub(crate) task: Seq,
    pub(crate) is_outgoing: bool,
    pub(crate) peer: usize,
    pub(crate) bytes: usize,
}

impl Events {
    pub(super) fn new(threads: usize, tree: Arc<Tree>) -> Self {
        Self {
            spans: (0..threads).map(|_| Padded::default()).collect(),
            others: Mutex::default(),
            children: Mutex::default(),
            tree,
        }
    }

    /// Notes that `worker` ran `task`, or a share of it if it `is_helper`.
    pub(crate) fn ran(&self, worker: usize, task: Seq, time: Range<Instant>, is_helper: bool) {
        self.spans[worker].lock().push(Span {
            task,
            time,
            is_helper,
        });
    }

    pub(crate) fn add(&self, event: Event) {
        self.others.lock().push(event);
    }
}

impl Tree {
    pub(super) fn lane_of(&self, worker: usize) -> usize {
        if worker == 0 { self.lane } else { worker }
    }
}
