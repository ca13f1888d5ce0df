//! The words for data: handles and accesses, boxes of indices, and the memory of arrays.

mod cells;
mod grid;
pub(crate) mod pages;
mod region;
mod storage;

pub(crate) use anabranch_base::bounds::volume;
pub use anabranch_base::{Bounds, ElementType};

pub(crate) use cells::{Cells, coalesce};
pub(crate) use grid::{BlockId, BlockIds, Grid};
pub use region::Region;
pub use storage::Storage;

/// Names data, or a part of it, in one flow. Each use checks all three fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    pub(crate) flow: u64,
    pub(crate) slot: u32,
    pub(crate) generation: u32,
}

/// How a task uses data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// It needs the value and leaves it.
    Read,
    /// It needs the value and changes it.
    Update,
    /// It replaces the value without looking.
    Write,
    /// It works on a private copy that a later task merges. This orders nothing.
    Reduce,
}

/// One entry of a task's list of accesses.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The data.
    pub handle: Handle,
    /// Its use.
    pub mode: Mode,
    /// Neighbours that also commute may run in any order, though conflicting ones never overlap.
    pub commutes: bool,
}

impl Access {
    /// An access that keeps its place in the order.
    #[inline]
    pub fn new(handle: Handle, mode: Mode) -> Self {
        Self {
            handle,
            mode,
            commutes: false,
        }
    }
}
