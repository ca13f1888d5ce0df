//! Partitions of ranks.

use anabranch_comm as comm;

use super::untyped::at_caller;
use crate::Result;

/// A partition of ranks into groups of one size, for [`group_by`](super::Communicator::group_by).
/// Members are ordered by rank.
///
/// ```
/// let pairs = anabranch::ranks::Grouping::strided(8, 2, 2)?;
/// assert_eq!(pairs.assignment(), [0, 1, 0, 1, 2, 3, 2, 3]);
/// assert_eq!(pairs.transpose().assignment(), [0, 0, 1, 1, 0, 0, 1, 1]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grouping(pub(super) comm::Grouping);

impl Grouping {
    /// Groups of `size` ranks that lie `stride` apart.
    ///
    /// # Errors
    /// Unless both are positive and their product divides `ranks`, which is at most 2^24.
    #[track_caller]
    pub fn strided(ranks: usize, stride: usize, size: usize) -> Result<Self> {
        at_caller(comm::Grouping::strided(ranks, stride, Some(size))).map(Self)
    }

    /// The grouping that puts rank `r` into group `assignment[r]`.
    ///
    /// # Errors
    /// Unless the groups have one size, and are numbered 0, 1, 2, ... in order of first appearance.
    #[track_caller]
    pub fn assigned(assignment: &[usize]) -> Result<Self> {
        at_caller(comm::Grouping::assigned(assignment)).map(Self)
    }

    /// The group of each rank.
    pub fn assignment(&self) -> &[usize] {
        self.0.assignment()
    }

    /// The number of ranks in each group.
    pub fn group_size(&self) -> usize {
        self.0.group_size()
    }

    /// The stride with which [`strided`](Self::strided) gives this grouping, if there is one.
    pub fn stride(&self) -> Option<usize> {
        self.0.stride()
    }

    /// The grouping whose group `i` has member `i` of each of these groups.
    #[must_use]
    pub fn transpose(&self) -> Self {
        Self(self.0.transpose())
    }
}
