//! Arrays that are flattened and shared out.

use ndarray::{Array1, ArrayView1, ArrayViewMut1, Dimension};

/// One rank's piece of an array's elements in row-major order, with the shape of the whole.
///
/// All pieces have one length, and zeros pad the end. [`shard`](super::Communicator::shard) and
/// [`reduce_scatter`](super::Communicator::reduce_scatter) make shards, and
/// [`all_gather`](super::Communicator::all_gather) puts them together again.
#[derive(Clone, Debug, PartialEq)]
pub struct Shard<E, D> {
    elements: Array1<E>,
    meta_shape: D,
}

impl<E, D: Dimension> Shard<E, D> {
    /// A piece that was kept or computed elsewhere. Gathering checks its length.
    pub fn new(elements: Array1<E>, meta_shape: impl ndarray::IntoDimension<Dim = D>) -> Self {
        Self {
            elements,
            meta_shape: meta_shape.into_dimension(),
        }
    }

    /// The shape of the whole array.
    pub fn meta_shape(&self) -> &[usize] {
        self.meta_shape.slice()
    }

    /// The piece, with its padding.
    pub fn view(&self) -> ArrayView1<'_, E> {
        self.elements.view()
    }

    /// The piece, to change.
    pub fn view_mut(&mut self) -> ArrayViewMut1<'_, E> {
        self.elements.view_mut()
    }
}
