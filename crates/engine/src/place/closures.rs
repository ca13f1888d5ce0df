//! A queue of closures for the threads that talk to devices.
//!
//! Waking a thread costs more than a short launch does. So a push wakes nobody if a thread is
//! *looking*, which is a promise to check the queue soon. A thread ends that promise before it takes
//! the lock. Either it then finds the closure, or the push finds the promise ended.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use crate::sync::{Backoff, lock};

type Closure = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct ClosureQueue {
    state: Mutex<State>,
    pushed: Condvar,
    /// That of the queue, for threads that spin.
    length: AtomicUsize,
    looking: AtomicUsize,
    /// Whether one closure usually follows another so soon that a thread should look for it.
    is_busy: bool,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Closure>,
    /// The soonest last. There are few.
    timed: Vec<Timed>,
    closed: bool,
}

struct Timed {
    due: Instant,
    closure: Closure,
}

impl ClosureQueue {
    pub(super) fn busy() -> Self {
        Self {
            is_busy: true,
            ..Self::default()
        }
    }

    pub(crate) fn push(&self, closure: impl FnOnce() + Send + 'static) {
        let (closure, mut state) = (Box::new(closure), lock(&self.state));
        state.queue.push_back(closure);
        self.length.store(state.queue.len(), Relaxed);
        if state.queue.len() > self.looking.load(Relaxed) {
            drop(state);
            self.pushed.notify_one();
        }
    }

    /// For one of the queue's threads, which checks it next.
    fn look(&self) {
        if self.length.load(Relaxed) == 0 && self.looking.load(Relaxed) == 0 {
            self.looking.fetch_add(1, Relaxed);
            let mut backoff = Backoff::default();
            while self.length.load(Relaxed) == 0 && backoff.pause_if_patient() {}
            self.looking.fetch_sub(1, Relaxed);
        }
    }

    pub(super) fn push_at(&self, due: Instant, closure: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.state);
        let position = state.timed.partition_point(|other| other.due > due);
        let closure = Box::new(closure);
        state.timed.insert(position, Timed { due, closure });
        self.pushed.notify_one();
    }

    /// Its threads end once its queue is empty.
    pub(super) fn close(&self) {
        lock(&self.state).closed = true;
        self.pushed.notify_all();
    }

    pub(super) fn run(&self) {
        while let Some(closure) = self.next() {
            closure();
            if self.is_busy {
                self.look();
            }
        }
    }

    fn next(&self) -> Option<Closure> {
        let mut state = lock(&self.state);
        loop {
            let due = state.timed.pop_if(|timed| timed.due <= Instant::now());
            let next = due.map(|timed| timed.closure);
            if let Some(closure) = next.or_else(|| state.queue.pop_front()) {
                self.length.store(state.queue.len(), Relaxed);
                return Some(closure);
            } else if state.closed {
                return None;
            }
            state = match state.timed.last().map(|timed| timed.due - Instant::now()) {
                None => (self.pushed.wait(state)).unwrap_or_else(PoisonError::into_inner),
                Some(limit) => {
                    let waited = self.pushed.wait_timeout(state, limit);
                    waited.unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
    }
}
