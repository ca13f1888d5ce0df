//! Takes one task from ready, through acquiring and running, to complete.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::tag::Completed;
use super::{Arena, Claims, Running, Seated, Tag};
use crate::error::Fault;
use crate::flow::OnDone;
use crate::task::{Edge, Ready, Seq};

/// What few tasks need, kept off the common path.
#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) worker: Option<usize>,
    pub(crate) claims: Claims,
    pub(crate) completes: Option<Arc<Tag>>,
    pub(crate) on_done: Option<OnDone>,
    /// Memory that is freed with the task's closure.
    pub(crate) held_bytes: usize,
}

/// One thread's working state.
pub(crate) struct Runner {
    pub(super) seat: usize,
    /// Finished tasks that the arena has not been told of. The shared count is costly to update.
    unreported: u32,
    edges: Vec<Edge>,
    released: Vec<Ready>,
}

impl Runner {
    pub(crate) fn new(seat: usize) -> Self {
        Self {
            seat,
            unreported: 0,
            edges: Vec::new(),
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
    #[inline]
    pub(crate) fn run(&mut self, arena: &Arc<Arena>, mut task: Ready) -> Option<Ready> {
        let route = task.route();
        let mut skipped = task.skip_cause().or_else(|| arena.outcomes.cancellation());
        if route.has_extras {
            task = Claims::acquire(task)?;
            skipped = skipped.or_else(|| task.extras().as_ref()?.claims.poison());
        }
        let started = (route.probe.is_some() || arena.spans.is_some()).then(Instant::now);
        let deferred = None;
        let mut running = Running { arena, deferred };
        let result = guarded(|| (task.body()).consume(skipped.is_none().then_some(&mut running)));
        if let Some(started) = started {
            self.record_time(arena, &task, started);
        }
        if let Some(deferred) = running.deferred {
            deferred.returned(task, result);
            return None;
        }
        let failure = settle(arena, &task, skipped, result);
        self.complete(arena, task, failure)
    }

    #[cold]
    fn record_time(&self, arena: &Arena, task: &Ready, started: Instant) {
        let ended = Instant::now();
        if let Some(site) = task.route().probe {
            let nanos = u32::try_from((ended - started).as_nanos()).unwrap_or(u32::MAX);
            arena.probes[usize::from(site)].store(nanos, Relaxed);
        }
        if let Some(spans) = &arena.spans {
            spans.record(self.seat, task.seq(), started..ended);
        }
    }

    pub(super) fn complete_deferred(
        mut self,
        arena: &Arena,
        task: Ready,
        result: Result<(), Fault>,
    ) {
        let _seated = Seated::at(self.seat);
        let failure = settle(arena, &task, None, result);
        if let Some(successor) = self.complete(arena, task, failure) {
            arena.push(self.seat, successor);
        }
        self.report(arena);
    }

    #[inline]
    fn complete(&mut self, arena: &Arena, mut task: Ready, failure: Option<Seq>) -> Option<Ready> {
        let failure = match task.route().has_extras {
            true => self.finish_extras(arena, &mut task, failure),
            false => failure,
        };
        if task.close(&mut self.edges) {
            arena.wake_submitter();
        }
        let mut next = None;
        for edge in self.edges.drain(..) {
            match edge.release(failure).and_then(|task| arena.divert(task)) {
                Some(task) if next.is_none() => next = Some(task),
                Some(task) => self.released.push(task),
                None => {}
            }
        }
        if next.is_some() && arena.queues.has_urgent(self.seat) {
            self.released.splice(..0, next.take());
        }
        if !self.released.is_empty() {
            arena.push_ordinary(self.seat, self.released.drain(..));
        }
        self.unreported += 1;
        if self.unreported >= arena.report_batch {
            self.report(arena);
        }
        next
    }

    #[cold]
    fn finish_extras(&self, arena: &Arena, task: &mut Ready, failure: Option<Seq>) -> Option<Seq> {
        let extras = task.extras().take().expect("the route says so");
        let called_back = extras.on_done.map_or(Ok(()), |on_done| {
            let error = failure.map(|cause| arena.outcomes.error(cause));
            guarded(|| {
                on_done(error.as_ref().map_or(Ok(()), Err));
                Ok(())
            })
        });
        let failure = failure.or_else(|| settle(arena, task, None, called_back));
        for admitted in extras.claims.release(failure) {
            arena.push(self.seat, admitted);
        }
        if let Some(tag) = extras.completes {
            let by = Some(task.seq());
            tag.complete(arena, self.seat, Completed { by, failure });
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

/// Records a task that has no result, and returns the cause.
#[inline]
fn settle(
    arena: &Arena,
    task: &Ready,
    skipped: Option<Seq>,
    result: Result<(), Fault>,
) -> Option<Seq> {
    if let Some(cause) = skipped {
        arena.outcomes.skip(task.seq(), cause);
        return skipped;
    }
    let error = result.err()?.of_task(task.origin());
    arena.outcomes.fail(task.seq(), error);
    Some(task.seq())
}
