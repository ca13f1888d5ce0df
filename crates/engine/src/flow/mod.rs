//! The submitting thread's side of a flow.

mod data;
mod devices;
mod messages;
mod options;
mod ranks;
mod sites;
mod stall;
mod submit;
mod tags;
mod wait;
mod window;

use std::sync::Arc;
use std::time::Instant;

pub use options::{OnDone, TaskOptions};
pub use wait::Scope;

use crate::data::{Needs, Table};
use crate::error::{Error, ErrorKind, Fault};
use crate::ranks::Exchange;
use crate::runtime::{Runtime, Shared};
use crate::sched::{Arena, Canceller, Parent, Position, Runner, SUBMITTER};
use crate::task::{Line, Pool, Ready, Seq, TaskRef};
use crate::trace::FlowLog;

type ProgressSource = Box<dyn FnMut() -> Result<(), Fault> + Send>;

/// Tasks in the order of their submission, and the data that they use.
///
/// Dropping a flow waits for its tasks. Forgetting one leaks it, and its tasks still run.
pub struct Flow {
    id: u64,
    arena: Arc<Arena>,
    pool: Pool,
    table: Table,
    tags: tags::Tags,
    runner: Runner,
    sites: sites::Sites,
    needs: Needs,
    /// The last task's number, and so how many there have been.
    submitted: Seq,
    window: window::Window,
    /// Ready tasks that are to be queued together.
    batch: Option<Vec<Ready>>,
    /// Whether any task has commuted, so that blocks may have groups to end.
    has_commuted: bool,
    /// For each open scope, its tasks that may be unfinished.
    scopes: Vec<Vec<TaskRef>>,
    /// Where it was opened, which is the only place where it can be waited for.
    opened_at: Position,
    parent: Option<Parent>,
    progress_sources: Vec<ProgressSource>,
    exchange: Option<Exchange>,
    /// This rank and their number, which are 0 and 1 unless there are `ranks`.
    rank: u32,
    size: usize,
    ranks: Option<Box<ranks::Ranks>>,
    log: Option<FlowLog>,
    /// Replaces the line of every caller.
    blamed: Option<Line>,
    runtime: Arc<Shared>,
}

/// Names a submitted task. It stays valid after the task has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId {
    flow: u64,
    task: TaskRef,
    /// On any other rank, `task` only stands in for it.
    rank: u32,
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

impl Flow {
    pub(crate) fn new(runtime: Arc<Shared>) -> Self {
        let parent = Parent::current(&runtime.pool);
        let within = parent.as_ref().and_then(Parent::on_same_workers);
        let outer_events = within.and_then(|(arena, _)| arena.events.as_ref());
        let (log, events) = (runtime.recorder.as_ref())
            .map(|recorder| recorder.open_flow(outer_events))
            .unzip();
        let arena = Arena::open(
            &runtime.pool,
            parent.as_ref(),
            runtime.settings.window,
            events,
        );
        let id = arena.id;
        let needs = Needs::new(arena.clone());
        Self {
            id,
            arena,
            pool: Pool::default(),
            table: Table::new(id),
            tags: tags::Tags::default(),
            runner: Runner::new(SUBMITTER),
            sites: sites::Sites::new(runtime.settings.inline),
            needs,
            submitted: 0,
            window: window::Window::new(runtime.settings.window),
            batch: None,
            has_commuted: false,
            scopes: Vec::new(),
            opened_at: Position::current(),
            parent,
            progress_sources: Vec::new(),
            exchange: None,
            rank: 0,
            size: 1,
            ranks: None,
            log,
            blamed: None,
            runtime,
        }
    }

    /// How many threads run this flow's tasks, the submitting one included.
    pub fn threads(&self) -> usize {
        self.runtime.settings.threads
    }

    /// The [`TaskId::position`] that the next task will have, at the least.
    pub fn next_position(&self) -> u64 {
        self.submitted + 1
    }

    /// The runtime that this flow runs on.
    pub fn runtime(&self) -> Runtime {
        Runtime(self.runtime.clone())
    }

    /// Whether the runtime records this flow's tasks.
    pub fn is_traced(&self) -> bool {
        self.log.is_some()
    }

    /// For a front end in another language: what follows is done by its `line`.
    pub fn blame(&mut self, line: Line) {
        self.blamed = Some(line);
        (self.ranks.iter_mut()).for_each(|ranks| ranks.blamed = Some(line));
    }

    /// Lets another thread cancel this flow.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.arena.clone())
    }

    /// Whether the flow has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.arena.outcomes.cancellation().is_some()
    }

    /// A wait for this flow or for one nested in it that is still going at `deadline` cancels it.
    pub fn set_deadline(&mut self, deadline: Instant) {
        self.arena.set_deadline(deadline);
    }

    /// Has every wait call `source` on the waiting thread, between tasks and at least once a
    /// millisecond while idle. An error from it cancels the flow.
    pub fn poll_while_waiting(
        &mut self,
        source: impl FnMut() -> Result<(), Fault> + Send + 'static,
    ) {
        self.progress_sources.push(Box::new(source));
    }

    /// Whether this thread is where the flow was opened: in the same task, or outside any. Elsewhere
    /// waits fail with [`ErrorKind::WaitInsideTask`], and submitting ignores the window.
    pub fn can_wait_here(&self) -> bool {
        Position::current() == self.opened_at
    }

    #[track_caller]
    fn check_can_wait(&self, what: &str) -> Result<(), Error> {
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
    fn in_flight(&self) -> u64 {
        self.submitted - self.runner.unreported() - self.arena.finished()
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.leave_ranks();
        // Whoever wanted to hear of a failure has called this already.
        let _ = self.write_back();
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
