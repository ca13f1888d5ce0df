//! The part of the source that some weights use, and so all that has to be read.

use std::ops::Range;

use super::Block;

/// Some rows of one range of columns, or of two that meet at the seam. Its cells are numbered by
/// rows, through one range and then the other.
pub(crate) struct SourcePart {
    pub rows: Range<usize>,
    pub columns: Vec<Range<usize>>,
    source_columns: u32,
}

impl SourcePart {
    pub(super) fn around(blocks: &[Block], source_columns: usize) -> Self {
        let (mut is_used, mut first, mut last) = (vec![false; source_columns], u32::MAX, 0);
        for block in blocks {
            for &source in &block.sources {
                is_used[(source % source_columns as u32) as usize] = true;
                (first, last) = (first.min(source), last.max(source));
            }
        }
        let used = Vec::from_iter((0..source_columns).filter(|&column| is_used[column]));
        let widest_gap = used.windows(2).max_by_key(|pair| pair[1] - pair[0]);
        let columns = match (used.first().zip(used.last()), widest_gap) {
            (Some((&west, &east)), Some(&[a, b])) if b - a > source_columns / 4 + 1 => {
                vec![west..a + 1, b..east + 1]
            }
            (ends, _) => Vec::from_iter(ends.map(|(&west, &east)| west..east + 1)),
        };
        Self {
            rows: first.min(last) as usize / source_columns..last as usize / source_columns + 1,
            columns,
            source_columns: source_columns as u32,
        }
    }

    pub fn cells(&self) -> usize {
        self.rows.len() * self.columns.iter().map(Range::len).sum::<usize>()
    }

    /// From the source's numbers to the source part's.
    pub(super) fn renumber(&self, sources: &mut [u32]) {
        for source in sources {
            let row = (*source / self.source_columns) as usize - self.rows.start;
            let column = (*source % self.source_columns) as usize;
            let (before, range) = match &self.columns[..] {
                [first, second] if column >= second.start => {
                    (first.len() * self.rows.len(), second)
                }
                ranges => (0, &ranges[0]),
            };
            *source = (before + row * range.len() + column - range.start) as u32;
        }
    }
}
