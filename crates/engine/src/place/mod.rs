//! Tasks that have a choice: of a variant, or of a device.
//!
//! Such a task brings its [`Candidates`], each a variant in a memory with what is known
//! of its cost, and the [`Work`] that runs any of them. If all are on the host, the thread that
//! takes the task picks one. Otherwise the flow's `Placer` asks the runtime's policy, and sends the
//! task to the host's queues or to a device's thread. A device that cannot run it gives it back.
//!
//! # Queued tasks
//!
//! A device's thread only queues a task. The task completes when the host has seen it end, so that
//! waits, failures and the lifetime of memory are those of any other task. Two things keep the device
//! busy meanwhile, and the host out of its way:
//!
//! - An edge between two tasks that can run on devices is kept by the placer, and not in their nodes.
//!   So a task whose unfinished predecessors are all queued on one device can be queued behind them.
//!   It still completes after them, wherever it ends up running. See `chain`.
//! - The host waits for a queued task only once something *wants* its end. See `wanted`.
//!
//! Locks are taken in this order: a device's streams, the placer, coherence, a device's queue.

mod candidates;
mod chain;
mod closures;
mod devices;
mod ending;
mod on_device;
mod placement;
mod placer;
mod predictions;
mod queue;
mod streams;
#[cfg(all(test, not(loom)))]
mod tests;
mod wanted;

pub use candidates::{Candidate, Candidates, Costs};
pub use devices::DeviceSet;
pub(crate) use placement::{Placement, Selection};
pub(crate) use placer::{Placer, Submission};
pub(crate) use wanted::Wish;

use crate::coherence::{Lease, Room};
use crate::device::{Device, DeviceInfo, Queueing, Report};
use crate::error::Fault;
use crate::failure::Failure;
use crate::sched::Running;

/// The body of a task with several ways to run. It is dropped as the task completes.
///
/// After a failure on a device it is asked again, perhaps for another variant.
pub trait Work: Send {
    /// Compiles `variant` for `device`, or else for the host. This is not timed.
    fn prepare(&mut self, variant: usize, device: Option<&DeviceInfo>) -> Result<(), Failure>;

    /// Runs what was prepared last. It is the last call.
    fn run_on_host(&mut self, variant: usize, running: &mut Running<'_>) -> Result<(), Fault>;

    /// What `variant` needs of a device's memory.
    fn room(&self, variant: usize) -> Room;

    /// Queues `variant`, which is compiled now unless an earlier task has been.
    fn queue(
        &mut self,
        variant: usize,
        lease: &Lease<'_>,
        queueing: &mut Queueing<'_>,
    ) -> Result<(), Failure>;

    /// Says how what was queued has ended. Its `report` has been fetched. If a guard has stopped it,
    /// this is not called.
    fn end_on_device(
        &mut self,
        variant: usize,
        device: &dyn Device,
        report: Option<&Report>,
    ) -> Result<(), Failure>;

    /// Forgets what `variant` has begun on a device, before it is asked again.
    fn abandon(&mut self, _variant: usize) {}
}
