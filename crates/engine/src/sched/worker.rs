//! A worker thread's life, and which seat the current thread runs tasks in.

use std::cell::Cell;
use std::sync::Arc;

use super::crew::Roster;
use super::restraint::Restraint;
use super::{Arena, Crew, Runner};
use crate::error::{Error, ErrorKind, Fault};
use crate::sync::{Backoff, thread_local};
use crate::task::Ready;

thread_local! {
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no `const`")]
    static SEAT: Cell<Option<usize>> = Cell::new(None);
}

/// The index of the worker that is running the current task: 0 for the submitting thread, and
/// `None` outside a task.
#[inline]
pub fn current_worker() -> Option<usize> {
    SEAT.with(Cell::get)
}

#[track_caller]
pub(crate) fn refuse_inside_task(action: &str) -> Result<(), Error> {
    if current_worker().is_none() {
        return Ok(());
    }
    let message = format!(
        "cannot {action} inside a task, where waiting could deadlock: \
         submit the work from the flow's body or a `then` callback"
    );
    Err(Fault::new(ErrorKind::WaitInsideTask, message).at_caller())
}

/// Marks this thread as running tasks until it is dropped.
pub(crate) struct Seated(Option<usize>);

impl Seated {
    #[inline]
    pub(crate) fn at(seat: usize) -> Self {
        Self(SEAT.with(|current| current.replace(Some(seat))))
    }
}

impl Drop for Seated {
    #[inline]
    fn drop(&mut self) {
        SEAT.with(|current| current.set(self.0));
    }
}

pub(crate) fn work(crew: &Crew, seat: usize) {
    let _seated = Seated::at(seat);
    let mut worker = Worker {
        crew,
        runner: Runner::new(seat),
        restraint: Restraint::new(),
    };
    let (mut roster, mut backoff) = (Roster::default(), Backoff::default());
    crew.sleep.start_searching();
    while !crew.is_dismissed() {
        crew.refresh(&mut roster);
        let has_tasks = || any_arena(crew, &roster, |arena| arena.queues.has_shared_work());
        if worker.visit_all(&roster) || crew.offer.accept(&crew.sleep, has_tasks) {
            backoff = Backoff::default();
        } else if !backoff.pause_if_patient() {
            crew.sleep.sleep(seat, || {
                crew.is_dismissed()
                    || crew.offer.is_open()
                    || any_arena(crew, &roster, |a| a.queues.has_work(seat))
            });
            backoff = Backoff::default();
        }
    }
}

/// An outdated roster counts as a match, since a new flow may have work.
fn any_arena(crew: &Crew, roster: &Roster, matches: impl Fn(&Arena) -> bool) -> bool {
    !crew.is_current(roster) || roster.arenas.iter().any(|arena| matches(arena))
}

struct Worker<'a> {
    crew: &'a Crew,
    runner: Runner,
    restraint: Restraint,
}

impl Worker<'_> {
    /// True if there was anything to run.
    fn visit_all(&mut self, roster: &Roster) -> bool {
        let (crew, seat, mut worked) = (self.crew, self.runner.seat, false);
        for arena in roster
            .arenas
            .iter()
            .filter(|arena| arena.queues.has_work(seat))
        {
            arena.enter();
            if let Some(task) = arena.take(seat) {
                worked = true;
                let more_work = || any_arena(crew, roster, |arena| arena.queues.has_shared_work());
                crew.sleep.stop_searching(more_work);
                self.run_from(task, arena, roster);
                crew.sleep.start_searching();
            }
            arena.leave();
            if self.restraint.wants_pause() {
                let elsewhere = |other: &Arena| match std::ptr::eq(other, &**arena) {
                    true => other.queues.has_mail(seat),
                    false => other.queues.has_work(seat),
                };
                (self.restraint).pause(arena, || any_arena(crew, roster, elsewhere));
            }
        }
        worked
    }

    /// Runs tasks until there are none, or at the end of a turn there is reason to leave.
    fn run_from(&mut self, first: Ready, arena: &Arc<Arena>, roster: &Roster) {
        let (seat, mut next) = (self.runner.seat, Some(first));
        self.restraint.start_clock();
        while let Some(task) = next {
            let successor = self.runner.run(arena, task);
            let shared = || roster.arenas.len() > 1 || !self.crew.is_current(roster);
            if self.restraint.ends_turn(arena) && (self.restraint.wants_pause() || shared()) {
                successor
                    .into_iter()
                    .for_each(|task| arena.push(seat, task));
                break;
            }
            next = successor.or_else(|| arena.take(seat));
        }
        self.runner.report(arena);
        self.restraint.stop_clock();
    }
}
