//! The tasks that copy a square matrix into tiles, and survey each tile while it is in the cache.

use anabranch_simd::{BlockMut, entry, entry_mut};

use crate::context::Context;
use crate::entries::TileBounds;
use crate::sharing::{NOWHERE, first_noted, note};
use crate::tiles::{Tiles, block_mut, lend_chunks, scratch};
use crate::{Entries, Result, Scalar};

/// Which entries are read, and which are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// Reads and stores everything.
    Whole,
    /// Stores the lower tiles, and reads the upper ones only to see that they mirror them.
    Hermitian,
    /// Reads only the lower triangle, and takes the matrix to be Hermitian.
    Lower,
}

/// What filling found out. The norms are NaN or infinite if an entry is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Survey {
    pub one_norm: f64,
    pub infinity_norm: f64,
    /// An entry that is not the conjugate of its mirror image.
    pub asymmetry: Option<(usize, usize)>,
}

/// Fills `tiles` with the entries times `scale`.
pub fn fill<T: Scalar>(
    context: Context<T>,
    tiles: &mut Tiles<T>,
    entries: &Entries<T>,
    reading: Reading,
    scale: f64,
) -> Result<Survey> {
    let (grid, kernels) = (tiles.grid, context.kernels);
    let count = grid.count().0;
    let is_whole = reading == Reading::Whole;
    let loader = entries.loader().times(scale);
    let mut row_sums = vec![0.0; grid.rows.next_multiple_of(T::LANES)];
    let mut column_sums = row_sums.clone();
    let mut asymmetries = NOWHERE.repeat(count);
    // The tiles of a diagonal share no sums, so in this order they are filled side by side.
    let by_diagonal = grid.places().map(|(j, offset)| ((j + offset) % count, j));
    let places: Vec<_> = by_diagonal.filter(|(i, j)| is_whole || i >= j).collect();
    let done = context.meter(places.len());

    context.flow(|flow| {
        let tiles = tiles.lend(flow)?;
        let rows = lend_chunks(flow, &mut row_sums, grid.tile);
        let columns = lend_chunks(flow, &mut column_sums, grid.tile);
        let asymmetries = lend_chunks(flow, &mut asymmetries, 2);
        for (i, j) in places {
            let (tile, found) = (tiles[(i, j)].write(), asymmetries[j].update());
            let accesses = (tile, rows[i].update(), columns[j].update(), found);
            let fill = flow.with().name("fill");
            fill.try_task(accesses, move |(tile, rows, columns, found)| {
                let mut tile = block_mut(tile);
                loader.load(kernels, tile.view_mut(), grid.bounds(i, j));
                if reading == Reading::Hermitian {
                    let (mut scratch, adjoint) = (scratch::<T>(tile.dim())?, loader.adjoint());
                    let mut mirror = scratch.block(tile.dim());
                    adjoint.load(kernels, mirror.view_mut(), grid.bounds(i, j));
                    let difference = kernels.find_difference(tile.view(), mirror.view());
                    note(found, grid.bounds(i, j), difference);
                } else if reading == Reading::Lower && i == j {
                    mirror_lower_triangle::<T>(tile.view_mut());
                }
                if is_whole || i != j {
                    kernels.add_magnitudes(tile.view(), rows, columns);
                } else {
                    // A diagonal tile is its own mirror image, and counts once.
                    kernels.add_magnitudes(tile.view(), rows, &mut columns.to_vec());
                }
                if i == j {
                    pad_with_identity::<T>(tile, grid.bounds(i, j));
                }
                done(1);
                Ok(())
            });
        }
        Ok(())
    })?;

    if !is_whole {
        // What lies right of the diagonal in a row lies below it in the column.
        for (row, column) in row_sums.iter_mut().zip(&mut column_sums) {
            *row += *column;
            *column = *row;
        }
    }
    Ok(Survey {
        one_norm: largest(column_sums),
        infinity_norm: largest(row_sums),
        asymmetry: first_noted(&asymmetries),
    })
}

/// The largest of some magnitudes, or NaN if one of them is.
pub fn largest(magnitudes: impl IntoIterator<Item = f64>) -> f64 {
    magnitudes.into_iter().fold(0.0, |largest, next| {
        if next > largest || next.is_nan() {
            next
        } else {
            largest
        }
    })
}

/// Makes the padding a block of its own with no zero pivot, so that kernels can treat it as data.
pub fn pad_with_identity<T: Scalar>(mut diagonal_tile: BlockMut<T>, bounds: TileBounds) {
    for index in bounds.columns.len()..diagonal_tile.ncols() {
        *entry_mut(&mut diagonal_tile, index, index) = T::one();
    }
}

fn mirror_lower_triangle<T: Scalar>(mut tile: BlockMut<T>) {
    for column in 0..tile.ncols() {
        for row in 0..column {
            *entry_mut(&mut tile, row, column) = entry::<T>(&tile, column, row).conjugate();
        }
    }
}
