//! Tables whose columns have names, and may hold text.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::cells::{Separator, is_empty_row};
use super::grouping::{proven_mark, without_groups};
use crate::error::{Error, Fault, counted, quote};
use crate::memory;
use crate::source::Source;
use crate::text::{Lines, is_blank_or_comment, number, trim};

/// How far down the line of names may be.
const MOST_TITLE_LINES: u64 = 100;
/// Up to the last that is filled.
const MOST_COLUMNS: usize = 1024;
const LONGEST_ROW: usize = 1 << 20;
const SEPARATORS: [Separator; 5] = [
    Separator::TAB,
    Separator::SEMICOLON,
    Separator::COMMA,
    Separator::BAR,
    Separator::Blanks,
];

/// A CSV file or the like, however a spreadsheet saved it.
#[derive(Debug)]
pub struct Records {
    path: PathBuf,
    /// The decimal mark that the separator suggests.
    customary_mark: u8,
    names: Vec<String>,
    rows: Vec<Row>,
    /// Where each cell starts in `text`, and then where the last ends.
    starts: Vec<usize>,
    text: Vec<u8>,
}

/// It may end before the names do.
#[derive(Debug)]
struct Row {
    line: u64,
    first_cell: usize,
}

impl Records {
    /// Reads the table under the first line that has a name that `is_landmark`. A first column
    /// without a name holds row labels, and is left out.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, has no such line, names a column twice, or has a cell under no
    /// name. `landmark` describes what was looked for.
    pub fn read(
        path: impl AsRef<Path>,
        landmark: &str,
        is_landmark: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut source = Source::open(path).map_err(|fault| fault.in_file(path))?;
        let records = Lines::new(&mut source).and_then(|mut lines| {
            let (separator, names) = find_names(&mut lines, landmark, &is_landmark)?;
            Self::read_rows(path, &mut lines, separator, &names)
        });
        records.map_err(|fault| source.root_cause(fault).in_file(path))
    }

    fn read_rows(
        path: &Path,
        lines: &mut Lines,
        separator: Separator,
        header: &[String],
    ) -> Result<Self, Fault> {
        let is_named = |name: &str| !name.is_empty() && name != "Unnamed: 0";
        let names = header.iter().filter(|name| is_named(name));
        let mut records = Self {
            path: path.to_owned(),
            customary_mark: separator.customary_mark(),
            names: names.cloned().collect(),
            rows: Vec::new(),
            starts: vec![0],
            text: Vec::new(),
        };
        let mut sorted: Vec<_> = records
            .names
            .iter()
            .map(|name| name.to_lowercase())
            .collect();
        sorted.sort();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            let cause = format!("two columns are called {}", quote(pair[0].as_bytes()));
            return Err(Fault::malformed(cause).at_line(lines.number()));
        }
        let first_named = header.iter().take_while(|name| !is_named(name)).count();
        while lines.advance()? {
            let line = lines.number();
            let is_comment = is_blank_or_comment(lines.text())
                && separator.width(lines.untrimmed()) < records.names.len();
            if is_comment || is_empty_row(lines.text()) {
                continue;
            }
            let whole = whole_row(lines)?;
            let row = cells(&whole, separator);
            // Files that were joined repeat their names.
            if row == header {
                continue;
            }
            memory::reserve(&mut records.rows, 1)?;
            let first_cell = records.starts.len() - 1;
            records.rows.push(Row { line, first_cell });
            for (column, cell) in row.iter().enumerate() {
                if header.get(column).is_some_and(|name| is_named(name)) {
                    records.push_cell(cell)?;
                } else if !cell.is_empty() && column >= first_named {
                    let (cell, column) = (quote(cell.as_bytes()), column + 1);
                    let names = counted(records.names.len(), "name", "names");
                    let cause = format!("{cell} is in column {column}, under none of the {names}");
                    return Err(Fault::malformed(cause).at_line(line));
                }
            }
        }
        Ok(records)
    }

    fn push_cell(&mut self, cell: &str) -> Result<(), Fault> {
        memory::reserve(&mut self.text, cell.len())?;
        memory::reserve(&mut self.starts, 1)?;
        self.text.extend_from_slice(cell.as_bytes());
        self.starts.push(self.text.len());
        Ok(())
    }

    fn cell(&self, row: usize, column: usize) -> &str {
        let end = (self.rows.get(row + 1)).map_or(self.starts.len() - 1, |next| next.first_cell);
        match self.starts[self.rows[row].first_cell..=end].get(column..column + 2) {
            Some(&[start, end]) => str::from_utf8(&self.text[start..end]).expect("it was a `str`"),
            _ => "",
        }
    }

    /// The columns' names, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// How many rows there are under the names.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// A column's cells, without their quotes and surrounding spaces.
    pub fn texts(&self, column: usize) -> impl Iterator<Item = &str> {
        (0..self.rows()).map(move |row| self.cell(row, column))
    }

    /// Whether at least half of a column's filled cells are numbers. Then the others are
    /// mistakes, not text.
    pub fn is_numeric(&self, column: usize) -> bool {
        let filled = || self.texts(column).filter(|cell| !cell.is_empty());
        let is_number = |cell: &&str| {
            let ungrouped = |mark| number::real(&without_groups(cell, mark), mark);
            ungrouped(b'.').or_else(|| ungrouped(b',')).is_some()
        };
        2 * filled().filter(is_number).count() >= filled().count()
    }

    /// These columns as finite numbers. They share one decimal mark, and may group thousands.
    ///
    /// # Errors
    ///
    /// If a cell is no such number, or nothing tells a decimal mark from a thousands separator.
    pub fn numbers(&self, columns: &[usize]) -> Result<Vec<Vec<f64>>, Error> {
        let mut all = columns.iter().flat_map(|&column| self.texts(column));
        let proven = all.find_map(proven_mark);
        let mark = proven.unwrap_or(self.customary_mark);
        let number = |cell: &str| {
            let plain = without_groups(cell, mark);
            if cell.is_empty() {
                return Err(Fault::malformed("the cell is empty"));
            } else if proven.is_none() && plain.len() < cell.len() && cell.contains(['.', ',']) {
                let cell = quote(cell.as_bytes());
                let cause = format!("{cell} may have a decimal mark or a thousands separator");
                return Err(Fault::new(cause));
            } else if plain.contains(&if mark == b'.' { b',' } else { b'.' }) {
                let (cell, mark) = (quote(cell.as_bytes()), char::from(mark));
                let cause =
                    format!("{cell} is not a number with the table's decimal mark, {mark:?}");
                return Err(Fault::malformed(cause));
            }
            let value = number::real(&plain, mark).filter(|value| value.is_finite());
            value.ok_or_else(|| number::refusal(cell.as_bytes(), mark))
        };
        let read = |&column: &usize| {
            let cell = |(row, cell)| {
                number(cell).map_err(|fault: Fault| {
                    let cause = format!("in {:?}, {fault}", self.names[column]);
                    self.error(Some(row), cause)
                })
            };
            self.texts(column).enumerate().map(cell).collect()
        };
        columns.iter().map(read).collect()
    }

    /// An error that names the file, and the line of `row`.
    pub fn error(&self, row: Option<usize>, cause: impl Display) -> Error {
        let fault = Fault::new(cause.to_string());
        match row {
            Some(row) => fault.at_line(self.rows[row].line).in_file(&self.path),
            None => fault.in_file(&self.path),
        }
    }
}

/// The separator is the one that sets a landmark apart.
fn find_names(
    lines: &mut Lines,
    landmark: &str,
    is_landmark: &dyn Fn(&str) -> bool,
) -> Result<(Separator, Vec<String>), Fault> {
    let mut declared = None;
    while lines.number() < MOST_TITLE_LINES && lines.advance()? {
        if let [b's', b'e', b'p', b'=', separator] = *lines.text() {
            declared = Some(Separator::Byte(separator));
        }
        // NumPy writes the names as a comment.
        let line = lines.untrimmed();
        require_short(line, lines.number())?;
        let line = line.strip_prefix(b"# ").unwrap_or(line);
        let has_other_marks = SEPARATORS[..4].iter().any(|s| s.width(line) > 2);
        for separator in declared.into_iter().chain(SEPARATORS) {
            let names = cells(line, separator);
            if names.iter().any(|name| is_landmark(name))
                && !(separator == Separator::Blanks && has_other_marks)
            {
                if names.len() > MOST_COLUMNS {
                    let cause = format!("there are over {MOST_COLUMNS} columns");
                    return Err(Fault::new(cause).at_line(lines.number()));
                }
                return Ok((separator, names.into_iter().map(Cow::into_owned).collect()));
            }
        }
    }
    Err(Fault::malformed(match lines.number() {
        0 => "the file is empty".to_owned(),
        _ => format!("no line names {landmark}"),
    }))
}

/// The current line, and those that a quoted cell runs on into.
fn whole_row(lines: &mut Lines) -> Result<Vec<u8>, Fault> {
    require_short(lines.untrimmed(), lines.number())?;
    let is_odd = |text: &[u8]| text.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
    let (mut row, first) = (lines.untrimmed().to_vec(), lines.number());
    let mut is_open = is_odd(&row);
    while is_open {
        if !lines.advance()? || row.len() + lines.untrimmed().len() > LONGEST_ROW {
            return Err(Fault::malformed("a quotation mark is never closed").at_line(first));
        }
        row.push(b' ');
        row.extend(lines.untrimmed());
        is_open ^= is_odd(lines.untrimmed());
    }
    Ok(row)
}

fn require_short(line: &[u8], number: u64) -> Result<(), Fault> {
    if line.len() > LONGEST_ROW {
        let cause = format!("the line is longer than {} MiB", LONGEST_ROW >> 20);
        return Err(Fault::new(cause).at_line(number));
    }
    Ok(())
}

/// Up to the last that is filled.
fn cells(line: &[u8], separator: Separator) -> Vec<Cow<'_, str>> {
    let mut cells = Vec::from_iter(separator.split(line).map(text_of));
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

fn text_of(cell: &[u8]) -> Cow<'_, str> {
    // What is not UTF-8 is most likely from Windows, whose letters are those of Latin-1.
    let decode = |bytes| match str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => encoding_rs::mem::decode_latin1(bytes),
    };
    match cell {
        // Excel keeps `="007"` as text.
        [b'"', inner @ .., b'"'] | [b'=', b'"', inner @ .., b'"'] => {
            decode(trim(inner)).replace("\"\"", "\"").into()
        }
        _ => decode(cell),
    }
}
