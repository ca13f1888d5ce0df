//! Triangular solves.

use anabranch::Runtime;
use anabranch_simd::{Diagonal, Form, Operand, Sweep};
use ndarray::{Array, Array2, ArrayView2, ArrayView3, AsArray};

use crate::columns::{is_finite, right_hand_side, solution};
use crate::context::Context;
use crate::fill::pad_with_identity;
use crate::tiles::{Tiles, block, block_mut, default_tile_size, lend_parts, zeros};
use crate::{Columns, Entries, Error, Input, Result, Scalar};

/// The half of a square matrix that is used, and what is on its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// The entries on and below the diagonal.
    Lower(Diagonal),
    /// The entries on and above the diagonal.
    Upper(Diagonal),
}

/// Solves `T·x = b`, where `T` is a triangle of `a`, for a vector `b` or each column of a matrix.
///
/// The rest of `a` is not used. For the transpose, pass `a.t()` and the other triangle.
///
/// ```
/// use anabranch_linalg::{Diagonal, Triangle, solve_triangular};
/// use ndarray::array;
///
/// let runtime = anabranch::Runtime::new()?;
/// let a = array![[2.0, f64::NAN], [1.0, 4.0]];
/// let x = solve_triangular(&runtime, &a, Triangle::Lower(Diagonal::Stored), &array![2.0, 9.0])?;
/// assert_eq!(x, array![1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If `a` is not square, `b` has the wrong length, either holds NaN or infinity, the diagonal
/// holds a zero, or the solution overflows.
#[track_caller]
pub fn solve_triangular<'a, 'b, T: Scalar, D: Columns>(
    runtime: &Runtime,
    a: impl Into<Entries<'a, T>>,
    triangle: Triangle,
    b: impl AsArray<'b, T, D>,
) -> Result<Array<T, D>> {
    let a = a.into();
    let b = right_hand_side(b.into(), a.order()?)?;
    solution(triangle.solve(Context::new(runtime), &a, b)?)
}

impl Triangle {
    pub(crate) fn solve<T: Scalar>(
        self,
        context: Context<T>,
        a: &Entries<T>,
        b: ArrayView2<T>,
    ) -> Result<Array2<T>> {
        let (order, kernels) = (b.nrows(), context.kernels);
        let (Self::Lower(diagonal) | Self::Upper(diagonal)) = self;
        let is_off_diagonal = move |row: usize, column: usize| match self {
            Self::Lower(_) => row > column,
            Self::Upper(_) => row < column,
        };
        let mut tiles = Tiles::zeros(a.dim(), default_tile_size::<T>(order))?;
        if diagonal == Diagonal::Stored {
            for pivot in 0..a.dim().0 {
                if a.finite(Input::Matrix, pivot, pivot)?.is_zero() {
                    return Err(Error::Singular { pivot });
                }
            }
        }

        let grid = tiles.grid;
        context.flow(|flow| {
            let tiles = tiles.lend(flow)?;
            for (i, j) in grid
                .places()
                .filter(|&(i, j)| i == j || is_off_diagonal(i, j))
            {
                flow.with()
                    .name("pack")
                    .task(tiles[(i, j)].write(), move |tile| {
                        let mut tile = block_mut(tile);
                        a.loader().load(kernels, tile.view_mut(), grid.bounds(i, j));
                        if i == j {
                            pad_with_identity::<T>(tile, grid.bounds(i, j));
                        }
                    });
            }
            Ok(())
        })?;

        let x = substitute(context, &tiles, &[Pass::of(self)], &b.into(), 1.0)?;
        // NaN or infinity off the diagonal always reaches the solution.
        if !is_finite(x.view()) {
            a.require_finite(Input::Matrix, is_off_diagonal)?;
        }
        Ok(x)
    }
}

/// A solve with one triangle of some tiles, or with its conjugate transpose.
///
/// `T·x = b` is solved as `xᴴ·Tᴴ = bᴴ`. The triangle is then the factor that the micro-kernel can
/// read in either form, and the right-hand sides lie along the lanes.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    /// The form of the tiles that gives `Tᴴ`.
    form: Form,
    sweep: Sweep,
    diagonal: Diagonal,
}

impl Pass {
    pub const fn of(triangle: Triangle) -> Self {
        let (sweep, diagonal) = match triangle {
            Triangle::Lower(diagonal) => (Sweep::Forward, diagonal),
            Triangle::Upper(diagonal) => (Sweep::Backward, diagonal),
        };
        Self {
            form: Form::Adjoint,
            sweep,
            diagonal,
        }
    }

    fn operand<T: Scalar>(self, tile: ArrayView3<'_, T>) -> Operand<'_, T> {
        Operand {
            block: block(tile),
            form: self.form,
        }
    }

    pub fn adjoint(self) -> Self {
        let sweep = match self.sweep {
            Sweep::Forward => Sweep::Backward,
            Sweep::Backward => Sweep::Forward,
        };
        Self {
            form: self.form.adjoint(),
            sweep,
            ..self
        }
    }
}

/// Applies each pass in turn to `b` times `factor`.
pub(crate) fn substitute<T: Scalar>(
    context: Context<T>,
    triangles: &Tiles<T>,
    passes: &[Pass],
    b: &Entries<T>,
    factor: f64,
) -> Result<Array2<T>> {
    let (rows, columns) = b.dim();
    let mut x = zeros((rows, columns))?;
    let mut work = Tiles::<T>::zeros((columns, rows), triangles.grid.tile)?;
    let (kernels, grid) = (context.kernels, work.grid);
    let (groups, count) = grid.count();
    let done = context.meter(passes.len() * groups * count * count);

    context.flow(|flow| {
        let triangles = triangles.share(flow)?;
        let work = work.load(flow, kernels, b.loader().adjoint().times(factor))?;
        for &pass in passes {
            let place = |step| match pass.sweep {
                Sweep::Forward => step,
                Sweep::Backward => count - 1 - step,
            };
            for (group, step) in grid.places() {
                let k = place(step);
                let accesses = (triangles[(k, k)].read(), work[(group, k)].update());
                let trsm = flow.with().name("trsm").priority(1);
                trsm.task(accesses, move |(t, x)| {
                    kernels.solve_right(block_mut(x), pass.operand(t), pass.sweep, pass.diagonal);
                    done(1);
                });
                for j in (step + 1..count).map(place) {
                    let t = match pass.form {
                        Form::Plain => triangles[(k, j)],
                        Form::Adjoint => triangles[(j, k)],
                    };
                    let accesses = (work[(group, k)].read(), t.read(), work[(group, j)].update());
                    flow.with().name("gemm").task(accesses, move |(x, t, y)| {
                        kernels.subtract_product(block_mut(y), block(x), pass.operand(t));
                        done(2);
                    });
                }
            }
        }

        let parts = lend_parts(flow, x.view_mut().reversed_axes(), grid.tile);
        for place in grid.places() {
            let accesses = (work[place].update(), parts[place].write());
            flow.with().name("unpack").task(accesses, move |(x, to)| {
                let mut x = block_mut(x);
                kernels.conjugate(x.view_mut());
                kernels.unpack(to, x.view());
            });
        }
        Ok(())
    })?;
    Ok(x)
}
