//! Keeps commuting tasks from overlapping.
//!
//! A task takes its exclusions once its predecessors are done, in order of address, so no circle
//! of waiting tasks can form. A task that has to wait is parked here and occupies no thread.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Ready;
use crate::sync::Mutex;
use crate::task::Seq;

/// A readers-writer lock for one group of commuting accesses.
#[derive(Default)]
pub(crate) struct Exclusion(Mutex<State>);

#[derive(Default)]
struct State {
    holders: usize,
    held_for_writing: bool,
    waiting: VecDeque<Waiter>,
    /// A writer failed half-way, so the rest of the group must not use the data.
    poison: Option<Seq>,
}

struct Waiter {
    task: Ready,
    writes: bool,
}

/// One task's use of an exclusion.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) exclusion: Arc<Exclusion>,
    pub(crate) writes: bool,
}

impl State {
    fn admit(&mut self, writes: bool) -> bool {
        let admitted = self.holders == 0 || !(writes || self.held_for_writing);
        if admitted {
            self.holders += 1;
            self.held_for_writing = writes;
        }
        admitted
    }
}

/// The exclusions that one task needs.
#[derive(Default)]
pub(crate) struct Claims {
    wanted: Vec<Claim>,
    asked: usize,
}

impl Claims {
    pub(crate) fn new(mut wanted: Vec<Claim>) -> Self {
        wanted.sort_unstable_by_key(|claim| (Arc::as_ptr(&claim.exclusion), !claim.writes));
        wanted.dedup_by_key(|claim| Arc::as_ptr(&claim.exclusion));
        Self { wanted, asked: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.wanted.is_empty()
    }

    /// Returns the task once it holds all its claims. Otherwise a `release` will, holding one more.
    pub(crate) fn acquire(mut task: Ready) -> Option<Ready> {
        while let Some(Claim { exclusion, writes }) = Self::ask_next(&mut task) {
            let mut state = exclusion.0.lock();
            if !(state.waiting.is_empty() && state.admit(writes)) {
                state.waiting.push_back(Waiter { task, writes });
                return None;
            }
        }
        Some(task)
    }

    fn ask_next(task: &mut Ready) -> Option<Claim> {
        let claims = &mut task.extras().as_mut()?.claims;
        let next = claims.wanted.get(claims.asked)?.clone();
        claims.asked += 1;
        Some(next)
    }

    pub(crate) fn poison(&self) -> Option<Seq> {
        let poison = |claim: &Claim| claim.exclusion.0.lock().poison;
        self.wanted.iter().filter_map(poison).min()
    }

    /// Returns the tasks that may go on.
    pub(super) fn release(self, failure: Option<Seq>) -> Vec<Ready> {
        let mut admitted = Vec::new();
        for Claim { exclusion, writes } in self.wanted {
            let mut state = exclusion.0.lock();
            state.holders -= 1;
            state.poison = state.poison.or(failure.filter(|_| writes));
            while let Some(&Waiter { writes, .. }) = state.waiting.front()
                && state.admit(writes)
            {
                admitted.extend(state.waiting.pop_front().map(|waiter| waiter.task));
            }
        }
        admitted
    }
}
