//! A matrix of which each rank has only some columns.

use anabranch::ranks::{Communicator, Op};
use ndarray::arr1;

use crate::context::Context;
use crate::entries::TileBounds;
use crate::tiles::{Tiles, block, lend_chunks, scratch};
use crate::{Entries, Error, Input, Result, Scalar};

/// Stripes of columns that go to the ranks in turn, and those of one rank.
#[derive(Clone, Copy)]
pub struct Stripes {
    pub width: usize,
    rank: usize,
    ranks: usize,
}

/// Stands for a place that has not been found, so that it can be sent as numbers.
pub const NOWHERE: [usize; 2] = [usize::MAX; 2];

impl Stripes {
    pub fn new(width: usize, ranks: &Communicator) -> Self {
        let (rank, ranks) = (ranks.rank(), ranks.size());
        Self { width, rank, ranks }
    }

    /// The rank that has a column.
    pub fn holder(self, column: usize) -> usize {
        column / self.width % self.ranks
    }

    pub fn has(self, column: usize) -> bool {
        self.holder(column) == self.rank
    }

    /// Where this rank has a column, with its stripes side by side.
    pub fn slot(self, column: usize) -> usize {
        column / self.width / self.ranks * self.width + column % self.width
    }
}

/// As [`Entries::require_finite`], with the same answer on all ranks.
pub fn require_finite<T: Scalar>(
    context: Context<T>,
    entries: &Entries<T>,
    used: impl Fn(usize, usize) -> bool,
) -> Result<()> {
    let Some((ranks, stripes)) = context.ranks.zip(entries.stripes) else {
        return entries.require_finite(Input::Matrix, used);
    };
    let own = entries.require_finite(Input::Matrix, |row, column| {
        stripes.has(column) && used(row, column)
    });
    let (position, value) = match own {
        Err(Error::NotFinite {
            row, column, value, ..
        }) => (row * entries.dim().1 + column, value),
        _ => (usize::MAX, 0.0),
    };
    let first = context.blame(ranks.all_reduce(&arr1(&[position as u64]), Op::Min))?[0] as usize;
    if first == usize::MAX {
        return Ok(());
    }
    let (row, column) = (first / entries.dim().1, first % entries.dim().1);
    let value = ranks.broadcast(stripes.has(column).then_some(value), stripes.holder(column));
    Err(Error::NotFinite {
        input: Input::Matrix,
        row,
        column,
        value: context.blame(value)?,
    })
}

/// An entry that is not the conjugate of its mirror image, among tiles that are all filled.
pub fn find_asymmetry<T: Scalar>(
    context: Context<T>,
    tiles: &mut Tiles<T>,
) -> Result<Option<(usize, usize)>> {
    let (grid, kernels) = (tiles.grid, context.kernels);
    let mut found = NOWHERE.repeat(grid.count().1);
    context.flow(|flow| {
        flow.keep_received(grid.lookahead_bytes());
        let (tiles, found) = (tiles.lend(flow)?, lend_chunks(flow, &mut found, 2));
        for (i, j) in grid.places().filter(|(i, j)| i >= j) {
            let accesses = (
                tiles[(i, j)].read(),
                tiles[(j, i)].read(),
                found[j].update(),
            );
            let rank = j % flow.ranks();
            let compare = flow.with().name("compare").on_rank(rank);
            compare.try_task(accesses, move |(lower, upper, found)| {
                let lower = block(lower);
                let mut scratch = scratch::<T>(lower.dim())?;
                let mut mirror = scratch.block(lower.dim());
                kernels.adjoint(mirror.view_mut(), block(upper));
                let difference = kernels.find_difference(lower, mirror.view());
                note(found, grid.bounds(i, j), difference);
                Ok(())
            });
        }
        Ok(())
    })?;
    Ok(first_noted(&found))
}

/// Keeps a `place` within `tile` as one in the matrix, unless one has been noted before.
pub fn note(noted: &mut [usize], tile: TileBounds, place: Option<(usize, usize)>) {
    if let Some((row, column)) = place.filter(|_| noted == NOWHERE) {
        noted.copy_from_slice(&[tile.rows.start + row, tile.columns.start + column]);
    }
}

pub fn first_noted(notes: &[usize]) -> Option<(usize, usize)> {
    let noted = notes.chunks(2).find(|&place| place != NOWHERE)?;
    Some((noted[0], noted[1]))
}
