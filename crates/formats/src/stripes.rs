//! Keeping only some columns of a file, so that several readers can share out a matrix.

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
#[derive(Clone, Copy, Debug)]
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
