//! The header of an `.npy` file: a Python dictionary with three keys.
//!
//! A general parser of Python literals would need bounds on nesting and on the product of the
//! shape. A plain array needs only a string, a boolean and a flat tuple, which are picked out here.

use std::io::{self, Read, Write};

use ndarray::Order;

use super::dtype::Dtype;
use crate::error::{Fault, quote};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

pub(super) struct Header {
    pub dtype: Dtype,
    pub order: Order,
    pub shape: Vec<usize>,
}

impl Header {
    pub fn read(source: &mut impl Read) -> Result<Self, Fault> {
        const LONGEST: u32 = 1 << 20;
        let mut fill = |bytes: &mut [u8]| {
            let read = source.read_exact(bytes);
            read.map_err(|error| {
                Fault::of_short_read(error, "the file ends inside the .npy header")
            })
        };
        let mut start = [0; MAGIC.len() + 2];
        fill(&mut start)?;
        let mut length = [0; 4];
        match start {
            [.., 1, 0] => fill(&mut length[..2])?,
            [.., 2 | 3, 0] => fill(&mut length)?,
            [.., major, minor] => {
                return Err(Fault::new(format!("unknown .npy version {major}.{minor}")));
            }
        }
        let length = u32::from_le_bytes(length);
        if length > LONGEST {
            return Err(Fault::malformed(format!(
                "the .npy header claims to be {length} bytes long"
            )));
        }
        let mut text = vec![0; length as usize];
        fill(&mut text)?;
        Self::parse(&String::from_utf8_lossy(&text))
    }

    fn parse(text: &str) -> Result<Self, Fault> {
        let text = text.replace(char::is_whitespace, "").replace('"', "'");
        if text.contains("'descr':[") {
            return Err(Fault::new(
                "structured arrays are not supported; save one field",
            ));
        }
        let descr = entry(&text, "descr", |rest| between(rest, '\'', '\''))?;
        Ok(Self {
            dtype: Dtype::parse(descr)?,
            order: entry(&text, "fortran_order", order)?,
            shape: entry(&text, "shape", shape)?,
        })
    }
}

/// Parses the value of `key` from the text that follows it.
fn entry<'a, T>(
    text: &'a str,
    key: &str,
    parse: impl FnOnce(&'a str) -> Option<T>,
) -> Result<T, Fault> {
    let Some((_, rest)) = text.split_once(&format!("'{key}':")) else {
        return Err(Fault::malformed(format!("the .npy header has no {key}")));
    };
    parse(rest).ok_or_else(|| {
        Fault::malformed(format!(
            "the .npy header has a bad {key} at {}",
            quote(rest.as_bytes())
        ))
    })
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.strip_prefix(open)?.split_once(close)?.0)
}

fn order(text: &str) -> Option<Order> {
    match text.split([',', '}']).next()? {
        "True" => Some(Order::ColumnMajor),
        "False" => Some(Order::RowMajor),
        _ => None,
    }
}

fn shape(text: &str) -> Option<Vec<usize>> {
    let lengths = between(text, '(', ')')?.split_terminator(',');
    // Python 2 wrote long integers with a suffix.
    lengths
        .map(|length| length.trim_end_matches('L').parse().ok())
        .collect()
}

/// Writes a version 1.0 header for C order, padded so that the data starts at a multiple of 64.
pub(super) fn write(out: &mut dyn Write, descr: &str, shape: &str) -> io::Result<()> {
    // Two lengths of 20 digits each still fit.
    const LENGTH: u16 = 128 - 10;
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
    out.write_all(MAGIC)?;
    out.write_all(&[1, 0])?;
    out.write_all(&LENGTH.to_le_bytes())?;
    writeln!(out, "{text:width$}", width = usize::from(LENGTH) - 1)
}
