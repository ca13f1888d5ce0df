//! Collecting a block's weights, cell by cell.

use std::ops::Range;

use super::{Block, Recipe};

/// A method, made ready for two grids. It pushes the terms of each cell in some rows of the target,
/// and ends it.
pub(super) type Rule<'g> = Box<dyn Fn(Range<usize>, &mut Terms<'_>) + Sync + 'g>;

/// A weight below this is rounding, and must not pass a missing value on.
const NEGLIGIBLE: f64 = 1e-9;
/// A cell with this much is covered, as edges in single precision do not meet exactly.
const WHOLE: f64 = 0.999;

pub(super) struct Terms<'t> {
    block: &'t mut Block,
    recipe: &'t Recipe<'t>,
    /// The weight that the present cell has had from cells in use, and from masked ones.
    used: f64,
    masked: f64,
}

impl<'t> Terms<'t> {
    pub fn new(block: &'t mut Block, recipe: &'t Recipe<'t>) -> Self {
        let cells = block.cells.len();
        block.starts = Vec::with_capacity(cells + 1);
        block.starts.push(0);
        block.sources = Vec::with_capacity(4 * cells);
        block.weights = Vec::with_capacity(4 * cells);
        Self {
            block,
            recipe,
            used: 0.0,
            masked: 0.0,
        }
    }

    #[inline]
    pub fn push(&mut self, source: usize, weight: f64) {
        if weight > NEGLIGIBLE && self.recipe.is_used(source) {
            self.block.sources.push(source as u32);
            self.block.weights.push(weight);
            self.used += weight;
        } else if weight > NEGLIGIBLE {
            self.masked += weight;
        }
    }

    /// Ends a cell whose weights add up to the share of it that the source covers.
    #[inline]
    pub fn end_cell(&mut self) {
        let (block, total) = (&mut *self.block, self.used + self.masked);
        let start = block.starts[block.starts.len() - 1] as usize;
        if !self.recipe.renormalise && (total < WHOLE || self.masked > 0.0) {
            block.sources.truncate(start);
            block.weights.truncate(start);
        } else if total >= WHOLE && (total - 1.0).abs() > 1e-15 {
            block.weights[start..]
                .iter_mut()
                .for_each(|weight| *weight /= total);
        }
        self.end_choices();
    }

    /// Ends a cell whose terms are alternatives, in order of preference.
    #[inline]
    pub fn end_choices(&mut self) {
        let end = u32::try_from(self.block.sources.len()).expect("a block has under 2³² terms");
        self.block.starts.push(end);
        (self.used, self.masked) = (0.0, 0.0);
    }
}
