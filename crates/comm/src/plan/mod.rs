//! Who holds which indices, and who talks to whom. Nothing here communicates.

mod axis;
mod grouping;
mod layout;
mod tree;

pub(crate) use axis::{balanced, padded, resolve_axis};
pub use grouping::Grouping;
pub use layout::Layout;
pub(crate) use tree::{Role, Tree};

/// More than any machine has. A plan takes memory for each, so a mistaken count would exhaust that.
const MOST_RANKS: usize = 1 << 24;

#[cfg(test)]
#[test]
fn an_absurd_number_of_ranks_is_refused_before_it_takes_memory() {
    for ranks in [i32::MAX as usize, usize::MAX] {
        assert!(Grouping::strided(ranks, 1, Some(1)).is_err());
        assert!(Layout::slabs(&[10], 0, ranks).is_err());
    }
}
