//! The Cholesky factorisation.

use anabranch::{Canceller, Codelet, Data, Read, Runtime, Update};
use anabranch_simd::{Block, Diagonal, Form, Operand, Sweep, entry};
use ndarray::{Array, Array2, ArrayView2, ArrayViewMut2, AsArray, s};

use crate::columns::{right_hand_side, solution};
use crate::context::Context;
use crate::dense::{self, Plan};
use crate::scalar::epsilon;
use crate::tiled::log_abs_product;
use crate::tiles::{Part, Tiles, block, block_mut, zeros};
use crate::triangular::{Pass, Triangle, substitute};
use crate::updates::{self, Tile};
use crate::{Columns, Entries, Error, Result, Scalar, Stage, TiledMatrix, condition};

/// The lower triangular `L` of a positive definite `A = L·Lᴴ`, as a row-major matrix.
///
/// Only the lower triangle of `a` is used.
///
/// # Errors
///
/// If `a` is not square, holds NaN or infinity, or is not positive definite.
#[track_caller]
pub fn cholesky<'a, T: Scalar>(
    runtime: &Runtime,
    a: impl Into<Entries<'a, T>>,
) -> Result<Array2<T>> {
    let (context, a) = (Context::new(runtime), a.into());
    let mut plan = plan(context, a.order()?);
    if let Some(view) = a.as_view()
        && let Some(plan) = plan.take()
        && let Some(lower) = dense::cholesky(context, plan, view)?
    {
        return Ok(lower);
    }
    let matrix = TiledMatrix::from_lower_triangle(context, &a)?;
    Cholesky::factor_by(context, plan, matrix)?.to_array(runtime)
}

/// Overwrites the lower triangle of a positive definite `A = L·Lᴴ` with `L`.
///
/// The entries above the diagonal are neither used nor changed.
///
/// # Errors
///
/// As for [`cholesky()`]. The matrix is then left as it was.
#[track_caller]
pub fn cholesky_in_place<'a, T: Scalar>(
    runtime: &Runtime,
    a: impl Into<ArrayViewMut2<'a, T>>,
) -> Result<()> {
    let (context, a) = (Context::new(runtime), a.into());
    let matrix = TiledMatrix::from_lower_triangle(context, &a.view().into())?;
    Cholesky::factor(context, matrix)?.store(context, a)
}

/// The factorisation `A = L·Lᴴ`, made by [`TiledMatrix::cholesky`].
#[derive(Debug)]
pub struct Cholesky<T: Scalar> {
    pub(crate) factor: TiledMatrix<T>,
    log_abs_det: f64,
}

impl<T: Scalar> Cholesky<T> {
    /// Solves `A·x = b` for a vector `b`, or for each column of a matrix.
    ///
    /// # Errors
    ///
    /// If `b` has the wrong length or holds NaN or infinity, or the solution overflows.
    #[track_caller]
    pub fn solve<'b, D: Columns>(
        &self,
        runtime: &Runtime,
        b: impl AsArray<'b, T, D>,
    ) -> Result<Array<T, D>> {
        let b = right_hand_side(b.into(), self.factor.order())?;
        solution(self.apply_inverse(Context::new(runtime), b, self.factor.scale)?)
    }

    /// The natural logarithm of the determinant of `A`.
    pub fn log_abs_det(&self) -> f64 {
        self.log_abs_det
    }

    /// Estimates `1 / (‖A‖₁·‖A⁻¹‖₁)` with three solves.
    ///
    /// But for rounding the estimate is never too small, and it is seldom three times too large.
    #[track_caller]
    pub fn reciprocal_condition(&self, runtime: &Runtime) -> Result<f64> {
        self.estimate_condition(Context::new(runtime))
    }

    /// `L` as a row-major matrix.
    #[track_caller]
    pub fn to_array(&self, runtime: &Runtime) -> Result<Array2<T>> {
        let mut lower = zeros((self.factor.order(), self.factor.order()))?;
        self.store(Context::new(runtime), lower.view_mut())?;
        Ok(lower)
    }

    pub(crate) fn factor(context: Context<T>, matrix: TiledMatrix<T>) -> Result<Self> {
        if let Some((row, column)) = matrix.survey.asymmetry {
            return Err(Error::NotHermitian { row, column });
        }
        Self::factor_by(context, plan(context, matrix.order()), matrix)
    }

    fn factor_by(
        context: Context<T>,
        plan: Option<Plan>,
        mut matrix: TiledMatrix<T>,
    ) -> Result<Self> {
        context.stage(Stage::Cholesky, 1, || {
            if let Some(plan) = plan
                && dense::factor_tiles(context, plan, &mut matrix.tiles)?
            {
                return Ok(());
            }
            match factor_tiles(context, &mut matrix.tiles)? {
                Some(pivot) => Err(Error::NotPositiveDefinite { pivot }),
                None => Ok(()),
            }
        })?;
        Ok(Self {
            log_abs_det: 2.0 * log_abs_product(&matrix.tiles.diagonal(context)?)
                - matrix.log_scale(),
            factor: matrix,
        })
    }

    /// The inverse of the scaled matrix, times `b`, times `factor`.
    pub(crate) fn apply_inverse(
        &self,
        context: Context<T>,
        b: ArrayView2<T>,
        factor: f64,
    ) -> Result<Array2<T>> {
        let lower = Pass::of(Triangle::Lower(Diagonal::Stored));
        let passes = [lower, lower.adjoint()];
        substitute(context, &self.factor.tiles, &passes, &b.into(), factor)
    }

    pub(crate) fn estimate_condition(&self, context: Context<T>) -> Result<f64> {
        condition::estimate(context, &self.factor, |_, b, factor| {
            self.apply_inverse(context, b, factor)
        })
    }

    fn store(&self, context: Context<T>, mut target: ArrayViewMut2<T>) -> Result<()> {
        self.factor
            .tiles
            .store(context, target.view_mut(), Part::Lower)?;
        if self.factor.scale != 1.0 {
            let factor = self.factor.scale.sqrt().recip();
            for column in 0..target.ncols() {
                target
                    .slice_mut(s![column.., column])
                    .mapv_inplace(|value| value.scaled(factor));
            }
        }
        Ok(())
    }
}

fn plan<T: Scalar>(context: Context<T>, order: usize) -> Option<Plan> {
    Plan::new(context, order, (order as f64).powi(3) / 6.0)
}

/// Factors the lower tiles, and returns the pivot at which that failed, if any.
fn factor_tiles<T: Scalar>(context: Context<T>, tiles: &mut Tiles<T>) -> Result<Option<usize>> {
    let (grid, kernels) = (tiles.grid, context.kernels);
    let count = grid.count().0;
    let mut failure = usize::MAX;
    // Work is counted in thirds of the cube of the tile size.
    let metered = context.metered(count.pow(3));
    // The sooner a tile is needed, the sooner it is updated.
    let priority = |i: usize, j: usize| (2 * (count - j) + usize::from(i == j)) as i32;
    let (gemm, syrk) = (updates::gemm(context), updates::syrk(context));
    let trsm = Codelet::<(Read<Tile<T>>, Update<Tile<T>>)>::new("trsm");
    let trsm = trsm.cpu("panels", move |(l, x), ()| {
        let l = Operand::adjoint(block(l));
        kernels.solve_right(block_mut(x), l, Sweep::Forward, Diagonal::Stored);
    });

    let factored = context.flow(|flow| {
        flow.keep_received(grid.lookahead_bytes());
        let tiles = tiles.lend(flow)?;
        let (read, update) = (|i, j| tiles[(i, j)].read(), |i, j| tiles[(i, j)].update());
        let failure = flow.borrow_mut(&mut failure);
        let floors: Vec<_> = (0..count).map(|_| flow.own(Vec::new())).collect();
        for (k, floors) in floors.iter().enumerate() {
            let measure = flow.with().name("floors").priority(priority(k, k));
            measure.task((read(k, k), floors.write()), |(tile, floors)| {
                *floors = pivot_floors::<T>(block(tile));
            });
        }

        // Cancelling would fail a job of several ranks, so there the other tasks run in vain.
        let canceller = (flow.ranks() == 1).then(|| flow.canceller());
        let potrf = Codelet::<Potrf<T>, usize>::new("potrf");
        let potrf = potrf.cpu("panels", move |(a, floors, failure), first_row| {
            if let Err(pivot) = kernels.cholesky(block_mut(a), floors) {
                *failure = (first_row + pivot).min(*failure);
                canceller.iter().for_each(Canceller::cancel);
            }
        });
        for (k, floors) in floors.iter().enumerate() {
            let accesses = (update(k, k), floors.read(), failure.update());
            metered(flow.with().priority(priority(k, k)), 1).call(&potrf, accesses, k * grid.tile);
            for i in k + 1..count {
                let task = metered(flow.with().priority(priority(i, k)), 3);
                task.call(&trsm, (read(k, k), update(i, k)), ());
            }
            for j in k + 1..count {
                let task = metered(flow.with().priority(priority(j, j)), 3);
                task.call(&syrk, (read(j, k), update(j, j)), ());
                for i in j + 1..count {
                    let task = metered(flow.with().priority(priority(i, j)), 6);
                    task.call(&gemm, (read(i, k), read(j, k), update(i, j)), Form::Adjoint);
                }
            }
            (k..count).try_for_each(|i| flow.evict(tiles[(i, k)]))?;
        }
        Ok(())
    });
    match failure {
        usize::MAX => factored.map(|()| None),
        pivot if context.ranks.is_none() => Ok(Some(pivot)),
        pivot => factored.map(|()| Some(pivot)),
    }
}

/// The tile, its [floors](pivot_floors), and the pivot at which the factorisation has failed, if
/// not `usize::MAX`.
type Potrf<T> = (Update<Tile<T>>, Read<Data<Vec<f64>>>, Update<Data<usize>>);

/// A pivot is what cancellation leaves of a diagonal entry. Within a few roundings of that entry
/// even its sign is noise, and a semidefinite matrix would pass for a definite one.
pub(crate) fn pivot_floor<T: Scalar>(diagonal_entry: T) -> f64 {
    4.0 * epsilon::<T>() * diagonal_entry.magnitude()
}

fn pivot_floors<T: Scalar>(diagonal_tile: Block<T>) -> Vec<f64> {
    let floor = |index| pivot_floor(entry::<T>(&diagonal_tile, index, index));
    (0..diagonal_tile.ncols()).map(floor).collect()
}
