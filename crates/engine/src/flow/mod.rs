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
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub use options::{OnDone, TaskOptions};
pub use wait::Scope;

use crate::data::{Needs, Table};
use crate::error::Fault;
use crate::ranks::Exchange;
use crate::runtime::{Runtime, Shared};
use crate::sched::{Arena, Canceller, Runner, SUBMITTER};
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
    deadline: Option<Instant>,
    progress_sources: Vec<ProgressSource>,
    exchange: Option<Exchange>,
    /// This rank and their number, which are 0 and 1 unless there are `ranks`.
    rank: u32,
    size: usize,
    ranks: Option<Box<ranks::Ranks>>,
    log: Option<FlowLog>,
    /// Stands in for the line of every caller.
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
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let (log, spans) = runtime.recorder.as_ref().map(|r| r.open_flow()).unzip();
        let arena = Arc::new(Arena::new(&runtime.crew, runtime.settings.window, spans));
        runtime.crew.open(arena.clone());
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
            deadline: None,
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

    /// A wait that is still going at `deadline` cancels the flow.
    pub fn set_deadline(&mut self, deadline: Instant) {
        self.deadline = Some(deadline);
    }

    /// Has every wait call `source` on the waiting thread, between tasks and at least once a
    /// millisecond while idle. An error from it cancels the flow.
    pub fn poll_while_waiting(
        &mut self,
        source: impl FnMut() -> Result<(), Fault> + Send + 'static,
    ) {
        self.progress_sources.push(Box::new(source));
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
        self.runtime.crew.close(&self.arena);
        if let (Some(recorder), Some(log)) = (&self.runtime.recorder, self.log.take()) {
            recorder.close_flow(log, &self.arena, self.runtime.fleet.get().map(|f| &**f));
        }
        self.arena.outcomes.clear();
    }
}
