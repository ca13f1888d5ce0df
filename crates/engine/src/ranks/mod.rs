//! One flow on many ranks, and tasks that exchange messages. The transport is the caller's.
//!
//! Every rank submits the same program, and keeps the same `Directory` of which ranks hold which
//! elements. From that each works out, without a message, who runs a task and what has to move, and
//! submits its own part as ordinary tasks. Nothing local, such as a timing, enters the plan.
//!
//! All tasks and messages thus have one global order, and each waits only for earlier ones, so ranks
//! that agree cannot deadlock. A rank blocks only after it has started to compare its submissions
//! with the others', so ranks that disagree find out.

mod cache;
mod directory;
mod exchange;
pub mod marks;
mod stale;

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use smallvec::SmallVec;

pub(crate) use directory::{BoxAccess, Directory, Problem, Registration, StepKind};
pub(crate) use exchange::Exchange;
pub(crate) use stale::StaleParts;

use crate::data::Region;
use crate::error::Fault;
use crate::origin::Origin;

/// An operation in flight, to be polled until it is done. Dropping it lets go of its memory.
pub type Pending = Box<dyn FnMut() -> Poll<Result<(), Fault>> + Send>;

/// A place in the order of messages between two ranks, to be used once the data is ready. The
/// elements stay as they are, and only the operation's, until that has been dropped.
pub type Reservation = Box<dyn FnOnce(Parcel<'_>) -> Result<Pending, Fault> + Send>;

/// What a message carries.
pub struct Parcel<'a> {
    /// Both sides must give the same.
    pub label: String,
    /// Without elements it is only a signal.
    pub elements: Option<&'a Region>,
}

/// This rank's connection to the others. Only a flow's submitting thread makes progress.
pub trait Network: Send + Sync {
    /// Equal for two that are the same.
    fn identity(&self) -> usize;

    /// Moves data without waiting. While the number stays the same, no operation needs polling.
    /// It fails once any rank has.
    fn progress(&self) -> Result<u64, Fault>;

    /// Ends the job on all ranks, unless it has failed already.
    fn fail(&self, cause: &dyn fmt::Display);

    /// Makes this thread's blocking calls an error until the result is dropped, since they would
    /// keep the flow from making progress.
    fn forbid_blocking(&self) -> Box<dyn Send>;
}

/// The ranks of a distributed flow.
///
/// Only a flow keeps the promise of a [`Reservation`]. So an implementation whose `unsafe` relies on
/// it must be handed to nothing but [`Flow::distribute`](crate::Flow::distribute).
pub trait Peers: Send {
    /// The next message to a rank.
    fn send(&mut self, to: usize) -> Reservation;

    /// The next message from a rank.
    fn receive(&mut self, from: usize) -> Reservation;

    /// Notes something that all ranks have to do, with a hash of what has to be the same.
    fn record(&mut self, facts: u64, entry: JournalEntry);

    /// Finishes once all ranks have started it, and fails the job if their records differ.
    fn compare(&mut self) -> Pending;
}

/// What makes a flow distributed. All but `rank` are the same on every rank.
pub struct Membership {
    /// This one, from 0.
    pub rank: usize,
    /// How many there are.
    pub size: usize,
    /// The smallest window of any.
    pub window: usize,
    /// For polling and failing.
    pub network: Arc<dyn Network>,
    /// For messages.
    pub peers: Box<dyn Peers>,
}

/// Something that the program did, as an error tells of it.
pub struct JournalEntry {
    pub(crate) what: Act,
    pub(crate) origin: Origin,
    /// Each datum by its number in the order of registration.
    pub(crate) data: SmallVec<[BoxAccess<u32>; 3]>,
}

#[derive(Hash)]
pub(crate) enum Act {
    Task { rank: u32 },
    Owner { rank: u32 },
    Limit { bytes: usize },
    Other(&'static str),
}

impl fmt::Display for JournalEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location = self.origin.location;
        match self.what {
            Act::Task { rank } => write!(f, "{} for rank {rank}", self.origin)?,
            Act::Owner { rank } => write!(f, "the owner {rank} at {location}")?,
            Act::Limit { bytes } => write!(f, "a limit of {bytes} bytes at {location}")?,
            Act::Other(name) => write!(f, "{name} at {location}")?,
        }
        for (index, access) in self.data.iter().enumerate() {
            f.write_str(if index == 0 { " (" } else { ", " })?;
            if let Act::Task { .. } = self.what {
                write!(f, "{:?} ", access.mode)?;
            }
            write!(f, "data {}", access.whole)?;
            if (access.bounds.first()).is_some_and(|range| range.end != usize::MAX) {
                write!(f, " {:?}", access.bounds)?;
            }
        }
        f.write_str(if self.data.is_empty() { "" } else { ")" })
    }
}
