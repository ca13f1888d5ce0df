//! Between `ndarray`'s types and those of `anabranch_comm`.
//!
//! Ownership: a view from here borrows its array, so an operation that has it cannot outlive that. The
//! view's other condition is that the operation is not forgotten, and this crate waits for each.
#![allow(unsafe_code)]

use anabranch_comm::{self as comm, Output, View, ViewMut};
use anabranch_core::network::fault;
use ndarray::{Array, ArrayRef, Dimension, IxDyn};

use crate::{Element, Result};

/// Blames the caller's line for an error.
#[track_caller]
pub(super) fn at_caller<T>(result: comm::Result<T>) -> Result<T> {
    anabranch_core::at_caller(result.map_err(fault))
}

/// The stride of an axis of length 1 can be anything, hence the wrapping.
fn byte_strides<E>(strides: &[isize]) -> impl Iterator<Item = isize> {
    (strides.iter()).map(|stride| stride.wrapping_mul(size_of::<E>() as isize))
}

pub(super) fn input<E: Element, D: Dimension>(array: &ArrayRef<E, D>) -> View<'_> {
    let (start, strides) = (array.as_ptr().cast(), byte_strides::<E>(array.strides()));
    // SAFETY: these are the array's elements, which are borrowed; see the module's rules.
    unsafe { View::new(start, E::TYPE, array.shape(), strides) }
}

/// Only values of `E` are ever written, since ranks compare their element types first.
pub(super) fn place<E: Element, D: Dimension>(array: &mut ArrayRef<E, D>) -> ViewMut<'_> {
    in_place(array).1
}

/// The same elements twice, for one operation that allows it.
pub(super) fn in_place<E: Element, D: Dimension>(
    array: &mut ArrayRef<E, D>,
) -> (View<'_>, ViewMut<'_>) {
    let (start, element) = (array.as_mut_ptr().cast::<u8>(), E::TYPE);
    let (shape, strides) = (array.shape(), || byte_strides::<E>(array.strides()));
    // SAFETY: these are the array's elements, which are borrowed exclusively; see the module's rules.
    unsafe {
        let input = View::new(start, element, shape, strides());
        (input, ViewMut::new(start, element, shape, strides()))
    }
}

/// Asks for an array that [`typed`] accepts.
pub(super) fn new<E: Element, D: Dimension>() -> Output<'static> {
    Output::Typed(E::TYPE.into(), D::NDIM)
}

pub(super) fn typed<E: Element, D: Dimension>(array: comm::Array) -> comm::Result<Array<E, D>> {
    assert_eq!(array.element(), E::TYPE.into());
    let shape = IxDyn(array.shape());
    let len = array.as_bytes().len() / size_of::<E>();
    // SAFETY: the memory is that of a full `Vec` of this type, and is now ours.
    let elements = unsafe { Vec::from_raw_parts(array.into_raw().cast().as_ptr(), len, len) };
    let array = Array::from_shape_vec(shape.clone(), elements);
    array.and_then(Array::into_dimensionality).map_err(|_| {
        let message = format!("cannot make an array of shape {:?}", shape.slice());
        comm::Error::new(comm::ErrorKind::OutOfMemory, message)
    })
}

/// Waits for an operation that was given [`new`], on a rank that gets a result.
#[track_caller]
pub(super) fn received<E: Element, D: Dimension>(
    operation: comm::Operation<'_, Option<comm::Array>>,
) -> Result<Array<E, D>> {
    let array = at_caller(operation.wait())?;
    at_caller(typed(array.expect("a new array was asked for")))
}
