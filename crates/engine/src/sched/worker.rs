//! Running the tasks of other threads' flows: a worker's life, and a submitter's help to descendants.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::active::Snapshot;
use super::throttle::Throttle;
use super::{Arena, Ready, Runner, WorkerPool, context};
use crate::sync::Backoff;

/// The main loop of the worker with this `index`.
pub(crate) fn work(pool: &WorkerPool, index: usize) {
    let (mut visitor, mut flows) = (Visitor::new(index), Snapshot::default());
    let mut backoff = Backoff::default();
    pool.sleep.start_searching();
    while !pool.is_stopped() {
        pool.active.refresh(&mut flows, None);
        let help_fork = || {
            pool.fork_join
                .help(&pool.sleep, || has_shared_work(pool, &flows))
        };
        if visitor.visit_all(pool, &flows) || context::enter(None, Some(index), help_fork) {
            backoff = Backoff::default();
        } else if !backoff.pause_if_patient() {
            pool.sleep.sleep(index, || {
                pool.active.refresh(&mut flows, None);
                pool.is_stopped()
                    || pool.fork_join.is_open()
                    || flows.any(|arena| arena.queues.has_work(index))
            });
            backoff = Backoff::default();
        }
    }
}

/// An outdated copy counts as work, since a new flow may have some.
fn has_shared_work(pool: &WorkerPool, flows: &Snapshot) -> bool {
    !pool.active.is_current(flows) || flows.any(|arena| arena.queues.has_shared_work())
}

/// A thread that runs tasks in arenas which are not its own.
struct Visitor {
    worker: usize,
    runner: Runner,
    throttle: Throttle,
}

impl Visitor {
    fn new(worker: usize) -> Self {
        Self {
            worker,
            runner: Runner::new(worker),
            throttle: Throttle::new(),
        }
    }

    /// For a worker that is searching. True if there was anything to run.
    fn visit_all(&mut self, pool: &WorkerPool, flows: &Snapshot) -> bool {
        let (worker, mut worked) = (self.worker, false);
        let has_rivals = || flows.arenas.len() > 1 || !pool.active.is_current(flows);
        for arena in (flows.arenas.iter()).filter(|arena| arena.queues.has_work(worker)) {
            arena.enter();
            if let Some(task) = arena.take(worker) {
                worked = true;
                pool.sleep.stop_searching(|| has_shared_work(pool, flows));
                self.run_from(task, arena, |turn_ended| turn_ended && has_rivals());
                pool.sleep.start_searching();
            }
            arena.leave();
            if self.throttle.wants_pause() {
                let elsewhere = |other: &Arena| match std::ptr::eq(other, &**arena) {
                    true => other.queues.has_mail(worker),
                    false => other.queues.has_work(worker),
                };
                let is_wanted = || !pool.active.is_current(flows) || flows.any(elsewhere);
                self.throttle.pause(arena, is_wanted);
            }
        }
        worked
    }

    /// Runs tasks until there are none, or it `must_leave`, which is told whether a turn has ended.
    #[inline(always)]
    fn run_from(&mut self, first: Ready, arena: &Arc<Arena>, must_leave: impl Fn(bool) -> bool) {
        let (queue, mut next) = (self.runner.queue, Some(first));
        self.throttle.start_clock();
        context::enter(Some(arena), Some(self.worker), || {
            while let Some(task) = next.take() {
                let successor = self.runner.run(arena, task);
                let turn_ended = self.throttle.ends_turn(arena);
                if (turn_ended && self.throttle.wants_pause()) || must_leave(turn_ended) {
                    return successor
                        .into_iter()
                        .for_each(|task| arena.push(queue, task));
                }
                next = successor.or_else(|| arena.take(queue));
            }
        });
        self.runner.report(arena);
        self.throttle.stop_clock();
    }
}

/// What one wait knows of its flow's descendants.
#[derive(Default)]
pub(crate) struct Descendants {
    flows: Snapshot,
    /// Most waits never need one.
    visitor: Option<Box<Visitor>>,
}

impl Descendants {
    pub(crate) fn have_work(&mut self, own: &Arena) -> bool {
        own.nesting.has_descendants.load(Relaxed) && {
            own.pool.active.refresh(&mut self.flows, Some(own));
            self.flows.any(|arena| arena.queues.has_shared_work())
        }
    }

    /// Runs their tasks until the submitter of `own` `is_wanted` there. True if there were any.
    pub(crate) fn help(&mut self, own: &Arena, is_wanted: impl Fn() -> bool) -> bool {
        if !self.have_work(own) {
            return false;
        }
        let worker = own.submitter.worker;
        let visitor = (self.visitor).get_or_insert_with(|| Box::new(Visitor::new(worker)));
        for arena in (self.flows.arenas.iter()).filter(|arena| arena.queues.has_shared_work()) {
            // A submitter has queue 0, which leaves the one with its own index to worker 0.
            visitor.runner.queue = if worker == 0 { arena.worker() } else { worker };
            arena.enter();
            if let Some(task) = arena.take(visitor.runner.queue) {
                visitor.run_from(task, arena, |_| is_wanted());
            }
            arena.leave();
            if visitor.throttle.wants_pause() {
                visitor.throttle.pause(arena, &is_wanted);
            }
            if is_wanted() {
                break;
            }
        }
        true
    }
}
