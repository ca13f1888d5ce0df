//! The cuts of one root, and the blocks between them.
//!
//! The first axis is cut into slabs, each slab along the second axis, and so on. So a cut reaches
//! only the slabs that its part touches, and costs time in proportion to the blocks that it makes.

use std::collections::{BTreeMap, btree_map};
use std::ops::Range;

use smallvec::SmallVec;

use super::Bounds;

/// An index into a flow's blocks.
pub(crate) type BlockId = u32;
pub(crate) type BlockIds = SmallVec<[BlockId; 4]>;

pub(crate) enum Grid {
    Block(BlockId),
    /// Slabs by their first index along this axis. One always starts at 0.
    Slabs(BTreeMap<usize, Grid>),
}

impl Grid {
    /// Adds the blocks that a box with elements touches.
    pub(crate) fn covering(&self, bounds: &[Range<usize>], blocks: &mut BlockIds) {
        match (self, bounds) {
            (Self::Block(block), _) => blocks.push(*block),
            (Self::Slabs(slabs), [range, inner @ ..]) => {
                touched(slabs, range).for_each(|(_, slab)| slab.covering(inner, blocks));
            }
            (Self::Slabs(slabs), []) => slabs.values().for_each(|slab| slab.covering(&[], blocks)),
        }
    }

    /// Calls `visit` with each block that `bounds` touches from `axis` on, and their overlap.
    pub(crate) fn each_within(
        &self,
        bounds: &mut Bounds,
        axis: usize,
        visit: &mut impl FnMut(BlockId, &Bounds),
    ) {
        let slabs = match self {
            Self::Block(block) => return visit(*block, bounds),
            Self::Slabs(slabs) => slabs,
        };
        let range = bounds[axis].clone();
        let mut touched = touched(slabs, &range).peekable();
        while let Some((&start, slab)) = touched.next() {
            bounds[axis] = start.max(range.start)..touched.peek().map_or(range.end, |next| *next.0);
            slab.each_within(bounds, axis + 1, visit);
        }
        bounds[axis] = range;
    }

    /// Cuts along the faces of `part`, which has elements, within the root's `extent`. Each new
    /// block is a `copy` of the one that it was part of. If one is refused, so is the cut.
    pub(crate) fn cut(
        &mut self,
        part: &[Range<usize>],
        extent: &[Range<usize>],
        copy: &mut impl FnMut(BlockId) -> Option<BlockId>,
    ) -> Option<()> {
        if part == extent {
            return Some(());
        }
        if let Self::Block(block) = *self {
            *self = Self::Slabs([(0, Self::Block(block))].into());
        }
        let (Self::Slabs(slabs), [range, inner @ ..]) = (self, part) else {
            return Some(());
        };
        for face in [range.start, range.end] {
            if let Some((&start, slab)) = slabs.range(..=face).next_back()
                && start != face
                && face != extent[0].end
            {
                slabs.insert(face, slab.duplicate(copy)?);
            }
        }
        (slabs.range_mut(range.clone()))
            .try_for_each(|(_, slab)| slab.cut(inner, &extent[1..], copy))
    }

    fn duplicate(&self, copy: &mut impl FnMut(BlockId) -> Option<BlockId>) -> Option<Self> {
        match self {
            Self::Block(block) => copy(*block).map(Self::Block),
            Self::Slabs(slabs) => {
                let copies = (slabs.iter()).map(|(&at, slab)| Some((at, slab.duplicate(copy)?)));
                copies.collect::<Option<_>>().map(Self::Slabs)
            }
        }
    }
}

fn touched<'a>(
    slabs: &'a BTreeMap<usize, Grid>,
    range: &Range<usize>,
) -> btree_map::Range<'a, usize, Grid> {
    let first = slabs.range(..=range.start).next_back();
    slabs.range(first.map_or(0, |(&at, _)| at)..range.end)
}
