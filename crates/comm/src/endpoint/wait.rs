//! Waiting for another rank: how to pass the time, and when to give up.

use std::time::{Duration, Instant};

use anabranch_base::pause;

use super::state::State;
use crate::error::report;
use crate::{Error, ErrorKind, Result};

const WARN_AFTER: Duration = Duration::from_secs(60);

/// What a wait is for, in reports.
#[derive(Clone, Copy)]
pub(crate) struct Purpose {
    pub peer: usize,
    /// The name of the operation.
    pub name: &'static str,
    /// Its place among the communicator's collectives, or the pair's messages.
    pub sequence: u64,
}

pub(super) struct Wait {
    purpose: Purpose,
    /// Most waits are checked once, and never need the clock.
    checked: bool,
    since: Option<Instant>,
}

impl Wait {
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            checked: false,
            since: None,
        }
    }

    fn describe(&self) -> String {
        let (purpose, call) = (self.purpose, self.purpose.sequence + 1);
        format!(
            "for rank {} in {} (call {call})",
            purpose.peer, purpose.name
        )
    }

    /// The error of a wait whose peer has said farewell.
    #[cold]
    pub fn forsaken(&self, state: &mut State) -> Error {
        let (peer, rank, what) = (self.purpose.peer, state.rank(), self.describe());
        let message = format!("rank {peer} ended while rank {rank} was waiting {what}");
        let error = state.fail(Error::new(ErrorKind::RankFailed, message));
        self.explained(state, error)
    }

    /// The rank that runs out of time first may wait for one that waits too, so each adds its part.
    #[cold]
    fn explained(&self, state: &State, error: Error) -> Error {
        if error.kind() != ErrorKind::TimedOut {
            return error;
        }
        let (rank, what) = (state.rank(), self.describe());
        let message = format!("{error}; rank {rank} was waiting {what}");
        Error::new(error.kind(), message)
    }

    /// Called whenever the wait has to go on.
    #[inline]
    pub fn check(&mut self, state: &mut State) -> Result {
        state
            .check()
            .map_err(|error| self.explained(state, error))?;
        match std::mem::replace(&mut self.checked, true) {
            false => Ok(()),
            true => self.check_clock(state),
        }
    }

    fn check_clock(&mut self, state: &mut State) -> Result {
        let now = Instant::now();
        let waited = now - *self.since.get_or_insert(now);
        if waited < state.timeout.unwrap_or(WARN_AFTER) {
            return Ok(());
        }
        let (rank, seconds) = (state.rank(), waited.as_secs_f64());
        let message = || format!("rank {rank} has waited {seconds:.1} s {}", self.describe());
        if state.timeout.is_some() {
            return Err(state.fail(Error::new(ErrorKind::TimedOut, message())));
        }
        if (state.last_warning).is_none_or(|last| now - last > WARN_AFTER.max(waited / 2)) {
            state.last_warning = Some(now);
            let advice = "ANABRANCH_TIMEOUT makes this an error";
            report("warning", format_args!("{}. {advice}", message()));
        }
        Ok(())
    }
}

/// Spins, then yields the core, and sleeps once a short nap no longer matters or the cores are crowded.
#[derive(Default)]
pub(crate) struct Backoff {
    idle_since: Option<Instant>,
    asked: u32,
}

impl Backoff {
    const SPINS: u32 = 64;
    const SLEEP_AFTER: Duration = Duration::from_millis(10);
    const LONGEST_SLEEP: Duration = Duration::from_millis(1);
    const ASK_EVERY: Duration = Duration::from_millis(50);

    /// Whether the wait has been idle for long enough to look for an interruption again.
    pub fn is_time_to_ask(&mut self) -> bool {
        let due = Self::ASK_EVERY * (self.asked + 1);
        let is_due = self.idle_since.is_some_and(|since| since.elapsed() > due);
        self.asked += u32::from(is_due);
        is_due
    }

    /// How often to poll before the next pause.
    pub fn polls(&self) -> u32 {
        self.idle_since.map_or(Self::SPINS, |_| 2)
    }

    pub fn pause(&mut self, may_sleep: bool) {
        let idle = self.idle_since.get_or_insert_with(Instant::now).elapsed();
        if may_sleep && idle > Self::SLEEP_AFTER {
            std::thread::sleep(Self::LONGEST_SLEEP.min(idle / 128));
        } else {
            pause::yield_or_sleep();
        }
    }
}
