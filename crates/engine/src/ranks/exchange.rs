//! A flow's operations in flight. Each holds its task and that task's data, but no thread.
//!
//! The submitting thread starts and polls them all, since MPI may be bound to one thread.

use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use super::{Network, Pending};
use crate::error::{ErrorKind, Fault};
use crate::sched::{Arena, Completion, Running};
use crate::sync::lock;

/// An answer is likely this soon after the last news, so a wait only yields its core.
const EAGER: Duration = Duration::from_millis(5);
/// How long a wait sleeps after that, with operations in flight and without.
const BUSY_SLEEP: Duration = Duration::from_micros(100);
const IDLE_SLEEP: Duration = Duration::from_millis(20);
/// Steady traffic must not keep the submitter from its tasks.
const MOST_ROUNDS: usize = 16;

pub(crate) struct Exchange {
    arena: Arc<Arena>,
    networks: Vec<PolledNetwork>,
    in_flight: Arc<Mutex<Vec<InFlight>>>,
    last_news: Instant,
    /// The failure of any task ends the job.
    is_distributed: bool,
}

struct PolledNetwork {
    network: Arc<dyn Network>,
    seen: u64,
    /// Held while operations may be unfinished.
    _blocking_forbidden: Box<dyn Send>,
}

struct InFlight {
    /// It is dropped before its task can end.
    operation: Pending,
    completion: Completion,
    network: Arc<dyn Network>,
}

/// An operation that other ranks count on, until its task runs.
struct Promise<F> {
    start: Option<F>,
    network: Arc<dyn Network>,
    arena: Arc<Arena>,
}

impl Exchange {
    pub(crate) fn new(arena: Arc<Arena>, is_distributed: bool) -> Self {
        Self {
            arena,
            networks: Vec::new(),
            in_flight: Arc::default(),
            last_news: Instant::now(),
            is_distributed,
        }
    }

    pub(crate) fn connect(&mut self, network: &Arc<dyn Network>) {
        let is_it = |known: &PolledNetwork| known.network.identity() == network.identity();
        if !self.networks.iter().any(is_it) {
            self.networks.push(PolledNetwork {
                network: network.clone(),
                seen: 0,
                _blocking_forbidden: network.forbid_blocking(),
            });
        }
    }

    /// No task is left, so nothing needs polling until the next operation.
    pub(crate) fn rest(&mut self) {
        if !self.is_distributed {
            self.networks.clear();
        }
    }

    /// The body of a task, on the submitting thread, that ends with the operation which `start` makes.
    pub(crate) fn body<F>(
        &mut self,
        network: &Arc<dyn Network>,
        start: F,
    ) -> impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + use<F>
    where
        F: FnOnce() -> Result<Pending, Fault> + Send,
    {
        self.connect(network);
        let in_flight = self.in_flight.clone();
        let promise = Promise {
            start: Some(start),
            network: network.clone(),
            arena: self.arena.clone(),
        };
        move |running| {
            let mut promise = promise;
            let started = InFlight {
                operation: promise.start.take().expect("a body runs once")()?,
                completion: running.defer(),
                network: promise.network.clone(),
            };
            let unfinished = started.advance(&promise.arena);
            lock(&in_flight).extend(unfinished);
            Ok(())
        }
    }

    /// Completes what has arrived. Returns how soon to do so again.
    pub(crate) fn poll(&mut self) -> Duration {
        let outcomes = &self.arena.outcomes;
        let is_fatal = self.is_distributed
            || (outcomes.cancellation().is_some() && !lock(&self.in_flight).is_empty());
        if let Some(cause) = is_fatal.then(|| outcomes.first_failure()).flatten() {
            for known in &self.networks {
                known.network.fail(&cause);
            }
        }
        for _ in 0..MOST_ROUNDS {
            let (mut has_news, mut has_failed) = (false, false);
            for known in &mut self.networks {
                match known.network.progress() {
                    Ok(events) => has_news |= std::mem::replace(&mut known.seen, events) != events,
                    Err(fault) => {
                        self.arena.cancel(fault);
                        has_failed = true;
                    }
                }
            }
            if has_news || has_failed {
                let polled = std::mem::take(&mut *lock(&self.in_flight)).into_iter();
                let unfinished: Vec<_> = polled.filter_map(|o| o.advance(&self.arena)).collect();
                lock(&self.in_flight).extend(unfinished);
            }
            if !has_news {
                break;
            }
            self.last_news = Instant::now();
        }
        match lock(&self.in_flight).is_empty() {
            true => IDLE_SLEEP,
            false if self.last_news.elapsed() < EAGER => Duration::ZERO,
            false => BUSY_SLEEP,
        }
    }
}

impl InFlight {
    /// Returns it unless it has ended.
    fn advance(mut self, arena: &Arena) -> Option<Self> {
        let Poll::Ready(result) = (self.operation)() else {
            return Some(self);
        };
        drop(self.operation);
        let failure = result.as_ref().err();
        match failure.and_then(|_| self.network.progress().err()) {
            // The job has failed, and not this task, which must not hide the cause.
            Some(fault) => {
                arena.cancel(fault);
                self.completion.skip();
            }
            None => self.completion.complete(result),
        }
        None
    }
}

impl<F> Drop for Promise<F> {
    /// Tells the other ranks why, before dropping the reservation tells them only that.
    fn drop(&mut self) {
        if self.start.is_some() {
            let cause = self.arena.outcomes.first_failure().unwrap_or_else(|| {
                Fault::new(ErrorKind::Other, "a task that communicates was dropped").into()
            });
            self.network.fail(&cause);
        }
    }
}
