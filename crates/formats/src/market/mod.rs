//! The Matrix Market exchange format.

mod banner;
mod read;
mod write;

pub(crate) use banner::{Banner, Object, resembles_banner};
pub use banner::{Field, Layout, Symmetry};
pub(crate) use read::read;
pub(crate) use write::{check, write};
