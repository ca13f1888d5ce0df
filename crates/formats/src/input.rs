//! Recognising a file's format and reading it.

use std::path::Path;

use ndarray::Order;
use num_complex::Complex64;

use crate::error::{Error, Fault};
use crate::matrix::{Matrix, require_entries};
use crate::source::Source;
use crate::stripes::{Share, Stripes};
use crate::text::{self, Lines};
use crate::{market, memory, npy, table};

/// Reads a Matrix Market, `.npy` or table file, gzipped or not. A vector becomes one column.
///
/// # Errors
///
/// If the file cannot be read, is malformed or ambiguous, holds no entries, holds NaN or infinity,
/// or does not fit in memory.
pub fn read_matrix(path: impl AsRef<Path>) -> Result<Matrix, Error> {
    Input::read(path).map(Input::into_matrix)
}

/// A matrix that was read, and whether its file held it as a vector.
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) matrix: Matrix,
    pub(crate) share: Share,
    pub(crate) is_vector: bool,
}

impl Input {
    /// Reads a file.
    ///
    /// # Errors
    ///
    /// As for [`read_matrix`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read_stripes(path, Stripes::ALL)
    }

    /// Reads a file, but keeps only one reader's columns, side by side. There may be none.
    ///
    /// # Errors
    ///
    /// As for [`read_matrix`].
    pub fn read_stripes(path: impl AsRef<Path>, stripes: Stripes<'_>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut source = Source::open(path).map_err(|fault| fault.in_file(path))?;
        let input = match source.start().starts_with(npy::MAGIC) {
            true => npy::read(&mut source, stripes),
            false => read_text(&mut source, path, stripes),
        };
        input.map_err(|fault| source.root_cause(fault).in_file(path))
    }

    /// Whether the file had one dimension: a 1-D `.npy` array, a Matrix Market `vector` or a table
    /// of one column. Pass it to [`Output::vector`](crate::Output::vector) to answer in kind.
    pub fn is_vector(&self) -> bool {
        self.is_vector
    }

    /// The numbers of rows and of columns in the file.
    pub fn dim(&self) -> (usize, usize) {
        (self.matrix.dim().0, self.share.columns)
    }

    /// The matrix, in which a vector is one column.
    pub fn into_matrix(self) -> Matrix {
        self.matrix
    }

    pub(crate) fn zeros(
        (rows, columns): (usize, usize),
        order: Order,
        is_complex: bool,
        stripes: Stripes<'_>,
    ) -> Result<Self, Fault> {
        require_entries((rows, columns))?;
        let share = stripes.of(columns);
        Ok(Self {
            matrix: memory::zeros((rows, share.len()), order, is_complex)?,
            share,
            is_vector: false,
        })
    }

    /// Here and in `set`, the column is the file's, which this reader may not keep.
    pub(crate) fn entry(&self, row: usize, column: usize) -> Option<Complex64> {
        Some(self.matrix.entry(row, self.share.slot(column)?))
    }

    #[inline]
    pub(crate) fn set(&mut self, row: usize, column: usize, value: Complex64) {
        if let Some(slot) = self.share.slot(column) {
            self.matrix.set(row, slot, value);
        }
    }
}

fn read_text(source: &mut Source, path: &Path, stripes: Stripes<'_>) -> Result<Input, Fault> {
    let mut lines = Lines::new(source)?;
    while lines.advance()? {
        if market::resembles_banner(lines.text()) {
            return market::read(&mut lines, stripes);
        }
        if !text::is_blank_or_comment(lines.text()) {
            // Entries without their banner would pass for a table of three columns.
            return match is_named_as_market(path) {
                true => market::read(&mut lines, stripes),
                false => table::read(&mut lines, stripes),
            };
        }
    }
    Err(Fault::malformed(match lines.number() {
        0 => "the file is empty",
        _ => "the file holds only comments and blank lines",
    }))
}

fn is_named_as_market(path: &Path) -> bool {
    let name = path.to_string_lossy().to_ascii_lowercase();
    let name = name.trim_end_matches(".gz");
    name.ends_with(".mtx") || name.ends_with(".mm")
}
