//! A queue of errands for the threads that talk to devices.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use crate::sync::lock;

type Errand = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Desk {
    state: Mutex<State>,
    posted: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Errand>,
    /// The soonest last. There are few.
    timed: Vec<(Instant, Errand)>,
    closed: bool,
}

impl Desk {
    pub(super) fn post(&self, errand: impl FnOnce() + Send + 'static) {
        lock(&self.state).queue.push_back(Box::new(errand));
        self.posted.notify_one();
    }

    pub(super) fn post_at(&self, due: Instant, errand: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.state);
        let position = state.timed.partition_point(|(other, _)| *other > due);
        state.timed.insert(position, (due, Box::new(errand)));
        self.posted.notify_one();
    }

    /// Those who serve it go once its queue is empty.
    pub(super) fn close(&self) {
        lock(&self.state).closed = true;
        self.posted.notify_all();
    }

    pub(super) fn serve(&self) {
        while let Some(errand) = self.next() {
            errand();
        }
    }

    fn next(&self) -> Option<Errand> {
        let mut state = lock(&self.state);
        loop {
            let now = Instant::now();
            let due = state.timed.pop_if(|(due, _)| *due <= now);
            let next = due.map(|(_, errand)| errand);
            if let Some(errand) = next.or_else(|| state.queue.pop_front()) {
                return Some(errand);
            } else if state.closed {
                return None;
            }
            state = match state.timed.last().map(|(due, _)| *due - now) {
                None => (self.posted.wait(state)).unwrap_or_else(PoisonError::into_inner),
                Some(limit) => {
                    let waited = self.posted.wait_timeout(state, limit);
                    waited.unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
    }
}
