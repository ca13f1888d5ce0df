//! Writing Matrix Market files, always as `array` and `general`.

use std::io::{self, Write};

use super::banner::TAG;
use crate::matrix::Matrix;

/// `Debug` prints the shortest digits that read back, with an exponent where `Display` pads zeros.
pub(crate) fn write(out: &mut dyn Write, matrix: &Matrix) -> io::Result<()> {
    let (rows, columns) = matrix.dim();
    let mut start = |field| writeln!(out, "{TAG} matrix array {field} general\n{rows} {columns}");
    match matrix {
        Matrix::Real(array) => {
            start("real")?;
            array.t().iter().try_for_each(|x| writeln!(out, "{x:?}"))
        }
        Matrix::Complex(array) => {
            start("complex")?;
            (array.t().iter()).try_for_each(|z| writeln!(out, "{:?} {:?}", z.re, z.im))
        }
    }
}
