//! Columns of numbers and CSV tables.
//!
//! A table does not declare its conventions, so they are inferred from its heading and first row,
//! and every later row must agree. A file that fits two conventions is refused.

mod cells;
mod decimal;
mod dialect;
mod grouping;
mod read;
mod records;

use std::io::{self, Write};

use crate::matrix::Matrix;
pub(crate) use read::read;
pub use records::Records;

/// Writes the shortest digits that read back. Each number has a point or an exponent, so that
/// `1.0,5.0` cannot be taken for a decimal comma.
pub(crate) fn write(out: &mut dyn Write, matrix: &Matrix, separator: char) -> io::Result<()> {
    let (_, columns) = matrix.dim();
    for (row, column) in ndarray::indices(matrix.dim()) {
        let value = matrix.entry(row, column);
        let end = if column + 1 == columns {
            '\n'
        } else {
            separator
        };
        match matrix.is_complex() {
            true => write!(out, "{:?}{:+?}j{end}", value.re, value.im)?,
            false => write!(out, "{:?}{end}", value.re)?,
        }
    }
    Ok(())
}
