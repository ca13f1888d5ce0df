//! Between NumPy's arrays, of any dtype without objects, and those of `anabranch_comm`.
//!
//! Ownership: a view borrows its array, and each operation is waited for. As with NumPy's own
//! functions, it is for the caller to keep other threads off the arrays meanwhile.
#![allow(unsafe_code)]

use anabranch_comm::{self as comm, Datatype, Opaque, View, ViewMut};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::bad_argument;
use crate::results::{self, Memory};
use crate::values::{element_of, fields, may_repeat};

pub type Array<'py> = Bound<'py, PyUntypedArray>;

const DTYPES: &str = "anabranch._dtypes";

fn element(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<Datatype> {
    if let Ok(number) = element_of(dtype) {
        return Ok(number.into());
    } else if dtype.has_object() || dtype.itemsize() == 0 {
        let why = format!("an array of dtype {dtype} is not plain bytes, so it cannot be sent");
        return Err(bad_argument(why));
    }
    let name = dtype
        .py()
        .import(DTYPES)?
        .call_method1("name_of", (dtype,))?;
    let opaque = Opaque::new(dtype.itemsize(), name.extract()?);
    Ok(Datatype::Opaque(opaque))
}

fn dtype_of(py: Python<'_>, element: Datatype) -> PyResult<Bound<'_, PyArrayDescr>> {
    if let Datatype::Number(number) = element {
        return PyArrayDescr::new(py, number.numpy_name());
    }
    let name = element.to_string();
    let named = py.import(DTYPES)?.call_method1("named", (name,))?;
    let named = named.cast_into::<PyArrayDescr>()?;
    if named.has_object() || named.has_subarray() || named.itemsize() != element.size() {
        let why = format!("{element} is another dtype on this rank");
        return Err(bad_argument(why));
    }
    Ok(named)
}

pub fn input<'a>(array: &'a Array<'_>) -> PyResult<View<'a>> {
    let (element, strides) = (element(&array.dtype())?, array.strides().iter().copied());
    // SAFETY: these are the array's elements; see the module's rules.
    Ok(unsafe { View::new(fields(array).0, element, array.shape(), strides) })
}

/// The package has checked that it overlaps no input, unless the collective allows that.
pub fn place<'a>(array: &'a Array<'_>) -> PyResult<ViewMut<'a>> {
    let (element, (first, writable)) = (element(&array.dtype())?, fields(array));
    if !writable || may_repeat(array.shape(), array.strides()) {
        let why = "the array to write is read-only, or has one element at several indices";
        return Err(bad_argument(why));
    }
    let strides = array.strides().iter().copied();
    // SAFETY: these are the array's elements, each at its own address; see the module's rules.
    Ok(unsafe { ViewMut::new(first, element, array.shape(), strides) })
}

pub fn to_numpy(py: Python<'_>, mut array: comm::Array) -> PyResult<Bound<'_, PyAny>> {
    let dtype = dtype_of(py, array.element())?;
    let memory = Memory::packed(array.as_mut_ptr(), array.shape());
    // SAFETY: the dtype has the elements' size, and only the new array has them from now on.
    unsafe { results::array(dtype, memory, array) }
}
