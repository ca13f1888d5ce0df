//! The matrix product.

use anabranch::{Runtime, With};
use anabranch_simd::{Form, Operand};
use ndarray::Array2;

use crate::context::Context;
use crate::dense::{self, Plan};
use crate::tiles::{Grid, Tiles, block, block_mut, default_tile_size, lend_parts, scratch, zeros};
use crate::{Entries, Error, Result, Scalar, updates};

/// The product `a·b`, as a row-major matrix.
///
/// NaN and infinity propagate as they do in arithmetic. If `b` has only a few columns, `a` is read
/// a tile at a time and never held whole.
///
/// # Errors
///
/// If the shapes do not agree, or memory runs out.
#[track_caller]
pub fn matmul<'a, 'b, T: Scalar>(
    runtime: &Runtime,
    a: impl Into<Entries<'a, T>>,
    b: impl Into<Entries<'b, T>>,
) -> Result<Array2<T>> {
    let (context, a, b) = (Context::new(runtime), a.into(), b.into());
    if let Some((a, b)) = a.as_view().zip(b.as_view())
        && let Some(plan) = plan(context, a.dim(), b.dim())
        && let Some(result) = dense::product(context, plan, a, b)?
    {
        return Ok(result);
    }
    product(context, &a, &b, None, 1.0)
}

/// With a short side, the CPU computes a product sooner than its matrices could reach a GPU.
fn plan<T: Scalar>(
    context: Context<T>,
    left: (usize, usize),
    right: (usize, usize),
) -> Option<Plan> {
    const SHORTEST: usize = 128;
    let sides = [left.0, left.1, right.1];
    let suits = left.1 == right.0 && sides.iter().all(|&side| side >= SHORTEST);
    let (longest, work) = (
        left.0.max(left.1).max(right.1),
        sides.map(|side| side as f64),
    );
    suits.then(|| Plan::new(context, longest, work.iter().product()))?
}

/// `factor·(a·b - subtrahend)`, where `factor` is applied to the inputs, before they can overflow.
pub(crate) fn product<T: Scalar>(
    context: Context<T>,
    a: &Entries<T>,
    b: &Entries<T>,
    subtrahend: Option<&Entries<T>>,
    factor: f64,
) -> Result<Array2<T>> {
    let (left, right) = (a.dim(), b.dim());
    if left.1 != right.0 {
        return Err(Error::ProductShapes { left, right });
    }
    let shape = (left.0, right.1);
    let mut result = zeros(shape)?;
    if result.is_empty() {
        return Ok(result);
    }

    let usual = default_tile_size::<T>(left.0.max(left.1).max(right.1));
    let tile = a.stripes.map_or(usual, |stripes| stripes.width);
    let a_grid = Grid::<T>::new(left, tile);
    let ((down, depth), across) = (a_grid.count(), right.1.div_ceil(tile));
    // A tile of `a` that is used once is loaded by the task that uses it, as are all among ranks.
    let is_kept = across > 1 && context.ranks.is_none();
    let mut a_tiles = is_kept.then(|| Tiles::zeros(left, tile)).transpose()?;
    // The micro-kernel reads the adjoint form in one stream. It subtracts, hence the signs.
    let mut b_tiles = Tiles::zeros((right.1, right.0), tile)?;
    let mut c_tiles = Tiles::zeros(shape, tile)?;
    let a_loader = a.loader().times(factor);
    let b_loader = b.loader().adjoint().times(-1.0);
    let c_loader = subtrahend.map(|c| c.loader().times(-factor));
    let (kernels, metered) = (context.kernels, context.metered(down * across * depth));
    let gemm = updates::gemm(context);

    context.flow(|flow| {
        let a = a_tiles
            .as_mut()
            .map(|tiles| tiles.load(flow, kernels, a_loader))
            .transpose()?;
        let b = b_tiles.load(flow, kernels, b_loader)?;
        let c = match c_loader {
            Some(loader) => c_tiles.load(flow, kernels, loader)?,
            None => c_tiles.lend(flow)?,
        };
        let parts = lend_parts(flow, result.view_mut(), tile);
        for j in 0..across {
            // Finishing one column before the next keeps its tiles in the cache.
            let priority = -(j as i32);
            for (i, k) in a_grid.places() {
                let (b, c) = (b[(j, k)].read(), c[(i, j)].update());
                let holder = context.ranks.map(|ranks| k % ranks.size());
                let task = metered(flow.with().name("gemm").priority(priority), 1);
                let task = holder.into_iter().fold(task, With::on_rank);
                if let Some(a) = &a {
                    task.call(&gemm, (a[(i, k)].read(), b, c), Form::Adjoint);
                } else {
                    task.try_task((b, c), move |(b, c)| {
                        let mut scratch = scratch::<T>(a_grid.block_shape(i, k))?;
                        let mut a = scratch.block(a_grid.block_shape(i, k));
                        a_loader.load(kernels, a.view_mut(), a_grid.bounds(i, k));
                        let b = Operand::adjoint(block(b));
                        kernels.subtract_product(block_mut(c), a.view(), b);
                        Ok(())
                    });
                }
            }
            for i in 0..down {
                let accesses = (c[(i, j)].read(), parts[(i, j)].write());
                flow.with().name("unpack").task(accesses, move |(c, to)| {
                    kernels.unpack(to, block(c));
                });
            }
        }
        Ok(())
    })?;
    Ok(result)
}
