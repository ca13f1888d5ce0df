//! `anabranch.linalg`. The package has made the arrays aligned, and of one dtype.

use anabranch_linalg::{Error, Scalar, cholesky, matmul, solve};
use num_complex::{Complex32, Complex64};
use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::{errors, runtime};

/// `operation` is "solve" or "matmul", or else "cholesky", which takes no `b`.
#[pyfunction]
pub fn linalg<'py>(
    operation: &str,
    a: &Bound<'py, PyAny>,
    b: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let run = match a {
        _ if a.is_instance_of::<PyArray2<f32>>() => run::<f32>,
        _ if a.is_instance_of::<PyArray2<f64>>() => run::<f64>,
        _ if a.is_instance_of::<PyArray2<Complex32>>() => run::<Complex32>,
        _ => run::<Complex64>,
    };
    run(operation, a, b)
}

fn run<'py, T: Scalar + numpy::Element>(
    operation: &str,
    a: &Bound<'py, PyAny>,
    b: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, runtime) = (a.py(), runtime::typed(a.py())?);
    let borrow = |matrix: &Bound<'py, PyAny>| -> PyResult<PyReadonlyArray2<'py, T>> {
        Ok(matrix.cast::<PyArray2<T>>()?.try_readonly()?)
    };
    let (a, b) = (borrow(a)?, b.map(borrow).transpose()?);
    let (a, b) = (a.as_array(), b.as_ref().map(|b| b.as_array()));
    let result = py.detach(move || match (operation, b) {
        ("solve", Some(b)) => solve(&runtime, a, b),
        (_, Some(b)) => matmul(&runtime, a, b),
        (_, None) => cholesky(&runtime, a),
    });
    let result = result.map_err(exception)?;
    Ok(result.into_pyarray(py).into_any())
}

fn exception(error: Error) -> PyErr {
    match error {
        Error::Runtime(error) => errors::of_runtime(error),
        Error::OutOfMemory { .. } => pyo3::exceptions::PyMemoryError::new_err(error.to_string()),
        _ => errors::exception("LinAlgError", error),
    }
}
