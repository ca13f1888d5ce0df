//! The communicator, and its calls that move no arrays.

use std::fmt;
use std::time::Duration;

use anabranch_comm as comm;

use super::Grouping;
use super::untyped::at_caller;
use crate::Result;

/// A set of ranks, as one of them sees it. Clones share one order of calls.
///
/// One thread at a time uses it, and no task does.
///
/// Calls block, and fail as the [module](super#errors) describes. Arrays may have any strides, and
/// results are in row-major order. An axis of -1 is the last one.
#[derive(Clone)]
pub struct Communicator(pub(crate) comm::Communicator);

impl Communicator {
    #[inline]
    pub(crate) fn turn(&self) -> comm::Turn {
        anabranch_core::network::turn(&self.0)
    }

    /// This rank's number here, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// Returns once all ranks have called it.
    #[track_caller]
    pub fn barrier(&self) -> Result {
        at_caller(self.turn().barrier().wait())
    }

    /// This rank's group, among groups of `size` ranks that lie `stride` apart. All ranks call it.
    #[track_caller]
    pub fn group(&self, stride: usize, size: usize) -> Result<Self> {
        let turn = self.turn();
        let group = match comm::Grouping::strided(self.size(), stride, Some(size)) {
            Ok(grouping) => turn.group(grouping).wait(),
            Err(error) => turn.refuse("group", error).wait(),
        };
        at_caller(group).map(Self)
    }

    /// This rank's group in `grouping`. All ranks call it.
    #[track_caller]
    pub fn group_by(&self, grouping: &Grouping) -> Result<Self> {
        at_caller(self.turn().group(grouping.0.clone()).wait()).map(Self)
    }

    /// Fails the job: calls on all ranks and communicators give "rank N failed: `cause`".
    pub fn fail(&self, cause: impl fmt::Display) {
        self.0.fail(cause);
    }

    /// Overrides `ANABRANCH_TIMEOUT` for all communicators of this rank.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.0.set_timeout(timeout);
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
