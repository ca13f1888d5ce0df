//! Splitting a line into cells.

use crate::text::{is_blank_or_comment, trim};

/// A row of one empty cell, as CSV writers spell it to tell it from a blank line.
pub(super) const MISSING_VALUE: &[u8] = b"\"\"";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Separator {
    Byte(u8),
    /// Any run of spaces and tabs.
    Blanks,
}

impl Separator {
    pub const COMMA: Self = Self::Byte(b',');
    pub const SEMICOLON: Self = Self::Byte(b';');
    pub const TAB: Self = Self::Byte(b'\t');
    pub const BAR: Self = Self::Byte(b'|');

    /// The decimal mark that needs no proof: a comma between semicolons, else a point.
    pub fn customary_mark(self) -> u8 {
        if self == Self::SEMICOLON { b',' } else { b'.' }
    }

    /// The cells of `line`, trimmed but still quoted. Separators inside quotes do not count.
    pub fn split(self, line: &[u8]) -> impl Iterator<Item = &[u8]> {
        let mut quoted = false;
        let is_separator = move |&byte: &u8| {
            quoted ^= byte == b'"';
            !quoted
                && match self {
                    Self::Byte(separator) => byte == separator,
                    Self::Blanks => byte.is_ascii_whitespace(),
                }
        };
        let cells = line.split(is_separator).map(trim);
        cells.filter(move |cell| self != Self::Blanks || !cell.is_empty())
    }

    /// The number of cells up to the last that is not empty.
    pub fn width(self, line: &[u8]) -> usize {
        let filled = self
            .split(line)
            .enumerate()
            .filter(|(_, cell)| !unquote(cell).is_empty());
        filled.last().map_or(0, |(index, _)| index + 1)
    }

    /// The number of empty cells before the first that is not.
    pub fn indent(self, line: &[u8]) -> usize {
        self.split(line)
            .take_while(|cell| unquote(cell).is_empty())
            .count()
    }
}

pub(super) fn unquote(cell: &[u8]) -> &[u8] {
    match cell {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => trim(inner),
        _ => cell,
    }
}

/// `line` up to a `#` comment that follows a space.
pub(super) fn without_comment(line: &[u8]) -> &[u8] {
    let starts_comment =
        |&at: &usize| line[at] == b'#' && line[at - 1] == b' ' && is_blank_or_comment(&line[at..]);
    &line[..(1..line.len()).find(starts_comment).unwrap_or(line.len())]
}

/// Whether `line` is what a spreadsheet saves for a row with nothing in it.
pub(super) fn is_empty_row(line: &[u8]) -> bool {
    trim(line) != MISSING_VALUE && line.iter().all(|byte| b",;|\" \t".contains(byte))
}
