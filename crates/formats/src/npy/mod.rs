//! NumPy's `.npy` format: a header, then the entries in binary.

mod dtype;
mod header;

use std::io::{self, BufRead, BufReader, Read, Write};

use crate::error::{Fault, ends_after};
use crate::input::Input;
use crate::matrix::{Matrix, require_finite};
use crate::stripes::Stripes;
use header::Header;
pub(crate) use header::MAGIC;

pub(crate) fn read(source: impl Read, stripes: Stripes<'_>) -> Result<Input, Fault> {
    let mut source = BufReader::with_capacity(1 << 16, source);
    let Header {
        dtype,
        order,
        shape,
    } = Header::read(&mut source)?;
    let (rows, columns) = match shape[..] {
        [length] => (length, 1),
        [rows, columns] => (rows, columns),
        _ => {
            let cause = format!("the array has {} dimensions; expected 1 or 2", shape.len());
            return Err(Fault::new(cause));
        }
    };
    let mut input = Input::zeros((rows, columns), order, dtype.element.is_complex(), stripes)?;
    input.is_vector = shape.len() == 1;
    let in_file_order = |(i, j)| if order.is_row_major() { (i, j) } else { (j, i) };
    let mut bytes = vec![0; dtype.element.size()];
    let places = ndarray::indices(in_file_order((rows, columns))).into_iter();
    for (done, (row, column)) in places.map(in_file_order).enumerate() {
        let read = source.read_exact(&mut bytes);
        read.map_err(|error| Fault::of_short_read(error, ends_after(done, rows * columns)))?;
        let value = dtype.decode(&bytes);
        require_finite(row, column, value)?;
        input.set(row, column, value);
    }
    if !source.fill_buf()?.is_empty() {
        let cause =
            format!("more data follows the {rows} x {columns} array that the header declares");
        return Err(Fault::malformed(cause));
    }
    Ok(input)
}

/// Writes little-endian doubles in C order, which every reader of the format accepts.
pub(crate) fn write(out: &mut dyn Write, matrix: &Matrix, as_vector: bool) -> io::Result<()> {
    let (rows, columns) = matrix.dim();
    let shape = if as_vector {
        format!("({rows},)")
    } else {
        format!("({rows}, {columns})")
    };
    header::write(
        out,
        if matrix.is_complex() { "<c16" } else { "<f8" },
        &shape,
    )?;
    let mut put = |value: f64| out.write_all(&value.to_le_bytes());
    match matrix {
        Matrix::Real(array) => array.iter().copied().try_for_each(put),
        Matrix::Complex(array) => array
            .iter()
            .try_for_each(|z| put(z.re).and_then(|()| put(z.im))),
    }
}
