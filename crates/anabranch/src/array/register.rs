//! The ways for an array to enter a flow.
//!
//! Ownership: a borrowed array outlives the flow, and an owned one belongs to the engine until its
//! last task is done.
#![allow(unsafe_code)]

use anabranch_core::{array::allocate, at_caller};
use anabranch_engine::{Datum, Region, Storage};
use ndarray::{ArrayBase, ArrayView, ArrayViewMut, IntoDimension, Ix1};

use super::{Array, DeviceArray, ReadOnlyArray};
use crate::sealed::Sealed;
use crate::{Axes, Buffer, Element, Flow, Result};

/// What [`Flow::array`] accepts, with any strides:
///
/// | from | to |
/// |---|---|
/// | `&` an `ndarray` array, a [`Buffer`], a [`DeviceArray`], a slice or a `Vec`; an `ArrayView` | [`ReadOnlyArray`] |
/// | `&mut` any of those; an `ArrayViewMut` | [`Array`] |
/// | an `ndarray::Array` by value, which the flow then owns | [`Array`] |
pub trait IntoArray<'env>: Sealed {
    /// An [`Array`] or a [`ReadOnlyArray`].
    type Handle;

    #[doc(hidden)]
    #[track_caller]
    fn register(self, flow: &mut Flow<'env>) -> Self::Handle;
}

impl<'env> Flow<'env> {
    /// Gives tasks an array of numbers, without copying it. One that is borrowed mutably is current
    /// when the flow returns, though a [`DeviceArray`] stays where it is.
    #[track_caller]
    pub fn array<A: IntoArray<'env>>(&mut self, array: A) -> A::Handle {
        array.register(self)
    }

    /// An array in row-major order that has no value, and takes no memory, until a task writes it.
    /// It lasts until it is [released](Flow::release) or the flow ends.
    ///
    /// # Errors
    /// If no memory could hold it.
    #[track_caller]
    pub fn empty_array<E: Element, D: Axes>(
        &mut self,
        shape: impl IntoDimension<Dim = D>,
    ) -> Result<Array<E, D>> {
        let mut datum = Datum {
            unwritten: true,
            ..Datum::default()
        };
        let storage = |bytes| {
            datum.owned_bytes = bytes;
            match self.ranks() {
                1 => Storage::lazy(bytes),
                _ => Storage::sparse(bytes),
            }
        };
        let region = at_caller(allocate(E::TYPE, shape.into_dimension().slice(), storage))?;
        Ok(self.register_array(region, datum))
    }

    #[track_caller]
    fn register_array<E: Element, D: Axes, const MUT: bool>(
        &mut self,
        region: Region,
        datum: Datum,
    ) -> Array<E, D, MUT> {
        let bounds = region.shape().iter().map(|&length| 0..length).collect();
        let id = self.core.engine.register(Datum {
            region: Some(region),
            read_only: !MUT,
            ..datum
        });
        Array::covering(id, &bounds)
    }
}

impl<E: Element, D: Axes> DeviceArray<E, D> {
    #[track_caller]
    fn enter<const MUT: bool>(&self, flow: &mut Flow<'_>) -> Array<E, D, MUT> {
        let datum = Datum {
            residence: Some(self.residence.clone()),
            ..Datum::default()
        };
        flow.register_array(region_of(&self.on_host), datum)
    }
}

fn region_of<E: Element, D: Axes>(buffer: &Buffer<E, D>) -> Region {
    let (storage, view) = (buffer.storage.clone(), buffer.view());
    // SAFETY: a flow borrows or owns the buffer that it is given, whose elements do not overlap.
    unsafe { Region::new(storage, E::TYPE, view.shape(), view.strides()) }
}

macro_rules! into_array {
    ($([$($generics:tt)*] $source:ty => $handle:ty = |$array:pat_param, $flow:ident| $how:expr;)*) => {$(
        impl<'env, E: Element, $($generics)*> Sealed for $source {}
        impl<'env, E: Element, $($generics)*> IntoArray<'env> for $source {
            type Handle = $handle;

            fn register(self, $flow: &mut Flow<'env>) -> $handle {
                let $array = self;
                $how
            }
        }
    )*};
}

into_array! {
    [D: Axes] ArrayView<'env, E, D> => ReadOnlyArray<E, D> = |view, flow| {
        // SAFETY: the view's elements are borrowed for the whole flow, which only reads them.
        let region = unsafe { Region::foreign(view.as_ptr().cast(), E::TYPE, view.shape(), view.strides()) };
        flow.register_array(region, Datum::default())
    };
    [D: Axes] ArrayViewMut<'env, E, D> => Array<E, D> = |mut view, flow| {
        let first = view.as_mut_ptr().cast();
        // SAFETY: the view's elements are borrowed exclusively for the whole flow.
        let region = unsafe { Region::foreign(first, E::TYPE, view.shape(), view.strides()) };
        flow.register_array(region, Datum::default())
    };
    [D: Axes] ndarray::Array<E, D> => Array<E, D> = |array, flow| {
        let mut owner = Box::new(array);
        let first = owner.as_mut_ptr().cast();
        // SAFETY: the engine keeps the elements' owner for as long as it uses them.
        let region = unsafe { Region::foreign(first, E::TYPE, owner.shape(), owner.strides()) };
        let datum = Datum {
            owned_bytes: owner.len() * size_of::<E>(),
            owner: Some(owner),
            ..Datum::default()
        };
        flow.register_array(region, datum)
    };
    [D: Axes] &'env Buffer<E, D> => ReadOnlyArray<E, D> = |buffer, flow| {
        flow.register_array(region_of(buffer), Datum::default())
    };
    [D: Axes] &'env mut Buffer<E, D> => Array<E, D> = |buffer, flow| {
        flow.register_array(region_of(buffer), Datum::default())
    };
    [D: Axes] &'env DeviceArray<E, D> => ReadOnlyArray<E, D> = |array, flow| array.enter(flow);
    [D: Axes] &'env mut DeviceArray<E, D> => Array<E, D> = |array, flow| array.enter(flow);
    [D: Axes, S: ndarray::Data<Elem = E>] &'env ArrayBase<S, D, E> => ReadOnlyArray<E, D>
        = |array, flow| flow.array(array.view());
    [D: Axes, S: ndarray::DataMut<Elem = E>] &'env mut ArrayBase<S, D, E> => Array<E, D>
        = |array, flow| flow.array(array.view_mut());
    [] &'env [E] => ReadOnlyArray<E, Ix1> = |slice, flow| flow.array(ArrayView::from(slice));
    [] &'env mut [E] => Array<E, Ix1> = |slice, flow| flow.array(ArrayViewMut::from(slice));
    [] &'env Vec<E> => ReadOnlyArray<E, Ix1> = |vec, flow| flow.array(vec.as_slice());
    [] &'env mut Vec<E> => Array<E, Ix1> = |vec, flow| flow.array(vec.as_mut_slice());
}
