//! The flow: submitting, waiting, and the lifetime of data.

use std::marker::PhantomData;
use std::ops::DerefMut;
use std::time::Instant;

use anabranch_core::{self as core, Callbacks, FrontEnd};
use anabranch_engine as engine;

use crate::sizes::Sizes;
use crate::{Access, BoxError, Canceller, Error, Handle, Result, With};

pub(crate) type Callback<'env> = Box<dyn FnOnce(&mut Flow<'env>) -> Result + 'env>;

/// Tasks in the order of their submission, opened by [`Runtime::flow`](crate::Runtime::flow).
///
/// Tasks and data may borrow what lives for `'env`. A `&mut Flow` is the right to submit and to
/// wait. A task never has that for its own flow, but it can open another.
///
/// A mistake in a task's accesses or options does not stop the submission. The task fails, like
/// one that returns an error or panics: what it would have written is *poisoned*, tasks that need
/// that data are skipped, others still run, and the next wait that covers it returns the error.
pub struct Flow<'env> {
    /// They are dropped before `core` waits for its tasks, since a task may wait for a notifier that
    /// one of them holds.
    pub(crate) callbacks: Callbacks<Callback<'env>>,
    pub(crate) core: core::Flow,
    pub(crate) sizes: Sizes,
    /// Invariant, so that `'env` cannot shrink to a borrow that ends before the flow does.
    env: PhantomData<&'env mut &'env ()>,
}

/// A submitted task, to wait for or to follow. Ignoring it is fine.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task(pub(crate) engine::TaskId);

impl<'env> Flow<'env> {
    pub(crate) fn new(core: core::Flow) -> Self {
        Self {
            callbacks: Callbacks::default(),
            core,
            sizes: Sizes::default(),
            env: PhantomData,
        }
    }

    #[track_caller]
    pub(crate) fn finish<R>(mut self, result: Result<R>) -> Result<R> {
        let result = self.end_callbacks_from(0, result);
        self.core.finish(result)
    }

    /// Runs the callbacks from position `first` on, or after an error drops them.
    fn end_callbacks_from<R>(&mut self, first: u64, result: Result<R>) -> Result<R> {
        let result = result.and_then(|value| self.run_callbacks_from(first).map(|()| value));
        drop(self.callbacks.take_from(first));
        result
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
        self.core.engine.wait(task.0)?;
        self.run_callback_of(task.0)
    }

    /// Waits for every task and runs the [`then`](With::then) callbacks in order of submission,
    /// including those that callbacks add.
    ///
    /// # Errors
    /// The earliest failure that no wait has returned yet. Later ones are dropped with it.
    #[track_caller]
    pub fn wait_all(&mut self) -> Result {
        let result = self.end_callbacks_from(self.callbacks.first_due, Ok(()));
        self.core.wait_all(result)
    }

    /// Runs `body`, then waits as [`Flow::wait_all`] does, but only for the tasks submitted inside.
    ///
    /// Like every wait, it runs any of the flow's ready tasks meanwhile, and finishes one that it began.
    #[track_caller]
    pub fn scope<R>(&mut self, body: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let scope = self.core.engine.begin_scope();
        let first = self.core.engine.next_position();
        let result = body(self);
        let result = self.end_callbacks_from(first, result);
        let error = result.as_ref().map(drop).map_err(Clone::clone);
        self.core.engine.end_scope(scope, error).and(result)
    }

    /// Sets what errors call this data. Without a name they give the line that registered it.
    #[track_caller]
    pub fn name(&mut self, data: impl Handle, name: impl Into<String>) -> Result {
        self.core.engine.set_name(data.id(), name.into())
    }

    /// Discards the value of `data`, whole or part. Earlier tasks still see it. From here on,
    /// reading it before it is written again is an error.
    #[track_caller]
    pub fn invalidate(&mut self, data: impl crate::HandleMut) -> Result {
        self.core.engine.invalidate(data.id())
    }

    /// Ends the handles of a whole and all its parts, without waiting. What the flow owns is freed
    /// after its last task. Data that is not released lasts until the flow ends.
    #[track_caller]
    pub fn release(&mut self, whole: impl Handle) -> Result {
        self.core.engine.release(whole.id())
    }

    /// How many threads run this flow's tasks, the submitting one included.
    pub fn threads(&self) -> usize {
        self.core.engine.threads()
    }

    /// Whether the flow has been cancelled, so that there is no point in submitting more.
    pub fn is_cancelled(&self) -> bool {
        self.core.engine.is_cancelled()
    }

    /// Lets another thread cancel this flow.
    pub fn canceller(&self) -> Canceller {
        self.core.engine.canceller()
    }

    /// A wait that is still going at `deadline` cancels the flow, with
    /// [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut). Running tasks are not interrupted.
    pub fn set_deadline(&mut self, deadline: Instant) {
        self.core.engine.set_deadline(deadline);
    }
}

#[doc(hidden)]
impl<'env> FrontEnd for Flow<'env> {
    type Callback = Callback<'env>;
    type Error = Error;

    fn callbacks(&mut self) -> impl DerefMut<Target = Callbacks<Callback<'env>>> {
        &mut self.callbacks
    }

    fn ask<R>(&mut self, question: impl FnOnce(&core::Flow) -> R) -> Result<R> {
        Ok(question(&self.core))
    }

    fn block<R>(&mut self, wait: impl FnOnce(&mut core::Flow) -> R) -> Result<R> {
        Ok(wait(&mut self.core))
    }

    fn invoke(&mut self, callback: Callback<'env>) -> Result {
        callback(self)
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
