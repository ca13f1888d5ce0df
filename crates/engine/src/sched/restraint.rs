//! Keeps a worker from slowing a flow down by helping it.
//!
//! A task that moves to another core takes its node and its data along, and they have to come back.
//! For tiny tasks that costs the submitter more than running them. So a worker that has been running
//! short tasks pauses, and stays away for as long as the flow keeps up a pace that it could not
//! improve. If the pause turns out to have been a loss, it waits longer before the next.

use std::time::{Duration, Instant};

use super::Arena;
use crate::sync::thread;

/// Tasks are timed in turns of this many.
const TURN: u32 = 32;
/// Worth a pause: with its cache misses, a tiny task can take this long on a worker.
const SHORT_TASK: Duration = Duration::from_nanos(1000);
/// A flow that finishes a task this often is limited by submission.
const PACE_NANOS: u128 = 200;
/// Long enough to see finished tasks being reported, and the most that new work is kept waiting.
const PAUSE: Duration = Duration::from_micros(50);
const MAX_PATIENCE: u32 = 512;

pub(super) struct Restraint {
    since: Instant,
    /// The time and the tasks of the current turn, which may span several visits.
    busy: Duration,
    tasks: u32,
    short_turns: u32,
    /// The short turns in a row that lead to a pause.
    patience: u32,
}

impl Restraint {
    pub(super) fn new() -> Self {
        Self {
            since: Instant::now(),
            busy: Duration::ZERO,
            tasks: 0,
            short_turns: 0,
            patience: 1,
        }
    }

    pub(super) fn start_clock(&mut self) {
        self.since = Instant::now();
    }

    pub(super) fn stop_clock(&mut self) {
        let since = std::mem::replace(&mut self.since, Instant::now());
        self.busy += self.since - since;
    }

    /// Counts a task. True if it ends a turn.
    #[inline]
    pub(super) fn ends_turn(&mut self) -> bool {
        self.tasks += 1;
        if self.tasks < TURN {
            return false;
        }
        self.stop_clock();
        let short = std::mem::take(&mut self.busy) < SHORT_TASK * TURN;
        self.short_turns = if short { self.short_turns + 1 } else { 0 };
        self.tasks = 0;
        true
    }

    pub(super) fn wants_pause(&self) -> bool {
        self.short_turns >= self.patience
    }

    /// Returns once `arena` is slow enough to need help, or the worker is `wanted` elsewhere.
    pub(super) fn pause(&mut self, arena: &Arena, wanted: impl Fn() -> bool) {
        self.short_turns = 0;
        self.patience = MAX_PATIENCE.min(4 * self.patience);
        loop {
            let (started, finished) = (Instant::now(), arena.finished());
            while started.elapsed() < PAUSE {
                if wanted() {
                    return;
                }
                thread::yield_now();
            }
            let tasks = u128::from(arena.finished() - finished);
            if started.elapsed().as_nanos() > PACE_NANOS * tasks {
                return;
            }
            self.patience = 1;
        }
    }
}
