//! The cuts of one root, and the blocks between them.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::{Bounds, MAX_BLOCKS};

/// An index into a flow's blocks.
pub(super) type BlockId = u32;
pub(super) type BlockIds = SmallVec<[BlockId; 4]>;
type Cuts = SmallVec<[Vec<usize>; 1]>;

pub(super) struct Grid {
    /// For each axis, the sorted positions strictly inside it where one block ends and the next
    /// begins.
    cuts: Cuts,
    /// In row-major order.
    pub(super) blocks: BlockIds,
}

impl Grid {
    pub(super) fn whole(axes: usize, block: BlockId) -> Self {
        Self {
            cuts: smallvec![Vec::new(); axes],
            blocks: smallvec![block],
        }
    }

    /// The blocks that a box with elements touches.
    pub(super) fn covering(&self, bounds: &Bounds) -> BlockIds {
        let spans = self.cuts.iter().zip(bounds).map(|(cuts, range)| {
            let span = interval(cuts, range.start)..interval(cuts, range.end - 1) + 1;
            (cuts.len() + 1, span)
        });
        let positions = row_major(spans).into_iter();
        positions.map(|position| self.blocks[position]).collect()
    }

    /// Cuts along the faces of `parts`, within the root's `extent`. Each new block is a `copy` of
    /// the one that it was part of. Returns whether anything changed, or `None` for too many blocks.
    pub(super) fn cut<'a>(
        &mut self,
        extent: &Bounds,
        parts: impl Iterator<Item = &'a Bounds> + Clone,
        mut copy: impl FnMut(BlockId) -> BlockId,
    ) -> Option<bool> {
        let added_on = |(axis, old): (usize, &Vec<usize>)| -> Vec<usize> {
            let faces = (parts.clone()).flat_map(|part| [part[axis].start, part[axis].end]);
            let inside = faces.filter(|&at| 0 < at && at < extent[axis].end);
            inside.filter(|at| old.binary_search(at).is_err()).collect()
        };
        let mut finer: Cuts = self.cuts.iter().enumerate().map(added_on).collect();
        if finer.iter().all(Vec::is_empty) {
            return Some(false);
        }
        for (cuts, old) in finer.iter_mut().zip(&self.cuts) {
            cuts.extend(old);
            cuts.sort();
            cuts.dedup();
        }
        let count = (finer.iter()).try_fold(1_usize, |n, cuts| n.checked_mul(cuts.len() + 1));
        count.filter(|&count| count <= MAX_BLOCKS)?;

        let parents = row_major(finer.iter().zip(&self.cuts).map(|(cuts, old)| {
            let starts = std::iter::once(&0).chain(cuts);
            (old.len() + 1, starts.map(|&start| interval(old, start)))
        }));
        let mut inherited = vec![false; self.blocks.len()];
        let blocks = parents.into_iter().map(|parent| {
            match std::mem::replace(&mut inherited[parent], true) {
                false => self.blocks[parent],
                true => copy(self.blocks[parent]),
            }
        });
        self.blocks = blocks.collect();
        self.cuts = finer;
        Some(true)
    }
}

pub(super) fn is_empty(bounds: &Bounds) -> bool {
    bounds.iter().any(Range::is_empty)
}

/// Which interval between `cuts` holds `index`.
fn interval(cuts: &[usize], index: usize) -> usize {
    cuts.partition_point(|&cut| cut <= index)
}

/// The row-major positions of all combinations of indices, given each axis's length and indices.
fn row_major<I>(axes: impl Iterator<Item = (usize, I)>) -> SmallVec<[usize; 4]>
where
    I: Iterator<Item = usize> + Clone,
{
    axes.fold(smallvec![0], |outer, (length, indices)| {
        let row = |outer: usize| indices.clone().map(move |index| outer * length + index);
        outer.into_iter().flat_map(row).collect()
    })
}
