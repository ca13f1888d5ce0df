//! The public face of a flow. Each call goes to the `local` flow, by way of the other ranks if the
//! flow is `distributed`.

mod data;
mod devices;
mod ranks;
mod submit;
mod tags;
mod wait;
mod window;

use std::time::Instant;

pub use wait::Scope;

use crate::distributed::Ranks;
use crate::error::{Error, ErrorKind, Fault};
use crate::local::LocalFlow;
use crate::origin::Line;
use crate::runtime::Runtime;
use crate::sched::{Canceller, Position};
use crate::stack;

/// Tasks in the order of their submission, and the data that they use.
///
/// Dropping a flow waits for its tasks. Forgetting one leaks it, and its tasks still run.
pub struct Flow {
    local: LocalFlow,
    ranks: Option<Box<Ranks>>,
}

impl Runtime {
    /// Opens a flow. Inside a task it is nested in that task's flow, and only that task can wait
    /// for it. Elsewhere waits fail with [`ErrorKind::WaitInsideTask`], and submitting ignores
    /// the window.
    #[track_caller]
    pub fn flow(&self) -> Result<Flow, Error> {
        if Position::current().is_outside_flows() {
            let message = "cannot open a flow on a device's thread, which its tasks may need: use \
                           `then` in place of `on_done`";
            return Err(Fault::new(ErrorKind::WaitInsideTask, message).at_caller());
        } else if Position::current().is_in_task() && stack::is_nearly_full() {
            let message = "cannot open a flow: flows are nested too deeply for this thread's stack";
            return Err(Fault::new(ErrorKind::OutOfMemory, message).at_caller());
        }
        Ok(Flow {
            local: LocalFlow::new(self.0.clone()),
            ranks: None,
        })
    }

    /// Opens a flow that is to be [distributed](Flow::distribute). A task cannot, because tasks run
    /// in another order on each rank.
    #[track_caller]
    pub fn outermost_flow(&self) -> Result<Flow, Error> {
        if Position::current().is_in_task() {
            let message = "cannot open a distributed flow inside a task, where the ranks could \
                           wait for each other for ever: open it outside any flow's tasks";
            return Err(Fault::new(ErrorKind::WaitInsideTask, message).at_caller());
        }
        self.flow()
    }
}

impl Flow {
    /// How many threads run this flow's tasks, the submitting one included.
    pub fn threads(&self) -> usize {
        self.local.runtime.settings.threads
    }

    /// The [`position`](crate::TaskId::position) that the next task will have, at the least.
    pub fn next_position(&self) -> u64 {
        self.local.submitted + 1
    }

    /// The runtime that this flow runs on.
    pub fn runtime(&self) -> Runtime {
        Runtime(self.local.runtime.clone())
    }

    /// Whether the runtime records this flow's tasks.
    pub fn is_traced(&self) -> bool {
        self.local.log.is_some()
    }

    /// For a front end in another language: what follows is done by its `line`.
    pub fn blame(&mut self, line: Line) {
        self.local.blamed = Some(line);
    }

    /// Lets another thread cancel this flow.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.local.arena.clone())
    }

    /// Whether the flow has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.local.arena.outcomes.cancellation().is_some()
    }

    /// A wait for this flow or for one nested in it that is still going at `deadline` cancels it.
    pub fn set_deadline(&mut self, deadline: Instant) {
        self.local.arena.set_deadline(deadline);
    }

    /// Has every wait call `source` on the waiting thread, between tasks and at least once a
    /// millisecond while idle. An error from it cancels the flow.
    pub fn poll_while_waiting(
        &mut self,
        source: impl FnMut() -> Result<(), Fault> + Send + 'static,
    ) {
        self.local.progress_sources.push(Box::new(source));
    }
}
