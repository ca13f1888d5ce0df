//! A flow's data, as Python holds it.
//!
//! Ownership: the engine keeps a reference to each registered array, and so keeps its elements.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_engine::{self as engine, Access, Mode, Region};
use numpy::PyUntypedArray;
use pyo3::prelude::*;

use crate::errors::bad_argument;
use crate::values::Array;

/// The engine's handle.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Datum(pub engine::Handle);

/// A handle and a mode.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Use(pub Access);

/// Where a device array's parts are, between flows.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Residence(pub Arc<engine::Residence>);

#[pymethods]
impl Use {
    #[new]
    fn new(py: Python<'_>, datum: &Datum, mode: &str) -> PyResult<Self> {
        let (mode, commutes) = match mode {
            "read" => (Mode::Read, false),
            "update" => (Mode::Update, false),
            "write" => (Mode::Write, false),
            "commute" => (Mode::Update, true),
            _ => return Err(bad_argument(py, format!("there is no mode {mode:?}"))),
        };
        let handle = datum.0;
        Ok(Self(Access {
            handle,
            mode,
            commutes,
        }))
    }
}

#[pymethods]
impl Residence {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    /// Makes the host's copy current. No flow may have the array.
    fn bring_home(&self, py: Python<'_>) -> PyResult<()> {
        let brought = py.detach(|| self.0.bring_home(Mode::Read));
        brought.map_err(|fault| crate::errors::of_runtime(py, fault.of_host().into()))
    }
}

/// An array, which the engine then keeps alive for as long as tasks use it, or any other object,
/// which they hold themselves.
pub fn describe(value: &Bound<'_, PyAny>) -> PyResult<engine::Datum> {
    let mut datum = engine::Datum::default();
    if let Ok(array) = value.cast::<PyUntypedArray>() {
        let refuse = |why: String| bad_argument(value.py(), format!("the array is {why}"));
        let array = Array::of(array).map_err(refuse)?;
        if array.writable && array.may_repeat() {
            let why = "writable, but has one element at several indices: pass a copy";
            return Err(refuse(why.into()));
        }
        let strides: Vec<_> = array.strides().collect();
        // SAFETY: the elements are aligned, distinct if writable, and kept alive by the owner below.
        // As with NumPy's own functions, the caller keeps other threads off them.
        let region = unsafe { Region::foreign(array.first, array.element, array.shape, &strides) };
        datum.region = Some(region);
        datum.read_only = !array.writable;
        datum.owner = Some(Box::new(value.clone().unbind()));
    }
    Ok(datum)
}
