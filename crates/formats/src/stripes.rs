//! Keeping only some columns of a file, so that several readers can share out a matrix.

use ndarray::Order;
use num_complex::Complex64;

use crate::error::Fault;
use crate::input::Input;
use crate::matrix::{Matrix, require_entries};
use crate::memory;

/// The columns are cut into stripes, which go to the readers in turn.
#[derive(Clone, Copy)]
pub struct Stripes<'a> {
    /// The columns in a stripe, given the number in the matrix.
    pub width: &'a dyn Fn(usize) -> usize,
    /// This reader's number.
    pub reader: usize,
    /// How many readers there are.
    pub readers: usize,
}

impl Stripes<'_> {
    pub(crate) const ALL: Self = Self {
        width: &|columns| columns,
        reader: 0,
        readers: 1,
    };

    pub(crate) fn of(self, columns: usize) -> Share {
        Share {
            width: (self.width)(columns).max(1),
            reader: self.reader,
            readers: self.readers.max(1),
            columns,
        }
    }
}

/// One reader's stripes of a matrix with a known number of columns.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    width: usize,
    reader: usize,
    readers: usize,
    pub(crate) columns: usize,
}

impl Share {
    /// Where a column is kept, if it is.
    #[inline]
    pub(crate) fn slot(self, column: usize) -> Option<usize> {
        if self.readers == 1 {
            return Some(column);
        }
        let (stripe, offset) = (column / self.width, column % self.width);
        (stripe % self.readers == self.reader).then(|| stripe / self.readers * self.width + offset)
    }

    pub(crate) fn len(self) -> usize {
        let (whole, rest) = (self.columns / self.width, self.columns % self.width);
        let own = whole / self.readers + usize::from(self.reader < whole % self.readers);
        own * self.width
            + if whole % self.readers == self.reader {
                rest
            } else {
                0
            }
    }
}

/// A reader's columns, addressed as the whole matrix is.
pub(crate) struct Kept {
    matrix: Matrix,
    share: Share,
}

impl Kept {
    pub(crate) fn zeros(
        (rows, columns): (usize, usize),
        order: Order,
        is_complex: bool,
        stripes: Stripes<'_>,
    ) -> Result<Self, Fault> {
        require_entries((rows, columns))?;
        let share = stripes.of(columns);
        let matrix = memory::zeros((rows, share.len()), order, is_complex)?;
        Ok(Self { matrix, share })
    }

    pub(crate) fn dim(&self) -> (usize, usize) {
        (self.matrix.dim().0, self.share.columns)
    }

    pub(crate) fn entry(&self, row: usize, column: usize) -> Option<Complex64> {
        Some(self.matrix.entry(row, self.share.slot(column)?))
    }

    #[inline]
    pub(crate) fn set(&mut self, row: usize, column: usize, value: Complex64) {
        if let Some(slot) = self.share.slot(column) {
            self.matrix.set(row, slot, value);
        }
    }

    pub(crate) fn into_input(self, is_vector: bool) -> Input {
        Input {
            matrix: self.matrix,
            columns: self.share.columns,
            is_vector,
        }
    }
}
