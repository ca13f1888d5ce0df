//! CUDA and HIP devices.

use std::sync::Arc;

use anabranch_engine::WorkerKind;

use crate::driver::Driver;

pub(crate) fn find(kind: WorkerKind) -> Result<Vec<Arc<dyn Driver>>, String> {
    Err(format!("{kind} kernels compile, but cannot be launched"))
}
