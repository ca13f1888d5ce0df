//! What the scheduler keeps in a task's node, and the hooks by which placement takes part.

use std::any::Any;
use std::sync::Arc;

use super::{Arena, Claims, Running, Tag};
use crate::error::{Error, Fault};
use crate::task::{self, Payload, Seq};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scheduled;

impl Payload for Scheduled {
    type Argument<'a> = Running<'a>;
    type Extras = Extras;
}

pub(crate) type Draft = task::Draft<Scheduled>;
pub(crate) type Edge = task::Edge<Scheduled>;
pub(crate) type NodePool = task::NodePool<Scheduled>;
pub(crate) type SharedNodes = task::SharedNodes<Scheduled>;
pub(crate) type Ready = task::Ready<Scheduled>;
pub(crate) type TaskRef = task::TaskRef<Scheduled>;

/// Runs on the worker as a task ends, with the reason if it failed or was skipped.
pub type OnDone = Box<dyn FnOnce(Result<(), &Error>) + Send>;

/// What few tasks need, kept off the common path.
pub(crate) struct Extras {
    pub(crate) worker: Option<usize>,
    pub(crate) placement: Option<Box<dyn PlacementHooks>>,
    pub(crate) claims: Claims,
    pub(crate) completes: Option<Arc<Tag>>,
    pub(crate) on_done: Option<OnDone>,
    /// Memory that is freed with the task's closure.
    pub(crate) held_bytes: usize,
    /// The program loses nothing if the task is skipped.
    pub(crate) quiet: bool,
}

impl Extras {
    /// Whether anything but its successors waits for the task's end.
    pub(crate) fn must_end_promptly(&self) -> bool {
        self.on_done.is_some() || self.completes.is_some() || !self.claims.is_empty()
    }

    pub(crate) fn is_empty(&self) -> bool {
        let Self {
            worker: None,
            placement: None,
            claims,
            completes: None,
            on_done: None,
            held_bytes: 0,
            quiet: false,
        } = self
        else {
            return false;
        };
        claims.is_empty()
    }
}

/// The steps of a task that has a choice, or uses an array that devices may hold.
pub(crate) trait PlacementHooks: Any + Send {
    /// Whether the task, once ready, goes to the [`Dispatcher`] rather than to a queue.
    fn is_unplaced(&self) -> bool;

    /// What the dispatcher has to be told as `task` ends, if it knows the task.
    fn ending(&self, task: Seq) -> Option<Ended>;

    /// Does all that precedes the body on the host.
    fn get_ready(&mut self, arena: &Arena, task: Seq) -> Result<(), Fault>;

    /// Runs the chosen variant, if there is a choice.
    fn run_on_host(&mut self, running: &mut Running<'_>) -> Result<(), Fault>;

    /// Drops the task's work, which runs the program's code.
    fn finish(self: Box<Self>, succeeded: bool);
}

/// Finds a place for those of a flow's tasks that have the choice of a device.
pub(crate) trait Dispatcher: Any + Send + Sync {
    /// Takes tasks that have become `ready`, and a task that has `ended`, in one step. So that task's
    /// worker counts as free for the tasks that it released.
    fn report(&self, arena: &Arena, ended: Option<Ended>, ready: &mut dyn Iterator<Item = Ready>);

    /// Has the host see the tasks end that are queued on devices, although nothing waits for them.
    fn hurry(&self);
}

#[derive(Clone, Copy)]
pub(crate) struct Ended {
    pub(crate) task: Seq,
    /// The worker that the policy counts as busy with it.
    pub(crate) worker: Option<usize>,
    /// Why it has no result.
    pub(crate) failure: Option<Seq>,
}

impl Ready {
    pub(crate) fn placement(&mut self) -> Option<&mut dyn PlacementHooks> {
        self.extras().as_mut()?.placement.as_deref_mut()
    }

    pub(super) fn is_unplaced(&mut self) -> bool {
        self.placement().is_some_and(|hooks| hooks.is_unplaced())
    }
}
