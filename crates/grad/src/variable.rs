//! A value on a tape.

use std::fmt;

use ndarray::{ArcArray, IxDyn};

use crate::Tape;

/// An array that was given to a [`Tape`], or computed from such arrays. Clones share the elements.
#[derive(Clone)]
pub struct Variable<'t, E> {
    pub(crate) tape: &'t Tape<E>,
    /// Its place on the tape, unless it is a constant.
    pub(crate) step: Option<usize>,
    pub(crate) value: ArcArray<E, IxDyn>,
    /// The shape of the whole, if it is a shard.
    pub(crate) meta_shape: Option<Vec<usize>>,
}

impl<'t, E> Variable<'t, E> {
    /// The tape that it is on.
    pub fn tape(&self) -> &'t Tape<E> {
        self.tape
    }

    /// The elements. A clone of them copies nothing, and can be kept for [`Tape::record`].
    pub fn value(&self) -> &ArcArray<E, IxDyn> {
        &self.value
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.value.shape()
    }
}

impl<E: fmt::Debug> fmt::Debug for Variable<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
