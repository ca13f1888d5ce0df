//! Dense linear algebra as Anabranch task flows: the matrix product, Cholesky, LU with partial
//! pivoting and triangular solves, for real and complex numbers of either precision.
//!
//! ```
//! use anabranch::Runtime;
//! use ndarray::array;
//!
//! let runtime = Runtime::new()?;
//! let a = array![[4.0, 2.0], [2.0, 10.0]];
//! let x = anabranch_linalg::solve(&runtime, &a, &array![8.0, 22.0])?;
//! assert_eq!(x, array![1.0, 2.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | get an answer | [`solve`], [`solve_triangular`], [`matmul`], [`cholesky()`] |
//! | overwrite a matrix with its factors | [`cholesky_in_place`], [`lu_in_place`] |
//! | learn how good a solution is, or watch its progress | [`Solver`] |
//! | factor once and solve often | [`TiledMatrix`], then [`Cholesky`] or [`Lu`] |
//! | add BLAS-like tasks to your own flow | [`codelets`] |
//!
//! A matrix is an `ndarray` array or view with any strides, or a function of the row and column:
//! see [`Entries`]. Results have the same bits for any number of threads. Products of tiles also
//! run on the runtime's devices. Large problems use a GPU's BLAS, which rounds differently.

mod cholesky;
pub mod codelets;
mod columns;
mod condition;
mod context;
mod dense;
mod entries;
mod error;
mod fill;
mod lu;
mod portable;
mod product;
mod progress;
mod refinement;
mod scalar;
mod sharing;
mod solution;
mod solver;
#[cfg(test)]
mod tests;
mod tiled;
mod tiles;
mod triangular;
mod updates;
mod warning;

pub use anabranch_simd::Diagonal;
pub use cholesky::{Cholesky, cholesky, cholesky_in_place};
pub use columns::Columns;
#[doc(hidden)]
pub use dense::factor_or_fail;
pub use entries::Entries;
pub use error::{Error, Input, Result};
pub use lu::{Lu, lu_in_place};
pub use product::matmul;
pub use progress::Stage;
pub use scalar::Scalar;
pub use solution::Solution;
pub use solver::{Method, Solver, solve, solve_and_warn};
pub use tiled::TiledMatrix;
pub use triangular::{Triangle, solve_triangular};

/// The programs in the manual are tests too.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/linalg.md")]
mod manual {}
