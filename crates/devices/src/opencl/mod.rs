//! Builds and runs kernels on OpenCL 1.2 devices. The OpenCL loader is opened at run time.

mod device;
mod launch;
mod needs;
mod staging;

pub use device::{Device, devices};
pub use launch::{Loaded, Timing};

use anabranch_kernel::ir::Kernel;
use opencl3::error_codes::ClError;

use crate::{Artifact, Error};

/// Compiles `kernel` for the first of the [`devices`].
pub fn compile(kernel: &Kernel) -> Result<Artifact, Error> {
    devices()?[0].compile(kernel)
}

/// Says what a device was doing when a call to its driver failed.
fn failure(device: &str, action: &str, error: ClError) -> String {
    format!("{device} could not {action}: {error}")
}
