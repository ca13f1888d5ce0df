//! The ranks that were started together.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use crate::endpoint::{Endpoint, Limits};
use crate::transport::mpi::{self, Joined, Launch};
use crate::transport::threads::Threads;
use crate::{Communicator, Error, ErrorKind, Result, exit};

thread_local! {
    static IN_PROCESS: OnceCell<Communicator> = const { OnceCell::new() };
}

/// All ranks of the job. Under a launcher the first call loads and initialises MPI, and the process's
/// exit finalises it. MPI is not touched, and there is a single rank, without a launcher, in a job of one
/// rank, in a rank's subprocess and with `ANABRANCH_MPI=none`.
///
/// # Errors
/// If a setting is bad, or MPI is missing or does not suit the launcher.
pub fn world() -> Result<Communicator> {
    world_from(None)
}

/// As [`world`], with a `library` that overrides `ANABRANCH_MPI` if this is the first call. It may be
/// one that only links to MPI.
///
/// # Errors
/// Those of `world`.
pub fn world_from(library: Option<&Path>) -> Result<Communicator> {
    static WORLD: OnceLock<Result<Communicator>> = OnceLock::new();
    match in_process() {
        Some(world) => Ok(world),
        None => WORLD.get_or_init(|| connect(library)).clone(),
    }
}

/// The ranks of an application's own MPI communicator, all of which call this. They are a job of
/// their own, on a duplicate that lasts until MPI is finalised.
///
/// # Errors
/// If a setting is bad, or MPI is not running.
///
/// # Safety
/// `handle` must be the bits of an intracommunicator of the MPI that `library` is or links to.
#[allow(unsafe_code)]
pub unsafe fn adopt(library: &Path, handle: usize) -> Result<Communicator> {
    let timeout = timeout()?;
    // SAFETY: the caller promises the same.
    unsafe { mpi::adopt(library, handle) }.map(|joined| over_mpi(joined, timeout))
}

/// In a job of several ranks: this one's number, and how many share this machine, as far as the
/// launcher says. It starts nothing.
pub fn place_in_job() -> Option<(usize, usize)> {
    if let Some(world) = in_process() {
        return (world.size() > 1).then(|| (world.rank(), world.size()));
    }
    let launch = Launch::detect().filter(|launch| !launch.is_alone())?;
    Some((launch.rank?, launch.ranks_on_node.unwrap_or(1)))
}

/// If a launcher started several ranks on this machine: this one's number among them, and how many
/// they are. It starts nothing.
pub fn rank_on_node() -> Option<(usize, usize)> {
    Launch::detect()?.rank_on_node(|name| std::env::var(name).ok())
}

fn in_process() -> Option<Communicator> {
    IN_PROCESS.try_with(|world| world.get().cloned()).ok()?
}

pub(crate) fn set_for_thread(world: Communicator) {
    crate::callers::become_main_thread();
    IN_PROCESS.with(|cell| drop(cell.set(world)));
}

fn connect(library: Option<&Path>) -> Result<Communicator> {
    let timeout = timeout()?;
    if let Some(joined) = mpi::connect(library)? {
        return Ok(over_mpi(joined, timeout));
    }
    let alone = Threads::connect(1, None).next().expect("there is one rank");
    let endpoint = Endpoint::new(Box::new(alone), Limits::USUAL, timeout);
    Ok(Communicator::world(endpoint))
}

fn over_mpi((transport, liveness): Joined, timeout: Option<Duration>) -> Communicator {
    let world = Communicator::world(Endpoint::new(transport, Limits::USUAL, timeout));
    exit::close_at_exit(world.clone(), liveness);
    world
}

/// The value of `ANABRANCH_TIMEOUT`. An empty variable counts as unset, as in a shell.
pub(crate) fn timeout() -> Result<Option<Duration>> {
    let Some(text) = std::env::var_os("ANABRANCH_TIMEOUT").filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let seconds = text.to_string_lossy().trim().parse::<f64>().ok();
    let seconds = seconds.filter(|&seconds| seconds > 0.0).ok_or_else(|| {
        let accepted = "a positive number of seconds";
        let message = format!("ANABRANCH_TIMEOUT is {text:?}, but must be {accepted}");
        Error::new(ErrorKind::InvalidSetting, message)
    })?;
    let timeout = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    Ok(Some(timeout))
}
