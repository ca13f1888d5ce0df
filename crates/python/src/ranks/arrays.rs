//! Between NumPy's arrays, of any dtype without objects, and those of `anabranch_comm`.
//!
//! Ownership: a view borrows its array, and each operation is waited for. As with NumPy's own
//! functions, it is for the caller to keep other threads off the arrays meanwhile.
#![allow(unsafe_code)]

use anabranch_comm::{self as comm, ElementType, Opaque, View, ViewMut};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, dtype};
use pyo3::prelude::*;

use crate::errors::bad_argument;
use crate::results::{self, Memory};
use crate::values::{element_of, may_repeat};

pub type Array<'py> = Bound<'py, PyUntypedArray>;

const DTYPES: &str = "anabranch._dtypes";

fn element(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<ElementType> {
    if let Ok(number) = element_of(dtype) {
        return Ok(anabranch::untyped::element_for_ranks(crate::flow::stored(
            number,
        )));
    } else if dtype.has_object() || dtype.itemsize() == 0 {
        let why = format!("an array of dtype {dtype} is not plain bytes, so it cannot be sent");
        return Err(bad_argument(dtype.py(), why));
    }
    let name = dtype
        .py()
        .import(DTYPES)?
        .call_method1("name_of", (dtype,))?;
    Ok(ElementType::Opaque(Opaque::new(
        dtype.itemsize(),
        name.extract()?,
    )))
}

fn dtype_of(py: Python<'_>, element: ElementType) -> PyResult<Bound<'_, PyArrayDescr>> {
    Ok(match element {
        ElementType::Bool => dtype::<bool>(py),
        ElementType::I8 => dtype::<i8>(py),
        ElementType::I16 => dtype::<i16>(py),
        ElementType::I32 => dtype::<i32>(py),
        ElementType::I64 => dtype::<i64>(py),
        ElementType::U8 => dtype::<u8>(py),
        ElementType::U16 => dtype::<u16>(py),
        ElementType::U32 => dtype::<u32>(py),
        ElementType::U64 => dtype::<u64>(py),
        ElementType::F32 => dtype::<f32>(py),
        ElementType::F64 => dtype::<f64>(py),
        ElementType::Complex32 => dtype::<numpy::Complex32>(py),
        ElementType::Complex64 => dtype::<numpy::Complex64>(py),
        ElementType::Opaque(_) => {
            let named = py
                .import(DTYPES)?
                .call_method1("named", (element.to_string(),))?;
            let named = named.cast_into::<PyArrayDescr>()?;
            if named.has_object() || named.has_subarray() || named.itemsize() != element.size() {
                return Err(bad_argument(
                    py,
                    format!("{element} is another dtype on this rank"),
                ));
            }
            named
        }
    })
}

/// Its first element, and whether it is writable.
fn fields(array: &Array<'_>) -> (*mut u8, bool) {
    // SAFETY: it is an array, whose fields we may read while we hold the interpreter.
    let fields = unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
    (fields.data.cast(), fields.flags & NPY_ARRAY_WRITEABLE != 0)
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
        return Err(bad_argument(array.py(), why));
    }
    // SAFETY: these are the array's elements, each at its own address; see the module's rules.
    Ok(unsafe {
        ViewMut::new(
            first,
            element,
            array.shape(),
            array.strides().iter().copied(),
        )
    })
}

pub fn to_numpy(py: Python<'_>, array: comm::Array) -> PyResult<Bound<'_, PyAny>> {
    let (dtype, mut array) = (dtype_of(py, array.element())?, array);
    let memory = Memory {
        shape: array
            .shape()
            .iter()
            .map(|&length| length as isize)
            .collect(),
        first: array.as_mut_ptr(),
        strides: None,
        writable: true,
    };
    // SAFETY: the dtype has the elements' size, and only the new array has them from now on.
    unsafe { results::array(dtype, memory, array) }
}
