//! The Cholesky factorisation of a row-major matrix, on GPUs.

use anabranch::{Codelet, Device, Flow, Read, Update};
use anabranch_simd::Real;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, s};

use super::{Plan, Tile, diagonal, has_run};
use crate::cholesky::pivot_floor;
use crate::context::Context;
use crate::fill::{self, pad_with_identity};
use crate::tiled::safe_scale;
use crate::tiles::{Grid, Handles, Part, Tiles, block_mut, lend_chunks, lend_parts, zeros};
use crate::{Entries, Error, Result, Scalar};

/// The factor of the lower triangle of a square `a`. There is none if the devices have failed, or if
/// the matrix is not finite or has to be scaled.
pub fn cholesky<T: Scalar>(
    context: Context<T>,
    plan: Plan,
    a: ArrayView2<T>,
) -> Result<Option<Array2<T>>> {
    let (grid, mut lower) = (Grid::<T>::new(a.dim(), plan.tile), zeros(a.dim())?);
    let count = grid.count().0;
    let mut largest = vec![0.0; count * count];
    let flow = context.flow(|flow| {
        let tiles = lend_parts(flow, lower.view_mut(), grid.tile);
        let largest = lend_chunks(flow, &mut largest, 1);
        // The first columns are on their way to a device while the others are copied.
        for (i, j) in grid.places().filter(|(i, j)| i >= j) {
            let bounds = grid.bounds(i, j);
            let from = a.slice_move(s![bounds.rows, bounds.columns]);
            let accesses = (tiles[(i, j)].update(), largest[i * count + j].write());
            let copy = flow.with().name("fill").priority((count - j) as i32);
            copy.task(accesses, move |(to, largest)| {
                largest[0] = copy_tile(to, from, i == j);
            });
        }
        submit(context, plan, flow, &tiles)
    });
    // The norm lies between the largest entry and that times the order.
    let (least, order) = (fill::largest(largest), a.nrows());
    let is_in_range = |norm: f64| norm.is_finite() && safe_scale::<T>(norm, order) == 1.0;
    if !(has_run(flow)? && is_in_range(least) && is_in_range(2.0 * least * order as f64)) {
        return Ok(None);
    }
    check_pivots(a.diag().to_owned(), &lower).map(|()| Some(lower))
}

/// Factors the CPU's lower tiles by way of a row-major copy. If the devices fail, it leaves the tiles
/// as they were and gives `false`.
pub fn factor_tiles<T: Scalar>(
    context: Context<T>,
    plan: Plan,
    tiles: &mut Tiles<T>,
) -> Result<bool> {
    let grid = tiles.grid;
    let Ok(mut lower) = zeros((grid.rows, grid.rows)) else {
        return Ok(false);
    };
    tiles.store(context, lower.view_mut(), Part::Lower)?;
    let diagonal = lower.diag().to_owned();
    let flow = context.flow(|flow| {
        let large = lend_parts(flow, lower.view_mut(), plan.tile);
        submit(context, plan, flow, &large)
    });
    if !has_run(flow)? {
        return Ok(false);
    }
    check_pivots(diagonal, &lower)?;
    let entries = Entries::from(&lower);
    let (loader, kernels) = (entries.loader(), context.kernels);
    context.flow(|flow| {
        let tiles = tiles.lend(flow)?;
        for (i, j) in grid.places().filter(|(i, j)| i >= j) {
            let pack = flow.with().name("pack");
            pack.task(tiles[(i, j)].write(), move |tile| {
                let mut tile = block_mut(tile);
                loader.load(kernels, tile.view_mut(), grid.bounds(i, j));
                if i == j {
                    pad_with_identity::<T>(tile, grid.bounds(i, j));
                }
            });
        }
        Ok(())
    })?;
    Ok(true)
}

/// Finishes one column of tiles after another, so that the first go home while the last arrive.
fn submit<'env, T: Scalar>(
    context: Context<'env, T>,
    plan: Plan,
    flow: &mut Flow<'env>,
    tiles: &Handles<Tile<T>>,
) -> anabranch::Result {
    type Pair<T> = (Read<Tile<T>>, Update<Tile<T>>);
    type Triple<T> = (Read<Tile<T>>, Read<Tile<T>>, Update<Tile<T>>);
    let (kinds, subtract) = (&[plan.kind], (T::zero() - T::one(), T::one()));
    let potrf = Codelet::<Update<Tile<T>>>::new("potrf").on_kinds(kinds);
    let potrf = potrf.blas(|stream, a, ()| diagonal::factor(stream, a));
    let trsm = Codelet::<Pair<T>>::new("trsm").on_kinds(kinds);
    let trsm = trsm.blas(|stream, (l, x), ()| stream.trsm(l, x));
    let syrk = Codelet::<Pair<T>>::new("syrk").on_kinds(kinds);
    let syrk = syrk.blas(|stream, (a, c), ()| stream.syrk(a, c));
    let gemm = Codelet::<Triple<T>>::new("gemm").on_kinds(kinds);
    let gemm = gemm.blas(move |stream, (a, b, c), ()| stream.gemm_adjoint(subtract, [a, b], c));

    let count = tiles.0.len();
    // Work is counted in thirds of the cube of the tile size.
    let metered = context.metered(count.pow(3));
    let (read, update) = (|i, j| tiles[(i, j)].read(), |i, j| tiles[(i, j)].update());
    for j in 0..count {
        let urgent = 2 * (count - j) as i32;
        for k in 0..j {
            metered(flow.with().priority(urgent), 3).call(&syrk, (read(j, k), update(j, j)), ());
        }
        metered(flow.with().priority(urgent), 1).call(&potrf, update(j, j), ());
        for i in j + 1..count {
            for k in 0..j {
                let accesses = (read(i, k), read(j, k), update(i, j));
                metered(flow.with().priority(urgent - 1), 6).call(&gemm, accesses, ());
            }
            let accesses = (read(j, j), update(i, j));
            metered(flow.with().priority(urgent - 1), 3).call(&trsm, accesses, ());
        }
        (j..count).try_for_each(|i| flow.prefetch(tiles[(i, j)], Device::Cpu))?;
    }
    Ok(())
}

/// Copies a tile, or its lower triangle. Gives its largest real or imaginary part, or else NaN if one
/// is not finite.
fn copy_tile<T: Scalar>(mut to: ArrayViewMut2<T>, from: ArrayView2<T>, is_diagonal: bool) -> f64 {
    // A strip of a column-major tile stays in the cache while it is read row by row.
    const STRIP: usize = 64;
    let strip = if from.strides()[1] == 1 {
        to.ncols()
    } else {
        STRIP
    };
    let (mut largest, mut is_finite) = (0.0_f64, true);
    for first in (0..to.ncols()).step_by(strip) {
        for row in if is_diagonal { first } else { 0 }..to.nrows() {
            let end = (first + strip).min(if is_diagonal { row + 1 } else { to.ncols() });
            let mut to = to.slice_mut(s![row, first..end]);
            to.assign(&from.slice(s![row, first..end]));
            for value in to.as_slice().expect("a row is contiguous") {
                let (re, im) = value.parts();
                let part = re.widen().abs().max(im.widen().abs());
                largest = if part > largest { part } else { largest };
                is_finite &= value.has_finite_parts();
            }
        }
    }
    if is_finite { largest } else { f64::NAN }
}

/// The devices go on after a pivot that is not positive, which spoils only what comes after it.
fn check_pivots<T: Scalar>(diagonal: Array1<T>, lower: &Array2<T>) -> Result<()> {
    let passes = |(&entry, root): (&T, &T)| root.magnitude().powi(2) > pivot_floor(entry);
    match diagonal
        .iter()
        .zip(lower.diag())
        .position(|pair| !passes(pair))
    {
        Some(pivot) => Err(Error::NotPositiveDefinite { pivot }),
        None => Ok(()),
    }
}
