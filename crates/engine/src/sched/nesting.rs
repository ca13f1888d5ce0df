//! Flows within tasks.
//!
//! A flow that is opened in a task is a *child* of that task's flow, so open flows form trees. The
//! thread that opens a flow is its *submitter*, and keeps the worker index that it had. A submitter
//! that waits runs its own flow's tasks. When there are none it runs those of the flow's descendants,
//! and never any others.
//!
//! **No deadlock.** A thread that waits for a flow starts only tasks of that flow or of a deeper one,
//! so the waits on its stack get deeper towards the top. Take a wait for a deepest flow of a tree.
//! Nothing on its stack can be a wait for a deeper flow, and none of its flow's running tasks waits
//! for one, so those tasks all return. Its submitter can run every ready task itself, since a nested
//! flow may not place a task on another worker. So that wait ends, and by induction they all do. The
//! threads of devices never enter this argument, as they cannot open a flow.
//!
//! **No lost wake-up.** A submitter says that it is asleep, passes a fence, and looks at its own
//! queues and at its descendants' once more. Whoever fills an empty queue puts the flow on the
//! [active list](super::active), passes a fence, and wakes the sleeping submitters of that flow and of
//! its ancestors. One fence comes first, so one side sees the other. Only the innermost wait of a
//! thread can be asleep, so a flow remembers just its nearest ancestor on each thread, and the cost
//! does not grow with the depth.
//!
//! Cancellation and deadlines are passed down the tree when they are set, and to a child as it is
//! opened. Both happen under the parent's lock, so no child misses them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::arena::Submitter;
use super::rayon::is_on_rayon_thread;
use super::{Arena, WorkerPool, context, current_worker};
use crate::error::{ErrorKind, Fault};
use crate::sync::{AtomicBool, Mutex};

/// A flow's place in its tree.
#[derive(Default)]
pub(super) struct Nesting {
    /// The submitters that may help: on each other thread, that of the nearest ancestor.
    pub(super) ancestors: Vec<Arc<Submitter>>,
    /// Whether a flow has ever been opened in one of this flow's tasks.
    pub(super) has_descendants: AtomicBool,
    has_deadline: AtomicBool,
    is_interrupted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    children: BTreeMap<u64, Arc<Arena>>,
    own_deadline: Option<Deadline>,
    inherited_deadline: Option<Deadline>,
}

#[derive(Clone)]
struct Deadline {
    at: Instant,
    /// The flow that it was set for, which is the one to cancel.
    arena: Weak<Arena>,
}

/// The flow in whose task another is opened.
pub(crate) struct Parent {
    arena: Arc<Arena>,
    /// The opening thread's index, if that is one of the new flow's runtime too.
    worker: Option<usize>,
}

/// Whether the flow of this thread's task has been [interrupted](super::Canceller::interrupt).
pub fn is_flow_interrupted() -> bool {
    context::with_arena(|arena| arena.nesting.is_interrupted.load(Relaxed)).unwrap_or(false)
}

impl Parent {
    /// That of a flow which this thread is about to open on `pool`.
    pub(crate) fn current(pool: &Arc<WorkerPool>) -> Option<Self> {
        let arena = context::with_arena(Arc::clone)?;
        let worker = current_worker().filter(|_| Arc::ptr_eq(&arena.pool, pool));
        Some(Self { arena, worker })
    }

    /// The parent's arena and the opening thread's index, if the two flows share their workers.
    pub(crate) fn on_same_workers(&self) -> Option<(&Arena, usize)> {
        Some((&self.arena, self.worker?))
    }

    pub(crate) fn add_child(&self, child: &Arc<Arena>) {
        self.arena.nesting.has_descendants.store(true, Relaxed);
        // While a task uses rayon, its thread may steal an unrelated job, and that may be what opens
        // this flow. There is no way to tell, and cancelling such a flow would be a wrong result.
        if !is_on_rayon_thread() {
            let mut state = self.arena.nesting.state.lock();
            child.inherit(&self.arena, &state);
            state.children.insert(child.id, child.clone());
        }
    }

    pub(crate) fn remove_child(&self, child: &Arena) {
        self.arena.nesting.state.lock().children.remove(&child.id);
    }
}

impl Nesting {
    /// For a flow that `worker` opens in a task of `parent`.
    pub(super) fn within(parent: &Arena, worker: usize) -> Self {
        let all = parent.nesting.ancestors.iter().chain([&parent.submitter]);
        let on_other_threads = all.filter(|submitter| submitter.worker != worker);
        Self {
            ancestors: on_other_threads.cloned().collect(),
            ..Self::default()
        }
    }
}

impl State {
    fn deadline(&self) -> Option<&Deadline> {
        (self.own_deadline.iter().chain(&self.inherited_deadline))
            .min_by_key(|deadline| deadline.at)
    }
}

impl Arena {
    pub(super) fn is_helped_by(&self, ancestor: &Arena) -> bool {
        (self.nesting.ancestors.iter()).any(|known| Arc::ptr_eq(known, &ancestor.submitter))
    }

    /// Cancels this flow and its descendants.
    pub(crate) fn cancel(&self, reason: Fault) {
        self.outcomes.cancel(reason.into());
        self.wake_submitter();
        self.update_descendants();
    }

    /// Asks the running tasks of this flow and of its descendants to stop.
    pub(super) fn interrupt(&self) {
        self.nesting.is_interrupted.store(true, Relaxed);
        self.update_descendants();
    }

    pub(crate) fn set_deadline(self: &Arc<Self>, at: Instant) {
        let arena = Arc::downgrade(self);
        self.nesting.state.lock().own_deadline = Some(Deadline { at, arena });
        self.nesting.has_deadline.store(true, Relaxed);
        self.update_descendants();
    }

    #[inline]
    pub(crate) fn has_deadline(&self) -> bool {
        self.nesting.has_deadline.load(Relaxed) && self.outcomes.cancellation().is_none()
    }

    /// Returns the time that is left, or cancels the flow whose deadline has passed. That may be an
    /// ancestor, whose own submitter is busy with a task.
    pub(crate) fn check_deadline(&self) -> Option<Duration> {
        if !self.has_deadline() {
            return None;
        }
        let deadline = self.nesting.state.lock().deadline()?.clone();
        let left = deadline.at.checked_duration_since(Instant::now());
        if left.is_none() {
            let fault = || Fault::new(ErrorKind::TimedOut, "the flow passed its deadline");
            (deadline.arena.upgrade()).inspect(|arena| arena.cancel(fault()));
            // This flow may have outlived its parent.
            self.cancel(fault());
        }
        left
    }

    /// It does not recurse, since the tree may be deeper than this thread's stack.
    fn update_descendants(&self) {
        let update_children = |parent: &Self, pending: &mut Vec<_>| {
            let state = parent.nesting.state.lock();
            for child in state.children.values() {
                child.inherit(parent, &state);
                child.wake_submitter();
                pending.push(child.clone());
            }
        };
        let mut pending = Vec::new();
        update_children(self, &mut pending);
        while let Some(arena) = pending.pop() {
            update_children(&arena, &mut pending);
        }
    }

    fn inherit(&self, parent: &Self, parent_state: &State) {
        if let Some(cause) = parent.outcomes.cancellation_error() {
            self.outcomes.cancel(cause);
        }
        if parent.nesting.is_interrupted.load(Relaxed) {
            self.nesting.is_interrupted.store(true, Relaxed);
        }
        if let Some(deadline) = parent_state.deadline() {
            self.nesting.state.lock().inherited_deadline = Some(deadline.clone());
            self.nesting.has_deadline.store(true, Relaxed);
        }
    }
}
