//! Which rank owns each part of the data.

use anabranch_core::invalid;
use ndarray::{ArrayView, AsArray, Dimension, IntoDimension};

use crate::{Flow, Handle, Result};

/// A way to deal a list or a grid of parts out to ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Distribution {
    /// Each rank has a run of the parts in row-major order, and the first take the remainder.
    Block,
    /// The parts go to the ranks in turn, in row-major order.
    Cyclic,
    /// The ranks form a grid with this many rows and columns, which is repeated over a grid of parts.
    BlockCyclic(usize, usize),
}

impl Distribution {
    /// The [`BlockCyclic`](Self::BlockCyclic) of `ranks` that is nearest to a square, and no taller
    /// than wide.
    pub fn square(ranks: usize) -> Self {
        let rows = (1..=ranks.isqrt()).rfind(|&rows| ranks.is_multiple_of(rows));
        Self::BlockCyclic(rows.unwrap_or(1), ranks / rows.unwrap_or(1))
    }

    /// The rank, out of `ranks`, that has the part at `index` in a grid of `shape`. `None` if there is
    /// no such part, or this does not suit the grid or the ranks.
    pub fn owner(self, index: &[usize], shape: &[usize], ranks: usize) -> Option<usize> {
        let mut axes = index.iter().zip(shape);
        let (position, parts) =
            axes.try_fold((0, 1_usize), |(position, parts), (&i, &length)| {
                let parts = parts.checked_mul(length).filter(|_| i < length)?;
                Some((position * length + i, parts))
            })?;
        match (self, index) {
            _ if ranks == 0 || index.len() != shape.len() => None,
            (Self::Cyclic, _) => Some(position % ranks),
            (Self::Block, _) => {
                let (short, longer) = (parts / ranks, parts % ranks);
                Some(match position.checked_sub(longer * (short + 1)) {
                    Some(rest) => longer + rest / short,
                    None => position / (short + 1),
                })
            }
            (Self::BlockCyclic(rows, columns), &[i, j])
                if rows.checked_mul(columns) == Some(ranks) =>
            {
                Some(i % rows * columns + j % columns)
            }
            (Self::BlockCyclic(..), _) => None,
        }
    }
}

impl Flow<'_> {
    /// Makes `rank` the owner of `data`, whole or part. The tasks that write it run there.
    ///
    /// Data that the program has lent has its value at its first owner. In a flow that is not
    /// distributed, rank 0 owns everything.
    ///
    /// # Errors
    /// If there is no such rank.
    #[track_caller]
    pub fn set_owner(&mut self, data: impl Handle, rank: usize) -> Result {
        self.core.engine.set_owner(data.id(), rank)
    }

    /// [Sets the owner](Self::set_owner) of each of `parts`, which are a list or a grid.
    ///
    /// # Errors
    /// If `distribution` does not suit the parts or the number of ranks.
    #[track_caller]
    pub fn distribute<'p, H: Handle, D: Dimension>(
        &mut self,
        parts: impl AsArray<'p, H, D>,
        distribution: Distribution,
    ) -> Result {
        let (parts, ranks): (ArrayView<H, D>, _) = (parts.into(), self.ranks());
        for (index, &part) in parts.indexed_iter() {
            let shape = parts.shape();
            match distribution.owner(index.into_dimension().slice(), shape, ranks) {
                Some(rank) => self.set_owner(part, rank)?,
                None => {
                    let what = format!("parts of shape {shape:?} out to {ranks} ranks");
                    return invalid(format!("cannot deal {what} as {distribution:?}"));
                }
            }
        }
        Ok(())
    }

    /// As [`distribute`](Self::distribute), to the rank that `owner` gives for each part's index.
    ///
    /// # Errors
    /// If there is no such rank.
    #[track_caller]
    pub fn distribute_by<'p, H: Handle, D: Dimension>(
        &mut self,
        parts: impl AsArray<'p, H, D>,
        mut owner: impl FnMut(D::Pattern) -> usize,
    ) -> Result {
        let parts: ArrayView<H, D> = parts.into();
        for (index, &part) in parts.indexed_iter() {
            self.set_owner(part, owner(index))?;
        }
        Ok(())
    }
}
