//! Temporary arrays, with the types of their elements.

use std::marker::PhantomData;

use anabranch_core as core;
use anabranch_core::array::raw_view;
use anabranch_engine::Fault;
use ndarray::{ArrayViewMut, IntoDimension};

use super::{Access, Binder};
use crate::sealed::Sealed;
use crate::{Axes, Element};

/// The [`Access`] of a task that needs a temporary array. It is in row-major order and aligned to
/// 64 bytes, and its contents are unspecified.
#[derive(Clone, Copy, Debug)]
#[must_use = "an access does nothing until a task declares it"]
pub struct Scratch<E, D>(pub(crate) D, PhantomData<E>);

impl<E: Element, D: Axes> Scratch<E, D> {
    /// A temporary array of `shape`. [`Array::scratch`](crate::Array::scratch) takes the shape from
    /// a handle.
    pub fn new(shape: impl IntoDimension<Dim = D>) -> Self {
        Self(shape.into_dimension(), PhantomData)
    }
}

impl<E, D> Sealed for Scratch<E, D> {}

impl<E: Element, D: Axes> Access for Scratch<E, D> {
    type View<'t> = ArrayViewMut<'t, E, D>;
    type Bound = (core::Scratch, D);

    fn bind(self, _: &mut Binder<'_>) -> Self::Bound {
        (core::Scratch::default(), self.0)
    }

    unsafe fn open((memory, shape): &mut Self::Bound) -> Result<Self::View<'_>, Fault> {
        let array = memory.open(E::TYPE, shape.slice())?;
        // SAFETY: it holds values of `E`, in `memory`, which is borrowed exclusively.
        Ok(unsafe { raw_view(&array)?.deref_into_view_mut() })
    }
}
