//! A tag's shared side: whether it is complete, and who waits for it.

use std::panic::Location;
use std::sync::Arc;

use super::{Arena, Edge, SUBMITTER};
use crate::sync::Mutex;
use crate::task::Seq;

pub(crate) struct Tag {
    pub(crate) number: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    completion: Option<Completed>,
    waiting: Vec<Edge>,
    notifiers: usize,
    last_notifier_from: Option<&'static Location<'static>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Completed {
    /// `None` for a notifier.
    pub(crate) by: Option<Seq>,
    pub(crate) failure: Option<Seq>,
}

impl Tag {
    pub(crate) fn new(number: u64) -> Self {
        let state = Mutex::default();
        Self { number, state }
    }

    /// Keeps `edge` until the tag is complete, or returns it if the tag already is.
    pub(crate) fn precede(&self, edge: Edge) -> Option<(Edge, Completed)> {
        let mut state = self.state.lock();
        match state.completion {
            Some(completed) => return Some((edge, completed)),
            None => state.waiting.push(edge),
        }
        None
    }

    /// Only the first completion counts.
    pub(crate) fn complete(&self, arena: &Arena, queue: usize, completed: Completed) {
        let first = *self.state.lock().completion.get_or_insert(completed);
        self.release_waiting(arena, queue, first.failure);
    }

    pub(crate) fn release_waiting(&self, arena: &Arena, queue: usize, failure: Option<Seq>) {
        let waiting = std::mem::take(&mut self.state.lock().waiting);
        let ready = waiting.into_iter().filter_map(|edge| edge.release(failure));
        ready.for_each(|task| arena.push(queue, task));
    }

    pub(crate) fn completion(&self) -> Option<Completed> {
        self.state.lock().completion
    }

    /// Where a notifier was made, if any is alive.
    pub(crate) fn notifier(&self) -> Option<&'static Location<'static>> {
        let state = self.state.lock();
        state.last_notifier_from.filter(|_| state.notifiers > 0)
    }

    pub(crate) fn waiting(&self) -> Vec<Seq> {
        self.state.lock().waiting.iter().map(Edge::seq).collect()
    }
}

/// Completes one tag from any thread.
///
/// While it exists, waits count on it. Drop it unused, and a wait that needs its tag fails rather
/// than hangs. The flow cannot see who holds it, so do not leave it with the waiting thread, or with
/// a task or callback that comes after the tag: such a wait goes on, with a warning after a minute.
#[must_use = "a dropped notifier never completes its tag"]
pub struct Notifier {
    arena: Arc<Arena>,
    tag: Arc<Tag>,
}

impl Notifier {
    #[track_caller]
    pub(crate) fn new(arena: Arc<Arena>, tag: Arc<Tag>) -> Self {
        let mut state = tag.state.lock();
        state.notifiers += 1;
        state.last_notifier_from = Some(Location::caller());
        drop(state);
        Self { arena, tag }
    }

    /// Completes the tag, unless something else already has or the flow has ended.
    pub fn notify(self) {
        let (by, failure) = (None, None);
        self.arena.enter();
        (self.tag).complete(&self.arena, SUBMITTER, Completed { by, failure });
        self.arena.leave();
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        self.tag.state.lock().notifiers -= 1;
        self.arena.wake_submitter();
    }
}

impl std::fmt::Debug for Notifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Notifier").field(&self.tag.number).finish()
    }
}
