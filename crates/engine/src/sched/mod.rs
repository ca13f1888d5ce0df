//! From ready to complete: queues, threads, sleep, and what a task does as it ends.
//!
//! Each flow has an [`Arena`], which is all that other threads see of it. Workers visit the arenas
//! of all open flows. A submitter helps only in its own, so it never runs a stranger's task while
//! its caller holds a lock.

mod arena;
mod completion;
mod crew;
mod exclusion;
mod loan;
mod offer;
mod outcome;
mod queue;
mod restraint;
mod runner;
mod sleep;
mod spin_lock;
mod tag;
mod team;
mod worker;

pub use arena::Canceller;
pub(crate) use arena::{Arena, PROBE_SITES};
pub use completion::{Completion, Running};
pub(crate) use crew::Crew;
pub(crate) use exclusion::{Claims, Exclusion};
pub(crate) use runner::{Extras, Runner, guarded};
#[cfg(all(test, loom))]
pub(crate) use sleep::Sleep;
pub use tag::Notifier;
pub(crate) use tag::Tag;
pub use team::Team;
pub use worker::current_worker;
pub(crate) use worker::{Seated, refuse_inside_task, work};

/// The seat of a flow's submitting thread. Workers have the seats from 1.
pub(crate) const SUBMITTER: usize = 0;
