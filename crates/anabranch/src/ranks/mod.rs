//! Many processes: ranks, groups of them, and collectives on `ndarray` arrays.
//!
//! The same program runs alone, under `mpirun`, or on threads:
//!
//! ```
//! use anabranch::ndarray::{Array2, array};
//! use anabranch::ranks::{InProcess, Op};
//!
//! let sums = InProcess::new(2).run(|world| {
//!     let grid: Option<Array2<i32>> = (world.rank() == 0).then(|| array![[1, 2], [3, 4], [5, 6]]);
//!     let slab = world.scatter(grid.as_deref(), 0)?;
//!     world.all_reduce_scalar(slab.sum(), Op::Add)
//! })?;
//! assert_eq!(sums, [21, 21]);
//! # Ok::<(), anabranch::Error>(())
//! ```
//!
//! # Errors
//!
//! All members of a communicator make the same collective calls in the same order. If they disagree,
//! or one has a bad argument, all of them get that error and can go on. If a rank fails, panics or ends
//! while it is needed, every later call on any rank gives an error that names it.

mod broadcast;
mod communicator;
mod gather;
mod grid;
mod grouping;
mod layout;
mod reduce;
mod shard;
mod start;
pub(crate) mod untyped;

pub use crate::distributed::{Collectives, Distribution};
pub use anabranch_comm::Op;
pub use broadcast::Message;
pub use communicator::Communicator;
pub use gather::Part;
pub use grouping::Grouping;
pub use layout::Layout;
pub use shard::Shard;
pub use start::{InProcess, run, world};

/// Public in name only, so that no other crate can implement what needs it.
mod sealed {
    pub trait Sealed {}
}
