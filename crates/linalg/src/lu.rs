//! The LU factorisation with partial pivoting.

use anabranch::{Flow, Runtime};
use anabranch_simd::{Block, Diagonal, Form, Scratch, entry};
use ndarray::{Array, Array2, ArrayView2, ArrayViewMut2, AsArray, s};

use crate::columns::{is_finite, right_hand_side, solution};
use crate::context::Context;
use crate::fill::largest;
use crate::refinement::{Checked, Original, tolerance};
use crate::scalar::epsilon;
use crate::tiled::log_abs_product;
use crate::tiles::{Handles, Part, Tiles, block, block_mut, lend_chunks, zeros};
use crate::triangular::{Pass, Triangle, substitute};
use crate::{
    Columns, Entries, Error, Result, Scalar, Stage, TiledMatrix, condition, updates, warning,
};

const L: Pass = Pass::of(Triangle::Lower(Diagonal::Unit));
const U: Pass = Pass::of(Triangle::Upper(Diagonal::Stored));

/// Overwrites `a` with its factors as [`Lu::to_array`] lays them out, and returns
/// [`Lu::permutation`].
///
/// # Errors
///
/// If `a` is not square, holds NaN or infinity or is singular, when it is left as it was; or if a
/// factor overflows.
#[track_caller]
pub fn lu_in_place<'a, T: Scalar>(
    runtime: &Runtime,
    a: impl Into<ArrayViewMut2<'a, T>>,
) -> Result<Vec<usize>> {
    let a = a.into();
    let lu = TiledMatrix::new(runtime, a.view())?.lu(runtime)?;
    let context = Context::new(runtime);
    lu.store(context, a)?;
    lu.warn_of_growth(context);
    Ok(lu.permutation)
}

/// The factorisation `P·A = L·U`, made by [`TiledMatrix::lu`].
#[derive(Debug)]
pub struct Lu<T: Scalar> {
    pub(crate) factors: TiledMatrix<T>,
    permutation: Vec<usize>,
    log_abs_det: f64,
    /// `‖U‖₁ / ‖A‖₁`, which multiplies the errors of rounding.
    growth: f64,
}

impl<T: Scalar> Lu<T> {
    /// Solves `A·x = b` for a vector `b`, or for each column of a matrix.
    ///
    /// If elimination grew the entries so far that `x` may be inaccurate, this warns on standard
    /// error. [`solve_refined`](Self::solve_refined) is the cure.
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
        let b = right_hand_side(b.into(), self.factors.order())?;
        let context = Context::new(runtime);
        self.warn_of_growth(context);
        solution(self.apply_inverse(context, b, self.factors.scale)?)
    }

    /// As [`solve`](Self::solve), and refines the solution against `a`, the matrix that was factored.
    /// It warns only if the solution stays inaccurate.
    ///
    /// # Errors
    ///
    /// As for `solve`, and if `a` has another shape than the factors.
    #[track_caller]
    pub fn solve_refined<'a, 'b, D: Columns>(
        &self,
        runtime: &Runtime,
        a: impl Into<Entries<'a, T>>,
        b: impl AsArray<'b, T, D>,
    ) -> Result<Array<T, D>> {
        let (context, a) = (Context::new(runtime), a.into());
        let b = right_hand_side(b.into(), self.factors.order())?;
        right_hand_side(b, a.order()?)?;
        let x = self.apply_inverse(context, b, self.factors.scale)?;
        let refined = self.refine(context, &a, x, b)?;
        let x = solution(refined.x)?;
        if let Some(text) = warning::if_inaccurate::<T>(largest(refined.backward_errors), b.nrows())
        {
            warning::print(context.caller, &text);
        }
        Ok(x)
    }

    /// The natural logarithm of the absolute value of the determinant of `A`.
    pub fn log_abs_det(&self) -> f64 {
        self.log_abs_det
    }

    /// Estimates `1 / (‖A‖₁·‖A⁻¹‖₁)` with three solves.
    ///
    /// But for rounding the estimate is never too small, and it is seldom three times too large.
    #[track_caller]
    pub fn reciprocal_condition(&self, runtime: &Runtime) -> Result<f64> {
        let context = Context::new(runtime);
        self.warn_of_growth(context);
        self.estimate_condition(context, None)
    }

    /// Row `i` of `L·U` is row `permutation()[i]` of `A`.
    pub fn permutation(&self) -> &[usize] {
        &self.permutation
    }

    /// Both factors in one row-major matrix: `U` on and above the diagonal, and `L` below it. The
    /// diagonal of `L` is all ones.
    #[track_caller]
    pub fn to_array(&self, runtime: &Runtime) -> Result<Array2<T>> {
        let mut factors = zeros((self.factors.order(), self.factors.order()))?;
        self.store(Context::new(runtime), factors.view_mut())?;
        Ok(factors)
    }

    pub(crate) fn factor(context: Context<T>, mut matrix: TiledMatrix<T>) -> Result<Self> {
        matrix.fill_upper_tiles(context)?;
        let record = context.stage(Stage::Lu, 1, || factor_tiles(context, &mut matrix.tiles))?;
        let mut permutation = Vec::from_iter(0..matrix.order());
        let (tile, diagonal) = (matrix.tiles.grid.tile, matrix.tiles.diagonal(context)?);
        let mut growth = 0f64;
        for row in 0..matrix.order() {
            let (pivot, sum_above) = (diagonal[row], record.sums_above[row]);
            growth = growth.max((sum_above + pivot.magnitude()) / matrix.survey.one_norm);
            // With half the digits gone, a pivot says little about the matrix.
            let is_grown = growth > epsilon::<T>().sqrt().recip();
            check_pivot(context, &matrix.tiles, row, pivot, sum_above).map_err(
                |error| match error {
                    Error::Singular { pivot } if is_grown => Error::PivotLost { pivot },
                    error => error,
                },
            )?;
            permutation.swap(row, row / tile * tile + record.pivots[row] as usize);
        }
        Ok(Self {
            log_abs_det: log_abs_product(&diagonal) - matrix.log_scale(),
            factors: matrix,
            permutation,
            growth,
        })
    }

    /// Whether solutions need refinement. The growth of a random matrix stays below the root of its order.
    pub(crate) fn has_grown(&self) -> bool {
        self.growth > (2.0 * (self.factors.order() as f64).sqrt()).max(8.0)
    }

    fn warn_of_growth(&self, context: Context<T>) {
        if self.growth * epsilon::<T>() > 4.0 * tolerance::<T>(self.factors.order()) {
            let text = format!(
                "elimination grew the entries {:.1e} times, so what comes from these factors may \
                 be inaccurate; `solve` and `Lu::solve_refined` check their solutions",
                self.growth
            );
            warning::print(context.caller, &text);
        }
    }

    pub(crate) fn refine(
        &self,
        context: Context<T>,
        a: &Entries<T>,
        x: Array2<T>,
        b: ArrayView2<T>,
    ) -> Result<Checked<T>> {
        Original::new(a, &self.factors).refine(context, x, b, |context, residual| {
            self.apply_inverse(context, residual, 1.0)
        })
    }

    /// The inverse of the scaled matrix, times `b`, times `factor`.
    pub(crate) fn apply_inverse(
        &self,
        context: Context<T>,
        b: ArrayView2<T>,
        factor: f64,
    ) -> Result<Array2<T>> {
        let permuted = Entries::from_fn(b.dim(), |row, column| b[[self.permutation[row], column]]);
        substitute(context, &self.factors.tiles, &[L, U], &permuted, factor)
    }

    /// With the matrix `a`, growth is not mistaken for a large inverse.
    pub(crate) fn estimate_condition(
        &self,
        context: Context<T>,
        a: Option<&Entries<T>>,
    ) -> Result<f64> {
        // Exchanging rows changes no 1-norm, so `L·U` can take the place of `A`.
        condition::estimate(context, &self.factors, |form, b, factor| {
            let passes = match form {
                Form::Plain => [L, U],
                Form::Adjoint => [U.adjoint(), L.adjoint()],
            };
            let x = substitute(context, &self.factors.tiles, &passes, &b.into(), factor)?;
            match a.filter(|_| form == Form::Plain && self.has_grown()) {
                Some(a) => self.verify_probes(context, a, x, b, factor),
                None => Ok(x),
            }
        })
    }

    /// Refines the solutions of `L·U·x = b·factor`, and puts zeros for those that stay inaccurate.
    fn verify_probes(
        &self,
        context: Context<T>,
        a: &Entries<T>,
        x: Array2<T>,
        b: ArrayView2<T>,
        factor: f64,
    ) -> Result<Array2<T>> {
        let mut unpermuted = zeros(b.dim())?;
        for ((row, column), value) in b.indexed_iter() {
            unpermuted[[self.permutation[row], column]] = value.scaled(factor / self.factors.scale);
        }
        let mut refined = self.refine(context, a, x, unpermuted.view())?;
        for (column, &error) in refined.backward_errors.iter().enumerate() {
            if error > tolerance::<T>(b.nrows()) {
                refined.x.column_mut(column).fill(T::zero());
            }
        }
        Ok(refined.x)
    }

    fn store(&self, context: Context<T>, mut target: ArrayViewMut2<T>) -> Result<()> {
        self.factors
            .tiles
            .store(context, target.view_mut(), Part::Whole)?;
        if self.factors.scale != 1.0 {
            for column in 0..target.ncols() {
                let mut upper = target.slice_mut(s![..=column, column]);
                upper.mapv_inplace(|value| value.scaled(self.factors.scale.recip()));
                if !is_finite(upper.view()) {
                    return Err(Error::FactorOverflow { column });
                }
            }
        }
        Ok(())
    }
}

/// What the tasks note beside the factors, with one entry for each column.
struct Record {
    /// The row exchanged with the diagonal, counted from the top of the diagonal tile.
    pivots: Vec<u32>,
    /// The sum of the magnitudes of `U` above the diagonal.
    sums_above: Vec<f64>,
}

fn factor_tiles<T: Scalar>(context: Context<T>, tiles: &mut Tiles<T>) -> Result<Record> {
    let (grid, kernels) = (tiles.grid, context.kernels);
    let count = grid.count().0;
    let padded = grid.rows.next_multiple_of(T::LANES);
    let mut record = Record {
        pivots: vec![0; padded],
        sums_above: vec![0.0; padded],
    };
    let total = (1..=count).map(|side| side * side - side + 1).sum();
    let done = context.meter(total);
    let metered = context.metered(total);
    let gemm = updates::gemm(context);
    // The sooner a column is needed, the sooner it is updated.
    let priority = |j: usize| (count - j) as i32;

    context.flow(|flow| {
        flow.keep_received(grid.lookahead_bytes());
        let columns = tiles.lend_columns(flow)?;
        let heights: Vec<_> = (0..count).map(|i| grid.block_shape(i, 0).0).collect();
        let split = |&column| flow.split_sizes(column, 0, &heights);
        let tiles = Handles(columns.iter().map(split).collect::<Result<_, _>>()?);
        let (read, update) = (|i, j| tiles[(i, j)].read(), |i, j| tiles[(i, j)].update());
        // Tile (i, j) and all below it, as one array.
        let downwards = |flow: &mut Flow, i: usize, j: usize| {
            let (panels, width) = (heights[i..].iter().sum(), grid.block_shape(i, j).1);
            let shape = (panels, width, T::LANES);
            flow.part(columns[j], (i * heights[0], 0, 0), shape)
        };
        let pivots = lend_chunks(flow, &mut record.pivots, grid.tile);
        let sums = lend_chunks(flow, &mut record.sums_above, grid.tile);

        for k in 0..count {
            let column = downwards(flow, k, k)?;
            let accesses = (column.update(), pivots[k].write(), sums[k].update());
            let getrf = flow.with().name("getrf").priority(priority(k));
            getrf.task(accesses, move |(a, pivots, sums)| {
                let mut a = block_mut(a);
                kernels.lu(a.view_mut(), pivots, &mut Scratch::default());
                add_magnitudes_above_diagonal::<T>(a.view(), sums);
                done(1);
            });
            for (j, sums) in sums.iter().enumerate().skip(k + 1) {
                let column = downwards(flow, k, j)?;
                let accesses = (read(k, k), pivots[k].read(), column.update(), sums.update());
                let trsm = flow.with().name("swap and trsm").priority(priority(j));
                trsm.task(accesses, move |(l, pivots, a, sums)| {
                    let (l, mut a) = (block(l), block_mut(a));
                    kernels.swap_rows(a.view_mut(), pivots);
                    let mut u = a.slice_mut(s![..l.nrows(), ..]);
                    kernels.solve_left(u.view_mut(), l);
                    kernels.add_magnitudes(u.view(), &mut vec![0.0; l.ncols()], sums);
                    done(1);
                });
                for i in k + 1..count {
                    let task = metered(flow.with().priority(priority(j)), 1);
                    task.call(&gemm, (read(i, k), read(k, j), update(i, j)), Form::Plain);
                }
            }
            flow.evict(column)?;
        }

        // A column of `L` takes all later exchanges at once, when no product reads it any more.
        for j in 1..count {
            let later: Vec<_> = pivots[j..].iter().map(|pivots| pivots.read()).collect();
            let accesses = (later, downwards(flow, j, j - 1)?.update());
            flow.with().name("swap").task(accesses, move |(later, l)| {
                let mut l = block_mut(l);
                for (step, pivots) in later.into_iter().enumerate() {
                    kernels.swap_rows(l.slice_mut(s![step * grid.tile / T::LANES.., ..]), pivots);
                }
            });
        }
        Ok(())
    })?;
    Ok(record)
}

fn add_magnitudes_above_diagonal<T: Scalar>(a: Block<T>, sums: &mut [f64]) {
    for (column, sum) in sums.iter_mut().enumerate() {
        let magnitudes = (0..column).map(|row| entry::<T>(&a, row, column).magnitude());
        *sum += magnitudes.sum::<f64>();
    }
}

/// Refuses a pivot that is no larger than one rounding of the products that were subtracted to
/// give it. Such a pivot has no correct digit, and whether it comes out as exactly zero is chance.
/// The test does not change when a column is scaled, so a pivot that is merely small passes.
fn check_pivot<T: Scalar>(
    context: Context<T>,
    factors: &Tiles<T>,
    pivot: usize,
    value: T,
    sum_above: f64,
) -> Result<()> {
    let size = value.magnitude();
    if !size.is_finite() {
        return Err(Error::FactorOverflow { column: pivot });
    }
    let rounding = epsilon::<T>() / 2.0;
    // No multiplier reaches 2, so `sum_above` clears nearly every pivot without the long sum.
    if size > 2.0 * rounding * sum_above {
        return Ok(());
    }
    let row = factors.gather(context, (0..pivot).map(|k| (pivot, k)))?;
    let column = factors.gather(context, (0..pivot).map(|k| (k, pivot)))?;
    let errors = (row.iter().zip(&column)).map(|(l, u)| rounding * l.magnitude() * u.magnitude());
    match size <= errors.sum() {
        true => Err(Error::Singular { pivot }),
        false => Ok(()),
    }
}
