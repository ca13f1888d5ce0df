//! An estimate of the condition number in the 1-norm.
//!
//! `‖A⁻¹‖₁` is the largest value of the convex function `‖A⁻¹·x‖₁` on the unit ball, and is reached
//! at a column of the identity. Hager's method climbs towards it along the gradient. Higham and
//! Tisseur climb from several points at once. Here those cost no more than one, because right-hand
//! sides lie along the lanes of a vector; so we take many points and a single step.

use anabranch_simd::Form;
use ndarray::{Array2, ArrayView1, ArrayView2};

use crate::columns::is_finite;
use crate::context::Context;
use crate::fill::largest;
use crate::scalar::epsilon;
use crate::{Result, Scalar, Stage, TiledMatrix};

const PROBES: usize = 8;

/// The reciprocal of the condition number of `matrix`, which is zero if the inverse overflows.
///
/// `solve(form, b, factor)` applies that form of the inverse to `b` times `factor`.
pub fn estimate<T: Scalar>(
    context: Context<T>,
    matrix: &TiledMatrix<T>,
    solve: impl Fn(Form, ArrayView2<T>, f64) -> Result<Array2<T>>,
) -> Result<f64> {
    let (order, norm) = (matrix.order(), matrix.survey.one_norm);
    if order == 0 {
        return Ok(1.0);
    }
    // Small probes for a small matrix, so that only a huge condition number overflows.
    let size = norm.min(1.0);
    let shape = (order, PROBES.min(order));

    context.stage(Stage::Condition, 3, || {
        let starts = Array2::from_shape_fn(shape, |(row, probe)| {
            T::from_real(starting_sign(row, probe))
        });
        let images = solve(Form::Plain, starts.view(), size)?;
        let gradients = solve(Form::Adjoint, images.mapv(direction).view(), size)?;

        let slopes: Vec<_> = gradients.rows().into_iter().map(infinity_norm).collect();
        let mut steepest = Vec::from_iter(0..order);
        steepest.sort_by(|&a, &b| slopes[b].total_cmp(&slopes[a]));
        let corners = Array2::from_shape_fn(shape, |(row, probe)| {
            T::from_real(f64::from(row == steepest[probe]))
        });
        let columns = solve(Form::Plain, corners.view(), size)?;

        if ![&images, &gradients, &columns]
            .iter()
            .all(|result| is_finite(result.view()))
        {
            return Ok(0.0);
        }
        let inverse_norm = one_norm(columns.view()).max(one_norm(images.view()) / order as f64);
        Ok((size / norm / inverse_norm).min(1.0))
    })
}

/// All ones, then alternating signs, then signs that look random and are the same on every run.
fn starting_sign(row: usize, probe: usize) -> f64 {
    let is_negative = match probe {
        0 => false,
        1 => row % 2 == 1,
        _ => noise(row, probe) < 0.0,
    };
    if is_negative { -1.0 } else { 1.0 }
}

/// Looks uniformly random between -1 and 1.
pub fn noise(row: usize, probe: usize) -> f64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let hash = ((row * PROBES + probe) as u64).wrapping_mul(GOLDEN_RATIO);
    (hash ^ (hash >> 32)).wrapping_mul(GOLDEN_RATIO) as i64 as f64 / i64::MAX as f64
}

/// Whether the estimate is worth its three solves. `images` is the inverse times columns of [`noise`].
///
/// Each has a norm of over a quarter of the inverse's with odds of at least three to one.
pub fn may_be_nearly_singular<T: Scalar>(matrix: &TiledMatrix<T>, images: ArrayView2<T>) -> bool {
    let condition = one_norm(images) / matrix.scale * matrix.survey.one_norm;
    condition.is_nan() || 4.0 * condition * epsilon::<T>() >= 1.0
}

/// The number of magnitude one that points the same way.
fn direction<T: Scalar>(value: T) -> T {
    let magnitude = T::from_real(value.magnitude()).parts().0;
    let (re, im) = value.parts();
    if value.is_zero() {
        T::one()
    } else {
        T::from_parts(re / magnitude, im / magnitude)
    }
}

fn one_norm<T: Scalar>(matrix: ArrayView2<T>) -> f64 {
    let sum = |column: ArrayView1<T>| column.iter().map(|value| value.magnitude()).sum();
    largest(matrix.columns().into_iter().map(sum))
}

pub fn infinity_norm<T: Scalar>(vector: ArrayView1<T>) -> f64 {
    largest(vector.iter().map(|value| value.magnitude()))
}
