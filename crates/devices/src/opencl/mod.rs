//! OpenCL 1.2 devices. The OpenCL loader is opened at run time.

mod blas;
mod context;
mod describe;
mod device;
mod entry;
mod events;
mod interop;
mod needs;
mod program;

use std::any::Any;

use anabranch_engine::DeviceKind;
use anabranch_kernel::ir::Kernel;

pub(crate) use describe::find;

use crate::driver::installed;
use crate::{Artifact, Failure, Result};

/// Compiles `kernel` for the first OpenCL device.
pub fn compile(kernel: &Kernel) -> Result<Artifact> {
    let devices = installed(DeviceKind::OpenCl).map_err(Failure::unavailable)?;
    let first: &dyn Any = &*devices[0];
    let first: &device::OpenCl = first.downcast_ref().expect("it is an OpenCL device");
    first.compile(kernel)
}
