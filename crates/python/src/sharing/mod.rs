//! The native side of sharing arrays with other libraries. `anabranch._protocols` has their rules.

mod dlpack;
mod gpu;

pub use dlpack::{Tensor, dlpack_capsule};
pub use gpu::{Gpu, GpuMemory};

use pyo3::prelude::*;

/// For a destructor that may run Python, while an exception may be on its way.
fn with_exception_aside(py: Python<'_>, destroy: impl FnOnce()) {
    let raised = PyErr::take(py);
    destroy();
    raised.into_iter().for_each(|raised| raised.restore(py));
}
