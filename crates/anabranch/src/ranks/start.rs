//! Ways to get a world.

use std::time::Duration;

use anabranch_comm as comm;

use super::Communicator;
use super::untyped::at_caller;
use crate::Result;

/// All ranks of the job. Under a launcher such as `mpirun`, the first call loads and initialises MPI,
/// and the process's exit finalises it. MPI is not needed, and there is one rank, without a launcher, in a
/// job of one rank, in a rank's subprocess and with `ANABRANCH_MPI=none`.
///
/// # Errors
/// If `ANABRANCH_MPI` or `ANABRANCH_TIMEOUT` is bad, or MPI is missing or does not suit the launcher.
#[track_caller]
pub fn world() -> Result<Communicator> {
    at_caller(comm::world()).map(Communicator)
}

/// Runs `body` on the [`world`]. If it returns an error, the other ranks are told that, and not only
/// this process's exit status.
///
/// # Errors
/// Those of `world` and of `body`.
#[track_caller]
pub fn run<T>(body: impl FnOnce(&Communicator) -> Result<T>) -> Result<T> {
    let world = world()?;
    body(&world).inspect_err(|error| world.fail(error))
}

/// A job whose ranks are threads of this process, for laptops and tests.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct InProcess(comm::InProcess);

impl InProcess {
    /// A job of this many ranks.
    pub fn new(ranks: usize) -> Self {
        Self(comm::InProcess::new(ranks))
    }

    /// Takes every liberty that MPI may take, to find programs that rely on its habits. Messages
    /// complete late and in an order drawn from `seed`, and most sends wait for their receiver. Slow.
    pub fn shuffled(self, seed: u64) -> Self {
        Self(self.0.shuffled(seed))
    }

    /// Overrides `ANABRANCH_TIMEOUT`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self(self.0.timeout(timeout))
    }

    /// Runs `body` on each rank, and returns their results in order. On a rank's thread, [`world`]
    /// gives the communicator that `body` gets.
    ///
    /// # Errors
    /// The first that `body` returns, or if the ranks cannot be started.
    ///
    /// # Panics
    /// If `body` does, once all ranks have ended.
    #[track_caller]
    pub fn run<T: Send>(self, body: impl Fn(&Communicator) -> Result<T> + Sync) -> Result<Vec<T>> {
        at_caller(self.0.run(|world| body(&Communicator(world.clone()))))?
    }
}
