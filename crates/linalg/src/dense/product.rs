//! The product of two ordinary matrices, on GPUs.

use anabranch::{Codelet, Flow, Read, ReadOnlyArray, Update, Write};
use ndarray::{Array2, ArrayView2, Axis, Ix2};

use super::{Plan, Tile, has_run};
use crate::context::Context;
use crate::tiles::{Handles, lend_parts, zeros};
use crate::{Result, Scalar};

/// `a·b`, whose shapes agree. There is none if the devices have failed.
pub fn product<T: Scalar>(
    context: Context<T>,
    plan: Plan,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) -> Result<Option<Array2<T>>> {
    type Factors<T, C> = (Read<Tile<T>>, Read<Tile<T>>, C);
    let (kinds, one, zero) = (&[plan.kind], T::one(), T::zero());
    // The first term replaces its tile, which so is never sent to a device.
    let first = Codelet::<Factors<T, Write<Tile<T>>>>::new("gemm").on_kinds(kinds);
    let first = first.blas(move |stream, (a, b, c), ()| stream.gemm((one, zero), [a, b], c));
    let later = Codelet::<Factors<T, Update<Tile<T>>>>::new("gemm").on_kinds(kinds);
    let later = later.blas(move |stream, (a, b, c), ()| stream.gemm((one, one), [a, b], c));

    let mut result = zeros((a.nrows(), b.ncols()))?;
    let flow = context.flow(|flow| {
        let (a, b) = (
            share_parts(flow, a, plan.tile),
            share_parts(flow, b, plan.tile),
        );
        let c = lend_parts(flow, result.view_mut(), plan.tile);
        for (j, column) in c.0.iter().enumerate() {
            for (i, &c) in column.iter().enumerate() {
                flow.call(&first, (a[(i, 0)].read(), b[(0, j)].read(), c.write()), ());
                for k in 1..a.0.len() {
                    flow.call(&later, (a[(i, k)].read(), b[(k, j)].read(), c.update()), ());
                }
                flow.evict(c)?;
            }
        }
        Ok(())
    });
    Ok(has_run(flow)?.then_some(result))
}

/// Lends the tile-sized parts of a matrix to a flow that only reads them.
fn share_parts<'env, T: Scalar>(
    flow: &mut Flow<'env>,
    matrix: ArrayView2<'env, T>,
    tile: usize,
) -> Handles<ReadOnlyArray<T, Ix2>> {
    let columns = matrix.into_axis_chunks_iter(Axis(1), tile).map(|column| {
        let parts = column.into_axis_chunks_iter(Axis(0), tile);
        parts.map(|part| flow.array(part)).collect()
    });
    Handles(columns.collect())
}
