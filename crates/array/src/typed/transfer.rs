//! From and to `ndarray`.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;

use anabranch::Element;
use ndarray::{ArrayD, ArrayViewD, Dimension, IxDyn};

use super::{Array, Arrays};
use crate::buffer::View;
use crate::context::Context;
use crate::layout::Layout;
use crate::memory::{Foreign, Memory};
use crate::number::Number;
use crate::{Error, Result};

pub(super) fn number<T: Element>(value: T) -> Number {
    // SAFETY: it is an element of its type.
    unsafe { Number::read(T::TYPE, std::ptr::from_ref(&value).cast()) }
}

impl<T: Element> Foreign for Vec<T> {
    fn is_visible(&self) -> bool {
        false
    }
}

/// Takes over the array's memory.
pub(super) fn adopt<T: Element>(array: ArrayD<T>) -> View {
    let mut layout = Layout::row_major(T::TYPE, array.shape());
    layout.strides = array
        .strides()
        .iter()
        .map(|stride| stride.wrapping_mul(size_of::<T>() as isize))
        .collect();
    let (mut elements, first) = array.into_raw_vec_and_offset();
    layout.offset = (first.unwrap_or(0) * size_of::<T>()) as isize;
    let (start, bytes) = (
        NonNull::new(elements.as_mut_ptr().cast()),
        size_of_val(&elements[..]),
    );
    // SAFETY: moving the vector leaves its elements where they are.
    let memory = unsafe { Memory::foreign(start.expect("no vector is at 0"), Box::new(elements)) };
    View::foreign(memory, bytes, layout).expect("an array lies within its vector")
}

/// Elements in row-major order that are ready. No statement may run while it is used.
pub(super) struct Packed<T>(View, PhantomData<T>);

impl<T: Element> Packed<T> {
    pub(super) fn as_ndarray(&self) -> ArrayViewD<'_, T> {
        let first = if self.0.layout.size() == 0 {
            NonNull::dangling().as_ptr()
        } else {
            self.0.address().cast()
        };
        // SAFETY: see the type. Every element of a typed array has been given a value.
        unsafe { ArrayViewD::from_shape_ptr(IxDyn(&self.0.layout.shape), first) }
    }
}

impl Arrays {
    /// Takes over an array of `ndarray`, without a copy.
    #[track_caller]
    pub fn from_ndarray<T: Element, D: Dimension>(&self, array: ndarray::Array<T, D>) -> Array<T> {
        self.make(|_| Ok(adopt(array.into_dyn())))
    }
}

impl<T: Element> Array<T> {
    pub(super) fn packed(&self, context: &mut Context) -> Result<Packed<T>> {
        let view = context.row_major(self.view()?, T::TYPE)?;
        context.wait_to_read(&view, "the program needed the values")?;
        Ok(Packed(view, PhantomData))
    }

    /// Computes its elements, and gives a copy of them.
    #[track_caller]
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        self.arrays.checked(|context| {
            let (packed, mut elements) = (self.packed(context)?, Vec::new());
            let (view, bytes) = (packed.as_ndarray(), packed.0.layout.bytes());
            elements
                .try_reserve_exact(view.len())
                .map_err(|_| Error::OutOfMemory { bytes })?;
            elements.extend_from_slice(view.as_slice().expect("it is in row-major order"));
            Ok(ArrayD::from_shape_vec(view.raw_dim(), elements).expect("it has them all"))
        })
    }

    /// Computes its one element.
    #[track_caller]
    pub fn item(&self) -> Result<T> {
        self.arrays
            .checked(|context| match self.view()?.layout.size() {
                1 => Ok(*self
                    .packed(context)?
                    .as_ndarray()
                    .first()
                    .expect("it has one")),
                size => Err(Error::Invalid(format!(
                    "the array has {size} elements, not one"
                ))),
            })
    }
}
