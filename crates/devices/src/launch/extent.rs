//! From the sizes that a caller gives to a valid grid.

use anabranch_kernel::launch::{Grid, MAX_GROUP_SIZE};

/// The items that a caller asks for. A mistake in them is reported by the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent(Result<Grid, Impossible>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Impossible {
    #[error("a launch has 1 to 3 dimensions, not {0}")]
    Dimensions(usize),
    #[error("a group has 1 to {MAX_GROUP_SIZE} items, not {} × {} × {}", .0[0], .0[1], .0[2])]
    GroupSize([u64; 3]),
    #[error("a launch has fewer than 2^63 items")]
    TooManyItems,
}

impl Extent {
    /// Exactly this many items along each dimension.
    #[inline]
    pub fn items(items: &[usize]) -> Self {
        Self(padded(items).and_then(|(dimensions, items)| {
            count(&items, &[])?;
            Ok(Grid::Items { dimensions, items })
        }))
    }

    /// This many groups of this size. The shorter is padded with 1s.
    #[inline]
    pub fn groups(groups: &[usize], size: &[usize]) -> Self {
        Self(padded(groups).and_then(|(named, groups)| {
            let (also_named, size) = padded(size)?;
            if !count(&size, &[]).is_ok_and(|items| (1..=MAX_GROUP_SIZE).contains(&items)) {
                return Err(Impossible::GroupSize(size));
            }
            count(&groups, &size)?;
            let dimensions = named.max(also_named);
            Ok(Grid::Groups {
                dimensions,
                groups,
                size,
            })
        }))
    }

    /// Whether it is valid and by groups.
    #[inline]
    pub fn is_grouped(self) -> bool {
        matches!(self.0, Ok(Grid::Groups { .. }))
    }

    /// The groups or items along each dimension, and then the size of a group or else zeros. One
    /// that is not valid has only zeros.
    #[inline]
    pub fn words(self) -> [u64; 6] {
        match self.0 {
            Ok(Grid::Groups {
                groups: [a, b, c],
                size: [x, y, z],
                ..
            }) => [a, b, c, x, y, z],
            Ok(Grid::Items {
                items: [a, b, c], ..
            }) => [a, b, c, 0, 0, 0],
            Err(_) => [0; 6],
        }
    }

    pub(super) fn grid(self) -> Result<Grid, Impossible> {
        self.0
    }
}

#[inline]
fn padded(sizes: &[usize]) -> Result<(u8, [u64; 3]), Impossible> {
    match sizes.len() {
        named @ 1..=3 => {
            let size = |dimension| sizes.get(dimension).map_or(1, |&size: &usize| size as u64);
            Ok((named as u8, std::array::from_fn(size)))
        }
        named => Err(Impossible::Dimensions(named)),
    }
}

/// The product of all the sizes. It must fit even with the zeros left out.
#[inline]
fn count(sizes: &[u64], more: &[u64]) -> Result<u64, Impossible> {
    let mut lengths = sizes.iter().chain(more).map(|&size| size.max(1));
    match lengths.try_fold(1, u64::checked_mul) {
        Some(items) if items < 1 << 63 => Ok(if sizes.contains(&0) { 0 } else { items }),
        _ => Err(Impossible::TooManyItems),
    }
}
