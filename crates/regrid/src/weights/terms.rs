//! Collecting a block's weights, cell by cell.

use std::ops::Range;

use anabranch::Canceller;

use super::{Block, Recipe};
use crate::error::{Error, Result, invalid};
use crate::memory;

/// A method, made ready for two grids. It pushes the terms of each cell in some rows of the target,
/// and ends it.
pub(super) type Rule<'g> = Box<dyn Fn(Range<usize>, &mut Terms<'_>) -> Result + Sync + 'g>;

/// A weight below this is rounding, and must not pass a missing value on.
const NEGLIGIBLE: f64 = 1e-9;
/// A cell with this much is covered, as edges in single precision do not meet exactly.
const WHOLE: f64 = 0.999;
pub(super) const PURPOSE: &str = "finding the weights";

pub(super) struct Terms<'t> {
    block: &'t mut Block,
    recipe: &'t Recipe<'t>,
    /// The weight that the present cell has had from cells in use, and from masked ones.
    used: f64,
    masked: f64,
    /// Why a term found no room. The end of its cell reports that.
    failure: Option<Error>,
    pub canceller: &'t Canceller,
}

impl<'t> Terms<'t> {
    pub fn new(
        block: &'t mut Block,
        recipe: &'t Recipe<'t>,
        canceller: &'t Canceller,
    ) -> Result<Self> {
        let cells = block.cells.len();
        // A cache entry that failed may have left some.
        (block.starts, block.sources, block.weights) = Default::default();
        memory::reserve(&mut block.starts, cells + 1, PURPOSE)?;
        block.starts.push(0);
        block.reserve(4 * cells)?;
        Ok(Self {
            block,
            recipe,
            used: 0.0,
            masked: 0.0,
            failure: None,
            canceller,
        })
    }

    #[cold]
    fn grow(&mut self) -> bool {
        if self.failure.is_none() {
            self.failure = self.block.reserve(1).err();
        }
        self.failure.is_none()
    }

    #[inline]
    pub fn push(&mut self, source: usize, weight: f64) {
        if weight > NEGLIGIBLE && self.recipe.is_used(source) {
            if self.block.weights.len() == self.block.weights.capacity() && !self.grow() {
                return;
            }
            self.block.sources.push(source as u32);
            self.block.weights.push(weight);
            self.used += weight;
        } else if weight > NEGLIGIBLE {
            self.masked += weight;
        }
    }

    /// Ends a cell whose weights add up to the share of it that the source covers.
    #[inline]
    pub fn end_cell(&mut self) -> Result {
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
        self.end_choices()
    }

    /// Ends a cell whose terms are alternatives, in order of preference.
    #[inline]
    pub fn end_choices(&mut self) -> Result {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let end = u32::try_from(self.block.sources.len());
        let end = end.map_err(|_| invalid("there are too many weights; regrid in two steps"))?;
        self.block.starts.push(end);
        (self.used, self.masked) = (0.0, 0.0);
        Ok(self.canceller.check()?)
    }
}

impl Block {
    fn reserve(&mut self, terms: usize) -> Result {
        memory::reserve(&mut self.sources, terms, PURPOSE)?;
        memory::reserve(&mut self.weights, terms, PURPOSE)
    }
}
