//! NumPy's `.npy` format: a header, then the entries in binary.

mod dtype;
mod header;

use std::io::{self, BufRead, BufReader, Read, Write};

use ndarray::Order;

use crate::error::{Fault, counted};
use crate::input::Input;
use crate::matrix::{Matrix, require_finite};
use crate::stripes::{Kept, Stripes};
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
            return Err(Fault::unsupported(cause));
        }
    };
    let mut matrix = Kept::zeros((rows, columns), order, dtype.is_complex(), stripes)?;
    let (runs, run_length) = if order == Order::RowMajor {
        (rows, columns)
    } else {
        (columns, rows)
    };
    let mut bytes = vec![0; dtype.size()];
    for (done, (run, offset)) in ndarray::indices((runs, run_length)).into_iter().enumerate() {
        read_exact(&mut source, &mut bytes, || {
            format!(
                "the file ends after {done} of {}",
                counted(rows * columns, "entry", "entries")
            )
        })?;
        let (row, column) = if order == Order::RowMajor {
            (run, offset)
        } else {
            (offset, run)
        };
        let value = dtype.decode(&bytes);
        require_finite(row, column, value)?;
        matrix.set(row, column, value);
    }
    if !source.fill_buf()?.is_empty() {
        let cause =
            format!("more data follows the {rows} x {columns} array that the header declares");
        return Err(Fault::malformed(cause));
    }
    Ok(matrix.into_input(shape.len() == 1))
}

fn read_exact(
    source: &mut impl Read,
    bytes: &mut [u8],
    if_truncated: impl FnOnce() -> String,
) -> Result<(), Fault> {
    source
        .read_exact(bytes)
        .map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Fault::malformed(if_truncated()),
            _ => error.into(),
        })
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
