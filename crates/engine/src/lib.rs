//! The untyped task runtime under Anabranch. Programs use the `anabranch` crate instead: only what
//! that re-exports is a stable interface.
//!
//! A [`Flow`] belongs to one submitting thread at a time, and its tasks run on the threads of a
//! [`Runtime`]. A module uses only those in rows above it, which `scripts/check-layers` checks.
//!
//! | module | its job |
//! |---|---|
//! | `sync` | locks and atomics, which loom replaces in the model checks |
//! | `stack` | how much stack a thread has left |
//! | `cores` | how many threads to start, and what a rank's launcher gave it |
//! | `origin` | a task's name, and the line that submitted it |
//! | `error` | the one error type |
//! | `failure` | how far work on a device got before it failed |
//! | `policy` | which worker gets which task, as plain logic |
//! | `config` | a runtime's settings |
//! | `device` | what the engine needs of a device |
//! | `data` | handles, accesses, boxes and the memory of arrays |
//! | `coherence` | which memories hold the value of each box, and the copies between them |
//! | `task` | the nodes and edges of a task graph |
//! | `trace` | what ran where and when |
//! | `sched` | from ready to complete: queues, workers, sleep and nested flows |
//! | `order` | from a task's accesses to the tasks that it follows |
//! | `place` | tasks that have a choice of variant or device |
//! | `ranks` | which ranks hold each box, and the messages in flight |
//! | `runtime` | the threads and devices that flows share |
//! | `direct` | arrays on a device for one call, outside any flow |
//! | `sharing` | device memory that other libraries also use, outside any flow |
//! | `local` | submitting and waiting on one rank |
//! | `distributed` | what one rank submits for a flow that spans many |
//! | `flow` | the public calls |

mod coherence;
mod config;
mod cores;
mod data;
pub mod device;
mod direct;
mod distributed;
mod error;
mod failure;
mod flow;
mod local;
#[cfg(all(test, loom))]
mod model_checks;
mod order;
mod origin;
pub mod place;
pub mod policy;
pub mod ranks;
mod runtime;
mod sched;
mod sharing;
mod stack;
mod sync;
mod task;
mod trace;

pub use coherence::{
    Attachment, Lease, LinkCosts, Loans, Residence, Room, SharedArray, Temporary, View, collect,
    packed_strides,
};
pub use config::{Config, DeviceKind, trace_file_of_rank};
pub use cores::launcher_has_same;
pub use data::{Access, Bounds, ElementType, Handle, Mode, Region, Storage};
pub use direct::{HostArray, with_replicas};
pub use error::{BoxError, Error, ErrorKind, Fault};
pub use failure::{Failure, Stage};
pub use flow::{Flow, Scope};
pub use local::{TaskId, TaskOptions};
pub use order::{Datum, MAX_BLOCKS, Owner};
pub use origin::{Line, Name, Origin};
pub use runtime::{Runtime, WeakRuntime, join_threads_with};
pub use sched::{
    Canceller, Completion, Notifier, OnDone, Running, Team, current_worker, is_flow_interrupted,
};
pub use sharing::{Mirrored, take_replica};
pub use trace::{Note, NoteKind, Trace};
