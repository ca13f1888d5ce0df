//! Where the values of a classic file are, and reading boxes of them by runs of bytes.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::guard::require_length;
use super::parse::{self, Header};
use super::{Attributes, Variable, Version};
use crate::error::Fault;

pub(super) struct Classic {
    file: File,
    starts: Vec<u64>,
    record_bytes: u64,
}

impl Classic {
    /// None if `file` is of another format. Otherwise it is then ready for [`Self::open`].
    pub fn version(mut file: &File) -> Option<Version> {
        let mut start = [0; 4];
        file.read_exact(&mut start).ok()?;
        (Version::ALL.into_iter()).find(|&version| start == version.signature())
    }

    /// Checks that every value is within the file's `length`.
    pub fn open(
        file: File,
        version: Version,
        length: u64,
    ) -> Result<(Self, Attributes, Vec<Variable>), Fault> {
        let mut header = parse::header(&file, version)?;
        let in_records =
            || (header.variables.iter().zip(&header.starts)).filter(|v| has_records(v.0));
        let record_bytes = match Vec::from_iter(in_records().map(|v| run_bytes(v.0)))[..] {
            [only] => only,
            ref all => (all.iter().map(|bytes| bytes.div_ceil(4).saturating_mul(4)))
                .fold(0, u64::saturating_add),
        };
        let records = header.records.unwrap_or_else(|| {
            let first = in_records().map(|v| *v.1).min();
            first.map_or(0, |first| length.saturating_sub(first) / record_bytes)
        });
        require_room(&header, records, record_bytes, length)?;
        for variable in header.variables.iter_mut().filter(|v| has_records(v)) {
            variable.dimensions[0].length = records as usize;
        }
        let classic = Self {
            file,
            starts: header.starts,
            record_bytes,
        };
        Ok((classic, header.attributes, header.variables))
    }

    /// Gives `take` the stored numbers in `bounds`, some at a time. The box is not empty.
    pub fn read(
        &self,
        index: usize,
        variable: &Variable,
        bounds: &[Range<usize>],
        take: &mut dyn FnMut(&[f64]),
    ) -> Result<(), Fault> {
        const MOST_AT_ONCE: usize = 1 << 13;
        let (size, decode) = variable.kind.decoder();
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
            let mut offset = self.starts[index];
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
                let offset = offset.saturating_add((done * size) as u64);
                let read = self.file.read_exact_at(bytes, offset);
                read.map_err(|error| Fault::of_short_read(error, "the file is truncated"))?;
                numbers.clear();
                decode(bytes, &mut numbers);
                take(&numbers);
            }
        }
        Ok(())
    }
}

fn has_records(variable: &Variable) -> bool {
    (variable.dimensions.first()).is_some_and(|axis| axis.is_unlimited)
}

/// Of the values that lie together: those of one record, or all.
fn run_bytes(variable: &Variable) -> u64 {
    let fixed = variable.dimensions.iter().filter(|axis| !axis.is_unlimited);
    (fixed.map(|axis| axis.length as u64)).fold(variable.kind.bytes(), u64::saturating_mul)
}

fn require_room(
    header: &Header,
    records: u64,
    record_bytes: u64,
    length: u64,
) -> Result<(), Fault> {
    let (mut first, mut end, mut total) = (u64::MAX, 0, 0_u64);
    for (variable, &start) in header.variables.iter().zip(&header.starts) {
        let (runs, bytes) = (
            if has_records(variable) { records } else { 1 },
            run_bytes(variable),
        );
        if let Some(earlier) = runs.checked_sub(1) {
            let last = start.saturating_add(earlier.saturating_mul(record_bytes));
            (first, end) = (first.min(start), end.max(last.saturating_add(bytes)));
            total = total.saturating_add(runs.saturating_mul(bytes));
        }
    }
    require_length(end, length)?;
    // Variables that shared bytes would give each other's values, and more than the file holds.
    match first >= header.bytes && total <= end.saturating_sub(first) {
        true => Ok(()),
        false => Err(Fault::malformed("the file is damaged: its parts overlap")),
    }
}
