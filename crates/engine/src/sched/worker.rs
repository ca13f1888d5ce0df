//! A worker thread's life, and which seat the current thread runs tasks in.

use std::cell::Cell;
use std::sync::Arc;

use super::crew::Roster;
use super::{Arena, Crew, Runner};
use crate::error::{Error, ErrorKind, Fault};
use crate::sync::{Backoff, thread_local};

/// Tasks that a worker runs for one flow before it looks at the others.
const TURN: u32 = 32;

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
        roster: Roster::default(),
    };
    let mut backoff = Backoff::default();
    crew.sleep.start_searching();
    while !crew.is_dismissed() {
        if worker.visit_all() {
            backoff = Backoff::default();
        } else if !backoff.pause_if_patient() {
            crew.sleep.sleep(seat, || {
                crew.is_dismissed() || any_arena(crew, &worker.roster, |a| a.queues.has_work(seat))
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
    roster: Roster,
}

impl Worker<'_> {
    fn visit_all(&mut self) -> bool {
        self.crew.refresh(&mut self.roster);
        let mut worked = false;
        for arena in &self.roster.arenas {
            if arena.queues.has_work(self.runner.seat) {
                arena.enter();
                worked |= visit(self.crew, &self.roster, arena, &mut self.runner);
                self.runner.report(arena);
                arena.leave();
            }
        }
        worked
    }
}

fn visit(crew: &Crew, roster: &Roster, arena: &Arc<Arena>, runner: &mut Runner) -> bool {
    let Some(mut task) = arena.take(runner.seat) else {
        return false;
    };
    let more_work = || any_arena(crew, roster, |arena| arena.queues.has_shared_work());
    crew.sleep.stop_searching(more_work);
    let mut turn = 0;
    loop {
        let successor = runner.run(arena, task);
        turn = (turn + 1) % TURN;
        if turn == 0 && (roster.arenas.len() > 1 || !crew.is_current(roster)) {
            successor
                .into_iter()
                .for_each(|s| arena.push(runner.seat, s));
            break;
        }
        match successor.or_else(|| arena.take(runner.seat)) {
            Some(next) => task = next,
            None => break,
        }
    }
    crew.sleep.start_searching();
    true
}
