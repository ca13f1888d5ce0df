//! Takes one task from ready, through acquiring and running, to complete.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::tag::Completed;
use super::{
    Arena, Claims, Ended, Extras, Position, Ready, Running, SUBMITTER, context, current_worker,
};
use crate::error::Fault;
use crate::task::{Activity, Seq};

/// One thread's working state.
pub(crate) struct Runner {
    pub(super) queue: usize,
    /// Finished tasks that the arena has not been told of. The shared count is costly to update.
    unreported: u32,
    released: Vec<Ready>,
}

impl Runner {
    pub(crate) fn new(queue: usize) -> Self {
        Self {
            queue,
            unreported: 0,
            released: Vec::new(),
        }
    }

    pub(crate) fn unreported(&self) -> u64 {
        self.unreported.into()
    }

    pub(crate) fn report(&mut self, arena: &Arena) {
        if self.unreported > 0 {
            arena.count_finished(std::mem::take(&mut self.unreported));
        }
    }

    /// Returns a successor that skips the queue. The caller runs it at once, or queues it.
    #[inline(always)]
    pub(crate) fn run(&mut self, arena: &Arc<Arena>, mut task: Ready) -> Option<Ready> {
        let (route, skipped) = (
            task.route(),
            task.skip_cause().or(arena.outcomes.cancellation()),
        );
        if route.has_extras
            || route.is_helper
            || route.probe.is_some()
            || skipped.is_some()
            || arena.events.is_some()
        {
            return self.run_special(arena, task, skipped);
        }
        task.set_activity(Some(Activity::Running { queue: self.queue }));
        let mut running = Running::new(arena, &task);
        match guarded(|| task.body().consume(Some(&mut running))) {
            Ok(()) if running.deferred.is_none() => self.complete(arena, task, None),
            result => self.returned(running, task, None, result),
        }
    }

    #[inline(never)]
    fn run_special(
        &mut self,
        arena: &Arc<Arena>,
        task: Ready,
        skipped: Option<Seq>,
    ) -> Option<Ready> {
        if task.route().is_helper {
            return Self::help(arena, task);
        }
        let mut task = Claims::acquire(task)?;
        task.set_activity(Some(Activity::Running { queue: self.queue }));
        let skipped = skipped.or_else(|| task.extras().as_ref()?.claims.poison());
        let seq = task.seq();
        let placement = task.placement().filter(|_| skipped.is_none());
        let ready = placement.map_or(Ok(()), |placed| guarded(|| placed.get_ready(arena, seq)));
        let runs = skipped.is_none() && ready.is_ok();
        let started = (task.route().probe.is_some() || arena.events.is_some()).then(Instant::now);
        let mut running = Running::new(arena, &task);
        let result = ready.and(guarded(|| {
            task.body().consume(runs.then_some(&mut running))?;
            let placement = task.placement().filter(|_| runs);
            placement.map_or(Ok(()), |placement| placement.run_on_host(&mut running))
        }));
        if let Some(started) = started {
            Self::record_time(arena, &task, started);
        }
        self.returned(running, task, skipped, result)
    }

    /// Completes a task that has no body and no successors.
    pub(crate) fn finish_unrun(&mut self, arena: &Arena, task: Ready) {
        self.complete(arena, task, None);
    }

    /// A helper reports to its task, through a completion.
    fn help(arena: &Arc<Arena>, mut helper: Ready) -> Option<Ready> {
        let mut running = Running::new(arena, &helper);
        let _ = helper.body().consume(Some(&mut running));
        helper.free_helper();
        None
    }

    #[inline(never)]
    fn returned(
        &mut self,
        running: Running<'_>,
        mut task: Ready,
        skipped: Option<Seq>,
        result: Result<(), Fault>,
    ) -> Option<Ready> {
        let arena = running.arena;
        if let Some(deferred) = running.deferred {
            task.set_activity(Some(Activity::Deferred));
            deferred.returned(task, result);
            return None;
        }
        let skipped =
            skipped.or_else(|| arena.outcomes.cancellation_behind(result.as_ref().err()?));
        let quiet = task.extras().as_ref().is_some_and(|extras| extras.quiet);
        let failure = match skipped {
            Some(cause) => Some(arena.outcomes.skip(task.seq(), cause, quiet)),
            None => settle(arena, &task, result),
        };
        let Some(extras) = task.extras().take() else {
            return self.complete(arena, task, failure);
        };
        let placement = extras.placement.as_ref();
        let ended = placement.and_then(|hooks| hooks.ending(task.seq()));
        let failure = self.finish_extras(arena, &task, *extras, failure);
        match ended {
            Some(ended) => self.complete_placed(arena, task, Ended { failure, ..ended }),
            None => self.complete(arena, task, failure),
        }
    }

    fn record_time(arena: &Arena, task: &Ready, started: Instant) {
        let ended = Instant::now();
        if let Some(site) = task.route().probe {
            let nanos = u32::try_from((ended - started).as_nanos()).unwrap_or(u32::MAX);
            arena.probes[usize::from(site.get() - 1)].store(nanos, Relaxed);
        }
        if let Some((events, worker)) = arena.events.as_ref().zip(current_worker()) {
            events.ran(worker, task.seq(), started..ended, false);
        }
    }

    /// Completes a task whose body has run, from any thread, and ends the visit that it counted as.
    pub(crate) fn complete_deferred(
        arena: &Arc<Arena>,
        task: Ready,
        skipped: Option<Seq>,
        result: Result<(), Fault>,
    ) {
        let here = Position::current();
        let worker = here.worker.filter(|_| here.flow == Some(arena.id));
        // Any other thread, such as a device's, is part of no flow, and so cannot open one.
        context::enter(worker.map(|_| arena), worker.or(Some(SUBMITTER)), || {
            let (mut runner, running) = (Self::new(SUBMITTER), Running::new(arena, &task));
            if let Some(successor) = runner.returned(running, task, skipped, result) {
                arena.push(SUBMITTER, successor);
            }
            runner.report(arena);
        });
        arena.leave();
    }

    #[inline(always)]
    fn complete(&mut self, arena: &Arena, task: Ready, failure: Option<Seq>) -> Option<Ready> {
        let mut next = None;
        let watched =
            task.close(
                |edge| match edge.release(failure).and_then(|t| arena.divert(t)) {
                    Some(task) if next.is_none() => next = Some(task),
                    Some(task) => self.released.push(task),
                    None => {}
                },
            );
        if watched {
            arena.wake_submitter();
        }
        if next.is_some() && arena.queues.has_urgent(self.queue) {
            self.released.extend(next.take());
            self.released.rotate_right(1);
        }
        if !self.released.is_empty() {
            arena.push_ordinary(self.queue, self.released.drain(..));
        }
        self.count_finished(arena);
        next
    }

    /// As `complete`, for a task that the dispatcher knows.
    fn complete_placed(&mut self, arena: &Arena, task: Ready, ended: Ended) -> Option<Ready> {
        if task.close(|edge| self.released.extend(edge.release(ended.failure))) {
            arena.wake_submitter();
        }
        let mut unplaced = self.released.extract_if(.., Ready::is_unplaced);
        arena.dispatcher().report(arena, Some(ended), &mut unplaced);
        drop(unplaced);
        (self.released.drain(..)).for_each(|task| arena.push(self.queue, task));
        self.count_finished(arena);
        None
    }

    #[inline(always)]
    fn count_finished(&mut self, arena: &Arena) {
        self.unreported += 1;
        if self.unreported >= arena.report_batch {
            self.report(arena);
        }
    }

    fn finish_extras(
        &self,
        arena: &Arena,
        task: &Ready,
        extras: Extras,
        failure: Option<Seq>,
    ) -> Option<Seq> {
        let dropped = guarded(|| {
            if let Some(placement) = extras.placement {
                placement.finish(failure.is_none());
            }
            Ok(())
        });
        let failure = failure.or_else(|| settle(arena, task, dropped));
        let called_back = extras.on_done.map_or(Ok(()), |on_done| {
            let error = failure.map(|cause| arena.outcomes.error(cause));
            guarded(|| {
                on_done(error.as_ref().map_or(Ok(()), Err));
                Ok(())
            })
        });
        let failure = failure.or_else(|| settle(arena, task, called_back));
        for admitted in extras.claims.release(failure) {
            arena.push(self.queue, admitted);
        }
        if let Some(tag) = extras.completes {
            let by = Some(task.seq());
            tag.complete(arena, self.queue, Completed { by, failure });
        }
        if extras.held_bytes > 0 {
            arena.free_bytes(extras.held_bytes);
        }
        failure
    }
}

/// Runs the program's code. What a panic leaves half-written is poisoned, so nobody sees it.
#[inline]
pub(crate) fn guarded(code: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|payload| Err(Fault::panicked(payload)))
}

/// Records a task that failed, and returns it as the cause.
fn settle(arena: &Arena, task: &Ready, result: Result<(), Fault>) -> Option<Seq> {
    let error = result.err()?.of_task(task.origin());
    arena.outcomes.fail(task.seq(), error);
    Some(task.seq())
}
