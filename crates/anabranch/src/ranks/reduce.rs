//! Combining the ranks' arrays element by element.

use anabranch_comm::Output;
use ndarray::{Array, ArrayRef, ArrayViewMut0, Dimension, Ix1};

use super::untyped::{self, at_caller, in_place, input, received};
use super::{Communicator, Op, Shard};
use crate::{Element, Result};

impl Communicator {
    /// Gives every rank the ranks' arrays, combined element by element.
    ///
    /// The order of combining depends only on the number of ranks. So all ranks, MPI libraries and
    /// sizes of array give the same bits.
    #[track_caller]
    pub fn all_reduce<E: Element, D: Dimension>(
        &self,
        array: &ArrayRef<E, D>,
        op: Op,
    ) -> Result<Array<E, D>> {
        received(
            self.turn()
                .all_reduce(input(array), op, untyped::new::<E, D>()),
        )
    }

    /// As [`all_reduce`](Self::all_reduce), but overwrites `array`.
    #[track_caller]
    pub fn all_reduce_in_place<E: Element, D: Dimension>(
        &self,
        array: &mut ArrayRef<E, D>,
        op: Op,
    ) -> Result {
        let (input, place) = in_place(array);
        at_caller((self.turn().all_reduce(input, op, Output::Into(place))).wait()).map(drop)
    }

    /// As [`all_reduce`](Self::all_reduce), for one number.
    #[track_caller]
    pub fn all_reduce_scalar<E: Element>(&self, value: E, op: Op) -> Result<E> {
        let mut value = [value];
        let mut array = ArrayViewMut0::from_shape((), &mut value).expect("there is one element");
        self.all_reduce_in_place(&mut array, op).map(|()| value[0])
    }

    /// As [`all_reduce`](Self::all_reduce), but each rank gets only its shard of the result.
    #[track_caller]
    pub fn reduce_scatter<E: Element, D: Dimension>(
        &self,
        array: &ArrayRef<E, D>,
        op: Op,
    ) -> Result<Shard<E, D>> {
        let operation = self
            .turn()
            .reduce_scatter(input(array), op, untyped::new::<E, Ix1>());
        Ok(Shard::new(received(operation)?, array.raw_dim()))
    }
}
