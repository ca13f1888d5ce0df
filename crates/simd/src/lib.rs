//! The micro-kernel of `linalg` and `conv`, and single-threaded kernels on panel-major blocks.
//! Nothing here is a stable interface.
//!
//! A *line* is `LANES` consecutive rows of one column, 64 bytes. A *panel* is the lines of those
//! rows, column after column. A [`Block`] is a 2-D array of lines, indexed by panel and column.
//! Both of its sides are multiples of `LANES`, so no kernel has a ragged edge.
//!
//! Every kernel subtracts an entry's products from it one at a time, in the order of the inner
//! index. A factor therefore has the same bits however the work is cut into tiles and registers.
#![expect(
    missing_docs,
    reason = "an inner crate, whose small items are named for what they do"
)]

mod block;
mod blocked;
mod copy;
mod diagonal;
mod paths;
mod pivoting;
mod product;
mod scalar;
mod vector;

use ndarray::{ArrayView2, ArrayViewMut2};

pub use block::{Block, BlockMut, Diagonal, Form, Operand, Scratch, Sweep, entry, entry_mut};
pub use product::{Sign, step};
pub use scalar::{Packed, Real};
pub use vector::Vector;

/// The loops that are compiled for each instruction set. `blocked` builds the rest from them.
pub trait Kernels<T: Packed>: Sync {
    /// `c -= a · b`.
    fn subtract_product(&self, c: BlockMut<T>, a: Block<T>, b: Operand<T>);

    /// `x = x · t⁻¹` for a triangle of one panel.
    fn substitute(&self, x: BlockMut<T>, t: Operand<T>, sweep: Sweep, diagonal: Diagonal);

    /// `x = l⁻¹ · x` for a unit lower triangle of one panel.
    fn eliminate(&self, x: &mut [T::Line], l: &[T::Line]);

    /// Cholesky of a square of one panel. Fails with the first pivot not above its floor.
    fn cholesky_square(&self, a: &mut [T::Line], floors: &[f64]) -> Result<(), usize>;

    /// LU with partial pivoting of a block that is `LANES` columns wide.
    fn lu_strip(&self, a: BlockMut<T>, pivots: &mut [u32], scratch: &mut Scratch<T>);

    /// Exchanges each row `i` in turn with row `pivots[i]`, which is not above it.
    fn swap_rows(&self, a: BlockMut<T>, pivots: &[u32]);

    /// Copies `from` to the top left of `to`, and zeroes the rest.
    fn pack(&self, to: BlockMut<T>, from: ArrayView2<T>);

    /// Copies the top left of `from` to `to`.
    fn unpack(&self, to: ArrayViewMut2<T>, from: Block<T>);

    /// Multiplies each real part by `re` and each imaginary part by `im`.
    fn scale_parts(&self, a: BlockMut<T>, re: f64, im: f64);

    /// Copies the conjugate transpose of `from` to `to`.
    fn adjoint(&self, to: BlockMut<T>, from: Block<T>);

    /// Adds the magnitude of each entry to the sums of its row and of its column.
    fn add_magnitudes(&self, a: Block<T>, rows: &mut [f64], columns: &mut [f64]);

    /// The row and column of an entry in which two blocks differ.
    fn find_difference(&self, a: Block<T>, b: Block<T>) -> Option<(usize, usize)>;
}
