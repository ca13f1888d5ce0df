//! What a solver returns.

use std::time::Duration;

use ndarray::{Array, ArrayView};

use crate::scalar::epsilon;
use crate::{Columns, Method, Scalar, warning};

/// The solution of `A·x = b` from a [`Solver`](crate::Solver), and what was learnt on the way.
#[derive(Clone, Debug)]
pub struct Solution<T: Scalar, D: Columns> {
    pub(crate) x: Array<T, D>,
    pub(crate) method: Method,
    pub(crate) fell_back: bool,
    pub(crate) factor_time: Duration,
    pub(crate) residual: f64,
    pub(crate) log_abs_det: f64,
    pub(crate) reciprocal_condition: f64,
}

impl<T: Scalar, D: Columns> Solution<T, D> {
    /// The solution, in the shape of `b`.
    pub fn x(&self) -> ArrayView<'_, T, D> {
        self.x.view()
    }

    /// Takes the solution, which is in row-major order.
    pub fn into_x(self) -> Array<T, D> {
        self.x
    }

    /// The method that gave the solution, which is never [`Method::Auto`].
    pub fn method(&self) -> Method {
        self.method
    }

    /// Whether Cholesky was tried first, and found the matrix not to be positive definite.
    pub fn fell_back(&self) -> bool {
        self.fell_back
    }

    /// How long the factorisation that succeeded took, with its tiles already filled.
    pub fn factor_time(&self) -> Duration {
        self.factor_time
    }

    /// `‖b - A·x‖ / (‖A‖·‖x‖ + ‖b‖)` in the infinity norm, for the worst right-hand side.
    ///
    /// This is the least relative change of `A` and `b` that would make `x` exact.
    pub fn residual(&self) -> f64 {
        self.residual
    }

    /// The natural logarithm of the absolute value of the determinant of `A`.
    pub fn log_abs_det(&self) -> f64 {
        self.log_abs_det
    }

    /// An estimate of `1 / (‖A‖₁·‖A⁻¹‖₁)`, between 0 and 1.
    ///
    /// The relative error of `x` can be about the backward error divided by this.
    pub fn reciprocal_condition(&self) -> f64 {
        self.reciprocal_condition
    }

    /// Whether the reciprocal condition is below the machine epsilon of `T`, so that `x` may have
    /// no correct digit.
    pub fn is_nearly_singular(&self) -> bool {
        self.reciprocal_condition < epsilon::<T>()
    }

    /// Why `x` cannot be trusted, in a sentence for the user: its backward error is more than
    /// rounding explains, or the matrix is nearly singular.
    pub fn warning(&self) -> Option<String> {
        warning::if_inaccurate::<T>(self.residual, self.x.shape()[0])
            .or_else(|| warning::if_nearly_singular::<T>(self.reciprocal_condition))
    }
}
