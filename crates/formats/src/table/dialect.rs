//! Inferring a table's separator and columns from its heading and first row.

use super::cells::{MISSING_VALUE, Separator, unquote};
use crate::error::{Fault, counted};
use crate::memory;
use crate::text::{number, trim};

/// The lines above a table's first row.
#[derive(Default)]
pub(super) struct Heading {
    /// From Excel's `sep=;` line.
    declared: Option<Separator>,
    /// The last line, which names the columns.
    names: Option<Vec<u8>>,
}

impl Heading {
    /// Takes `line` as part of the heading, unless it could be a row. A mistyped or missing number
    /// must count as a row, or it would be dropped without a word.
    pub fn accept(&mut self, line: &[u8]) -> Result<bool, Fault> {
        if let [b's', b'e', b'p', b'=', separator] = *trim(line) {
            self.declared = Some(Separator::Byte(separator));
            return Ok(true);
        }
        if trim(line) == MISSING_VALUE {
            return Ok(false);
        }
        let has_no_value = |separator: Separator| !separator.split(line).any(resembles_value);
        let is_heading = match self.declared.unwrap_or_else(|| separator_of(line)) {
            Separator::Blanks if line.contains(&b',') => has_no_value(Separator::COMMA),
            Separator::Blanks => is_phrase(line),
            separator => has_no_value(separator),
        };
        if is_heading {
            self.names = Some(memory::copy(line)?);
        }
        Ok(is_heading)
    }

    /// Takes `,0,1` as the names if `next` starts with the label 0. That is how pandas writes a
    /// frame with unnamed columns; otherwise the line is an indented row.
    pub fn accept_numbered(&mut self, line: &[u8], next: &[u8]) -> Result<bool, Fault> {
        let fits = |separator: Separator| {
            let mut numbers = separator.split(line).skip(1).map(number::whole).enumerate();
            separator.indent(line) == 1
                && numbers.all(|(index, number)| number == Some(index))
                && separator.split(next).next() == Some(b"0")
                && separator.width(next) == separator.width(line)
        };
        let is_heading = [Separator::COMMA, Separator::SEMICOLON, Separator::TAB]
            .into_iter()
            .any(fits);
        if is_heading {
            self.names = Some(memory::copy(line)?);
        }
        Ok(is_heading)
    }
}

/// Whether `line` is a title or names. It may hold a number, as "Load case 3" does.
fn is_phrase(line: &[u8]) -> bool {
    let mut values = Separator::Blanks.split(line).map(resembles_value);
    match (values.next(), values.next()) {
        (Some(true), _) => false,
        (_, Some(true)) => values.any(|is_value| !is_value),
        _ => true,
    }
}

fn resembles_value(cell: &[u8]) -> bool {
    const MISSING: [&str; 6] = ["na", "n/a", "null", "none", "-", "?"];
    let cell = unquote(cell);
    let first_symbol =
        (cell.utf8_chunks().flat_map(|chunk| chunk.valid().chars())).find(|c| c.is_alphanumeric());
    first_symbol.is_some_and(char::is_numeric)
        || cell.starts_with(b"#")
        || number::real(cell, b'.').is_some()
        || MISSING
            .iter()
            .any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// The separator that `line` suggests. Semicolons and tabs outrank commas, which may be decimal.
fn separator_of(line: &[u8]) -> Separator {
    let occurs = |separator: Separator| separator.split(line).nth(1).is_some();
    let single_words = |separator: Separator| {
        separator
            .split(line)
            .all(|cell| Separator::Blanks.split(cell).nth(1).is_none())
    };
    let dangling_comma = || {
        Separator::Blanks
            .split(line)
            .any(|word| word.ends_with(b","))
    };
    if let Some(separator) = [Separator::SEMICOLON, Separator::BAR]
        .into_iter()
        .find(|&s| occurs(s))
    {
        separator
    } else if occurs(Separator::COMMA) && (single_words(Separator::COMMA) || dangling_comma()) {
        Separator::COMMA
    } else {
        Separator::Blanks
    }
}

/// Whether `line` reads as a single number if its comma, should it have one, is decimal.
pub(super) fn could_be_one_number(line: &[u8]) -> bool {
    !line.contains(&b'.') && number::real(trim(line), b',').is_some()
}

pub(super) struct Dialect {
    pub separator: Separator,
    /// Empty cells at the start of every row.
    pub indent: usize,
    /// The number of cells in a row, with the indent and any label.
    pub width: usize,
    /// Whether the first cell is under no name, as pandas and R write their row numbers.
    pub labelled: bool,
    /// Whether `1,5` has been taken for two cells with nothing to show that it is.
    pub comma_is_unproven: bool,
}

impl Dialect {
    pub fn infer(heading: &Heading, row: &[u8]) -> Result<Self, Fault> {
        let names = heading.names.as_deref();
        let undecided = heading.declared.is_none() && could_be_one_number(row);
        let separator = match (heading.declared, names) {
            (Some(declared), _) => declared,
            (None, Some(names)) if undecided && Separator::COMMA.width(names) == 1 => {
                Separator::Blanks
            }
            (None, _) if undecided => Separator::COMMA,
            (None, _) => separator_of(row),
        };
        let (indent, width) = (separator.indent(row), separator.width(row));
        let labelled = match (names, separator) {
            (None, _) => false,
            (Some(names), Separator::Blanks) if has_label_between_blanks(names, row) => true,
            (Some(names), Separator::Blanks) => {
                // Only tabs tell how many names there are, since a name may hold spaces.
                let named = Separator::TAB.split(names).filter(|name| !name.is_empty());
                check_width(named.count(), width)?;
                false
            }
            (Some(names), _) => {
                check_width(separator.width(names), width)?;
                if separator.width(names) > 1 && separator.indent(names) < indent {
                    let column = separator.indent(names) + 1;
                    return Err(Fault::malformed(format!("column {column} is empty")));
                }
                separator.indent(names) == indent + 1
            }
        };
        let comma_is_unproven = undecided && names.is_none();
        Ok(Self {
            separator,
            indent,
            width,
            labelled: labelled && width > indent + 1,
            comma_is_unproven,
        })
    }
}

/// pandas starts a tab-separated header with an empty cell; R quotes its labels and names one
/// column fewer.
fn has_label_between_blanks(names: &[u8], row: &[u8]) -> bool {
    let one_name_fewer = Separator::Blanks.width(names) + 1 == Separator::Blanks.width(row);
    one_name_fewer
        && (Separator::TAB.indent(names) > Separator::TAB.indent(row) || row.starts_with(b"\""))
}

/// A line of one cell may be a title, but several names must match the first row.
fn check_width(named: usize, width: usize) -> Result<(), Fault> {
    if named > 1 && named != width {
        let cells = counted(width, "cell", "cells");
        return Err(Fault::malformed(format!(
            "the row has {cells}, but the header has {named}"
        )));
    }
    Ok(())
}
