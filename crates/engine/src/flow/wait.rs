//! Every way to wait for tasks.

use super::Flow;
use crate::error::{Error, ErrorKind, Fault};
use crate::local::{Goal, LocalFlow, TaskId};
use crate::task::Seq;

/// Marks where a nested scope began.
#[must_use = "a scope is ended with `Flow::end_scope`"]
pub struct Scope {
    depth: usize,
    first: Seq,
}

impl Flow {
    /// Waits for one task, and returns the failure that left it without a result.
    #[track_caller]
    pub fn wait(&mut self, task: TaskId) -> Result<(), Error> {
        self.local.check_can_wait("a task")?;
        if task.flow != self.local.id {
            let message = "the program waits for a task of another flow";
            return Err(Fault::new(ErrorKind::InvalidHandle, message).at_caller());
        }
        self.wait_on_all_ranks("a wait for a task", |flow| {
            flow.wait_until(Goal::Task(task.task))
        })?;
        self.local
            .report(self.local.arena.outcomes.cause_of(task.task.seq))
    }

    /// Waits for one of this flow's tasks and says whether it has a result. A failure is left for
    /// another wait to return.
    pub fn settle(&mut self, task: TaskId) -> bool {
        let wait = |flow: &mut LocalFlow| flow.wait_until(Goal::Task(task.task));
        task.flow == self.local.id
            && self.wait_on_all_ranks("a wait for a task", wait).is_ok()
            && self.local.arena.outcomes.cause_of(task.task.seq).is_none()
    }

    /// Waits for one of this flow's tasks, unless that needs a tag which nothing submitted so far
    /// completes. Returns whether the task is done.
    pub fn wait_unless_stuck(&mut self, task: TaskId) -> bool {
        // A distributed flow has no tags, and must not block unless all its ranks do.
        task.flow == self.local.id
            && (self.ranks.is_some() || {
                self.local.wait_until(Goal::TaskUnlessStuck(task.task));
                task.task.is_done()
            })
    }

    /// Waits for every task, and returns the earliest failure that no wait has returned yet.
    #[track_caller]
    pub fn wait_all(&mut self) -> Result<(), Error> {
        self.local.check_can_wait("a flow")?;
        let met = self.wait_on_all_ranks("a wait for all tasks", LocalFlow::drain);
        self.local.rest_exchange();
        met.and(self.local.report(self.local.arena.outcomes.unreported()))
    }

    /// As [`Flow::wait_all`], after the program itself ended with `error`. The earlier one wins.
    pub fn abandon(&mut self, error: Error) -> Error {
        self.fail_ranks(&error);
        self.local.drain();
        self.local.rest_exchange();
        self.earliest(error, self.local.arena.outcomes.unreported())
    }

    /// Starts to keep track of the tasks submitted from now on.
    pub fn begin_scope(&mut self) -> Scope {
        self.local.scopes.push(Default::default());
        Scope {
            depth: self.local.scopes.len() - 1,
            first: self.local.submitted + 1,
        }
    }

    /// Waits for the tasks submitted since `scope` began, and returns the earliest of their
    /// failures and the scope's own `result`.
    #[track_caller]
    pub fn end_scope(&mut self, scope: Scope, result: Result<(), Error>) -> Result<(), Error> {
        self.local.check_can_wait("a scope")?;
        let depth = scope.depth.min(self.local.scopes.len());
        let scopes = self.local.scopes.split_off(depth);
        if let Err(error) = &result {
            self.fail_ranks(error);
        }
        let met = self.wait_on_all_ranks("the end of a scope", |flow| {
            (scopes.into_iter().flatten().rev()).for_each(|task| flow.wait_until(Goal::Task(task)));
        });
        let causes = self.local.arena.outcomes.unreported_from(scope.first);
        match result.and(met) {
            Ok(()) => self.local.report(causes),
            Err(error) => Err(self.earliest(error, causes)),
        }
    }

    fn earliest(&self, error: Error, mut causes: Vec<Seq>) -> Error {
        if self.ranks.is_some() {
            // The error has failed the job, which has in turn cancelled the flow.
            causes.retain(|&cause| Some(cause) != self.local.arena.outcomes.cancellation());
        }
        causes.extend(self.local.arena.outcomes.find(&error));
        causes.sort_unstable();
        self.local.report(causes).err().unwrap_or(error)
    }

    /// Waits here, and in a distributed flow then for every other rank to have done so.
    #[track_caller]
    fn wait_on_all_ranks(
        &mut self,
        what: &'static str,
        wait_here: impl FnOnce(&mut LocalFlow),
    ) -> Result<(), Error> {
        let met = self.meet_ranks(what);
        wait_here(&mut self.local);
        met.and_then(|()| self.meet_ranks("the end of a wait"))
    }
}
