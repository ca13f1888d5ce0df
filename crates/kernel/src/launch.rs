//! What a launch is given and what can go wrong in it, on any back end.

use smallvec::SmallVec;

use crate::ir::SiteId;

/// The most axes of an array, which is NumPy's limit.
pub const MAX_AXES: usize = 64;
/// A [`Fault`] has the indices of so many axes.
pub const REPORTED_AXES: usize = 4;
/// The most items of a group. A device may allow fewer.
pub const MAX_GROUP_SIZE: u64 = 1024;
/// Shuffles work within runs of this many items of a group, on every device.
pub const SHUFFLE_WIDTH: u64 = 32;

/// The items of a launch. Missing dimensions are 1, and all items together number under 2⁶³.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grid {
    /// Groups of equal size. Within a group and among groups, dimension 0 varies fastest.
    Groups {
        /// How many dimensions the launch named, from 1 to 3.
        dimensions: u8,
        /// The number of groups along each.
        groups: [u64; 3],
        /// The number of items in a group along each.
        size: [u64; 3],
    },
    /// Exactly these items, in any order. To the kernel, each is a group of its own.
    Items {
        /// How many dimensions the launch named, from 1 to 3.
        dimensions: u8,
        /// The number of items along each.
        items: [u64; 3],
    },
}

impl Grid {
    /// The number of items along each dimension.
    pub fn global_size(&self) -> [u64; 3] {
        let Groups { count, size, .. } = self.into();
        std::array::from_fn(|d| count[d] * size[d])
    }
}

/// A grid of either kind, as groups.
#[derive(Clone, Copy)]
pub struct Groups {
    /// How many dimensions the launch named.
    pub dimensions: u8,
    /// The number of groups along each.
    pub count: [u64; 3],
    /// The number of items in a group along each.
    pub size: [u64; 3],
}

impl From<&Grid> for Groups {
    fn from(grid: &Grid) -> Self {
        let (dimensions, count, size) = match *grid {
            Grid::Groups {
                dimensions,
                groups,
                size,
            } => (dimensions, groups, size),
            Grid::Items { dimensions, items } => (dimensions, items, [1; 3]),
        };
        Self {
            dimensions,
            count,
            size,
        }
    }
}

/// Where an array argument's elements lie, relative to its first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The length of each axis.
    pub shape: SmallVec<[usize; 4]>,
    /// In elements, of any sign.
    pub strides: SmallVec<[isize; 4]>,
}

/// A check that an item failed. If several did, this is any one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Which check.
    pub site: SiteId,
    /// The first indices of an access, or the index and the length of a bound. The rest are zeros.
    pub index: [u64; REPORTED_AXES],
}

impl Fault {
    /// Keeps as many of `numbers` as it has room for.
    pub fn new(site: SiteId, numbers: impl IntoIterator<Item = u64>) -> Self {
        let mut numbers = numbers.into_iter();
        let index = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        Self { site, index }
    }
}
