//! Submitting: from a list of accesses to a task in the graph.
//!
//! Ownership: a closure that borrows is stored with its lifetime erased. That is the only `unsafe`
//! here, and the duty to wait for it passes to the caller.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::joins::WIDE;
use super::options::Rare;
use super::sites::Plan;
use super::{LocalFlow, TaskId, TaskOptions};
use crate::coherence::{Purpose, Use};
use crate::data::{Access, Mode};
use crate::error::{ErrorKind, Fault};
use crate::order::{Released, push_pruning};
use crate::origin::Origin;
use crate::place::{Placement, Placer, Submission};
use crate::sched::{Claims, Draft, Extras, Ready, Running, SUBMITTER, Tag, TaskRef};
use crate::task::Need;

impl LocalFlow {
    /// Adds a task that borrows nothing.
    pub(crate) fn submit(
        &mut self,
        accesses: &[Access],
        options: TaskOptions,
        body: impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + 'static,
    ) -> TaskId {
        // SAFETY: `body` borrows nothing.
        unsafe { self.submit_borrowing(accesses, options, body) }
    }

    /// # Safety
    /// What `body` borrows must stay valid until the task is done, as it is once the flow has been
    /// dropped.
    #[inline(always)]
    pub(crate) unsafe fn submit_borrowing(
        &mut self,
        accesses: &[Access],
        options: TaskOptions,
        body: impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send,
    ) -> TaskId {
        if self.joins.are_possible || accesses.iter().any(|access| access.commutes) {
            self.join_before(accesses, options.origin.location);
        }
        // Inlined into the caller, the closure and the options go from registers to the node.
        let mut draft = self.draft(options.origin, options.priority);
        let task = draft.task();
        // SAFETY: a task is done only after its body is consumed, and the caller waits for that.
        draft.with_body(|stored| unsafe { stored.store(body) });
        self.order(draft, accesses, options.color, options.rare);
        let (flow, rank) = (self.id, self.rank);
        TaskId { flow, task, rank }
    }

    /// Adds a task that is done at once, for one that another `rank` runs.
    pub(crate) fn submit_placeholder(&mut self, origin: Origin, rank: u32) -> TaskId {
        let draft = self.draft(origin, 0);
        let (flow, task) = (self.id, draft.task());
        if let Some(log) = &mut self.log {
            log.record(task.origin()).is_placeholder = true;
        }
        let ready = self.add_edges(draft, &[]).expect("it follows nothing");
        self.runner.finish_unrun(&self.arena, ready);
        TaskId { flow, task, rank }
    }

    /// Adds a task of the runtime's own that follows the users of released data, whatever becomes of
    /// them, and then lets go of it.
    #[track_caller]
    pub(crate) fn submit_release(&mut self, mut released: Released) {
        let mut draft = self.draft(Origin::here("release"), i32::MAX);
        (released.users.drain(..)).for_each(|task| self.needs.add(task, Need::Order));
        // A program can state any size, and the sum must not overflow.
        let (held_bytes, task) = (released.bytes.min(usize::MAX >> 24), draft.task().seq);
        let body = move |running: &mut Running<'_>| {
            // All of it moves here, so that the memory outlasts the write-back even if this is skipped.
            let mut released = released;
            let write_back = released.write_back.take();
            (running.arena).with_copy_reporter(Purpose::WriteBack, Some(task), |reporter| {
                write_back.map_or(Ok(()), |array| array.finish(reporter))
            })
        };
        // SAFETY: `body` borrows nothing.
        draft.with_body(|stored| unsafe { stored.store(body) });
        let rare = Rare {
            held_bytes,
            is_release: true,
            ..Rare::bookkeeping()
        };
        self.launch_special(draft, None, rare);
        self.limit_held_bytes(held_bytes);
    }

    #[inline(always)]
    pub(super) fn draft(&mut self, mut origin: Origin, priority: i32) -> Draft {
        origin.location = self.blamed.unwrap_or(origin.location);
        if self.submitted >= self.window.next_check {
            self.make_room();
        }
        let (arena, unfinished) = (&self.arena, self.submitted - self.runner.unreported());
        self.submitted += 1;
        let in_use = || (unfinished - arena.finished()) as usize;
        let mut draft = self.pool.claim(self.submitted, in_use, &arena.nodes);
        draft.describe(origin, priority);
        draft
    }

    fn order(
        &mut self,
        mut draft: Draft,
        accesses: &[Access],
        color: Option<u32>,
        mut rare: Option<Box<Rare>>,
    ) {
        let task = draft.task();
        for access in accesses {
            if !access.commutes
                && access.mode != Mode::Reduce
                && let Some(block) = self.table.only_block(access.handle)
                && block.is_plain_for(task.seq)
            {
                block.visit(task.seq, access.mode);
                block.access(task, access.mode, &mut self.needs);
            } else {
                self.order_unusual(task, access, &mut rare);
            }
        }
        let plan = draft.with_origin(|origin| self.sites.plan(origin, task, &self.arena));
        if rare.is_some() || !self.needs.exclusions.is_empty() || self.log.is_some() {
            return self.launch_special(draft, color, *rare.unwrap_or_default());
        }

        if let Plan::Probe(site) = plan {
            draft.probe(site);
        }
        self.add_to_scope(task);
        self.want_predecessors();
        match self.add_edges(draft, &[]) {
            Some(ready) if plan == Plan::Inline => self.run_inline(ready),
            Some(ready) => match &mut self.batch {
                Some(batch) => batch.push(ready),
                None => self.arena.push(SUBMITTER, ready),
            },
            None => {}
        }
    }

    /// A task that is queued on a device ends only if something wants it to.
    #[inline(always)]
    fn want_predecessors(&self) {
        if !self.needs.tasks.is_empty()
            && let Some(placer) = Placer::find(&self.arena)
        {
            placer.want(self.needs.seqs());
        }
    }

    /// Queues the tasks that were kept back.
    pub(crate) fn end_batch(&mut self) {
        if let Some(batch) = self.batch.take() {
            self.arena.push_all(SUBMITTER, batch);
        }
    }

    #[inline(never)]
    fn order_unusual(&mut self, task: TaskRef, access: &Access, rare: &mut Option<Box<Rare>>) {
        match self.order_access(task, access) {
            Ok(None) => {}
            Ok(Some(used)) => rare.get_or_insert_default().uses.push(used),
            Err(fault) => _ = rare.get_or_insert_default().refusal.get_or_insert(fault),
        }
    }

    /// A faulty access still takes its place, so that what it would have written is poisoned.
    #[inline(always)]
    fn order_access(&mut self, task: TaskRef, access: &Access) -> Result<Option<Use>, Fault> {
        let handle = access.handle;
        let mut cover = self.table.cover(handle)?;
        let forbidden = access.mode != Mode::Read && !cover.writable;
        let mode = if cover.writable && !cover.empty {
            access.mode
        } else {
            Mode::Read
        };
        let commutes = access.commutes && !cover.empty && !self.runtime.settings.deterministic;
        let is_tracked = cover.tracked && access.mode != Mode::Reduce;
        if cover.block_count() >= WIDE && access.mode == Mode::Read {
            self.joins.are_possible = true;
            if let Some(shared) = self.joins.shared_block(handle) {
                shared.access(task, Mode::Read, &mut self.needs);
                return Ok(self.table.use_of(handle, Mode::Read));
            }
        }
        let (mut aliased, mut unwritten) = (false, false);
        cover.for_each(|_, block| {
            aliased |= block.visit(task.seq, mode);
            unwritten |= block.unwritten && matches!(mode, Mode::Read | Mode::Update);
            match mode {
                Mode::Reduce => {}
                _ if commutes => block.commute(task, mode, &mut self.needs),
                _ => block.access(task, mode, &mut self.needs),
            }
        });
        match (forbidden, aliased, unwritten) {
            (false, false, false) if is_tracked => Ok(self.table.use_of(handle, access.mode)),
            (false, false, false) => Ok(None),
            (true, ..) => Err(self.table.read_only_fault(handle)),
            (_, true, _) => Err(self.table.aliased_fault(handle)),
            (.., true) => Err(self.table.unwritten_fault(handle)),
        }
    }

    /// The way for a task that is traced, commutes, is refused or has a rare option.
    #[inline(never)]
    pub(super) fn launch_special(&mut self, mut draft: Draft, color: Option<u32>, mut rare: Rare) {
        let task = draft.task();
        self.check_options(&mut rare);
        if let Some(fault) = rare.refusal {
            (self.arena.outcomes).fail(task.seq, fault.of_task(&task.origin()));
            draft.skip(task.seq);
            // Aliased accesses have told the task to follow itself.
            self.needs.tasks.retain(|other| other.task != task);
        }
        let mut tags: Vec<_> = rare.after_tags.iter().map(|&n| self.tags.get(n)).collect();
        let completes = (rare.completes).map(|tag| self.tags.add_task(tag, task, &mut tags));
        if let Some(log) = &mut self.log {
            (self.tags.awaited).extend((!tags.is_empty()).then(|| (task.seq, tags.clone())));
            let record = log.record(task.origin());
            record.after = self.needs.seqs().collect();
            (record.priority, record.color) = (draft.priority(), color);
            (record.tag, record.internal) = (rare.completes.or(rare.label), rare.internal);
            record.variant = rare.variant;
        }
        let mut placement = Placement::new(rare.uses, rare.selection).filter(|_| !rare.is_hint);
        match Placer::find(&self.arena).zip(placement.as_deref_mut()) {
            Some((placer, placement)) => {
                let submission = Submission {
                    seq: task.seq,
                    priority: draft.priority(),
                    is_free: rare.worker.is_none(),
                    may_follow: !self.tags.any() && self.needs.exclusions.is_empty(),
                };
                placer.submitted(submission, &mut self.needs, placement);
            }
            None if rare.is_release => {}
            None => self.want_predecessors(),
        }
        let extras = Extras {
            placement: placement.map(|placement| placement as _),
            worker: rare.worker,
            claims: Claims::new(std::mem::take(&mut self.needs.exclusions)),
            completes,
            on_done: rare.on_done,
            held_bytes: rare.held_bytes,
            quiet: rare.bookkeeping,
        };
        if !extras.is_empty() {
            draft.add_extras(extras);
        }
        if !rare.bookkeeping {
            self.add_to_scope(task);
        }
        if rare.held_bytes > 0 {
            self.arena.hold_bytes(rare.held_bytes);
        }
        if let Some(ready) = self.add_edges(draft, &tags) {
            self.arena.push(SUBMITTER, ready);
        }
    }

    /// Adds the explicit dependencies to `self.needs`, and refuses what cannot be.
    fn check_options(&mut self, rare: &mut Rare) {
        let threads = self.runtime.settings.threads;
        if let Some(worker) = rare.worker.take_if(|worker| *worker >= threads) {
            let last = threads - 1;
            let message = format!("is placed on worker {worker}, but the last worker is {last}");
            (rare.refusal).get_or_insert(Fault::new(ErrorKind::NoWorker, message));
        }
        // Another worker may be waiting for a flow of its own, and would never come.
        let is_nested = self.opened_at.is_in_task();
        if let Some(worker) = rare.worker.take_if(|w| *w != SUBMITTER && is_nested) {
            let message = format!(
                "is placed on worker {worker}, but a flow inside a task can only place tasks on \
                 worker 0, the thread that opened it"
            );
            (rare.refusal).get_or_insert(Fault::new(ErrorKind::NoWorker, message));
        }
        if let Some(rank) = rare.rank.filter(|&rank| rank >= self.size) {
            (rare.refusal).get_or_insert(self.no_such_rank("is placed on", rank));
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

    #[inline(always)]
    fn add_to_scope(&mut self, task: TaskRef) {
        if let Some(scope) = self.scopes.last_mut() {
            push_pruning(scope, task, |task| !task.is_done());
        }
    }

    /// Puts `draft` after `tags` and what `self.needs` holds.
    #[inline(always)]
    fn add_edges(&mut self, draft: Draft, tags: &[Arc<Tag>]) -> Option<Ready> {
        let (mut edges, mut ready) = draft.into_edges(self.needs.tasks.len() + tags.len());
        for earlier in &self.needs.tasks {
            if let Some(edge) = earlier.task.precede(edges.next(earlier.need)) {
                ready = edge.release(self.arena.outcomes.cause_of(earlier.task.seq));
            }
        }
        self.needs.tasks.clear();
        for tag in tags {
            if let Some((edge, completed)) = tag.precede(edges.next(Need::Value)) {
                ready = edge.release(completed.failure);
            }
        }
        ready
    }

    #[inline(never)]
    pub(super) fn run_inline(&mut self, task: Ready) {
        let run = || self.runner.run(&self.arena, task);
        if let Some(successor) = self.arena.as_submitter(run) {
            self.arena.push(SUBMITTER, successor);
        }
    }
}
