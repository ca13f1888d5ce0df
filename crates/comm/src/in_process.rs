//! Ranks as threads, for laptops and tests.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;
use std::time::Duration;

use crate::endpoint::{Endpoint, Limits};
use crate::transport::threads::Threads;
use crate::{Communicator, Error, ErrorKind, Result, world};

/// More threads than this are a mistake.
const MOST_RANKS: usize = 4096;

/// A job whose ranks are threads of this process.
#[derive(Clone, Copy, Debug)]
pub struct InProcess {
    ranks: usize,
    seed: Option<u64>,
    timeout: Option<Duration>,
}

impl InProcess {
    /// A job of this many ranks.
    pub fn new(ranks: usize) -> Self {
        Self {
            ranks,
            seed: None,
            timeout: None,
        }
    }

    /// The test mode. Requests complete late and in an order drawn from `seed`, most sends are not
    /// buffered, and arrays of a hundred bytes take the paths of huge ones.
    pub fn shuffled(self, seed: u64) -> Self {
        let seed = Some(seed);
        Self { seed, ..self }
    }

    /// Overrides `ANABRANCH_TIMEOUT`.
    pub fn timeout(self, timeout: Duration) -> Self {
        let timeout = Some(timeout);
        Self { timeout, ..self }
    }

    /// Runs `body` on each rank, and returns their results in order. On a rank's thread,
    /// [`world()`](crate::world()) gives the communicator that `body` gets.
    ///
    /// # Errors
    /// The outer one, if the ranks cannot be started. The inner one is the first that `body` returned,
    /// which the other ranks were told.
    ///
    /// # Panics
    /// If `body` does, once all ranks have ended.
    pub fn run<T: Send, E: Display + Send>(
        self,
        body: impl Fn(&Communicator) -> Result<T, E> + Sync,
    ) -> Result<Result<Vec<T>, E>> {
        let ranks = self.ranks;
        if !(1..=MOST_RANKS).contains(&ranks) {
            let message = format!("cannot run {ranks} ranks: 1 to {MOST_RANKS} are possible");
            return Err(Error::invalid(message));
        }
        let timeout = self
            .timeout
            .map_or_else(world::timeout, |limit| Ok(Some(limit)))?;
        let limits = self.seed.map_or(Limits::USUAL, |_| Limits::TINY);
        let (all_started, first_to_fail) = (OnceLock::<bool>::new(), OnceLock::new());
        let rank = |transport: Threads| {
            let world = Communicator::world(Endpoint::new(Box::new(transport), limits, timeout));
            world::set_for_thread(world.clone());
            let outcome = catch_unwind(AssertUnwindSafe(|| body(&world)));
            let cause = match &outcome {
                Ok(Ok(_)) => None,
                Ok(Err(error)) => Some(error.to_string()),
                Err(payload) => Some(format!("panicked: {}", panic_text(&**payload))),
            };
            if let Some(cause) = cause {
                first_to_fail.get_or_init(|| world.rank());
                world.fail(cause);
            }
            world.endpoint().close(&[]);
            outcome
        };
        let mut outcomes = std::thread::scope(|scope| {
            let spawn = |(number, transport)| {
                let thread = std::thread::Builder::new().name(format!("rank {number}"));
                thread.spawn_scoped(scope, || all_started.wait().then(|| rank(transport)))
            };
            let transports = Threads::connect(ranks, self.seed).enumerate();
            let threads: std::io::Result<Vec<_>> = transports.map(spawn).collect();
            all_started.get_or_init(|| threads.is_ok());
            let joined = threads?.into_iter().map(|thread| thread.join());
            let outcomes = joined.filter_map(|it| it.unwrap_or_else(|panic| Some(Err(panic))));
            Ok(Vec::from_iter(outcomes))
        })
        .map_err(|error: std::io::Error| {
            let message = format!("cannot start {ranks} ranks: {error}");
            Error::new(ErrorKind::System, message)
        })?;
        outcomes.rotate_left(first_to_fail.into_inner().unwrap_or(0));
        let results: std::thread::Result<Vec<_>> = outcomes.into_iter().collect();
        let results = results.unwrap_or_else(|panic| resume_unwind(panic));
        Ok(results.into_iter().collect())
    }
}

/// What a panic said.
pub fn panic_text(payload: &(dyn Any + Send)) -> &str {
    (payload.downcast_ref::<&str>().copied())
        .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("no message")
}
