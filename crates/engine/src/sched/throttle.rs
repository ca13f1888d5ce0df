//! Keeps a worker from slowing a flow down by helping it.
//!
//! A task that moves to another core takes its node and its data along, and they have to come back.
//! For tiny tasks that costs the submitter more than running them. So a worker that has been running
//! short tasks pauses, and stays away while the flow is at least as fast without it. If the pause
//! turns out to have been a loss, it waits longer before the next.

use std::time::{Duration, Instant};

use anabranch_base::pause;

use super::Arena;

/// Tasks are timed in turns of this many.
const TURN: u32 = 32;
/// Worth a pause: with its cache misses, a tiny task can take this long on a worker.
const SHORT_TASK: Duration = Duration::from_nanos(2500);
/// In nanoseconds for each finished task. Help never improves on the fast pace, and always on the
/// slow one. In between, the pace that was measured with help decides.
const FAST_PACE: u128 = 170;
const SLOW_PACE: u128 = 400;
/// Long enough to see finished tasks being reported, and the most that new work is kept waiting.
const PAUSE: Duration = Duration::from_micros(50);
/// Then the pace with help is measured again.
const MAX_PAUSES: u32 = 100;
const MAX_PATIENCE: u32 = 256;

pub(super) struct Throttle {
    since: Instant,
    /// The time and the tasks of the current turn, which may span several visits.
    busy: Duration,
    tasks: u32,
    /// How far the flow was when the first of a row of short turns ended, and those since.
    first_short: Option<Mark>,
    short_turns: u32,
    /// The further short turns that lead to a pause.
    patience: u32,
}

#[derive(Clone, Copy)]
struct Mark {
    time: Instant,
    finished: u64,
}

impl Mark {
    fn of(arena: &Arena) -> Self {
        Self {
            time: Instant::now(),
            finished: arena.finished(),
        }
    }

    /// Nanoseconds for each task finished since.
    fn pace(self, arena: &Arena) -> u128 {
        let tasks = arena.finished().saturating_sub(self.finished);
        self.time.elapsed().as_nanos() / u128::from(tasks.max(1))
    }
}

impl Throttle {
    pub(super) fn new() -> Self {
        Self {
            since: Instant::now(),
            busy: Duration::ZERO,
            tasks: 0,
            first_short: None,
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
    pub(super) fn ends_turn(&mut self, arena: &Arena) -> bool {
        self.tasks += 1;
        if self.tasks < TURN {
            return false;
        }
        self.stop_clock();
        let short = std::mem::take(&mut self.busy) < SHORT_TASK * TURN;
        self.short_turns = self.first_short.map_or(0, |_| self.short_turns + 1);
        self.first_short = short.then(|| self.first_short.unwrap_or_else(|| Mark::of(arena)));
        self.tasks = 0;
        true
    }

    pub(super) fn wants_pause(&self) -> bool {
        self.first_short.is_some() && self.short_turns >= self.patience
    }

    /// Returns once `arena` is slow enough to need help, or the worker is `wanted` elsewhere.
    pub(super) fn pause(&mut self, arena: &Arena, wanted: impl Fn() -> bool) {
        let with_help = self.first_short.take().map_or(0, |mark| mark.pace(arena));
        let to_beat = with_help.clamp(FAST_PACE, SLOW_PACE);
        self.patience = MAX_PATIENCE.min(4 * self.patience);
        for _ in 0..MAX_PAUSES {
            let mark = Mark::of(arena);
            while mark.time.elapsed() < PAUSE {
                if wanted() {
                    return;
                }
                pause::yield_or_sleep();
            }
            if mark.pace(arena) > to_beat {
                return;
            }
            self.patience = 1;
        }
    }
}
