//! Submitting: from a list of accesses to a linked task.
//!
//! Ownership: a closure that borrows is stored with its lifetime erased. That is the only `unsafe`
//! here, and the duty to wait for it passes to the caller.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::inline::Plan;
use super::options::Rare;
use super::{Flow, TaskId, TaskOptions};
use crate::data::{Access, Mode, push_pruning};
use crate::error::{ErrorKind, Fault};
use crate::sched::{Claims, Extras, Running, SUBMITTER, Seated, Tag};
use crate::task::{Draft, Need, Origin, Ready, Route, TaskRef};

/// What a task with rare options waits for and does, besides what its accesses say.
#[derive(Default)]
struct Special {
    extras: Option<Box<Extras>>,
    tags: Vec<Arc<Tag>>,
}

impl Flow {
    /// Adds a task. A mistake in `accesses` or `options` makes the task fail.
    ///
    /// If the window is full, this first runs tasks or waits until there is room.
    pub fn submit<F>(&mut self, accesses: &[Access], options: TaskOptions, body: F) -> TaskId
    where
        F: FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + 'static,
    {
        // SAFETY: `body` borrows nothing.
        unsafe { self.submit_borrowing(accesses, options, body) }
    }

    /// As [`Flow::submit`], for a body that borrows.
    ///
    /// # Safety
    /// What `body` borrows must stay valid until the task is done, as it is once the flow has been
    /// dropped.
    #[inline(always)]
    pub unsafe fn submit_borrowing<F>(
        &mut self,
        accesses: &[Access],
        options: TaskOptions,
        body: F,
    ) -> TaskId
    where
        F: FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send,
    {
        let mut draft = self.prepare(accesses, &options.origin);
        // SAFETY: a task is done only after its body is consumed, and the caller waits for that.
        draft.with_body(|stored| unsafe { stored.store(body) });
        self.order(draft, accesses, options)
    }

    /// Adds a task that follows `earlier`, whatever becomes of them.
    pub(super) fn submit_after<F>(&mut self, earlier: &[TaskRef], options: TaskOptions, body: F)
    where
        F: FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + 'static,
    {
        let mut draft = self.draft();
        // SAFETY: `body` borrows nothing.
        draft.with_body(|stored| unsafe { stored.store(body) });
        (earlier.iter()).for_each(|&task| self.needs.add(task, Need::Order));
        self.launch(draft, options);
    }

    fn prepare(&mut self, accesses: &[Access], origin: &Origin) -> Draft {
        self.has_commuted |= accesses.iter().any(|access| access.commutes);
        if self.has_commuted {
            self.join_groups(accesses, origin);
        }
        self.draft()
    }

    #[inline]
    pub(super) fn draft(&mut self) -> Draft {
        if self.submitted >= self.room_until {
            self.make_room();
        }
        let (arena, unfinished) = (&self.arena, self.submitted - self.runner.unreported());
        self.submitted += 1;
        (self.pool).claim(self.submitted, || (unfinished - arena.finished()) as usize)
    }

    /// Submits the empty tasks that start and end groups of commuting accesses.
    #[cold]
    pub(super) fn join_groups(&mut self, accesses: &[Access], origin: &Origin) {
        for access in accesses.iter().filter(|access| access.mode != Mode::Reduce) {
            let mut joined = Vec::new();
            if let Ok(mut cover) = self.table.cover(access.handle)
                && !cover.empty
            {
                let commutes = access.commutes && cover.writable;
                cover.for_each(|id, block| joined.extend(block.needs_join(commutes).then_some(id)));
            }
            for block in joined {
                let draft = self.draft();
                self.table.block(block).join(draft.task(), &mut self.needs);
                let name = crate::task::Name::Static("join");
                self.launch(draft, TaskOptions::internal(Origin { name, ..*origin }));
            }
        }
    }

    fn order(&mut self, draft: Draft, accesses: &[Access], mut options: TaskOptions) -> TaskId {
        let task = draft.task();
        for access in accesses {
            if let Err(fault) = self.order_access(task, access) {
                options.refuse(fault);
            }
        }
        if options.rare.is_some() {
            // Aliased accesses, which are refused, have told the task to follow itself.
            self.needs.tasks.retain(|&(other, _)| other != task);
        }
        self.launch(draft, options)
    }

    /// A faulty access still takes its place, so that what it would have written is poisoned.
    #[inline]
    fn order_access(&mut self, task: TaskRef, access: &Access) -> Result<(), Fault> {
        let mut cover = self.table.cover(access.handle)?;
        let forbidden = access.mode != Mode::Read && !cover.writable;
        let ordered = cover.writable && !cover.empty;
        let mode = if ordered { access.mode } else { Mode::Read };
        let (mut aliased, mut unwritten) = (false, false);
        let (needs, outcomes) = (&mut self.needs, &self.arena.outcomes);
        cover.for_each(|_, block| {
            aliased |= block.visit(task.seq, mode);
            unwritten |= block.unwritten && matches!(mode, Mode::Read | Mode::Update);
            match mode {
                Mode::Reduce => {}
                _ if access.commutes && ordered => {
                    block.commute((task, mode), needs, |t| outcomes.cause_of(t.seq).is_some());
                }
                _ => block.access(task, mode, needs),
            }
        });
        match (forbidden, aliased, unwritten) {
            (true, ..) => Err(self.read_only_fault(access.handle)),
            (_, true, _) => Err(self.aliased_fault(access.handle)),
            (.., true) => Err(self.unwritten_fault(access.handle)),
            _ => Ok(()),
        }
    }

    /// Links `draft` after what `self.needs` holds, and lets it run.
    #[inline]
    pub(super) fn launch(&mut self, mut draft: Draft, mut options: TaskOptions) -> TaskId {
        let task = draft.task();
        let plain = options.rare.is_none() && self.needs.exclusions.is_empty();
        let (special, plan) = if plain && self.log.is_none() {
            let plan = self.sites.plan(&options.origin, task.seq, &self.arena);
            (None, plan)
        } else {
            (Some(self.specialise(&mut draft, &mut options)), Plan::Queue)
        };
        let route = Route {
            priority: options.priority,
            probe: plan.probe(),
            ..Route::default()
        };
        let Special { extras, tags } = special.unwrap_or_default();
        draft.describe(options.origin, route, extras);
        if let Some(scope) = self.scopes.last_mut() {
            push_pruning(scope, task, |task| !task.is_done());
        }
        match self.link(draft, tags) {
            Some(ready) if plan == Plan::Inline => self.run_inline(ready),
            Some(ready) => self.arena.push(SUBMITTER, ready),
            None => {}
        }
        let flow = self.id;
        TaskId { flow, task }
    }

    #[cold]
    fn specialise(&mut self, draft: &mut Draft, options: &mut TaskOptions) -> Special {
        let task = draft.task();
        let mut rare = options.rare.take().unwrap_or_default();
        self.check_options(&mut rare);
        if let Some(fault) = rare.refusal.take() {
            (self.arena.outcomes).fail(task.seq, fault.of_task(&options.origin));
            draft.skip(task.seq);
        }
        let mut tags: Vec<_> = rare.after_tags.iter().map(|&n| self.tags.get(n)).collect();
        let completes = (rare.completes).map(|tag| self.tags.add_task(tag, task, &mut tags));
        if let Some(log) = &mut self.log {
            let record = log.record(&options.origin, &self.needs.tasks, &tags);
            (record.priority, record.color) = (options.priority, options.color);
            (record.tag, record.internal) = (rare.completes.or(rare.label), rare.internal);
            record.variant = rare.variant;
        }
        self.arena.hold_bytes(rare.held_bytes);
        let extras = Box::new(Extras {
            worker: rare.worker,
            claims: Claims::new(std::mem::take(&mut self.needs.exclusions)),
            completes,
            on_done: rare.on_done,
            held_bytes: rare.held_bytes,
        });
        let extras = Some(extras);
        Special { extras, tags }
    }

    /// Adds the explicit dependencies to `self.needs`, and refuses what cannot be.
    fn check_options(&mut self, rare: &mut Rare) {
        let threads = self.threads();
        if let Some(worker) = rare.worker.take_if(|worker| *worker >= threads) {
            let last = threads - 1;
            let message = format!("is placed on worker {worker}, but the last worker is {last}");
            (rare.refusal).get_or_insert(Fault::new(ErrorKind::NoWorker, message));
        }
        for earlier in &rare.after_tasks {
            if earlier.flow == self.id {
                self.needs.add(earlier.task, Need::Value);
            } else {
                let message = "is to follow a task of another flow";
                (rare.refusal).get_or_insert(Fault::new(ErrorKind::InvalidHandle, message));
            }
        }
    }

    #[inline]
    fn link(&mut self, mut draft: Draft, tags: Vec<Arc<Tag>>) -> Option<Ready> {
        let (outcomes, needs) = (&self.arena.outcomes, &mut self.needs.tasks);
        needs.retain(|&(earlier, need)| {
            let done = earlier.is_done();
            if done
                && need == Need::Value
                && let Some(cause) = outcomes.cause_of(earlier.seq)
            {
                draft.skip(cause);
            }
            !done
        });
        let (mut edges, mut ready) = draft.into_edges(needs.len() + tags.len());
        for (earlier, need) in needs.drain(..) {
            if let Some(edge) = earlier.precede(edges.next(need)) {
                ready = edge.release(outcomes.cause_of(earlier.seq));
            }
        }
        for tag in tags {
            if let Some((edge, completed)) = tag.precede(edges.next(Need::Value)) {
                ready = edge.release(completed.failure);
            }
        }
        ready
    }

    #[inline]
    fn run_inline(&mut self, task: Ready) {
        let _seated = Seated::at(SUBMITTER);
        if let Some(successor) = self.runner.run(&self.arena, task) {
            self.arena.push(SUBMITTER, successor);
        }
    }
}
