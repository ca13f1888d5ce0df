//! The one loop that all waits share.

use std::time::{Duration, Instant};

use super::LocalFlow;
use super::stall::Verdict;
use crate::error::Error;
use crate::place::{Placer, Wish};
use crate::ranks::Exchange;
use crate::sched::{Awaited, Descendants, SUBMITTER, TaskRef};
use crate::sync::{Backoff, lock};
use crate::task::Seq;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Task(TaskRef),
    /// Ends early, and fails nothing, if the task waits for a tag that nothing completes so far.
    TaskUnlessStuck(TaskRef),
    Everything,
    /// At most `enough` tasks in flight, or fewer, down to `ample`, while there is work to do.
    Room {
        enough: u64,
        ample: u64,
    },
    /// At most this much memory held by released data.
    Bytes(usize),
}

impl LocalFlow {
    /// Returns the first of `causes`, and counts them all as known to the program.
    pub(crate) fn report(&self, causes: impl IntoIterator<Item = Seq>) -> Result<(), Error> {
        let report = |cause| self.arena.outcomes.report(cause, self.submitted);
        let errors = causes.into_iter().map(report);
        errors.reduce(|first, _| first).map_or(Ok(()), Err)
    }

    pub(crate) fn drain(&mut self) {
        self.wait_until(Goal::Everything);
    }

    fn is_reached(&self, goal: Goal, idle: bool) -> bool {
        match goal {
            Goal::Task(task) | Goal::TaskUnlessStuck(task) => task.is_done(),
            Goal::Everything => self.in_flight() == 0,
            Goal::Room { enough, .. } if idle => self.in_flight() <= enough,
            Goal::Room { ample, .. } => self.in_flight() <= ample,
            Goal::Bytes(bytes) => self.arena.held_bytes() <= bytes,
        }
    }

    /// Calls `code`, in which this thread runs the flow's tasks and not the program.
    pub(super) fn as_submitter(&mut self, code: impl FnOnce(&mut Self)) {
        let started = self.log.is_some().then(Instant::now);
        self.arena.clone().as_submitter(|| code(self));
        if let (Some(log), Some(started)) = (&mut self.log, started) {
            log.waited_since(started);
        }
    }

    /// Runs this flow's tasks, or else its descendants', until `goal` is reached. It sleeps when
    /// there are none.
    pub(crate) fn wait_until(&mut self, goal: Goal) {
        self.end_batch();
        if !self.is_reached(goal, false) {
            self.as_submitter(|flow| flow.run_until(goal));
        }
    }

    fn run_until(&mut self, goal: Goal) {
        let mut descendants = Descendants::default();
        let (mut backoff, mut has_slept) = (Backoff::default(), false);
        let mut has_wished = false;
        while !self.is_reached(goal, false) {
            // A wait for room may end for want of work, and then needs nothing of the devices.
            if !has_wished && !self.is_reached(goal, true) {
                has_wished = true;
                self.wish_for(Some(goal));
            }
            let sleep_limit = self.poll();
            if self.run_ready_tasks(goal) {
                backoff = Backoff::default();
                continue;
            }
            // Only tags can bring a flow with unfinished tasks to a standstill.
            let standstill = self.tags.any().then(|| self.arena.standstill()).flatten();
            let for_room = matches!(goal, Goal::Room { .. } | Goal::Bytes(_));
            if self.is_reached(goal, true) || (for_room && standstill.is_some()) {
                // The tasks that would end a standstill may be the ones still to be submitted.
                break;
            }
            match standstill.map(|stamp| self.break_deadlocks(goal, stamp)) {
                Some(Verdict::Moved) => {}
                Some(Verdict::Stuck) => break,
                Some(Verdict::Notifiers) => {
                    has_slept = true;
                    self.sleep(goal, standstill, &mut descendants, sleep_limit);
                }
                None if descendants.help(&self.arena, || self.is_wanted(goal)) => {
                    backoff = Backoff::default()
                }
                None if sleep_limit == Some(Duration::ZERO) => backoff.pause(),
                None if backoff.pause_if_patient() => {}
                None => {
                    has_slept = true;
                    self.sleep(goal, None, &mut descendants, sleep_limit);
                }
            }
        }
        if has_slept {
            *lock(&self.arena.awaited) = None;
        }
        if has_wished {
            self.wish_for(None);
        }
    }

    /// Has the host see the tasks end that `goal` needs, if they are queued on devices.
    fn wish_for(&self, goal: Option<Goal>) {
        let Some(placer) = Placer::find(&self.arena) else {
            return;
        };
        match goal {
            None => placer.wish(Wish::Nothing),
            Some(Goal::Everything) => placer.wish(Wish::All),
            Some(Goal::Room { .. } | Goal::Bytes(_)) => placer.wish(Wish::Some),
            // Only where nothing else can move is a task known to wait for a tag in vain.
            Some(Goal::Task(task) | Goal::TaskUnlessStuck(task)) => {
                placer.want([task.seq]);
                if self.tags.any() {
                    placer.wish(Wish::All);
                }
            }
        }
    }

    /// Runs this flow's tasks until none is ready or `goal` is reached. True if there were any. It is
    /// apart from the idle half of the loop, which would take its registers.
    #[inline(never)]
    fn run_ready_tasks(&mut self, goal: Goal) -> bool {
        let (mut next, mut has_run) = (None, false);
        while let Some(task) = next.or_else(|| self.arena.take(SUBMITTER)) {
            (next, has_run) = (self.runner.run(&self.arena, task), true);
            if self.is_reached(goal, false) {
                (next.into_iter()).for_each(|task| self.arena.push(SUBMITTER, task));
                break;
            } else if self.needs_polling() {
                self.poll();
            }
        }
        has_run
    }

    /// Whether a submitter that helps a descendant has to come back.
    fn is_wanted(&self, goal: Goal) -> bool {
        self.needs_polling() || self.is_reached(goal, true) || self.arena.queues.has_work(SUBMITTER)
    }

    #[inline]
    fn needs_polling(&self) -> bool {
        self.arena.has_deadline() || !self.progress_sources.is_empty() || self.exchange.is_some()
    }

    /// Checks the deadline, the progress sources and the messages. Returns how soon to do so again.
    fn poll(&mut self) -> Option<Duration> {
        if !self.needs_polling() {
            return None;
        }
        for source in &mut self.progress_sources {
            // Unwinding from here would lose a task that the loop holds.
            if let Err(fault) = crate::sched::guarded(source) {
                self.arena.cancel(fault);
            }
        }
        let polling = (!self.progress_sources.is_empty()).then_some(POLL_INTERVAL);
        let messages = self.exchange.as_mut().map(Exchange::poll);
        let limits = [messages, polling, self.arena.check_deadline()];
        limits.into_iter().flatten().min()
    }

    fn sleep(
        &mut self,
        goal: Goal,
        standstill: Option<u64>,
        descendants: &mut Descendants,
        limit: Option<Duration>,
    ) {
        self.runner.report(&self.arena);
        let finished = match goal {
            Goal::Task(task) | Goal::TaskUnlessStuck(task) if !task.watch() => return,
            Goal::Task(_) | Goal::TaskUnlessStuck(_) | Goal::Bytes(_) => Seq::MAX,
            Goal::Everything => self.submitted,
            Goal::Room { enough, .. } => self.submitted - enough,
        };
        *lock(&self.arena.awaited) = Some(match goal {
            _ if standstill.is_some() => Awaited::Notifiers(self.tags.awaited_notifiers()),
            Goal::Task(task) | Goal::TaskUnlessStuck(task) => Awaited::Task(task.origin()),
            Goal::Everything => Awaited::Everything,
            Goal::Room { .. } | Goal::Bytes(_) => Awaited::Room,
        });
        self.arena.sleep_submitter(finished, limit, || {
            self.is_reached(goal, true)
                || (self.tags.any() && self.arena.standstill() != standstill)
                || (standstill.is_none() && descendants.have_work(&self.arena))
        });
    }
}
