//! Writing Matrix Market files.

use std::io::{self, Write};

use num_complex::Complex64;

use super::banner::{Banner, Field, Keyword, Layout, Symmetry};
use crate::error::Fault;
use crate::matrix::Matrix;

/// Checks that `banner` is one the specification allows, and that it loses nothing of `matrix`.
pub(crate) fn check(matrix: &Matrix, banner: Banner) -> Result<(), Fault> {
    let Banner {
        layout,
        field,
        symmetry,
        ..
    } = banner;
    let refuse = |cause: &str| Err(Fault::new(cause));
    let (rows, columns) = matrix.dim();
    if field == Field::Pattern && layout == Layout::Array {
        return refuse("a pattern needs the coordinate layout");
    }
    if symmetry == Symmetry::Hermitian && field != Field::Complex {
        return refuse("hermitian symmetry needs the complex field");
    }
    if symmetry != Symmetry::General && rows != columns {
        return refuse(&format!(
            "a {rows} x {columns} matrix is not {}",
            symmetry.name()
        ));
    }
    for (row, column) in ndarray::indices((rows, columns)) {
        let value = matrix.entry(row, column);
        let broken = if !holds(field, value) {
            field.name()
        } else if symmetry
            .mirror(value)
            .is_some_and(|across| across != matrix.entry(column, row))
        {
            symmetry.name()
        } else {
            continue;
        };
        let (row, column) = (row + 1, column + 1);
        return refuse(&format!(
            "the entry at row {row}, column {column} keeps the matrix \
             from being written as {broken}"
        ));
    }
    Ok(())
}

fn holds(field: Field, value: Complex64) -> bool {
    match field {
        Field::Complex => true,
        Field::Real => value.im == 0.0,
        Field::Integer => {
            value.im == 0.0 && value.re.fract() == 0.0 && value.re.abs() < i64::MAX as f64
        }
        Field::Pattern => value == Complex64::ZERO || value == Complex64::ONE,
    }
}

/// Writes a matrix that has passed [`check`].
pub(crate) fn write(out: &mut dyn Write, matrix: &Matrix, banner: Banner) -> io::Result<()> {
    let (rows, columns) = matrix.dim();
    let stored = || {
        banner
            .symmetry
            .stored((rows, columns))
            .map(|(i, j)| (i, j, matrix.entry(i, j)))
    };
    let nonzero = || stored().filter(|&(_, _, value)| value != Complex64::ZERO);
    writeln!(out, "{banner}")?;
    match banner.layout {
        Layout::Array => {
            writeln!(out, "{rows} {columns}")?;
            stored().try_for_each(|(_, _, value)| end_line(out, "", banner.field, value))
        }
        Layout::Coordinate => {
            writeln!(out, "{rows} {columns} {}", nonzero().count())?;
            nonzero().try_for_each(|(row, column, value)| {
                write!(out, "{} {}", row + 1, column + 1)?;
                end_line(out, " ", banner.field, value)
            })
        }
    }
}

/// `Debug` prints the shortest digits that read back, with an exponent where `Display` pads zeros.
fn end_line(out: &mut dyn Write, gap: &str, field: Field, value: Complex64) -> io::Result<()> {
    match field {
        Field::Real => writeln!(out, "{gap}{:?}", value.re),
        Field::Integer => writeln!(out, "{gap}{}", value.re as i64),
        Field::Complex => writeln!(out, "{gap}{:?} {:?}", value.re, value.im),
        Field::Pattern => writeln!(out),
    }
}
