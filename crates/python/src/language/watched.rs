//! Reads a kernel's constants again, by the steps that `anabranch._constants` describes.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::values::Given;

/// Whether every step still gives what it gave. One that raises does not.
#[pyfunction]
pub fn are_unchanged(watched: &Bound<'_, PyTuple>) -> PyResult<bool> {
    for step in watched.iter_borrowed() {
        match is_unchanged(&*step.cast()?) {
            Ok(true) => {}
            Err(error) if !error.is_instance_of::<PyException>(watched.py()) => return Err(error),
            _ => return Ok(false),
        }
    }
    Ok(true)
}

fn is_unchanged(step: &Bound<'_, PyTuple>) -> PyResult<bool> {
    let (reader, given) = (step.get_borrowed_item(0)?, step.get_borrowed_item(1)?);
    let result = step.get_borrowed_item(2)?;
    let now = if let Ok(namespace) = reader.cast::<PyDict>() {
        match namespace.get_item(given)? {
            Some(now) => now,
            None => return Ok(result.is_none()),
        }
    } else {
        let cells = given.cast::<PyTuple>()?;
        match reader.cast_exact::<PyString>() {
            Ok(name) => cells.get_borrowed_item(0)?.get_item(0)?.getattr(name)?,
            Err(_) => {
                let operands = cells.iter().map(|cell| cell.get_item(0));
                let operands = operands.collect::<PyResult<Vec<_>>>()?;
                reader.call1(PyTuple::new(step.py(), operands)?)?
            }
        }
    };
    match result.cast_exact::<PyTuple>() {
        Ok(expected) => is_same(&now, &*expected.get_borrowed_item(0)?),
        Err(_) => Ok(!result.is_none() && result.set_item(0, now).is_ok()),
    }
}

/// Unlike `==`, this tells 1 from 1.0 and 0.0 from -0.0, and a NaN is itself.
fn is_same(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> PyResult<bool> {
    if a.is(b) || !a.get_type().is(b.get_type()) {
        return Ok(a.is(b));
    }
    if let (Ok(a), Ok(b)) = (a.cast::<PyTuple>(), b.cast::<PyTuple>()) {
        let mut pairs = a.iter_borrowed().zip(b.iter_borrowed());
        return Ok(a.len() == b.len() && pairs.all(|(a, b)| is_same(&a, &b).unwrap_or(false)));
    }
    match (Given::of(a), Given::of(b)) {
        (Ok(Some(Given::Scalar(a))), Ok(Some(Given::Scalar(b)))) => {
            Ok((a.number, a.bits) == (b.number, b.bits))
        }
        _ => a.eq(b),
    }
}
