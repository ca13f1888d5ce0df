//! Gives NumPy memory that Rust allocated, without a copy.
//!
//! Ownership: the array's base is the memory's owner, so the two end together.
#![allow(unsafe_code)]

use std::any::Any;
use std::ptr::null_mut;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes};
use numpy::{PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;

#[pyclass(frozen, module = "anabranch._native")]
struct Owner(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Any + Send + Sync>);

/// Where an array's elements are.
pub struct Memory {
    pub first: *const u8,
    pub shape: Vec<isize>,
    /// In bytes. Without them it is in row-major order.
    pub strides: Option<Vec<isize>>,
    pub writable: bool,
}

impl Memory {
    /// Writable, and in row-major order.
    pub fn packed(first: *const u8, shape: &[usize]) -> Self {
        Self {
            first,
            shape: shape.iter().map(|&length| length as isize).collect(),
            strides: None,
            writable: true,
        }
    }
}

/// # Safety
/// `memory` holds values of `dtype`, which has no objects, and stays where it is while `owner` lives.
/// Nothing else writes it, or reads it if it is writable.
pub unsafe fn array<'py>(
    dtype: Bound<'py, PyArrayDescr>,
    mut memory: Memory,
    owner: impl Any + Send + Sync,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    let owner = Bound::new(py, Owner(Box::new(owner)))?;
    let strides = (memory.strides.as_mut()).map_or(null_mut(), |strides| strides.as_mut_ptr());
    // SAFETY: the caller vouches for the memory. NumPy takes over the dtype and the owner.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.into_dtype_ptr(),
            memory.shape.len() as _,
            memory.shape.as_mut_ptr(),
            strides,
            memory.first.cast_mut().cast(),
            if memory.writable {
                NPY_ARRAY_WRITEABLE
            } else {
                0
            },
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
