//! Telling a decimal point from a decimal comma, and both from a thousands separator.

use super::cells::Separator;
use crate::error::{Fault, quote};

/// What the cells so far say about a table's decimal mark.
pub(super) struct DecimalMark {
    customary: u8,
    seen: Option<u8>,
    /// The complaint to make unless some cell shows that the mark does not group thousands.
    doubt: Option<Fault>,
}

impl DecimalMark {
    pub fn new(separator: Separator) -> Self {
        Self {
            customary: separator.customary_mark(),
            seen: None,
            doubt: None,
        }
    }

    /// Takes note of a cell that has been read as a number.
    pub fn observe(&mut self, cell: &[u8], line: u64) -> Result<(), Fault> {
        let Some(mark) = mark_in(cell) else {
            return Ok(());
        };
        let first = self.seen.is_none();
        if *self.seen.get_or_insert(mark) != mark {
            let cause = format!(
                "{} makes a mix of points and commas; \
                 use one decimal mark and no thousands separators",
                quote(cell)
            );
            return Err(Fault::new(cause));
        }
        if mark == self.customary || !could_group_thousands(cell, mark) {
            self.doubt = None;
        } else if first {
            let cause = format!(
                "{} may have a decimal mark or a thousands separator; \
                 write decimals with {:?} and no thousands separators",
                quote(cell),
                char::from(self.customary)
            );
            self.doubt = Some(Fault::new(cause).at_line(line));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), Fault> {
        self.doubt.map_or(Ok(()), Err)
    }
}

/// The first point or comma.
pub(super) fn mark_in(cell: &[u8]) -> Option<u8> {
    cell.iter()
        .copied()
        .find(|&byte| byte == b'.' || byte == b',')
}

/// Whether `cell` has one to three digits, `mark`, and then exactly three.
fn could_group_thousands(cell: &[u8], mark: u8) -> bool {
    let unsigned = &cell[cell
        .iter()
        .take_while(|byte| !byte.is_ascii_digit() && **byte != mark)
        .count()..];
    let mut groups = unsigned.split(|&byte| byte == mark);
    matches!(
        (groups.next(), groups.next()),
        (
            Some([b'1'..=b'9'] | [b'1'..=b'9', _] | [b'1'..=b'9', _, _]),
            Some([_, b'0'..=b'9', b'0'..=b'9'])
        )
    )
}
