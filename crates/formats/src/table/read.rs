//! Reading a table's rows.

use ndarray::Array2;
use num_complex::Complex64;

use super::cells::{is_empty_row, unquote, without_comment};
use super::decimal::{DecimalMark, mark_in};
use super::dialect::{Dialect, Heading, could_be_one_number};
use crate::error::{Fault, counted, quote};
use crate::input::Input;
use crate::matrix::Matrix;
use crate::memory;
use crate::stripes::{Share, Stripes};
use crate::text::{Lines, number, trim};

const MISSING: &str = "the row's value is missing";

/// Reads a table that starts at the current line.
pub(crate) fn read(lines: &mut Lines, stripes: Stripes<'_>) -> Result<Input, Fault> {
    // A spreadsheet of one column saves an empty row as "". Above the names it is no lost value.
    let (mut heading, mut empty_cell) = (Heading::default(), None);
    loop {
        if !is_empty_row(cells_of(lines)) {
            if heading.accept(lines.untrimmed())? {
                empty_cell = None;
            } else if trim(cells_of(lines)) == b"\"\"" {
                empty_cell.get_or_insert(lines.number());
            } else {
                break;
            }
        }
        if !lines.advance_to_content()? {
            let cause = "no numbers found; expected Matrix Market, .npy or a table";
            return Err(Fault::malformed(cause));
        }
    }
    if let Some(line) = empty_cell {
        return Err(Fault::malformed(MISSING).at_line(line));
    }
    let (mut first, mut first_line) = (memory::copy(cells_of(lines))?, lines.number());
    let mut more = advance_to_row(lines)?;
    if more && heading.accept_numbered(&first, cells_of(lines))? {
        (first, first_line) = (memory::copy(cells_of(lines))?, lines.number());
        more = advance_to_row(lines)?;
    }
    let mut table = Table::start(&heading, &first, first_line, stripes)
        .map_err(|fault| fault.at_line(first_line))?;
    while more {
        lines.parse(|_| table.push_row(cells_of(lines), lines.number()))?;
        more = advance_to_row(lines)?;
    }
    table.finish()
}

fn advance_to_row(lines: &mut Lines) -> Result<bool, Fault> {
    while lines.advance_to_content()? {
        if !is_empty_row(cells_of(lines)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn cells_of<'a>(lines: &'a Lines) -> &'a [u8] {
    without_comment(lines.untrimmed())
}

struct Table {
    dialect: Dialect,
    decimal_mark: DecimalMark,
    first_line: u64,
    /// The complaint to make if every row turns out to read as one number with a decimal comma.
    comma_doubt: Option<Fault>,
    last_label: Option<usize>,
    rows: usize,
    share: Share,
    values: Values,
}

impl Table {
    fn start(
        heading: &Heading,
        first_row: &[u8],
        first_line: u64,
        stripes: Stripes<'_>,
    ) -> Result<Self, Fault> {
        let dialect = Dialect::infer(heading, first_row)?;
        let mut table = Self {
            decimal_mark: DecimalMark::new(dialect.separator),
            share: stripes.of(dialect
                .width
                .saturating_sub(dialect.indent + usize::from(dialect.labelled))),
            dialect,
            first_line,
            comma_doubt: None,
            last_label: None,
            rows: 0,
            values: Values::Real(Vec::new()),
        };
        table.push_row(first_row, first_line)?;
        Ok(table)
    }

    fn push_row(&mut self, row: &[u8], line: u64) -> Result<(), Fault> {
        let Dialect {
            separator,
            indent,
            width,
            labelled,
            ..
        } = self.dialect;
        let found = separator.width(row);
        if found == 0 {
            return Err(Fault::malformed(MISSING));
        }
        self.weigh_commas(row, line);
        if found != width || separator.indent(row) < indent {
            return Err(self.comma_doubt.take().unwrap_or_else(|| self.misfit(row)));
        }
        self.rows += 1;
        for (column, cell) in separator
            .split(row)
            .map(unquote)
            .enumerate()
            .take(width)
            .skip(indent)
        {
            if cell.is_empty() {
                return Err(Fault::malformed(format!("column {} is empty", column + 1)));
            } else if labelled && column == indent {
                self.check_label(cell)?;
            } else {
                let is_kept = self
                    .share
                    .slot(column - indent - usize::from(labelled))
                    .is_some();
                self.push_cell(cell, is_kept)?;
                self.decimal_mark.observe(cell, line)?;
            }
        }
        Ok(())
    }

    fn misfit(&self, row: &[u8]) -> Fault {
        let Dialect {
            separator,
            indent,
            width,
            ..
        } = self.dialect;
        let first_line = self.first_line;
        if separator.indent(row) < indent {
            let cause = format!(
                "column {} is filled here, but empty on line {first_line}",
                separator.indent(row) + 1
            );
            return Fault::malformed(cause);
        }
        let (row, found) = (
            quote(trim(row)),
            counted(separator.width(row), "cell", "cells"),
        );
        Fault::malformed(format!(
            "{row} has {found}, but line {first_line} has {width}"
        ))
    }

    fn weigh_commas(&mut self, row: &[u8], line: u64) {
        self.dialect.comma_is_unproven = self.dialect.comma_is_unproven && could_be_one_number(row);
        if !self.dialect.comma_is_unproven {
            self.comma_doubt = None;
        } else if self.comma_doubt.is_none() && row.contains(&b',') {
            let cause = format!(
                "{} may be two numbers or one with a decimal comma; add a first line that names \
                 the columns, such as \"a,b\" or \"b\"",
                quote(trim(row))
            );
            self.comma_doubt = Some(Fault::new(cause).at_line(line));
        }
    }

    /// Labels are dropped only if they count the rows, and so cannot be data.
    fn check_label(&mut self, cell: &[u8]) -> Result<(), Fault> {
        let label = number::whole(cell);
        let expected = self.last_label.map_or(0..=1, |last| last + 1..=last + 1);
        self.last_label = label.filter(|label| expected.contains(label));
        if self.last_label.is_none() {
            let cause = format!(
                "{} is in a column with no name, and is not the row's number; \
                 name the column or remove it",
                quote(cell)
            );
            return Err(Fault::new(cause));
        }
        Ok(())
    }

    fn push_cell(&mut self, cell: &[u8], is_kept: bool) -> Result<(), Fault> {
        let mark = mark_in(cell).unwrap_or(b'.');
        if let Some(value) = number::real(cell, mark).filter(|value| value.is_finite()) {
            if is_kept {
                self.values.push_real(value)
            } else {
                Ok(())
            }
        } else if let Some(value) = number::complex(cell, mark).filter(|value| value.is_finite()) {
            self.values.push_complex(is_kept.then_some(value))
        } else {
            Err(number::refusal(cell, mark))
        }
    }

    fn finish(self) -> Result<Input, Fault> {
        if let Some(doubt) = self.comma_doubt {
            return Err(doubt);
        }
        self.decimal_mark.finish()?;
        let matrix = match self.values {
            Values::Real(values) => Matrix::Real(into_rows(values, self.rows)),
            Values::Complex(values) => Matrix::Complex(into_rows(values, self.rows)),
        };
        Ok(Input {
            is_vector: self.share.columns == 1,
            share: self.share,
            matrix,
        })
    }
}

/// The numbers so far, which are real until the first that is not.
enum Values {
    Real(Vec<f64>),
    Complex(Vec<Complex64>),
}

impl Values {
    fn push_real(&mut self, value: f64) -> Result<(), Fault> {
        match self {
            Self::Real(values) => push(values, value),
            Self::Complex(values) => push(values, value.into()),
        }
    }

    /// Even one that is not kept makes the matrix complex.
    fn push_complex(&mut self, value: Option<Complex64>) -> Result<(), Fault> {
        match self {
            Self::Complex(values) => value.map_or(Ok(()), |value| push(values, value)),
            Self::Real(reals) => {
                let mut values = Vec::new();
                reals
                    .iter()
                    .map(Complex64::from)
                    .chain(value)
                    .try_for_each(|z| push(&mut values, z))?;
                *self = Self::Complex(values);
                Ok(())
            }
        }
    }
}

fn push<T>(values: &mut Vec<T>, value: T) -> Result<(), Fault> {
    memory::reserve(values, 1)?;
    values.push(value);
    Ok(())
}

fn into_rows<T>(mut values: Vec<T>, rows: usize) -> Array2<T> {
    values.shrink_to_fit();
    Array2::from_shape_vec((rows, values.len() / rows), values).expect("all rows have one width")
}
