//! The matrix that files are read into and written from.

use ndarray::Array2;
use num_complex::Complex64;

use crate::error::Fault;

/// A dense matrix in double precision.
///
/// A matrix that was read is contiguous, has at least one entry, and all its entries are finite. It
/// is column-major from Matrix Market and Fortran-order `.npy` files, and row-major from the rest.
#[derive(Clone, Debug, PartialEq)]
pub enum Matrix {
    /// Real entries, which include integers, booleans and patterns.
    Real(Array2<f64>),
    /// Complex entries.
    Complex(Array2<Complex64>),
}

impl Matrix {
    /// The numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Self::Real(array) => array.dim(),
            Self::Complex(array) => array.dim(),
        }
    }

    /// The entries as complex numbers.
    pub fn into_complex(self) -> Array2<Complex64> {
        match self {
            Self::Real(array) => array.mapv(Complex64::from),
            Self::Complex(array) => array,
        }
    }

    pub(crate) fn is_complex(&self) -> bool {
        matches!(self, Self::Complex(_))
    }

    pub(crate) fn entry(&self, row: usize, column: usize) -> Complex64 {
        match self {
            Self::Real(array) => array[(row, column)].into(),
            Self::Complex(array) => array[(row, column)],
        }
    }

    /// Stores `value`, or its real part in a real matrix.
    pub(crate) fn set(&mut self, row: usize, column: usize, value: Complex64) {
        match self {
            Self::Real(array) => array[(row, column)] = value.re,
            Self::Complex(array) => array[(row, column)] = value,
        }
    }
}

/// Refuses NaN and infinity, naming the entry as people count, from 1.
#[inline]
pub(crate) fn require_finite(row: usize, column: usize, value: Complex64) -> Result<(), Fault> {
    if value.is_finite() {
        return Ok(());
    }
    let (row, column) = (row + 1, column + 1);
    let state = if value.is_nan() { "NaN" } else { "infinite" };
    let cause = format!("the entry at row {row}, column {column} is {state}");
    Err(Fault::new(cause))
}

pub(crate) fn require_entries((rows, columns): (usize, usize)) -> Result<(), Fault> {
    if rows == 0 || columns == 0 {
        return Err(Fault::new(format!(
            "the matrix is empty ({rows} x {columns})"
        )));
    }
    Ok(())
}
