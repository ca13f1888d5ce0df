//! The order of a flow's accesses: what each handle stands for, and which tasks the next must follow.
//!
//! Registered data is a *root*. Splitting cuts a root into a grid of disjoint *blocks*, the unit of
//! ordering and of poison. Every handle, whole or part, stands for the blocks that its index box
//! touches. A writable handle always covers its blocks exactly, so two handles conflict just when
//! their boxes overlap.

mod block;
mod table;

pub(crate) use block::{Block, Needs, push_pruning};
pub use table::{Datum, Owner};
pub(crate) use table::{Division, Released, Table};

/// The most blocks of one root. Parts whose faces do not line up multiply them.
pub const MAX_BLOCKS: usize = 1 << 20;
