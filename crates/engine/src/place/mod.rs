//! Tasks that have a choice: of a variant, or of a device.
//!
//! Such a task brings its candidates in a [`Menu`], each a variant in a memory with what is known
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

pub use candidates::{Candidate, Costs, Menu};
pub use devices::Fleet;
pub(crate) use placement::{Placement, Selection};
pub(crate) use placer::Placer;

use crate::coherence::Lease;
use crate::device::{DeviceError, DeviceInfo};
use crate::error::{ErrorKind, Fault};
use crate::sched::Running;

/// The body of a task with several ways to run. It is dropped as the task completes.
///
/// After a failure on a device it is asked again, perhaps for another variant.
pub trait Work: Send {
    /// Compiles `variant` for `device`, or else for the host. This is not timed.
    fn prepare(&mut self, variant: usize, device: Option<&DeviceInfo>) -> Result<(), Setback>;

    /// Runs what was prepared last. It is the last call.
    fn run_on_host(&mut self, variant: usize, running: &mut Running<'_>) -> Result<(), Fault>;

    /// The sizes of the device memory that `variant` needs besides the task's arrays.
    fn temporaries(&self, variant: usize) -> Vec<usize>;

    /// Runs what was prepared last, and gives the time that the device spent on it.
    fn run_on_device(&mut self, variant: usize, lease: &Lease<'_>) -> Result<Duration, Setback>;
}

/// Why a task did not run to its end where it was sent.
pub enum Setback {
    /// It would fail anywhere.
    Fatal(Fault),
    /// This variant never runs on this device. Nothing was changed.
    Unfit(Fault),
    /// The device has no room for it now. Nothing was changed.
    Full(Fault),
    /// The device failed. Nothing was changed.
    NotStarted(Fault),
    /// The device failed, and what the task writes may be partly changed there.
    Interrupted(Fault),
}

impl Setback {
    /// Its explanation, which continues a sentence about the task.
    pub fn into_fault(self) -> Fault {
        let (Self::Fatal(fault)
        | Self::Unfit(fault)
        | Self::Full(fault)
        | Self::NotStarted(fault)
        | Self::Interrupted(fault)) = self;
        fault
    }
}

/// Of a call that came before the kernel.
impl From<DeviceError> for Setback {
    fn from(error: DeviceError) -> Self {
        let message = format!("cannot run: {error}");
        match error {
            DeviceError::OutOfMemory(_) => Self::Full(Fault::new(ErrorKind::OutOfMemory, message)),
            DeviceError::Failed(_) => Self::NotStarted(Fault::new(ErrorKind::Device, message)),
        }
    }
}
