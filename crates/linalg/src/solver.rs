//! Solving a system from start to finish.

use std::fmt;
use std::panic::Location;
use std::time::{Duration, Instant};

use anabranch::Runtime;
use anabranch::ranks::Communicator;
use ndarray::{Array, Array2, ArrayView2, AsArray, Ix2, s};

use crate::columns::{right_hand_side, solution};
use crate::condition::{may_be_nearly_singular, noise};
use crate::context::Context;
use crate::fill::largest;
use crate::progress::{Callback, Progress};
use crate::refinement::Original;
use crate::sharing::Stripes;
use crate::tiles::{Dealing, default_tile_size, zeros};
use crate::warning;
use crate::{Cholesky, Columns, Entries, Error, Lu, Result, Scalar, Solution, Stage, TiledMatrix};

/// Solves `a·x = b` for a vector `b`, or for each column of a matrix, by [`Method::Auto`].
///
/// If elimination grew the entries, the solution is refined. If it stays inaccurate, or the matrix
/// is nearly singular, a warning goes to standard error. [`Solver`] prints nothing, and returns
/// the figures.
///
/// # Errors
///
/// If `a` is not square or is singular, `b` has the wrong length, either holds NaN or infinity, or
/// the solution overflows.
#[track_caller]
pub fn solve<'a, 'b, T: Scalar, D: Columns>(
    runtime: &Runtime,
    a: impl Into<Entries<'a, T>>,
    b: impl AsArray<'b, T, D>,
) -> Result<Array<T, D>> {
    let caller = Location::caller();
    solve_and_warn(runtime, a, b, |text| warning::print(caller, &text))
}

/// For the Python package, which has warnings of its own.
#[doc(hidden)]
#[track_caller]
pub fn solve_and_warn<'a, 'b, T: Scalar, D: Columns>(
    runtime: &Runtime,
    a: impl Into<Entries<'a, T>>,
    b: impl AsArray<'b, T, D>,
    warn: impl FnOnce(String),
) -> Result<Array<T, D>> {
    let (context, a) = (Context::new(runtime), a.into());
    let b = right_hand_side(b.into(), a.order()?)?;
    let factors = Solver::new().factor(context, &a)?.factors;
    let Probed { mut x, is_suspect } = factors.solve_with_probes(context, b)?;
    let mut text = None;
    if let Some(lu) = factors.grown() {
        let refined = lu.refine(context, &a, x, b)?;
        text = warning::if_inaccurate::<T>(largest(refined.backward_errors), b.nrows());
        x = refined.x;
    }
    let x = solution(x)?;
    if text.is_none() && is_suspect {
        text = warning::if_nearly_singular::<T>(factors.estimate_condition(context, &a)?);
    }
    if let Some(text) = text {
        warn(text);
    }
    Ok(x)
}

/// A way to factor a matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Cholesky if the matrix is Hermitian and turns out positive definite, and otherwise LU.
    #[default]
    Auto,
    /// Cholesky, which takes half the time and memory of LU.
    Cholesky,
    /// LU with partial pivoting.
    Lu,
}

/// Solves a linear system, and measures the quality of the solution.
///
/// ```
/// use anabranch_linalg::{Method, Solver};
/// use ndarray::array;
///
/// let runtime = anabranch::Runtime::new()?;
/// let indefinite = array![[1.0, 2.0], [2.0, 1.0]];
/// let solution = Solver::new()
///     .progress(|stage, fraction| eprintln!("{stage}: {:.0}%", 100.0 * fraction))
///     .solve(&runtime, &indefinite, &array![3.0, 3.0])?;
/// assert_eq!(solution.x(), array![1.0, 1.0]);
/// assert_eq!(solution.method(), Method::Lu);
/// assert!(solution.fell_back() && !solution.is_nearly_singular());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Solver<'p> {
    method: Method,
    tile_size: Option<usize>,
    ranks: Option<Communicator>,
    progress: Option<Box<Callback<'p>>>,
}

impl<'p> Solver<'p> {
    /// A solver that chooses its method and its tile size.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the method.
    pub fn method(mut self, method: Method) -> Self {
        self.method = method;
        self
    }

    /// Sets the side of a tile, as in [`TiledMatrix::with_tile_size`].
    pub fn tile_size(mut self, size: usize) -> Self {
        self.tile_size = Some(size);
        self
    }

    /// Shares the work and the factors out among `ranks`. All of them solve the same system, and get
    /// the same solution that one process would.
    pub fn ranks(mut self, ranks: &Communicator) -> Self {
        self.ranks = Some(ranks.clone()).filter(|ranks| ranks.size() > 1);
        self
    }

    /// The number of columns in a stripe, for [`solve_stripes`](Self::solve_stripes).
    pub fn stripe_width(&self, order: usize) -> usize {
        const TALLEST_PANEL: usize = 16;
        let tile = self.tile_size.unwrap_or(default_tile_size::<f64>(order));
        tile.min(order).max(1).next_multiple_of(TALLEST_PANEL)
    }

    /// As [`solve`](Self::solve), for a matrix that no rank holds whole. Its columns are cut into
    /// [stripes](Self::stripe_width), which go to the ranks in turn. `own` is this rank's, side by side.
    /// A tile is as wide as a stripe.
    ///
    /// # Errors
    ///
    /// As for `solve`, and if `own` has the wrong number of columns.
    #[track_caller]
    pub fn solve_stripes<'a, 'b, T: Scalar, D: Columns>(
        &self,
        runtime: &Runtime,
        own: impl Into<Entries<'a, T>>,
        b: impl AsArray<'b, T, D>,
    ) -> Result<Solution<T, D>> {
        let Some(ranks) = &self.ranks else {
            return self.solve(runtime, own, b);
        };
        let own = own.into();
        let stripes = Stripes::new(self.stripe_width(own.dim().0), ranks);
        let a = own
            .among_stripes(stripes)
            .inspect_err(|error| ranks.fail(error))?;
        self.solve(runtime, a, b)
    }

    /// Has `callback` told of the current stage and the fraction of its work that is done.
    ///
    /// Calls come from any thread, one at a time, after each task, so they should be quick. A
    /// stage begins with 0 and, unless it fails, ends with 1. [`Stage::Fill`] may run again.
    pub fn progress(mut self, callback: impl Fn(Stage, f64) + Send + Sync + 'p) -> Self {
        self.progress = Some(Box::new(callback));
        self
    }

    /// Solves `a·x = b` for a vector `b`, or for each column of a matrix.
    ///
    /// # Errors
    ///
    /// As for [`solve`]; and with [`Method::Cholesky`], if `a` is not Hermitian or not positive
    /// definite.
    #[track_caller]
    pub fn solve<'a, 'b, T: Scalar, D: Columns>(
        &self,
        runtime: &Runtime,
        a: impl Into<Entries<'a, T>>,
        b: impl AsArray<'b, T, D>,
    ) -> Result<Solution<T, D>> {
        let progress = self.progress.as_deref().map(Progress::new);
        let context = Context {
            progress: progress.as_ref(),
            ranks: self.ranks.as_ref(),
            ..Context::new(runtime)
        };
        let a = a.into();
        let b = right_hand_side(b.into(), a.order()?)?;

        let Factored {
            factors,
            factor_time,
            fell_back,
        } = self.factor(context, &a)?;
        let mut x = solution::<T, Ix2>(factors.solve(context, b)?)?;
        if let Some(lu) = factors.grown() {
            x = lu.refine(context, &a, x, b)?.x;
        }
        let reciprocal_condition = factors.estimate_condition(context, &a)?;
        let (method, log_abs_det) = match &factors {
            Factors::Cholesky(cholesky) => (Method::Cholesky, cholesky.log_abs_det()),
            Factors::Lu(lu) => (Method::Lu, lu.log_abs_det()),
        };
        let original = Original::new(&a, factors.matrix());
        // The residual of many right-hand sides needs as much memory again.
        drop(factors);

        let checked = context.stage(Stage::Residual, 1, || original.check(context, x, b))?;
        Ok(Solution {
            residual: largest(checked.backward_errors),
            x: D::from_matrix(checked.x),
            method,
            fell_back,
            factor_time,
            log_abs_det,
            reciprocal_condition,
        })
    }

    fn factor<T: Scalar>(&self, context: Context<T>, a: &Entries<T>) -> Result<Factored<T>> {
        let fill = |dealing| TiledMatrix::from_entries(context, a, self.tile_size, dealing);
        let mut matrix = fill(match self.method {
            Method::Lu => Dealing::ByColumns,
            Method::Auto | Method::Cholesky => Dealing::Square,
        })?;
        let tries_both = self.method == Method::Auto && matrix.is_hermitian();
        let since = |start: Instant, factors, fell_back| Factored {
            factors,
            factor_time: start.elapsed(),
            fell_back,
        };
        if tries_both || self.method == Method::Cholesky {
            let start = Instant::now();
            matrix = match Cholesky::factor(context, matrix) {
                Err(Error::NotPositiveDefinite { .. }) if tries_both => fill(Dealing::ByColumns)?,
                result => return Ok(since(start, Factors::Cholesky(result?), false)),
            };
        }
        matrix.fill_upper_tiles(context)?;
        let start = Instant::now();
        let lu = Lu::factor(context, matrix)?;
        Ok(since(start, Factors::Lu(lu), tries_both))
    }
}

impl fmt::Debug for Solver<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Solver")
            .field("method", &self.method)
            .field("tile_size", &self.tile_size)
            .field("ranks", &self.ranks)
            .finish_non_exhaustive()
    }
}

struct Factored<T: Scalar> {
    factors: Factors<T>,
    factor_time: Duration,
    fell_back: bool,
}

struct Probed<T> {
    x: Array2<T>,
    /// Whether the matrix may be nearly singular.
    is_suspect: bool,
}

enum Factors<T: Scalar> {
    Cholesky(Cholesky<T>),
    Lu(Lu<T>),
}

impl<T: Scalar> Factors<T> {
    fn matrix(&self) -> &TiledMatrix<T> {
        match self {
            Self::Cholesky(cholesky) => &cholesky.factor,
            Self::Lu(lu) => &lu.factors,
        }
    }

    /// Cholesky's entries never grow.
    fn grown(&self) -> Option<&Lu<T>> {
        match self {
            Self::Lu(lu) if lu.has_grown() => Some(lu),
            _ => None,
        }
    }

    fn estimate_condition(&self, context: Context<T>, a: &Entries<T>) -> Result<f64> {
        match self {
            Self::Cholesky(cholesky) => cholesky.estimate_condition(context),
            Self::Lu(lu) => lu.estimate_condition(context, Some(a)),
        }
    }

    fn solve(&self, context: Context<T>, b: ArrayView2<T>) -> Result<Array2<T>> {
        context.stage(Stage::Solve, 1, || match self {
            Self::Cholesky(cholesky) => cholesky.apply_inverse(context, b, self.matrix().scale),
            Self::Lu(lu) => lu.apply_inverse(context, b, self.matrix().scale),
        })
    }

    /// Solves for some random columns too. They cost next to nothing in the lanes that `b` leaves free.
    fn solve_with_probes(&self, context: Context<T>, b: ArrayView2<T>) -> Result<Probed<T>> {
        // More are not worth copying, and outweigh a solve for the probes alone.
        const MOST_JOINED: usize = 64;
        let joined = if b.ncols() <= MOST_JOINED {
            b.ncols()
        } else {
            0
        };
        let probes = ((joined + 3).next_multiple_of(T::LANES) - joined).min(7);
        let mut both = zeros((b.nrows(), joined + probes))?;
        for ((row, column), value) in both.indexed_iter_mut() {
            *value = match column.checked_sub(joined) {
                Some(probe) => T::from_real(noise(row, probe)),
                None => b[[row, column]],
            };
        }
        let both = self.solve(context, both.view())?;
        let x = if joined == b.ncols() {
            let mut x = zeros(b.dim())?;
            x.assign(&both.slice(s![.., ..joined]));
            x
        } else {
            self.solve(context, b)?
        };
        let is_suspect = may_be_nearly_singular(self.matrix(), both.slice(s![.., joined..]));
        Ok(Probed { x, is_suspect })
    }
}
