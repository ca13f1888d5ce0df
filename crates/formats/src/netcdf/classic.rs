//! Reading boxes of a classic file by runs of bytes. `netcdf-reader` parses the header, but goes
//! through part of a row value by value, which takes ten times as long.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use netcdf_reader::classic::data::compute_record_stride;
use netcdf_reader::{NcFile, NcFormat};

use super::guard::{guarded, require_length};
use super::{Kind, Variable};
use crate::error::Fault;

pub(super) struct Classic {
    file: File,
    record_bytes: u64,
}

impl Classic {
    /// None for NetCDF-4. The reader has checked that the records are whole, but not the rest.
    pub fn of(header: &NcFile, file: File, length: u64) -> Result<Option<Self>, Fault> {
        if matches!(header.format(), NcFormat::Nc4 | NcFormat::Nc4Classic) {
            return Ok(None);
        }
        let (end, record_bytes) = guarded(|| {
            let mut end = 0;
            for variable in header.variables()?.iter().filter(|v| !v.is_record_var) {
                let bytes =
                    (variable.num_elements()?).saturating_mul(variable.dtype.size()? as u64);
                end = variable.data_offset.saturating_add(bytes).max(end);
            }
            Ok((end, compute_record_stride(header.variables()?)?))
        })?;
        require_length(end, length)?;
        Ok(Some(Self { file, record_bytes }))
    }

    /// Gives `take` the stored numbers in `bounds`, some at a time. The box is not empty.
    pub fn read(
        &self,
        (variable, start): (&Variable, u64),
        bounds: &[Range<usize>],
        take: &mut dyn FnMut(&[f64]),
    ) -> Result<(), Fault> {
        const MOST_AT_ONCE: usize = 1 << 13;
        let (size, decode) = decoder(variable.kind);
        let (mut strides, mut stride) = (vec![0; bounds.len()], size as u64);
        // The last axes lie together, up to the first that is cut. The others are stepped through.
        let (mut run, mut stepped, mut is_together) = (1, bounds.len(), true);
        for (position, axis) in variable.dimensions.iter().enumerate().rev() {
            strides[position] = if axis.is_unlimited {
                self.record_bytes
            } else {
                stride
            };
            if is_together && strides[position] == stride {
                (run, stepped) = (run * bounds[position].len(), position);
            }
            is_together &= bounds[position].len() == axis.length && stepped == position;
            stride = stride.saturating_mul(axis.length as u64);
        }
        let (mut bytes, mut numbers) = (vec![0; run.min(MOST_AT_ONCE) * size], Vec::new());
        for mut rest in 0..bounds[..stepped].iter().map(Range::len).product() {
            let mut offset = start;
            for (position, range) in bounds.iter().enumerate().rev() {
                let count = if position < stepped { range.len() } else { 1 };
                let index = (range.start + rest % count) as u64;
                (offset, rest) = (
                    offset.saturating_add(strides[position].saturating_mul(index)),
                    rest / count,
                );
            }
            for done in (0..run).step_by(MOST_AT_ONCE) {
                let bytes = &mut bytes[..(run - done).min(MOST_AT_ONCE) * size];
                let read = self
                    .file
                    .read_exact_at(bytes, offset.saturating_add((done * size) as u64));
                read.map_err(|error| match error.kind() {
                    std::io::ErrorKind::UnexpectedEof => Fault::malformed("the file is truncated"),
                    _ => error.into(),
                })?;
                numbers.clear();
                decode(bytes, &mut numbers);
                take(&numbers);
            }
        }
        Ok(())
    }
}

type Decode = fn(&[u8], &mut Vec<f64>);

/// The bytes of one value, and how to append values.
fn decoder(kind: Kind) -> (usize, Decode) {
    macro_rules! of {
        ($number:ty) => {
            (size_of::<$number>(), |bytes, out| {
                out.extend(
                    bytes
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&word| <$number>::from_be_bytes(word) as f64),
                );
            })
        };
    }
    match kind {
        Kind::I8 => of!(i8),
        Kind::U8 | Kind::Text => of!(u8),
        Kind::I16 => of!(i16),
        Kind::U16 => of!(u16),
        Kind::I32 => of!(i32),
        Kind::U32 => of!(u32),
        Kind::I64 => of!(i64),
        Kind::U64 => of!(u64),
        Kind::F32 => of!(f32),
        Kind::F64 => of!(f64),
    }
}
