//! Which box of a grid each rank has.

use std::ops::Range;

use anabranch_comm as comm;

use super::untyped::at_caller;
use crate::Result;

/// A box of a grid for each rank: a plan for any number of scatters, gathers and halo exchanges.
/// [`Communicator::layout`](super::Communicator::layout) makes one from any boxes.
///
/// ```
/// let layout = anabranch::ranks::Layout::blocks(&[10, 6], &[2, 2])?;
/// assert_eq!(layout.bounds(1), [0..5, 3..6]);
/// assert_eq!(layout.with_halo(&[1, 1])?.bounds(1), [0..6, 2..6]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout(pub(crate) comm::Layout);

impl Layout {
    /// Slabs along `axis`, of which the first take the remainder.
    ///
    /// # Errors
    /// If there is no such axis, or `ranks` is 0 or above 2^24.
    #[track_caller]
    pub fn slabs(shape: &[usize], axis: isize, ranks: usize) -> Result<Self> {
        at_caller(comm::Layout::slabs(shape, axis, ranks)).map(Self)
    }

    /// Cuts each axis into `counts[axis]` slabs. Ranks take the blocks in row-major order.
    ///
    /// # Errors
    /// Unless there is a positive count for each axis, and there are at most 2^24 blocks.
    #[track_caller]
    pub fn blocks(shape: &[usize], counts: &[usize]) -> Result<Self> {
        at_caller(comm::Layout::blocks(shape, counts)).map(Self)
    }

    /// The same boxes, grown by `widths[axis]` on both sides as far as the grid reaches. Empty boxes
    /// stay as they are.
    ///
    /// # Errors
    /// Unless there is one width for each axis.
    #[track_caller]
    pub fn with_halo(&self, widths: &[usize]) -> Result<Self> {
        at_caller(self.0.with_halo(widths)).map(Self)
    }

    /// The indices that `rank` has along each axis.
    ///
    /// # Panics
    /// If there is no such rank.
    pub fn bounds(&self, rank: usize) -> &[Range<usize>] {
        &self.0.boxes()[rank]
    }
}
