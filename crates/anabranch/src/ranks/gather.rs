//! Joining the ranks' arrays on every rank, and cutting them up again.

use anabranch_comm::OutputShape;
use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, Data, Dimension, Ix1, Slice};

use super::sealed::Sealed;
use super::untyped::{self, at_caller, input, received};
use super::{Communicator, Shard};
use crate::{Element, Result};

/// What [`all_gather`](Communicator::all_gather) takes: an array or a view, or a [`Shard`].
pub trait Part<E, D>: Sealed {
    #[doc(hidden)]
    type Dim: Dimension;
    /// With the meta shape, if there is one.
    #[doc(hidden)]
    fn contents(&self) -> (ArrayView<'_, E, Self::Dim>, Option<&[usize]>);
}

impl<E, D> Sealed for ArrayRef<E, D> {}
impl<E, D: Dimension> Part<E, D> for ArrayRef<E, D> {
    type Dim = D;

    fn contents(&self) -> (ArrayView<'_, E, D>, Option<&[usize]>) {
        (self.view(), None)
    }
}

impl<S: Data, D> Sealed for ArrayBase<S, D> {}
impl<E, S: Data<Elem = E>, D: Dimension> Part<E, D> for ArrayBase<S, D> {
    type Dim = D;

    fn contents(&self) -> (ArrayView<'_, E, D>, Option<&[usize]>) {
        (self.view(), None)
    }
}

impl<E, D> Sealed for Shard<E, D> {}
impl<E, D: Dimension> Part<E, D> for Shard<E, D> {
    type Dim = Ix1;

    fn contents(&self) -> (ArrayView<'_, E, Ix1>, Option<&[usize]>) {
        (self.view(), Some(self.meta_shape()))
    }
}

impl Communicator {
    /// Gives every rank the ranks' arrays, end to end along `axis`. Their lengths along it may differ.
    ///
    /// Shards become the whole array, in its meta shape and without the padding, whatever the axis.
    #[track_caller]
    pub fn all_gather<E: Element, D: Dimension>(
        &self,
        part: &(impl Part<E, D> + ?Sized),
        axis: isize,
    ) -> Result<Array<E, D>> {
        let ((elements, meta_shape), output) = (part.contents(), untyped::new::<E, D>());
        let (meta_shape, mode) = (meta_shape.map(<[usize]>::to_vec), OutputShape::Auto);
        received(
            self.turn()
                .all_gather(input(&elements), meta_shape, axis, mode, output),
        )
    }

    /// Gives every rank the ranks' arrays, stacked along a new axis, which is `axis` of the result.
    #[track_caller]
    pub fn all_gather_new_axis<E: Element, D: Dimension>(
        &self,
        array: &ArrayRef<E, D>,
        axis: isize,
    ) -> Result<Array<E, D::Larger>> {
        let (mode, output) = (OutputShape::NewAxis, untyped::new::<E, D::Larger>());
        received(
            self.turn()
                .all_gather(input(array), None, axis, mode, output),
        )
    }

    /// Cuts `array` along `split_axis` into balanced slabs, sends slab `i` to rank `i`, and joins what
    /// arrives along `concat_axis`. The ranks' arrays may differ in length along that axis.
    #[track_caller]
    pub fn all_to_all<E: Element, D: Dimension>(
        &self,
        array: &ArrayRef<E, D>,
        split_axis: isize,
        concat_axis: isize,
    ) -> Result<Array<E, D>> {
        let output = untyped::new::<E, D>();
        received(
            self.turn()
                .all_to_all(input(array), split_axis, concat_axis, output),
        )
    }

    /// This rank's part of its own `array`, when `axis` is cut into equal parts. Nothing is sent.
    ///
    /// # Errors
    /// If there is no such axis, or the number of ranks does not divide it.
    #[track_caller]
    pub fn slice<'a, E, D: Dimension>(
        &self,
        array: &'a ArrayRef<E, D>,
        axis: isize,
    ) -> Result<ArrayView<'a, E, D>> {
        let bounds = at_caller(self.0.slice(array.shape(), axis))?;
        Ok(array.slice_each_axis(|each| Slice::from(bounds[each.axis.index()].clone())))
    }

    /// This rank's shard of its own `array`. Nothing is sent.
    #[track_caller]
    pub fn shard<E: Element, D: Dimension>(&self, array: &ArrayRef<E, D>) -> Result<Shard<E, D>> {
        let elements = at_caller(self.0.shard(input(array)).and_then(untyped::typed))?;
        Ok(Shard::new(elements, array.raw_dim()))
    }
}
