//! The backward error of a solution, and iterative refinement.

use ndarray::{Array2, ArrayView2, Zip};

use crate::condition::infinity_norm;
use crate::context::Context;
use crate::product::product;
use crate::scalar::epsilon;
use crate::{Entries, Result, Scalar, TiledMatrix};

/// A step that helps at all gains many digits.
const MOST_STEPS: usize = 5;

/// The largest backward error that rounding explains.
pub fn tolerance<T: Scalar>(order: usize) -> f64 {
    8.0 * (order as f64).sqrt() * epsilon::<T>()
}

/// The caller's matrix, and what filling its tiles found out.
#[derive(Clone, Copy)]
pub struct Original<'a, T: Scalar> {
    entries: &'a Entries<'a, T>,
    scale: f64,
    /// The infinity norm of the scaled matrix.
    norm: f64,
}

/// Solutions, one in each column, and how well they fit.
pub struct Checked<T> {
    pub x: Array2<T>,
    /// `A·x - b`, scaled as the tiles are.
    residual: Array2<T>,
    pub backward_errors: Vec<f64>,
}

impl<'a, T: Scalar> Original<'a, T> {
    pub fn new(entries: &'a Entries<'a, T>, tiled: &TiledMatrix<T>) -> Self {
        Self {
            entries,
            scale: tiled.scale,
            norm: tiled.survey.infinity_norm,
        }
    }

    pub fn check(self, context: Context<T>, x: Array2<T>, b: ArrayView2<T>) -> Result<Checked<T>> {
        let Self { scale, norm, .. } = self;
        let residual = product(context, self.entries, &(&x).into(), Some(&b.into()), scale)?;
        let errors = (0..x.ncols()).map(|column| {
            let size = |matrix: ArrayView2<T>| infinity_norm(matrix.column(column));
            let residual = size(residual.view());
            if residual == 0.0 {
                return 0.0;
            }
            // Dividing by the norm first keeps the product of two norms from overflowing.
            residual / norm / (size(x.view()) + size(b) * scale / norm)
        });
        Ok(Checked {
            backward_errors: errors.collect(),
            x,
            residual,
        })
    }

    /// Corrects each column of `x` while that helps. `solve` applies the inverse of the scaled matrix.
    pub fn refine(
        self,
        context: Context<T>,
        x: Array2<T>,
        b: ArrayView2<T>,
        solve: impl Fn(Context<T>, ArrayView2<T>) -> Result<Array2<T>>,
    ) -> Result<Checked<T>> {
        // No stage can know its number of steps beforehand.
        let context = Context {
            progress: None,
            ..context
        };
        let mut best = self.check(context, x, b)?;
        let is_open = |error: f64| error > epsilon::<T>();
        for _ in 0..MOST_STEPS {
            if !best.backward_errors.iter().copied().any(is_open) {
                break;
            }
            let mut next = solve(context, best.residual.view())?;
            (Zip::from(&mut next).and(&best.x)).for_each(|next, &x| *next = x - *next);
            let next = self.check(context, next, b)?;
            let mut has_gained = false;
            for (column, error) in best.backward_errors.iter_mut().enumerate() {
                let next_error = next.backward_errors[column];
                if is_open(*error) && next_error < *error {
                    has_gained |= next_error < *error / 2.0;
                    *error = next_error;
                    best.x.column_mut(column).assign(&next.x.column(column));
                    (best.residual.column_mut(column)).assign(&next.residual.column(column));
                }
            }
            if !has_gained {
                break;
            }
        }
        Ok(best)
    }
}
