//! A task's options, and its submission.
//!
//! Ownership: bodies and `on_done` callbacks borrow for `'env`, and the engine erases that. It is
//! sound because a `Flow<'env>` exists only inside `Runtime::flow`, which drops it, and so waits for
//! every task, before it returns or unwinds.
#![allow(unsafe_code)]

use std::borrow::Cow;

use anabranch_core::{Footprint, Kinds, Options};
use anabranch_engine::{Fault, OnDone, Running, TaskId};

use crate::access::Binder;
use crate::flow::Callback;
use crate::{Access, BoxError, DeviceKind, Error, Flow, Result, Task};

/// The options of the next task, from [`Flow::with`].
#[must_use = "options apply only to the `task`, `try_task`, `call` or `launch` that ends the chain"]
pub struct With<'f, 'env> {
    pub(crate) flow: &'f mut Flow<'env>,
    pub(crate) options: Options,
    pub(crate) afterwards: Afterwards<'env>,
}

/// The options that concern the submitting thread.
pub(crate) struct Afterwards<'env> {
    then: Option<Callback<'env>>,
    synchronous: bool,
}

impl<'f, 'env> With<'f, 'env> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(flow: &'f mut Flow<'env>) -> Self {
        Self {
            flow,
            options: Options::at_caller(),
            afterwards: Afterwards {
                then: None,
                synchronous: false,
            },
        }
    }

    /// What errors and traces call the task.
    #[inline]
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.task.origin.name = name.into().into();
        self
    }

    /// The line that errors and traces give for the task. A library passes that of its own caller.
    pub fn location(mut self, location: &'static std::panic::Location<'static>) -> Self {
        self.options.task.origin.location = anabranch_engine::Line::of(location);
        self
    }

    /// The task's color in traces, as `0xRRGGBB`.
    #[inline]
    pub fn color(mut self, color: u32) -> Self {
        self.options.task.color = Some(color);
        self
    }

    /// Among ready tasks, one with a larger priority runs first. The default is 0. A priority
    /// never overrides a dependency.
    #[inline]
    pub fn priority(mut self, priority: i32) -> Self {
        self.options.task.priority = priority;
        self
    }

    /// Only this CPU worker runs the task. Worker 0 is the submitting thread, which runs tasks while it
    /// waits, and the last is one less than [`Runtime::threads`](crate::Runtime::threads).
    /// A nested flow can name only worker 0, which is the thread that opened it.
    pub fn on_worker(mut self, worker: usize) -> Self {
        self.options.task.set_worker(worker);
        self
    }

    /// Only workers of these kinds run the task. If none of them can, it fails with
    /// [`NoWorker`](crate::ErrorKind::NoWorker).
    pub fn on_kinds(mut self, kinds: &[DeviceKind]) -> Self {
        self.options.kinds = self.options.kinds.and(Kinds::of(kinds));
        self
    }

    /// A [`call`](Self::call) runs this variant of its codelet. If that does not apply, the task
    /// fails with [`NoWorker`](crate::ErrorKind::NoWorker).
    pub fn variant(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.demand().variant = Some(name.into());
        self
    }

    /// As [`Codelet::workspace_limit`](crate::Codelet::workspace_limit), for one
    /// [`call`](Self::call). The lower of the two holds.
    pub fn workspace_limit(mut self, bytes: usize) -> Self {
        self.options.demand().workspace_limit = Some(bytes);
        self
    }

    /// Times the task, and keeps the time under this name instead of its codelet's or its kernel's.
    /// Tasks with one model share the times of their variants of one name. A plain closure, which has
    /// no model otherwise, is then one that the scheduler can plan with.
    pub fn model(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.demand().model = Some(name.into().into());
        self
    }

    /// Submitting returns only when the task is done. A wait returns its failure, as for any task.
    pub fn synchronous(mut self) -> Self {
        self.afterwards.synchronous = true;
        self
    }

    /// With `false`, all the task's accesses commute: it may swap places with neighbours whose
    /// accesses also do, though it still never overlaps one that it conflicts with. Reductions still
    /// combine in order, and a `write` then no longer ends poison.
    pub fn sequential_consistency(mut self, on: bool) -> Self {
        self.options.all_commute = !on;
        self
    }

    /// The task also follows `task`, and is skipped if that fails or is skipped.
    pub fn after(mut self, task: Task) -> Self {
        self.options.task.add_after(task.0);
        self
    }

    /// The task also waits for `tag`, which needs no task yet, and is skipped if that task fails.
    pub fn after_tag(mut self, tag: u64) -> Self {
        self.options.task.add_after_tag(tag);
        self
    }

    /// The task waits for what [`Flow::tag_after`] declared for `tag`, and completes the tag when
    /// it is done. Of several tasks with one tag, the first to finish does.
    pub fn tag(mut self, tag: u64) -> Self {
        self.options.task.set_tag(tag);
        self
    }

    /// A tag that only labels the task in traces, and orders nothing.
    pub fn tag_only(mut self, tag: u64) -> Self {
        self.options.task.set_label(tag);
        self
    }

    /// Runs `callback` on the submitting thread if the task succeeds, in the first wait that covers
    /// the task: [`Flow::wait`] for it, [`Flow::wait_all`], or the end of its scope or flow.
    /// [`Flow::wait_tag`] may run it too.
    ///
    /// The tasks that it submits enter the order at that wait, however early this task finished.
    /// A wait inside the callback runs only the callbacks that it has added itself.
    pub fn then(mut self, callback: impl FnOnce(&mut Flow<'env>) -> Result + 'env) -> Self {
        self.afterwards.then = Some(match self.afterwards.then.take() {
            None => Box::new(callback),
            Some(earlier) => Box::new(|flow| earlier(flow).and_then(|()| callback(flow))),
        });
        self
    }

    /// Runs `callback` on the worker as soon as the task ends, before its successors start. It
    /// receives the failure if the task failed or was skipped. It cannot submit.
    pub fn on_done(mut self, callback: impl FnOnce(Result<(), &Error>) + Send + 'env) -> Self {
        type Borrowing<'env> = Box<dyn FnOnce(Result<(), &Error>) + Send + 'env>;
        // SAFETY: only the lifetime changes. The callback is consumed before its task is done, or
        // dropped with `self`.
        let erased = unsafe { std::mem::transmute::<Borrowing<'env>, OnDone>(Box::new(callback)) };
        self.options.task.add_on_done(erased);
        self
    }

    /// Submits the task. See [`Flow::task`].
    #[inline(always)]
    pub fn task<A: Access>(
        self,
        accesses: A,
        body: impl FnOnce(A::View<'_>) + Send + 'env,
    ) -> Task {
        self.try_task(accesses, move |views| {
            body(views);
            Ok(())
        })
    }

    /// Submits a task that can fail. See [`Flow::try_task`].
    #[inline(always)]
    pub fn try_task<A: Access>(
        mut self,
        accesses: A,
        body: impl FnOnce(A::View<'_>) -> Result<(), BoxError> + Send + 'env,
    ) -> Task {
        if !self.options.is_plain() {
            return self.timed_task(accesses, Box::new(body));
        }
        let mut bound = accesses.bind(&mut self.binder());
        self.submit(move |_| {
            // SAFETY: this is the body of the task that `bound` was bound for.
            body(unsafe { A::open(&mut bound) }?).map_err(Fault::task_failed)
        })
    }

    #[cold]
    fn timed_task<A: Access>(mut self, accesses: A, body: BoxedBody<'env, A>) -> Task {
        let mut footprint = Footprint::default();
        let mut bound = accesses.bind(&mut self.measuring_binder(&mut footprint));
        // SAFETY: this is the body of the task that `bound` was bound for.
        let body = move || body(unsafe { A::open(&mut bound) }?).map_err(Fault::task_failed);
        // SAFETY: `body` borrows for `'env`; see the module's rules.
        let task =
            unsafe { (self.flow.core).submit_timed(self.options, &mut footprint, Box::new(body)) };
        self.afterwards.apply(self.flow, task)
    }

    /// Begins the task, which then declares its accesses.
    #[inline(always)]
    pub(crate) fn binder(&mut self) -> Binder<'_> {
        let core = &mut self.flow.core;
        core.begin();
        Binder {
            core,
            footprint: None,
        }
    }

    /// As [`Self::binder`], and adds each access to `footprint`.
    pub(crate) fn measuring_binder<'b>(&'b mut self, footprint: &'b mut Footprint) -> Binder<'b> {
        Binder {
            footprint: Some(footprint),
            ..self.binder()
        }
    }

    /// Submits a task with the accesses that were declared to the last [`Self::binder`].
    #[inline(always)]
    pub(crate) fn submit(
        self,
        body: impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + 'env,
    ) -> Task {
        // SAFETY: `body` borrows for `'env`; see the module's rules.
        let task = unsafe { self.flow.core.submit(self.options, body) };
        self.afterwards.apply(self.flow, task)
    }
}

type BoxedBody<'env, A> =
    Box<dyn FnOnce(<A as Access>::View<'_>) -> Result<(), BoxError> + Send + 'env>;

impl<'env> Afterwards<'env> {
    #[inline(always)]
    pub(crate) fn apply(self, flow: &mut Flow<'env>, task: TaskId) -> Task {
        if let Some(callback) = self.then {
            flow.callbacks.add(task, callback);
        }
        if self.synchronous {
            flow.core.engine.settle(task);
        }
        Task(task)
    }
}

impl std::fmt::Debug for With<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("With")
            .field(&self.options.task.origin)
            .finish()
    }
}
