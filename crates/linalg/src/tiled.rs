//! A square matrix that is ready to be factored.

use std::fmt;

use anabranch::Runtime;
use anabranch_simd::Real;
use ndarray::Array1;
use num_traits::Float;

use crate::context::Context;
use crate::fill::{Reading, Survey, fill};
use crate::scalar::epsilon;
use crate::sharing::{find_asymmetry, require_finite};
use crate::tiles::{Dealing, Part, Tiles, block, block_mut, default_tile_size};
use crate::{Cholesky, Entries, Lu, Result, Scalar, Stage};

/// A square matrix of finite numbers, in the layout that the factorisations work in.
///
/// ```
/// use anabranch_linalg::{Entries, TiledMatrix};
/// use ndarray::Array1;
///
/// let runtime = anabranch::Runtime::new()?;
/// let laplacian = Entries::from_fn((500, 500), |row, column| match row.abs_diff(column) {
///     0 => 2.0,
///     1 => -1.0,
///     _ => 0.0,
/// });
/// let factor = TiledMatrix::new(&runtime, laplacian)?.cholesky(&runtime)?;
/// assert!((factor.log_abs_det() - 501f64.ln()).abs() < 1e-10);
///
/// let x = factor.solve(&runtime, &Array1::<f64>::ones(500))?;
/// assert!((x[0] - 250.0).abs() < 1e-8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TiledMatrix<T: Scalar> {
    pub(crate) tiles: Tiles<T>,
    /// The upper tiles of a Hermitian matrix are left out until LU needs them.
    filled: Part,
    /// Describes the tiles, which are the caller's matrix times `scale`.
    pub(crate) survey: Survey,
    /// A power of four that keeps the factorisation clear of overflow and underflow.
    pub(crate) scale: f64,
}

impl<T: Scalar> TiledMatrix<T> {
    /// Copies a matrix into tiles of a size that suits its order.
    ///
    /// # Errors
    ///
    /// If the matrix is not square, holds NaN or infinity, or does not fit in memory.
    #[track_caller]
    pub fn new<'a>(runtime: &Runtime, matrix: impl Into<Entries<'a, T>>) -> Result<Self> {
        Self::from_entries(Context::new(runtime), &matrix.into(), None, Dealing::Square)
    }

    /// Like [`new`](Self::new), with tiles of `size` rows and columns.
    ///
    /// The size is rounded up to a whole number of panels, which are 64 bytes of rows high.
    #[track_caller]
    pub fn with_tile_size<'a>(
        runtime: &Runtime,
        matrix: impl Into<Entries<'a, T>>,
        size: usize,
    ) -> Result<Self> {
        Self::from_entries(
            Context::new(runtime),
            &matrix.into(),
            Some(size),
            Dealing::Square,
        )
    }

    /// The number of rows, and of columns.
    pub fn order(&self) -> usize {
        self.tiles.grid.rows
    }

    /// Whether the matrix equals its conjugate transpose exactly. A real one is then symmetric.
    pub fn is_hermitian(&self) -> bool {
        self.survey.asymmetry.is_none()
    }

    /// Factors the matrix as `L·Lᴴ`, in its own storage.
    ///
    /// # Errors
    ///
    /// If the matrix is not Hermitian, or not positive definite.
    #[track_caller]
    pub fn cholesky(self, runtime: &Runtime) -> Result<Cholesky<T>> {
        Cholesky::factor(Context::new(runtime), self)
    }

    /// Factors the matrix as `Pᵀ·L·U` with partial pivoting, in its own storage.
    ///
    /// # Errors
    ///
    /// If the matrix is singular to working precision, or a factor overflows.
    #[track_caller]
    pub fn lu(self, runtime: &Runtime) -> Result<Lu<T>> {
        Lu::factor(Context::new(runtime), self)
    }

    /// Reads all of a matrix, and stores half of it if it is Hermitian.
    pub(crate) fn from_entries(
        context: Context<T>,
        entries: &Entries<T>,
        tile: Option<usize>,
        if_hermitian: Dealing,
    ) -> Result<Self> {
        if let Some(stripes) = entries.stripes {
            // A rank cannot read the mirror images of its tiles, so they are compared once filled.
            let mut matrix = Self::whole(context, entries, Some(stripes.width))?;
            matrix.survey.asymmetry = find_asymmetry(context, &mut matrix.tiles)?;
            return Ok(matrix);
        }
        // It takes no memory until it is filled, and shows whether there is any.
        let mut half = Self::allocate(context, entries, tile, if_hermitian)?;
        // The first row gives most unsymmetric matrices away, and saves them a pass.
        let differs = |&row: &usize| entries.get(row, 0) != entries.get(0, row).conjugate();
        let mut asymmetry = (0..half.order()).find(differs).map(|row| (row, 0));
        if asymmetry.is_none() {
            half.fill(context, entries, Reading::Hermitian)?;
            asymmetry = half.survey.asymmetry;
        }
        if asymmetry.is_none() {
            return Ok(half);
        }
        drop(half);
        let mut matrix = Self::whole(context, entries, tile)?;
        matrix.survey.asymmetry = asymmetry;
        Ok(matrix)
    }

    fn whole(context: Context<T>, entries: &Entries<T>, tile: Option<usize>) -> Result<Self> {
        let mut matrix = Self::allocate(context, entries, tile, Dealing::ByColumns)?;
        matrix.fill(context, entries, Reading::Whole)?;
        matrix.filled = Part::Whole;
        Ok(matrix)
    }

    /// The Hermitian matrix that has this lower triangle.
    pub(crate) fn from_lower_triangle(context: Context<T>, entries: &Entries<T>) -> Result<Self> {
        let mut matrix = Self::allocate(context, entries, None, Dealing::Square)?;
        matrix.fill(context, entries, Reading::Lower)?;
        Ok(matrix)
    }

    fn allocate(
        context: Context<T>,
        entries: &Entries<T>,
        tile: Option<usize>,
        dealing: Dealing,
    ) -> Result<Self> {
        let order = entries.order()?;
        let tile = tile.unwrap_or(default_tile_size::<T>(order));
        Ok(Self {
            tiles: Tiles::dealt(context.ranks, (order, order), tile, dealing)?,
            filled: Part::Lower,
            survey: Survey::default(),
            scale: 1.0,
        })
    }

    fn fill(&mut self, context: Context<T>, entries: &Entries<T>, reading: Reading) -> Result<()> {
        let fill = |tiles: &mut Tiles<T>, scale| {
            context.stage(Stage::Fill, 1, || {
                fill(context, tiles, entries, reading, scale)
            })
        };
        self.survey = fill(&mut self.tiles, 1.0)?;
        if self.survey.asymmetry.is_some() {
            return Ok(());
        }
        let size = self.survey.one_norm + self.survey.infinity_norm;
        if !size.is_finite() {
            let used = |row, column| reading == Reading::Whole || row >= column;
            require_finite(context, entries, used)?;
        }
        self.scale = safe_scale::<T>(size, self.order());
        if self.scale != 1.0 {
            self.survey = fill(&mut self.tiles, self.scale)?;
        }
        Ok(())
    }

    /// Mirrors the lower tiles, unless the upper ones are filled already.
    pub(crate) fn fill_upper_tiles(&mut self, context: Context<T>) -> Result<()> {
        if std::mem::replace(&mut self.filled, Part::Whole) == Part::Whole {
            return Ok(());
        }
        let grid = self.tiles.grid;
        context.flow(|flow| {
            flow.keep_received(grid.lookahead_bytes());
            let tiles = self.tiles.lend(flow)?;
            for (i, j) in grid.places().filter(|(i, j)| i < j) {
                let accesses = (tiles[(j, i)].read(), tiles[(i, j)].write());
                flow.with()
                    .name("mirror")
                    .task(accesses, move |(lower, upper)| {
                        context.kernels.adjoint(block_mut(upper), block(lower));
                    });
            }
            Ok(())
        })
    }

    /// What `scale` adds to the logarithm of the determinant.
    pub(crate) fn log_scale(&self) -> f64 {
        self.order() as f64 * self.scale.ln()
    }
}

impl<T: Scalar> fmt::Debug for TiledMatrix<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TiledMatrix")
            .field("order", &self.order())
            .field("tile_size", &self.tiles.grid.tile)
            .finish_non_exhaustive()
    }
}

/// The sum of `ln |x|`.
pub(crate) fn log_abs_product<T: Scalar>(diagonal: &Array1<T>) -> f64 {
    diagonal.iter().fold(0.0, |sum, x| sum + x.magnitude().ln())
}

/// Moves a matrix of this norm away from the ends of the range, where its pivots would lose digits
/// or its growth overflow. It goes down no further than it must, so that its small entries survive.
pub(crate) fn safe_scale<T: Scalar>(norm: f64, order: usize) -> f64 {
    const GROWTH_BITS: f64 = 16.0;
    let range_bits = T::Real::max_value().widen().log2();
    // The norm may have overflowed, but no entry has.
    let norm_bits = norm.log2().min(range_bits + (2.0 * order as f64).log2());
    let excess_bits = norm_bits + GROWTH_BITS - range_bits;
    let step_up = epsilon::<T>().powi(-2);
    if excess_bits > 0.0 {
        0.25f64.powi((excess_bits / 2.0).ceil() as i32)
    } else if norm < T::Real::min_positive_value().widen() * step_up {
        step_up
    } else {
        1.0
    }
}
