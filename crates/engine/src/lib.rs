//! The untyped task runtime under Anabranch. Programs use the `anabranch` crate instead: only what
//! that re-exports is a stable interface.
//!
//! A [`Flow`] belongs to one submitting thread at a time. It orders tasks by their accesses
//! (`data`), links them into a graph (`task`), and hands the ready ones to the threads of a
//! [`Runtime`] (`sched`). Those with a choice of device go by way of `place` and a `policy`, and
//! `coherence` moves their arrays. With `ranks`, one flow spans many processes.

mod coherence;
mod config;
mod cores;
mod data;
pub mod device;
mod error;
mod flow;
#[cfg(all(test, loom))]
mod model_checks;
pub mod place;
pub mod policy;
pub mod ranks;
mod runtime;
mod sched;
mod stack;
mod sync;
mod task;
mod trace;

pub use coherence::{Attachment, Lease, LinkCosts, Residence, packed_strides};
pub use config::{Config, DeviceKind};
pub use data::{
    Access, Bounds, Datum, ElementType, Handle, MAX_BLOCKS, Mode, Owner, Region, Storage,
};
pub use error::{BoxError, Error, ErrorKind, Fault};
pub use flow::{Flow, OnDone, Scope, TaskId, TaskOptions};
pub use runtime::Runtime;
pub use sched::{Canceller, Completion, Notifier, Running, TaskContext, Team, current_worker};
pub use task::{Line, Name, Origin};
pub use trace::Trace;
