//! The submitting thread's side of a flow on one rank: submitting, waiting and the window.

mod acquire;
mod devices;
mod joins;
mod messages;
mod options;
mod sites;
mod stall;
mod submit;
mod tags;
mod wait;
mod window;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub use options::TaskOptions;
pub(crate) use sites::Sites;
pub(crate) use wait::Goal;

use crate::error::{Error, ErrorKind, Fault, warn};
use crate::order::{Needs, Table};
use crate::origin::Line;
use crate::ranks::Exchange;
use crate::runtime::Shared;
use crate::sched::{Arena, NodePool, Parent, Position, Ready, Runner, SUBMITTER, TaskRef};
use crate::task::Seq;
use crate::trace::FlowLog;

type ProgressSource = Box<dyn FnMut() -> Result<(), Fault> + Send>;

/// It sends nothing to other ranks by itself. Dropping it waits for its tasks.
pub(crate) struct LocalFlow {
    pub(crate) id: u64,
    pub(crate) arena: Arc<Arena>,
    pool: NodePool,
    pub(crate) table: Table,
    pub(crate) tags: tags::Tags,
    runner: Runner,
    pub(crate) sites: sites::Sites,
    needs: Needs,
    /// The last task's number, and so how many there have been.
    pub(crate) submitted: Seq,
    pub(crate) window: window::Window,
    /// Ready tasks that are to be queued together.
    pub(crate) batch: Option<Vec<Ready>>,
    joins: joins::Joins,
    /// For each open scope, its tasks that may be unfinished.
    pub(crate) scopes: Vec<Vec<TaskRef>>,
    /// Where it was opened, which is the only place where it can be waited for.
    opened_at: Position,
    parent: Option<Parent>,
    pub(crate) progress_sources: Vec<ProgressSource>,
    pub(crate) exchange: Option<Exchange>,
    /// This rank and their number, which are 0 and 1 unless the flow is distributed.
    pub(crate) rank: u32,
    pub(crate) size: usize,
    pub(crate) log: Option<FlowLog>,
    /// Replaces the line of every caller.
    pub(crate) blamed: Option<Line>,
    pub(crate) runtime: Arc<Shared>,
}

/// Names a submitted task. It stays valid after the task has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId {
    pub(crate) flow: u64,
    pub(crate) task: TaskRef,
    /// On any other rank, `task` only holds its place.
    pub(crate) rank: u32,
}

impl TaskId {
    /// Increases with the order of submission within a flow.
    pub fn position(self) -> u64 {
        self.task.seq
    }

    /// The rank that runs it.
    pub fn rank(self) -> usize {
        self.rank as usize
    }
}

impl LocalFlow {
    pub(crate) fn new(runtime: Arc<Shared>) -> Self {
        let parent = Parent::current(&runtime.pool);
        let within = parent.as_ref().and_then(Parent::on_same_workers);
        let outer_events = within.and_then(|(arena, _)| arena.events.as_ref());
        let (log, events) = (runtime.recorder.as_ref())
            .map(|recorder| recorder.open_flow(outer_events))
            .unzip();
        let window = runtime.settings.window;
        let arena = Arena::open(&runtime.pool, parent.as_ref(), window, events);
        Self {
            id: arena.id,
            pool: NodePool::default(),
            table: Table::new(arena.id),
            tags: tags::Tags::default(),
            runner: Runner::new(SUBMITTER),
            sites: sites::Sites::new(runtime.settings.inline),
            needs: Needs::new(arena.clone()),
            submitted: 0,
            window: window::Window::new(window),
            batch: None,
            joins: joins::Joins::default(),
            scopes: Vec::new(),
            opened_at: Position::current(),
            parent,
            progress_sources: Vec::new(),
            exchange: None,
            rank: 0,
            size: 1,
            log,
            blamed: None,
            arena,
            runtime,
        }
    }

    #[track_caller]
    pub(crate) fn check_can_wait(&self, what: &str) -> Result<(), Error> {
        if self.can_wait_here() {
            return Ok(());
        }
        let message = match Position::current().is_in_task() {
            true => format!(
                "cannot wait for {what} inside a task that did not open the flow, where that could \
                 deadlock: open a flow in the task, or use a `then` callback"
            ),
            false => format!("cannot wait for {what} outside the task that opened the flow"),
        };
        Err(Fault::new(ErrorKind::WaitInsideTask, message).at_caller())
    }

    /// An upper bound, because other threads report finished tasks in batches.
    pub(crate) fn in_flight(&self) -> u64 {
        self.submitted - self.runner.unreported() - self.arena.finished()
    }

    pub(crate) fn can_wait_here(&self) -> bool {
        Position::current() == self.opened_at
    }

    pub(crate) fn no_such_rank(&self, action: &str, rank: usize) -> Fault {
        let last = self.size - 1;
        let message = format!("{action} rank {rank}, but the last rank is {last}");
        Fault::new(ErrorKind::InvalidArgument, message)
    }
}

impl Drop for LocalFlow {
    fn drop(&mut self) {
        // Whoever wanted to hear of a failure has called this already.
        if catch_unwind(AssertUnwindSafe(|| drop(self.write_back()))).is_err() {
            // A network or a device has panicked. Going on would free what running tasks still use.
            warn("a flow cannot wait for its tasks after that panic, so the process ends");
            std::process::abort();
        }
        if let (Some(recorder), Some(mut log), Some(events)) =
            (&self.runtime.recorder, self.log.take(), &self.arena.events)
        {
            let cause_of = |task| self.arena.outcomes.cause_of(task);
            self.tags.add_edges(&mut log, cause_of);
            let within = self.parent.as_ref().and_then(Parent::on_same_workers);
            let parent = within.and_then(|(arena, worker)| Some((arena.events.as_ref()?, worker)));
            recorder.close_flow(log, events, parent, cause_of);
        }
        self.arena.close(self.parent.as_ref());
    }
}
