//! Tasks that have a choice: of a variant, or of a device.
//!
//! Such a task brings its [`Candidates`], each a variant in a memory with what is known
//! of its cost, and the [`Work`] that runs any of them. If all are on the host, the thread that
//! takes the task picks one. Otherwise the flow's `Placer` asks the runtime's policy, and sends the
//! task to the host's queues or to a device's thread. A device that cannot run it gives it back.

mod candidates;
mod closures;
mod devices;
mod on_device;
mod placement;
mod placer;
mod predictions;
#[cfg(all(test, not(loom)))]
mod tests;

use std::time::Duration;

pub use candidates::{Candidate, Candidates, Costs};
pub use devices::DeviceSet;
pub(crate) use placement::{Placement, Selection};
pub(crate) use placer::Placer;

use crate::coherence::Lease;
use crate::device::DeviceInfo;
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

    /// The sizes of the device memory that `variant` needs besides the task's arrays.
    fn temporaries(&self, variant: usize) -> Vec<usize>;

    /// Runs what was prepared last, and gives the time that the device spent on it.
    fn run_on_device(&mut self, variant: usize, lease: &Lease<'_>) -> Result<Duration, Failure>;
}
