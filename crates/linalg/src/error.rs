//! What can go wrong.

use std::error::Error as _;
use std::fmt;

use crate::warning::CURE_FOR_GROWTH;

/// The result of an operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
///
/// Fields count rows, columns and pivots from zero, as `ndarray` does. Messages count from one,
/// as people and matrix files do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operation needs a square matrix.
    #[error("the matrix is not square: it is {rows} by {columns}")]
    NotSquare {
        /// The rows of the matrix.
        rows: usize,
        /// The columns of the matrix.
        columns: usize,
    },

    /// The right-hand side and the matrix differ in their number of rows.
    #[error("the right-hand side has length {found}, but the matrix is {expected} by {expected}")]
    RightHandSideLength {
        /// The order of the matrix.
        expected: usize,
        /// The rows of the right-hand side.
        found: usize,
    },

    /// A rank has not the columns that its stripes take.
    #[error("this rank's stripes have {expected} columns, but it was given {found}")]
    StripeColumns {
        /// The columns of its stripes.
        expected: usize,
        /// The columns that it has.
        found: usize,
    },

    /// The left factor of a product has not as many columns as the right one has rows.
    #[error("cannot multiply a {} by {} matrix with a {} by {} one", left.0, left.1, right.0, right.1)]
    ProductShapes {
        /// The shape of the left factor.
        left: (usize, usize),
        /// The shape of the right factor.
        right: (usize, usize),
    },

    /// An entry is NaN or infinite.
    #[error("the {input} holds {value} at row {}, column {}", row + 1, column + 1)]
    NotFinite {
        /// The input that holds the entry.
        input: Input,
        /// The row of the entry.
        row: usize,
        /// The column of the entry.
        column: usize,
        /// The entry, or the offending part of a complex one.
        value: f64,
    },

    /// Cholesky was asked of a matrix that is not symmetric or, if complex, not Hermitian.
    #[error(
        "Cholesky needs a symmetric or Hermitian matrix, but entry ({0}, {1}) is not the mirror image of entry ({1}, {0})",
        row + 1,
        column + 1
    )]
    NotHermitian {
        /// The row of an entry that differs from the conjugate of its mirror image.
        row: usize,
        /// The column of that entry.
        column: usize,
    },

    /// A pivot of Cholesky is negative, zero or lost in rounding.
    #[error("the matrix is not positive definite: pivot {} is not positive to working precision", pivot + 1)]
    NotPositiveDefinite {
        /// The first such pivot.
        pivot: usize,
    },

    /// A pivot of LU is zero or lost in rounding, or a triangle has a zero on its diagonal.
    #[error("the matrix is singular: pivot {} is zero to working precision", pivot + 1)]
    Singular {
        /// The first such pivot.
        pivot: usize,
    },

    /// Elimination grew the entries of a factor until rounding hid a pivot. The matrix may be regular.
    #[error("pivot {} is lost in rounding, since elimination grew the entries too far; unless the matrix is singular, {CURE_FOR_GROWTH}", pivot + 1)]
    PivotLost {
        /// The first such pivot.
        pivot: usize,
    },

    /// Elimination grew the entries of a factor beyond the range of the element type.
    #[error("the factorisation overflows in column {}", column + 1)]
    FactorOverflow {
        /// The first column that overflowed.
        column: usize,
    },

    /// The solution is beyond the range of the element type.
    #[error("the solution for right-hand side {} overflows", column + 1)]
    SolutionOverflow {
        /// The first right-hand side whose solution overflowed.
        column: usize,
    },

    /// A matrix could not be allocated.
    #[error("not enough memory for a {rows} by {columns} matrix of {element_bytes}-byte numbers")]
    OutOfMemory {
        /// The rows of the matrix.
        rows: usize,
        /// The columns of the matrix.
        columns: usize,
        /// The size of one entry.
        element_bytes: usize,
    },

    /// A task failed, as when an entry function or a progress callback panics.
    #[error(transparent)]
    Runtime(#[from] anabranch::Error),
}

impl Error {
    pub(crate) fn out_of_memory<T>((rows, columns): (usize, usize)) -> Self {
        Self::OutOfMemory {
            rows,
            columns,
            element_bytes: size_of::<T>(),
        }
    }

    /// Memory that a task lacked is reported as any other.
    pub(crate) fn from_task(error: anabranch::Error) -> Self {
        match error.source().and_then(|source| source.downcast_ref()) {
            Some(&Self::OutOfMemory {
                rows,
                columns,
                element_bytes,
            }) => Self::OutOfMemory {
                rows,
                columns,
                element_bytes,
            },
            _ => Self::Runtime(error),
        }
    }
}

/// So that `?` works where the runtime's errors are returned, as in a flow or on ranks.
impl From<Error> for anabranch::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Runtime(error) => error,
            other => Self::other(other),
        }
    }
}

/// One of the inputs of a solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// The matrix of coefficients.
    Matrix,
    /// The right-hand side.
    RightHandSide,
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Matrix => "matrix",
            Self::RightHandSide => "right-hand side",
        })
    }
}
