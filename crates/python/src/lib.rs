//! `anabranch._native`, the part of the Python package that is written in Rust. The rest is in
//! `python/anabranch`, and `_native.pyi` there describes this module.

mod arrays;
mod conv;
mod current;
mod errors;
mod flow;
mod interruptible;
mod kernel;
mod language;
mod launch;
mod linalg;
mod ranks;
mod regrid;
mod results;
mod runtime;
mod sharing;
mod signals;
mod tape;
mod values;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

/// No Python may run while the guard is held.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymodule(gil_used = true)]
mod _native {
    use anabranch_base::Counter;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::conv::{ConvLayer, ConvSettings, conv_algorithms};
    #[pymodule_export]
    use crate::flow::{
        BlasVariant, Codelet, CoreFlow, Datum, MemoryMap, Notifier, Residence, Scope, Submitted,
        Use,
    };
    #[pymodule_export]
    use crate::kernel::{Kernel, are_unchanged, compile, result_type};
    #[pymodule_export]
    use crate::language::tree::Translated;
    #[pymodule_export]
    use crate::launch::Launch;
    #[pymodule_export]
    use crate::linalg::{cholesky_variant, linalg};
    #[pymodule_export]
    use crate::ranks::{Boxes, Ranks, adopt, fail_all, owner, world};
    #[pymodule_export]
    use crate::regrid::Weights;
    #[pymodule_export]
    use crate::runtime::{configure, devices, forget_threads, full_device_name, shut_down};
    #[pymodule_export]
    use crate::sharing::{Gpu, GpuMemory, Tensor, dlpack_capsule};
    #[pymodule_export]
    use crate::tape::Steps;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        anabranch_engine::join_threads_with(crate::runtime::join_detached);
        anabranch_devices::interrupt_with(crate::signals::was_interrupted);
        let path = module.py().import("sys")?.getattr("path")?.try_iter()?;
        anabranch_devices::search_python_path(path.filter_map(|entry| entry.ok()?.extract().ok()));
        crate::arrays::export(module)
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The process's totals, by name.
    #[pyfunction]
    fn counters() -> [(&'static str, u64); Counter::ALL.len()] {
        Counter::ALL.map(|(counter, name)| (name, counter.total()))
    }

    /// For an array that is being freed.
    #[pyfunction]
    fn forget_marks(address: usize, bytes: usize) {
        anabranch_engine::ranks::marks::forget(address..address.saturating_add(bytes));
    }

    /// Runs the `anabranch` command, and gives its exit status.
    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| anabranch_cli::run(arguments))
    }
}
