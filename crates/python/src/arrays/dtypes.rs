//! NumPy's dtypes and scalars, for the types that lazy arrays have.
#![allow(unsafe_code)]

use anabranch_array::untyped::Number;
use anabranch_base::ElementType;
use numpy::{PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use super::object::Any;
use crate::values::element_of;

/// For each element type, its dtype and the address of its scalars' class.
type Table = [(Py<PyArrayDescr>, usize); ElementType::ALL.len()];

#[inline]
fn table(py: Python<'_>) -> &Table {
    static TABLE: PyOnceLock<Table> = PyOnceLock::new();
    TABLE.get_or_init(py, || {
        ElementType::ALL.map(|element| {
            let dtype = PyArrayDescr::new(py, element.numpy_name()).expect("NumPy has it");
            let class = dtype.typeobj().as_ptr().addr();
            (dtype.unbind(), class)
        })
    })
}

#[inline]
pub fn dtype<'a, 'py: 'a>(py: Python<'py>, element: ElementType) -> &'a Bound<'py, PyArrayDescr> {
    table(py)[element as usize].0.bind(py)
}

/// `None` for a dtype that no lazy array has.
#[inline]
pub fn element(dtype: &Bound<'_, PyArrayDescr>) -> Option<ElementType> {
    match table(dtype.py())
        .iter()
        .rposition(|known| known.0.is(dtype))
    {
        Some(position) => Some(ElementType::ALL[position]),
        None => element_of(dtype)
            .ok()
            .filter(|_| dtype.getattr("metadata").is_ok_and(|it| it.is_none())),
    }
}

/// # Safety
///
/// `address` is that of an element of this type.
#[inline]
pub unsafe fn scalar_at(
    py: Python<'_>,
    element: ElementType,
    address: *mut u8,
) -> PyResult<Any<'_>> {
    let dtype = dtype(py, element).as_dtype_ptr();
    // SAFETY: it copies the element, and gives a new reference or null.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Scalar(py, address.cast(), dtype, std::ptr::null_mut()),
        )
    }
}

pub fn scalar(py: Python<'_>, number: Number) -> PyResult<Any<'_>> {
    let mut room = [0_u64; 2];
    // SAFETY: any number fits.
    unsafe {
        number.write(room.as_mut_ptr().cast());
        scalar_at(py, number.element, room.as_mut_ptr().cast())
    }
}

/// The value of one of NumPy's scalars.
#[inline]
pub fn number(object: &Any<'_>) -> Option<Number> {
    let class = object.get_type_ptr().addr();
    let element = ElementType::ALL[table(object.py())
        .iter()
        .rposition(|known| known.1 == class)?];
    // SAFETY: NumPy's header `arrayscalars.h` puts the value right after the object's head.
    Some(unsafe { Number::read(element, object.as_ptr().add(1).cast()) })
}
