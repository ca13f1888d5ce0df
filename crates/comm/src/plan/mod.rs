//! Who holds which indices, and who talks to whom. Nothing here communicates.

mod bounds;
mod grouping;
mod layout;
mod tree;

pub use bounds::{Bounds, resolve_axis};
pub(crate) use bounds::{balanced, intersection, lengths, padded, relative, whole};
pub use grouping::Grouping;
pub use layout::Layout;
pub(crate) use tree::{Role, Tree};
