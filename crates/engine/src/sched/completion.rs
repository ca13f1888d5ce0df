//! Returning is not completing: a body may leave its task's end to a token.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Arena, Ready, Runner, SUBMITTER, current_worker, guarded};
use crate::error::{ErrorKind, Fault};
use crate::sync::Mutex;
use crate::task::Seq;

/// What a task's body is given.
pub struct Running<'a> {
    pub(crate) arena: &'a Arc<Arena>,
    pub(super) deferred: Option<Arc<Deferred>>,
    task: Seq,
    /// The part of the body's time that cost models are not to learn.
    pub(crate) untimed: Duration,
}

impl<'a> Running<'a> {
    #[inline(always)]
    pub(super) fn new(arena: &'a Arc<Arena>, task: &Ready) -> Self {
        Self {
            arena,
            deferred: None,
            task: task.seq(),
            untimed: Duration::ZERO,
        }
    }

    /// Lets `helpers` idle threads each call `code`, ahead of other tasks. The task completes when
    /// all have returned, and fails if one does. The body usually calls `code` too, and the calls
    /// claim work from a counter, so that one which starts late just returns.
    pub fn share(
        &mut self,
        helpers: usize,
        code: Arc<dyn Fn() -> Result<(), Fault> + Send + Sync>,
    ) {
        for _ in 0..helpers {
            let (completion, code) = (self.defer(), code.clone());
            let helper = Ready::helper(self.task, move |running| {
                let events = running.arena.events.as_ref();
                let started = events.map(|_| Instant::now());
                let result = guarded(move || code());
                if let (Some(events), Some(started), Some(worker)) =
                    (events, started, current_worker())
                {
                    events.ran(worker, running.task, started..Instant::now(), true);
                }
                completion.complete(result);
            });
            self.arena.push(SUBMITTER, helper);
        }
    }

    /// Drops `value` as the task completes, which is now unless it has been deferred or shared.
    pub fn keep(&mut self, value: impl Send + 'static) {
        if let Some(deferred) = &self.deferred {
            deferred.state.lock().kept.push(Box::new(value));
        }
    }

    /// Keeps the task, and its data, until the token has been used and the body has returned.
    /// The task occupies no thread meanwhile. With several tokens it waits for all.
    pub fn defer(&mut self) -> Completion {
        let deferred = self.deferred.get_or_insert_with(|| {
            // The task can still finish, so the flow is not at a standstill.
            self.arena.enter();
            Arc::new(Deferred {
                arena: self.arena.clone(),
                state: Mutex::default(),
            })
        });
        deferred.state.lock().tokens += 1;
        Completion(Some(deferred.clone()))
    }
}

pub(super) struct Deferred {
    arena: Arc<Arena>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Present once the body has returned.
    task: Option<Ready>,
    tokens: usize,
    fault: Option<Fault>,
    is_skipped: bool,
    kept: Vec<Box<dyn Send>>,
}

impl Deferred {
    pub(super) fn returned(&self, task: Ready, result: Result<(), Fault>) {
        self.arrive(|state| {
            state.task = Some(task);
            // A body that panics drops its token too, and the panic is the better explanation.
            state.fault = result.err().or(state.fault.take());
        });
    }

    fn arrive(&self, arrive: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        arrive(&mut state);
        if state.tokens == 0
            && let Some(task) = state.task.take()
        {
            let result = state.fault.take().map_or(Ok(()), Err);
            let kept = std::mem::take(&mut state.kept);
            let skipped = (self.arena.outcomes.cancellation()).filter(|_| state.is_skipped);
            drop(state);
            let result = result.and(guarded(|| {
                drop(kept);
                Ok(())
            }));
            Runner::complete_deferred(&self.arena, task, skipped, result);
        }
    }
}

/// The right to end a task, from any thread. Dropping it fails the task.
#[must_use = "dropping a completion fails its task"]
pub struct Completion(Option<Arc<Deferred>>);

impl Completion {
    /// Ends the task with `result`.
    pub fn complete(mut self, result: Result<(), Fault>) {
        self.spend(result);
    }

    /// Ends the task as one that the flow's cancellation has kept from running.
    pub(crate) fn skip(mut self) {
        (self.0.as_ref()).inspect(|deferred| deferred.state.lock().is_skipped = true);
        self.spend(Ok(()));
    }

    fn spend(&mut self, result: Result<(), Fault>) {
        if let Some(deferred) = self.0.take() {
            deferred.arrive(|state| {
                state.tokens -= 1;
                state.fault = state.fault.take().or(result.err());
            });
        }
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        if self.0.is_some() {
            let message = "failed: its completion was dropped";
            self.spend(Err(Fault::new(ErrorKind::TaskFailed, message)));
        }
    }
}
