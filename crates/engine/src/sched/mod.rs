//! From ready to complete: queues, threads, sleep, and what a task does as it ends.
//!
//! Each flow has an [`Arena`], which is all that other threads see of it. Workers visit the arenas
//! of all flows. A submitter helps only in its own and in those [nested](nesting) within it, so it
//! never runs an unrelated task while its caller holds a lock.

mod active;
mod arena;
mod completion;
mod context;
mod exclusion;
mod fork_join;
mod nesting;
mod outcome;
mod payload;
mod pool;
mod queue;
mod rayon;
mod runner;
mod scoped;
mod sleep;
mod spin_lock;
mod tag;
mod team;
mod throttle;
mod watchdog;
mod worker;

pub use arena::Canceller;
pub(crate) use arena::{Arena, PROBE_SITES};
pub use completion::{Completion, Running};
pub(crate) use context::Position;
pub use context::current_worker;
pub(crate) use exclusion::{Claim, Claims, Exclusion};
pub(crate) use nesting::Parent;
pub use nesting::is_flow_interrupted;
pub use payload::OnDone;
pub(crate) use payload::{
    Dispatcher, Draft, Edge, Ended, Extras, NodePool, PlacementHooks, Ready, SharedNodes, TaskRef,
};
pub(crate) use pool::WorkerPool;
pub(crate) use runner::{Runner, guarded};
#[cfg(all(test, loom))]
pub(crate) use sleep::Sleep;
pub use tag::Notifier;
pub(crate) use tag::Tag;
pub use team::Team;
pub(crate) use watchdog::Awaited;
pub(crate) use worker::{Descendants, work};

/// The queue of a flow's submitter. Every other thread has the queue with its worker index.
pub(crate) const SUBMITTER: usize = 0;
