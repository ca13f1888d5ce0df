//! Sets of lanes.

use std::ops::Range;

use anabranch_kernel::launch::MAX_GROUP_SIZE;

/// The lanes that one round of an inner loop computes, and that one word of a mask holds.
pub const CHUNK: usize = 32;
/// A block has room for the largest group.
pub const MAX_LANES: usize = MAX_GROUP_SIZE as usize;

#[derive(Clone, Default, PartialEq)]
pub struct Mask {
    /// A bit for each lane.
    pub words: [u32; MAX_LANES / CHUNK],
    /// From the first chunk that has a lane to the last.
    pub chunks: Range<usize>,
}

impl Mask {
    /// The first `count` lanes.
    pub fn first(count: usize) -> Self {
        let mut words = [0; _];
        for (chunk, bits) in pieces(0..count) {
            words[chunk] = bits;
        }
        let chunks = 0..count.div_ceil(CHUNK);
        Self { words, chunks }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Moves the lanes of `other` here.
    #[inline]
    pub fn take_from(&mut self, other: &mut Self) {
        for chunk in other.chunks.clone() {
            self.words[chunk] |= std::mem::take(&mut other.words[chunk]);
        }
        self.extend_over(std::mem::take(&mut other.chunks));
    }

    /// Moves the lanes that `pick` gives for each chunk to `other`.
    #[inline(always)]
    pub fn give(&mut self, other: &mut Self, pick: impl Fn(usize) -> u32) {
        let (mut kept, mut given) = (0_u32, 0_u32);
        for chunk in self.chunks.clone() {
            let picked = self.words[chunk] & pick(chunk);
            self.words[chunk] ^= picked;
            other.words[chunk] |= picked;
            kept |= u32::from(self.words[chunk] != 0) << chunk;
            given |= u32::from(picked != 0) << chunk;
        }
        self.chunks = span(kept);
        other.extend_over(span(given));
    }

    #[inline]
    fn extend_over(&mut self, more: Range<usize>) {
        if self.is_empty() {
            self.chunks = more;
        } else if !more.is_empty() {
            self.chunks = self.chunks.start.min(more.start)..self.chunks.end.max(more.end);
        }
    }

    /// All the lanes of its chunks.
    #[inline]
    pub fn reach(&self) -> Range<usize> {
        self.chunks.start * CHUNK..self.chunks.end * CHUNK
    }

    /// Whether it has all of `lanes`.
    pub fn covers(&self, lanes: Range<usize>) -> bool {
        pieces(lanes).all(|(chunk, bits)| self.words[chunk] & bits == bits)
    }

    /// From the first of `lanes` that it has to the last.
    pub fn span_in(&self, lanes: Range<usize>) -> Option<Range<usize>> {
        let spans = pieces(lanes).map(|(chunk, bits)| (chunk, span(self.words[chunk] & bits)));
        let mut spans = (spans.filter(|(_, span)| !span.is_empty()))
            .map(|(chunk, span)| chunk * CHUNK + span.start..chunk * CHUNK + span.end);
        let first = spans.next()?;
        Some(first.start..spans.next_back().map_or(first.end, |last| last.end))
    }

    /// Calls `visit` on those of `lanes` that it has, in order.
    #[inline(always)]
    pub fn for_each_in(&self, lanes: Range<usize>, mut visit: impl FnMut(usize)) {
        for (chunk, bits) in pieces(lanes) {
            let mut left = self.words[chunk] & bits;
            while left != 0 {
                visit(chunk * CHUNK + left.trailing_zeros() as usize);
                left &= left - 1;
            }
        }
    }
}

/// From the lowest bit that is set to the highest.
#[inline(always)]
fn span(bits: u32) -> Range<usize> {
    bits.trailing_zeros() as usize % CHUNK..CHUNK - bits.leading_zeros() as usize
}

/// Each chunk that has some of `lanes`, which is not empty, and their bits.
#[inline(always)]
fn pieces(lanes: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, u32)> {
    (lanes.start / CHUNK..lanes.end.div_ceil(CHUNK)).map(move |chunk| {
        let before = lanes.start.saturating_sub(chunk * CHUNK);
        let after = ((chunk + 1) * CHUNK).saturating_sub(lanes.end);
        (chunk, (u32::MAX << before) & (u32::MAX >> after))
    })
}
