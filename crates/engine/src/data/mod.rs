//! A flow's data: handles, the blocks that they cover, and the memory of arrays.
//!
//! Registered data is a *root*. Splitting cuts a root into a grid of disjoint *blocks*, the unit of
//! ordering and of poison. Every handle, whole or part, stands for the blocks that its index box
//! touches. A writable handle always covers its blocks exactly, so two handles conflict just when
//! their boxes overlap.

mod block;
mod cells;
mod grid;
mod pages;
mod region;
mod storage;
mod table;

pub(crate) use anabranch_base::bounds::volume;
pub use anabranch_base::{Bounds, ElementType};

pub(crate) use block::{Block, Needs, push_pruning};
pub(crate) use cells::{Cells, coalesce};
pub use region::Region;
pub use storage::Storage;
pub use table::{Datum, Owner};
pub(crate) use table::{Remains, Table};

/// The most blocks of one root. Parts whose faces do not line up multiply them.
pub const MAX_BLOCKS: usize = 1 << 20;

/// Names data, or a part of it, in one flow. Each use checks all three fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    flow: u64,
    slot: u32,
    generation: u32,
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
