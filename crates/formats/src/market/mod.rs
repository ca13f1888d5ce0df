//! The Matrix Market exchange format.

mod banner;
mod read;
mod write;

pub(crate) use banner::resembles_banner;
pub(crate) use read::read;
pub(crate) use write::write;
