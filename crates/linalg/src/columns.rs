//! Right-hand sides and solutions, which may be vectors or matrices.

use ndarray::{Array, Array2, ArrayView, ArrayView2, Axis, Dimension, Ix1, Ix2};

use crate::{Entries, Error, Input, Result, Scalar};

/// The dimension of a right-hand side: `Ix1` for one vector, or `Ix2` for one in each column.
///
/// The solution has the same dimension.
pub trait Columns: Dimension + Sealed {}

impl Columns for Ix1 {}
impl Columns for Ix2 {}

pub trait Sealed: Dimension {
    fn to_matrix<T>(view: ArrayView<'_, T, Self>) -> ArrayView2<'_, T>;
    fn from_matrix<T>(matrix: Array2<T>) -> Array<T, Self>;
}

impl Sealed for Ix1 {
    fn to_matrix<T>(view: ArrayView<'_, T, Self>) -> ArrayView2<'_, T> {
        view.insert_axis(Axis(1))
    }

    fn from_matrix<T>(matrix: Array2<T>) -> Array<T, Self> {
        matrix.remove_axis(Axis(1))
    }
}

impl Sealed for Ix2 {
    fn to_matrix<T>(view: ArrayView<'_, T, Self>) -> ArrayView2<'_, T> {
        view
    }

    fn from_matrix<T>(matrix: Array2<T>) -> Array<T, Self> {
        matrix
    }
}

/// `b` as a matrix, if it suits a system of this order.
pub fn right_hand_side<T: Scalar, D: Columns>(
    b: ArrayView<'_, T, D>,
    order: usize,
) -> Result<ArrayView2<'_, T>> {
    let b = D::to_matrix(b);
    if b.nrows() != order {
        return Err(Error::RightHandSideLength {
            expected: order,
            found: b.nrows(),
        });
    }
    if !is_finite(b) {
        Entries::from(b).require_finite(Input::RightHandSide, |_, _| true)?;
    }
    Ok(b)
}

/// `x` in the dimension of its right-hand side, unless it overflowed.
pub fn solution<T: Scalar, D: Columns>(x: Array2<T>) -> Result<Array<T, D>> {
    if is_finite(x.view()) {
        return Ok(D::from_matrix(x));
    }
    let column = x
        .columns()
        .into_iter()
        .take_while(|&column| is_finite(column))
        .count();
    Err(Error::SolutionOverflow { column })
}

pub fn is_finite<T: Scalar, D: Dimension>(values: ArrayView<T, D>) -> bool {
    values.fold(true, |finite, value| finite & value.has_finite_parts())
}
