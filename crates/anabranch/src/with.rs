//! A task's options, and its submission.
//!
//! Ownership: bodies and `on_done` callbacks borrow for `'env`, and the engine erases that. It is
//! sound because a `Flow<'env>` exists only inside `Runtime::flow`, which drops it, and so waits for
//! every task, before it returns or unwinds.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::sync::Arc;

use anabranch_engine::place::{Menu, Work};
use anabranch_engine::{Fault, OnDone, Running, TaskOptions};

use crate::access::Binder;
use crate::choice::{Footprint, Kinds};
use crate::codelet::Demands;
use crate::flow::Callback;
use crate::{Access, BoxError, DeviceKind, Error, ErrorKind, Flow, Result, Task};

/// The options of the next task, from [`Flow::with`].
#[must_use = "options apply only to the `task`, `try_task`, `call` or `launch` that ends the chain"]
pub struct With<'f, 'env> {
    pub(crate) flow: &'f mut Flow<'env>,
    pub(crate) options: TaskOptions,
    then: Option<Callback<'env>>,
    synchronous: bool,
    all_commute: bool,
    kinds: Kinds,
    pub(crate) demands: Option<Box<Demands>>,
}

impl<'f, 'env> With<'f, 'env> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(flow: &'f mut Flow<'env>) -> Self {
        Self {
            flow,
            options: TaskOptions::new(""),
            then: None,
            synchronous: false,
            all_commute: false,
            kinds: Kinds::ALL,
            demands: None,
        }
    }

    /// What errors and traces call the task.
    #[inline]
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.origin.name = name.into().into();
        self
    }

    /// The line that errors and traces give for the task. A library passes that of its own caller.
    pub fn location(mut self, location: &'static std::panic::Location<'static>) -> Self {
        self.options.origin.location = anabranch_engine::Line::of(location);
        self
    }

    /// The task's color in traces, as `0xRRGGBB`.
    #[inline]
    pub fn color(mut self, color: u32) -> Self {
        self.options.color = Some(color);
        self
    }

    /// Among ready tasks, one with a larger priority runs first. The default is 0. A priority
    /// never overrides a dependency.
    #[inline]
    pub fn priority(mut self, priority: i32) -> Self {
        self.options.priority = priority;
        self
    }

    /// Only this CPU worker runs the task. Worker 0 is the submitting thread, which runs tasks while it
    /// waits, and the last is one less than [`Runtime::threads`](crate::Runtime::threads).
    pub fn on_worker(mut self, worker: usize) -> Self {
        self.options.set_worker(worker);
        self
    }

    /// Only workers of these kinds run the task. If none of them can, it fails with
    /// [`ErrorKind::NoWorker`].
    pub fn on_kinds(mut self, kinds: &[DeviceKind]) -> Self {
        self.kinds = self.kinds.and(Kinds::of(kinds));
        self
    }

    /// A [`call`](Self::call) runs this variant of its codelet. If that does not apply, the task
    /// fails with [`ErrorKind::NoWorker`].
    pub fn variant(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.demands.get_or_insert_default().variant = Some(name.into());
        self
    }

    /// As [`Codelet::workspace_limit`](crate::Codelet::workspace_limit), for one
    /// [`call`](Self::call). The lower of the two holds.
    pub fn workspace_limit(mut self, bytes: usize) -> Self {
        self.demands.get_or_insert_default().workspace_limit = Some(bytes);
        self
    }

    /// Submitting returns only when the task is done. A wait returns its failure, as for any task.
    pub fn synchronous(mut self) -> Self {
        self.synchronous = true;
        self
    }

    /// With `false`, all the task's accesses commute: it may swap places with neighbours whose
    /// accesses also do, though it still never overlaps one that it conflicts with. Reductions still
    /// combine in order, and a `write` then no longer ends poison.
    pub fn sequential_consistency(mut self, on: bool) -> Self {
        self.all_commute = !on;
        self
    }

    /// The task also follows `task`, and is skipped if that fails or is skipped.
    pub fn after(mut self, task: Task) -> Self {
        self.options.add_after(task.0);
        self
    }

    /// The task also waits for `tag`, which needs no task yet, and is skipped if that task fails.
    pub fn after_tag(mut self, tag: u64) -> Self {
        self.options.add_after_tag(tag);
        self
    }

    /// The task waits for what [`Flow::tag_after`] declared for `tag`, and completes the tag when
    /// it is done. Of several tasks with one tag, the first to finish does.
    pub fn tag(mut self, tag: u64) -> Self {
        self.options.set_tag(tag);
        self
    }

    /// A tag that only labels the task in traces, and orders nothing.
    pub fn tag_only(mut self, tag: u64) -> Self {
        self.options.set_label(tag);
        self
    }

    /// Runs `callback` on the submitting thread if the task succeeds, in the first wait that covers
    /// the task: [`Flow::wait`] for it, [`Flow::wait_all`], or the end of its scope or flow.
    /// [`Flow::wait_tag`] may run it too.
    ///
    /// The tasks that it submits enter the order at that wait, however early this task finished.
    /// A wait inside the callback runs only the callbacks that it has added itself.
    pub fn then(mut self, callback: impl FnOnce(&mut Flow<'env>) -> Result + 'env) -> Self {
        self.then = Some(match self.then.take() {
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
        self.options.add_on_done(erased);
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
        if !self.kinds.has(DeviceKind::Cpu) {
            self.options.refuse(self.no_worker());
        }
        let mut bound = accesses.bind(&mut self.binder());
        self.submit(move |_| {
            // SAFETY: this is the body of the task that `bound` was bound for.
            body(unsafe { A::open(&mut bound) }?).map_err(Fault::task_failed)
        })
    }

    /// Starts the list of the task's accesses.
    #[inline(always)]
    pub(crate) fn binder(&mut self) -> Binder<'_> {
        self.flow.pending.clear();
        self.declared()
    }

    /// As [`Self::binder`], and adds each access to `footprint`.
    pub(crate) fn measuring_binder<'b>(&'b mut self, footprint: &'b mut Footprint) -> Binder<'b> {
        Binder {
            footprint: Some(footprint),
            ..self.binder()
        }
    }

    /// The list of the task's accesses so far.
    #[inline(always)]
    pub(crate) fn declared(&mut self) -> Binder<'_> {
        Binder {
            footprint: None,
            core: &mut self.flow.core,
            pending: &mut self.flow.pending,
            all_commute: self.all_commute,
        }
    }

    /// The kinds of worker that may run the task.
    pub(crate) fn kinds(&self) -> Kinds {
        match self.options.is_placed() {
            true => self.kinds.and(Kinds::CPU),
            false => self.kinds,
        }
    }

    #[cold]
    pub(crate) fn no_worker(&self) -> Fault {
        let message = format!(
            "may run only on {}, and no such worker in use can run it",
            self.kinds
        );
        Fault::new(ErrorKind::NoWorker, message)
    }

    /// Submits a task that fails, and poisons what it was declared to write.
    #[cold]
    pub(crate) fn refuse(mut self, fault: Fault) -> Task {
        self.options.refuse(fault);
        self.submit(|_| Ok(()))
    }

    /// Submits a task that runs `work` as one of `menu`'s candidates.
    pub(crate) fn submit_choice(mut self, menu: Arc<Menu>, work: impl Work + 'env) -> Task {
        self.flow.has_learned = true;
        let task = (&self.flow.pending.accesses[..], &mut self.options);
        // SAFETY: `work` borrows for `'env`; see the module's rules.
        unsafe { self.flow.core.give_choice(task, menu, Box::new(work)) };
        self.submit(|_| Ok(()))
    }

    /// Submits a task with the accesses that were declared to the last [`Self::binder`].
    #[inline(always)]
    pub(crate) fn submit(
        self,
        body: impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + 'env,
    ) -> Task {
        let Flow {
            core, pending, due, ..
        } = self.flow;
        let location = self.options.origin.location;
        // SAFETY: `body` borrows for `'env`; see the module's rules.
        let task = unsafe { core.submit_borrowing(&pending.accesses, self.options, body) };
        if !pending.merges.is_empty() {
            pending.submit_merges(core, task, location);
        }
        if let Some(callback) = self.then {
            due.insert(task.position(), (Task(task), callback));
        }
        if self.synchronous {
            core.settle(task);
        }
        Task(task)
    }
}

impl std::fmt::Debug for With<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("With").field(&self.options.origin).finish()
    }
}
