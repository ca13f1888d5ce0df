//! The flow: submitting, waiting, and the lifetime of data.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Instant;

use anabranch_engine as engine;

use crate::access::Pending;
use crate::choice::Catalog;
use crate::{Access, BoxError, Canceller, Handle, Result, With};

pub(crate) type Callback<'env> = Box<dyn FnOnce(&mut Flow<'env>) -> Result + 'env>;

/// Tasks in the order of their submission, opened by [`Runtime::flow`](crate::Runtime::flow).
///
/// Tasks and data may borrow what lives for `'env`. A `&mut Flow` is the right to submit and to
/// wait, which tasks never have.
///
/// A mistake in a task's accesses or options does not stop the submission. The task fails, like
/// one that returns an error or panics: what it would have written is *poisoned*, tasks that need
/// that data are skipped, others still run, and the next wait that covers it returns the error.
pub struct Flow<'env> {
    /// The `then` callbacks still to run, by their task's position. They are dropped before `core`
    /// waits for its tasks, since a task may wait for a notifier that one of them holds.
    pub(crate) due: BTreeMap<u64, (Task, Callback<'env>)>,
    pub(crate) core: engine::Flow,
    pub(crate) pending: Pending,
    /// Waits run only the callbacks from this position on. Inside a callback, that is those which
    /// it added, so callbacks do not nest ever deeper.
    pub(crate) first_due: u64,
    /// Whether its tasks may have taught the cost models something.
    pub(crate) has_learned: bool,
    /// Invariant, so that `'env` cannot shrink to a borrow that ends before the flow does.
    env: PhantomData<&'env mut &'env ()>,
}

/// A submitted task, to wait for or to follow. Ignoring it is fine.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task(pub(crate) engine::TaskId);

impl<'env> Flow<'env> {
    pub(crate) fn new(core: engine::Flow) -> Self {
        Self {
            core,
            pending: Pending::default(),
            due: BTreeMap::new(),
            first_due: 0,
            has_learned: false,
            env: PhantomData,
        }
    }

    #[track_caller]
    pub(crate) fn finish<R>(mut self, result: Result<R>) -> Result<R> {
        // A callback that unwound and was caught leaves this raised.
        self.first_due = 0;
        let result = self.run_all_callbacks(0, result);
        if result.is_ok() {
            self.core.start_write_back();
        }
        let (result, written) = (self.conclude(result), self.core.write_back());
        if self.has_learned {
            Catalog::of(&self.core.runtime()).save_if_due();
        }
        result.and_then(|value| written.map(|()| value))
    }

    #[track_caller]
    fn conclude<R>(&mut self, result: Result<R>) -> Result<R> {
        match self.run_all_callbacks(self.first_due, result) {
            Ok(value) => self.core.wait_all().map(|()| value),
            Err(error) => Err(self.core.abandon(error)),
        }
    }

    /// Submits a task. `body` receives a view for each of `accesses`, in the same arrangement.
    #[inline(always)]
    #[track_caller]
    pub fn task<A: Access>(
        &mut self,
        accesses: A,
        body: impl FnOnce(A::View<'_>) + Send + 'env,
    ) -> Task {
        self.with().task(accesses, body)
    }

    /// Submits a task that can fail.
    #[inline(always)]
    #[track_caller]
    pub fn try_task<A: Access>(
        &mut self,
        accesses: A,
        body: impl FnOnce(A::View<'_>) -> Result<(), BoxError> + Send + 'env,
    ) -> Task {
        self.with().try_task(accesses, body)
    }

    /// Starts a task with options, as in `f.with().name("sort").priority(1).task(..)`.
    #[inline(always)]
    #[track_caller]
    pub fn with(&mut self) -> With<'_, 'env> {
        With::new(self)
    }

    /// Waits for `task`, then runs its [`then`](With::then) callback.
    ///
    /// # Errors
    /// The task's failure, or the one that it was skipped for.
    #[track_caller]
    pub fn wait(&mut self, task: Task) -> Result {
        self.core.wait(task.0)?;
        let due = self.due.remove(&task.0.position());
        due.map_or(Ok(()), |(_, callback)| self.run_callback(callback))
    }

    /// Waits for every task and runs the [`then`](With::then) callbacks in order of submission,
    /// including those that callbacks add.
    ///
    /// # Errors
    /// The earliest failure that no wait has returned yet. Later ones are dropped with it.
    #[track_caller]
    pub fn wait_all(&mut self) -> Result {
        self.conclude(Ok(()))
    }

    /// Runs `body`, then waits as [`Flow::wait_all`] does, but only for the tasks submitted inside.
    ///
    /// Like every wait, it runs any of the flow's ready tasks meanwhile, and finishes one that it began.
    #[track_caller]
    pub fn scope<R>(&mut self, body: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let scope = self.core.begin_scope();
        let first = self.core.next_position();
        let result = body(self);
        let result = self.run_all_callbacks(first, result);
        let error = result.as_ref().map(drop).map_err(Clone::clone);
        self.core.end_scope(scope, error).and(result)
    }

    /// Sets what errors call this data. Without a name they give the line that registered it.
    #[track_caller]
    pub fn name(&mut self, data: impl Handle, name: impl Into<String>) -> Result {
        self.core.set_name(data.id(), name.into())
    }

    /// Discards the value of `data`, whole or part. Earlier tasks still see it. From here on,
    /// reading it before it is written again is an error.
    #[track_caller]
    pub fn invalidate(&mut self, data: impl crate::HandleMut) -> Result {
        self.core.invalidate(data.id())
    }

    /// Ends the handles of a whole and all its parts, without waiting. What the flow owns is freed
    /// after its last task. Data that is not released lasts until the flow ends.
    #[track_caller]
    pub fn release(&mut self, whole: impl Handle) -> Result {
        self.core.release(whole.id())
    }

    /// How many threads run this flow's tasks, the submitting one included.
    pub fn threads(&self) -> usize {
        self.core.threads()
    }

    /// Whether the flow has been cancelled, so that there is no point in submitting more.
    pub fn is_cancelled(&self) -> bool {
        self.core.is_cancelled()
    }

    /// Lets another thread cancel this flow.
    pub fn canceller(&self) -> Canceller {
        self.core.canceller()
    }

    /// A wait that is still going at `deadline` cancels the flow, with
    /// [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut). Running tasks are not interrupted.
    pub fn set_deadline(&mut self, deadline: Instant) {
        self.core.set_deadline(deadline);
    }
}

impl std::fmt::Debug for Flow<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Flow").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Task").field(&self.0.position()).finish()
    }
}
