//! From the sizes that a caller gives to a valid grid.

use anabranch_kernel::launch::{Grid, MAX_GROUP_SIZE};

/// The items that a caller asks for. A mistake in them is reported by the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    grid: Result<Grid, Impossible>,
    /// The global id of its first item.
    origin: [u64; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Impossible {
    #[error("a launch has 1 to 3 dimensions, not {0}")]
    Dimensions(usize),
    #[error("a group has 1 to {MAX_GROUP_SIZE} items, not {} × {} × {}", .0[0], .0[1], .0[2])]
    GroupSize([u64; 3]),
    #[error("a launch has fewer than 2^63 items")]
    TooManyItems,
    #[error("its origin has {origin} dimensions, but its items have {items}")]
    OriginDimensions { origin: usize, items: u8 },
    #[error("its origin takes a global id beyond 2^63 - 1")]
    OriginTooFar,
}

impl Extent {
    /// Exactly this many items along each dimension.
    #[inline]
    pub fn items(items: &[usize]) -> Self {
        Self::new(padded(items).and_then(|sizes| {
            let (dimensions, items) = (items.len() as u8, sizes);
            count(&items, &[])?;
            Ok(Grid::Items { dimensions, items })
        }))
    }

    /// This many groups of this size. The shorter is padded with 1s.
    #[inline]
    pub fn groups(groups: &[usize], size: &[usize]) -> Self {
        let dimensions = groups.len().max(size.len()) as u8;
        Self::new(padded(groups).and_then(|groups| {
            let size = padded(size)?;
            if !count(&size, &[]).is_ok_and(|items| (1..=MAX_GROUP_SIZE).contains(&items)) {
                return Err(Impossible::GroupSize(size));
            }
            count(&groups, &size)?;
            Ok(Grid::Groups {
                dimensions,
                groups,
                size,
            })
        }))
    }

    #[inline]
    fn new(grid: Result<Grid, Impossible>) -> Self {
        Self {
            grid,
            origin: [0; 3],
        }
    }

    /// The same items, whose global ids count from `origin`, which is padded with 0s. Sizes, group
    /// ids and local ids do not change.
    pub fn at(self, origin: &[usize]) -> Self {
        let first = std::array::from_fn(|d| origin.get(d).map_or(0, |&first| first as u64));
        let grid = self.grid.and_then(|grid| {
            let (Grid::Groups { dimensions, .. } | Grid::Items { dimensions, .. }) = grid;
            let fits = |d: usize| first[d] <= (1 << 63) - grid.global_size()[d];
            if origin.len() > dimensions.into() {
                let (origin, items) = (origin.len(), dimensions);
                return Err(Impossible::OriginDimensions { origin, items });
            }
            (0..3)
                .all(fits)
                .then_some(grid)
                .ok_or(Impossible::OriginTooFar)
        });
        Self {
            grid,
            origin: first,
        }
    }

    /// Whether it is valid and by groups.
    #[inline]
    pub fn is_grouped(self) -> bool {
        matches!(self.grid, Ok(Grid::Groups { .. }))
    }

    /// The groups or items along each dimension, and then the size of a group or else zeros. One
    /// that is not valid has only zeros.
    #[inline]
    pub fn words(self) -> [u64; 6] {
        let ([a, b, c], [x, y, z]) = match self.grid {
            Ok(Grid::Groups { groups, size, .. }) => (groups, size),
            Ok(Grid::Items { items, .. }) => (items, [0; 3]),
            Err(_) => Default::default(),
        };
        [a, b, c, x, y, z]
    }

    #[inline]
    pub(super) fn grid(&self) -> Result<&Grid, &Impossible> {
        self.grid.as_ref()
    }

    /// An origin of zeros counts as none, so that such a launch has the usual code.
    #[inline]
    pub(super) fn origin(&self) -> Option<[u64; 3]> {
        (self.origin != [0; 3]).then_some(self.origin)
    }
}

#[inline]
fn padded(sizes: &[usize]) -> Result<[u64; 3], Impossible> {
    match sizes.len() {
        1..=3 => {
            let size = |dimension| sizes.get(dimension).map_or(1, |&size: &usize| size as u64);
            Ok(std::array::from_fn(size))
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
