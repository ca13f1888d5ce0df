//! Covers a grid of any size with launches that every platform accepts.

use super::interface::GRID_WORDS;
use crate::ir::Kernel;
use crate::launch::Grid;

/// The most threads in a group that is ours to shape.
pub(super) const THREADS: u64 = 256;
/// CUDA allows no more threads along a group's last dimension.
const DEEPEST_GROUP: u64 = 64;
/// CUDA allows no more groups along the second and third dimensions.
const MOST_GROUPS: [u64; 3] = [u64::MAX, 65_535, 65_535];
/// HIP and many OpenCL drivers count threads or groups in 32 bits, some of them signed.
const MOST_THREADS: u64 = 1 << 30;

/// One launch on the hardware. Its dimensions are the hardware's, of which the first is fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// How many groups to start along each dimension.
    pub groups: [u64; 3],
    /// The size of each.
    pub size: [u64; 3],
    /// Where its first group lies in the whole grid.
    first: [u64; 3],
    /// The whole grid's groups, or for [`Grid::Items`] its items.
    extent: [u64; 3],
    dimensions: u8,
}

impl Dispatch {
    /// The values of the [`Word::Grid`](super::Word::Grid) words.
    pub fn words(&self) -> [u64; GRID_WORDS.len()] {
        let triples = [self.extent, self.size, self.first];
        std::array::from_fn(|word| match word {
            0 => self.dimensions.into(),
            _ => triples.as_flattened()[word - 1],
        })
    }
}

/// The launch dimension that each hardware dimension runs along. Neighbouring threads then touch
/// neighbouring elements.
pub(super) fn order(kernel: &Kernel) -> [usize; 3] {
    match kernel.lane_dimension() {
        0 => [0, 1, 2],
        1 => [1, 0, 2],
        _ => [2, 1, 0],
    }
}

/// The launches that together run each item of `grid` once: none if it is empty. The groups of
/// [`Grid::Items`] hold at most `most_threads`, while those of [`Grid::Groups`] keep their size.
pub fn dispatches(
    kernel: &Kernel,
    grid: &Grid,
    most_threads: u64,
) -> impl Iterator<Item = Dispatch> + use<> {
    let (dimensions, extent, size, all) = match *grid {
        Grid::Groups {
            dimensions,
            groups,
            size,
        } => (dimensions, groups, size, groups),
        Grid::Items { dimensions, items } => {
            let items = order(kernel).map(|dimension| items[dimension]);
            let size = group_size(items, most_threads);
            let groups = std::array::from_fn(|d| items[d].div_ceil(size[d]));
            (dimensions, items, size, groups)
        }
    };
    let threads: u64 = size.iter().product();
    let mut room = MOST_THREADS / threads.max(1);
    let step: [u64; 3] = std::array::from_fn(|d| {
        let step = all[d].min(MOST_GROUPS[d]).min(room).max(1);
        room /= step;
        step
    });
    let empty = threads == 0 || all.contains(&0);
    let starts = move |d: usize| (0..if empty { 0 } else { all[d] }).step_by(step[d] as usize);
    starts(2)
        .flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])))
        .map(move |first| Dispatch {
            groups: std::array::from_fn(|d| step[d].min(all[d] - first[d])),
            size,
            first,
            extent,
            dimensions,
        })
}

/// A group that is as long as `items` can fill in the first dimension, and then in the others.
/// It is always full, since some drivers compile the kernel again for each shape.
fn group_size(items: [u64; 3], most_threads: u64) -> [u64; 3] {
    let threads = 1 << most_threads.clamp(1, THREADS).ilog2();
    let fit = |items: u64, room: u64| items.min(room).next_power_of_two();
    let x = fit(items[0], threads);
    let y = fit(items[1], threads / x);
    let z = fit(items[2], (threads / x / y).min(DEEPEST_GROUP));
    [threads / y / z, y, z]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Signature;
    use crate::ir::Builder;

    fn plan(grid: Grid) -> Vec<Dispatch> {
        let signature = Signature {
            parameters: Vec::new(),
            grouped: matches!(grid, Grid::Groups { .. }),
        };
        let kernel = Builder::new("empty", signature).finish().unwrap();
        dispatches(&kernel, &grid, 1024).collect()
    }

    #[test]
    fn huge_grids_are_covered_once_within_every_platforms_limits() {
        let dimensions = 3;
        for extent in [
            [(1 << 33) + 5, 1, 1],
            [1, 1 << 26, 1],
            [3, 2, 1 << 24],
            [70_001, 70_001, 3],
        ] {
            let items = Grid::Items {
                dimensions,
                items: extent,
            };
            let groups = Grid::Groups {
                dimensions,
                groups: extent,
                size: [2, 3, 1],
            };
            for grid in [items, groups] {
                let plan = plan(grid);
                let all: [u64; 3] =
                    std::array::from_fn(|d| grid.global_size()[d].div_ceil(plan[0].size[d]));
                let ends = |a: &Dispatch, d: usize| a.first[d] + a.groups[d];
                for (i, a) in plan.iter().enumerate() {
                    assert!(a.groups[1] <= 65_535 && a.groups[2] <= 65_535 && a.size[2] <= 64);
                    assert!(a.groups.iter().chain(&a.size).product::<u64>() < 1 << 31);
                    assert!((0..3).all(|d| ends(a, d) <= all[d]));
                    let apart = |b| (0..3).any(|d| ends(b, d) <= a.first[d]);
                    assert!(plan[..i].iter().all(apart));
                }
                let covered = plan.iter().map(|a| a.groups.iter().product::<u64>());
                assert_eq!(covered.sum::<u64>(), all.iter().product());
            }
        }
    }

    #[test]
    fn an_empty_grid_has_no_dispatch() {
        let (dimensions, items) = (3, [0, 1 << 40, 1 << 20]);
        assert_eq!(plan(Grid::Items { dimensions, items }), []);
    }

    #[test]
    fn groups_follow_the_shape_of_the_items() {
        assert_eq!(group_size([5, 1, 1], 1024), [256, 1, 1]);
        assert_eq!(group_size([1000, 1000, 1], 200), [128, 1, 1]);
        assert_eq!(group_size([3, 1000, 9], 1024), [4, 64, 1]);
        assert_eq!(group_size([1, 1, 1000], 1024), [4, 1, 64]);
    }
}
