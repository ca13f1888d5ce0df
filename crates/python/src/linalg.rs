//! `anabranch.linalg`. The package has made the arrays aligned, and of one dtype.

use std::ffi::CString;

use anabranch::{Array, Codelet, Update};
use anabranch_linalg::{Error, Scalar, cholesky, factor_or_fail, matmul, solve_and_warn};
use ndarray::{Array2, ArrayView2, Ix2};
use num_complex::{Complex32, Complex64};
use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::exceptions::{PyMemoryError, PyRuntimeWarning};
use pyo3::prelude::*;

use crate::errors;
use crate::flow::BlasVariant;
use crate::interruptible::{self, MOVES, MULTIPLICATIONS};

/// `operation` is "solve", "solve_or_fail", which fails where that warns, or "matmul", or else
/// "cholesky", which takes no `b`.
#[pyfunction]
#[pyo3(signature = (operation, a, b, *, on_cpu=false))]
pub fn linalg<'py>(
    operation: &str,
    a: &Bound<'py, PyAny>,
    b: Option<&Bound<'py, PyAny>>,
    on_cpu: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let run = match a {
        _ if a.is_instance_of::<PyArray2<f32>>() => run::<f32>,
        _ if a.is_instance_of::<PyArray2<f64>>() => run::<f64>,
        _ if a.is_instance_of::<PyArray2<Complex32>>() => run::<Complex32>,
        _ => run::<Complex64>,
    };
    run(operation, a, b, on_cpu)
}

/// What factors a matrix on its device, for the dtype with this character.
#[pyfunction]
pub fn cholesky_variant(dtype: char) -> BlasVariant {
    fn of<T: Scalar>() -> BlasVariant {
        type Matrix<T> = Update<Array<T, Ix2>>;
        let kernel =
            Codelet::<Matrix<T>>::untyped_blas(|stream, a, ()| factor_or_fail(stream, a), ());
        BlasVariant(kernel)
    }
    match dtype {
        'f' => of::<f32>(),
        'd' => of::<f64>(),
        'F' => of::<Complex32>(),
        _ => of::<Complex64>(),
    }
}

fn run<'py, T: Scalar + numpy::Element>(
    operation: &str,
    a: &Bound<'py, PyAny>,
    b: Option<&Bound<'py, PyAny>>,
    on_cpu: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let py = a.py();
    let borrow = |matrix: &Bound<'py, PyAny>| -> PyResult<PyReadonlyArray2<'py, T>> {
        Ok(matrix.cast::<PyArray2<T>>()?.try_readonly()?)
    };
    let (a, b) = (borrow(a)?, b.map(borrow).transpose()?);
    let (a, b) = (a.as_array(), b.as_ref().map(|b| b.as_array()));
    let (columns, mut warning) = (b.map_or(0, |b| b.ncols()), None);
    let columns = match operation {
        "matmul" => columns,
        "cholesky" => a.nrows() / 6,
        _ => a.nrows() / 3 + columns,
    };
    let result = interruptible::run(py, seconds(a.dim(), columns), |runtime| {
        let runtime = &if on_cpu {
            runtime.for_cpu()
        } else {
            runtime.clone()
        };
        match (operation, b) {
            ("matmul", Some(b)) => matmul(runtime, a, b),
            (_, Some(b)) => solve_and_warn(runtime, a, b, |text| warning = Some(text)),
            (_, None) => cholesky(runtime, a),
        }
    })?;
    if let Some(text) = warning {
        if operation == "solve_or_fail" {
            return Err(errors::exception("LinAlgError", text));
        }
        // The first level is the package's `solve`.
        let category = py.get_type::<PyRuntimeWarning>();
        PyErr::warn(py, &category, &CString::new(text)?, 2)?;
    }
    Ok(result.map_err(exception)?.into_pyarray(py).into_any())
}

pub fn product<T: Scalar>(
    py: Python<'_>,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) -> PyResult<Array2<T>> {
    let seconds = seconds(a.dim(), b.ncols());
    interruptible::run(py, seconds, |runtime| matmul(runtime, a, b))?.map_err(exception)
}

/// A guess at the time that multiplying a matrix by some columns takes.
fn seconds((rows, depth): (usize, usize), columns: usize) -> f64 {
    let [rows, depth, columns] = [rows, depth, columns].map(|length| length as f64);
    rows * depth * columns / MULTIPLICATIONS + (rows * depth + (rows + depth) * columns) / MOVES
}

fn exception(error: Error) -> PyErr {
    match error {
        Error::Runtime(error) => errors::of_runtime(error),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
        _ => errors::exception("LinAlgError", error),
    }
}
