//! `anabranch.linalg`. The package has made the arrays aligned, and of one dtype.

use anabranch::Runtime;
use anabranch_linalg::{self as linalg, Error};
use num_complex::{Complex32, Complex64};
use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::{errors, runtime};

/// Runs `$operation` on views of the matrices, as whichever type they have.
macro_rules! on_matrices {
    ($operation:path, $first:ident $(, $other:ident)?) => {{
        let (py, runtime) = ($first.py(), shared($first.py())?);
        on_matrices!(@each [f32 f64 Complex32 Complex64] py, runtime, $operation, $first [$($other)?])
    }};
    (@each [$($ty:ty)*] $py:ident, $runtime:ident, $operation:path, $first:ident $others:tt) => {
        $(if $first.is_instance_of::<PyArray2<$ty>>() {
            on_matrices!(@one $ty, $py, $runtime, $operation, $first $others)
        } else)* {
            Err(errors::bad_argument($py, "expected a matrix of floats or complex numbers"))
        }
    };
    (@one $ty:ty, $py:ident, $runtime:ident, $operation:path, $first:ident [$($other:ident)?]) => {{
        let $first = $first.cast::<PyArray2<$ty>>()?.try_readonly()?;
        let $first = $first.as_array();
        $(
            let $other = $other.cast::<PyArray2<$ty>>()?.try_readonly()?;
            let $other = $other.as_array();
        )?
        let result = $py.detach(move || $operation(&$runtime, $first $(, $other)?));
        Ok(result.map_err(|error| exception($py, error))?.into_pyarray($py).into_any())
    }};
}

fn shared(py: Python<'_>) -> PyResult<Runtime> {
    runtime::shared(py).map(Runtime::from)
}

fn exception(py: Python<'_>, error: Error) -> PyErr {
    match error {
        Error::Runtime(error) => errors::of_runtime(py, error),
        Error::OutOfMemory { .. } => pyo3::exceptions::PyMemoryError::new_err(error.to_string()),
        _ => errors::exception(py, "LinAlgError", error),
    }
}

#[pyfunction]
pub fn solve<'py>(a: &Bound<'py, PyAny>, b: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    on_matrices!(linalg::solve, a, b)
}

#[pyfunction]
pub fn matmul<'py>(a: &Bound<'py, PyAny>, b: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    on_matrices!(linalg::matmul, a, b)
}

#[pyfunction]
pub fn cholesky<'py>(a: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    on_matrices!(linalg::cholesky, a)
}
