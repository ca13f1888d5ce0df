//! Sets of lanes.

use std::ops::Range;

use anabranch_kernel::launch::MAX_GROUP_SIZE;

/// The lanes that one round of an inner loop computes, and that one word of a mask holds.
pub const CHUNK: usize = 32;
/// A block has room for the largest group.
pub const MAX_LANES: usize = MAX_GROUP_SIZE as usize;

#[derive(Clone, Default)]
pub struct Mask {
    /// A bit for each lane.
    pub words: [u32; MAX_LANES / CHUNK],
    /// A bit for each chunk that has a lane.
    pub chunks: u32,
}

impl Mask {
    /// Makes it the first `count` lanes.
    pub fn reset(&mut self, count: usize) {
        let last = (count - 1) / CHUNK;
        for (chunk, word) in self.words.iter_mut().enumerate() {
            *word = if chunk < last { u32::MAX } else { 0 };
        }
        self.words[last] = u32::MAX >> ((last + 1) * CHUNK - count);
        self.chunks = u32::MAX >> (31 - last);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.chunks == 0
    }

    /// Moves the lanes of `other` here.
    #[inline]
    pub fn take_from(&mut self, other: &mut Self) {
        for chunk in bits(other.chunks) {
            self.words[chunk] |= std::mem::take(&mut other.words[chunk]);
        }
        self.chunks |= std::mem::take(&mut other.chunks);
    }

    /// Word by word, since a wider read of words that have just been written would stall.
    #[inline]
    pub fn swap(&mut self, other: &mut Self) {
        for chunk in bits(self.chunks | other.chunks) {
            std::mem::swap(&mut self.words[chunk], &mut other.words[chunk]);
        }
        std::mem::swap(&mut self.chunks, &mut other.chunks);
    }

    /// Moves the lanes that `pick` gives for each chunk to `other`.
    #[inline(always)]
    pub fn give(&mut self, other: &mut Self, pick: impl Fn(usize) -> u32) {
        for chunk in bits(self.chunks) {
            let picked = self.words[chunk] & pick(chunk);
            if picked != 0 {
                self.words[chunk] ^= picked;
                self.chunks ^= u32::from(self.words[chunk] == 0) << chunk;
                other.words[chunk] |= picked;
                other.chunks |= 1 << chunk;
            }
        }
    }

    /// From the start of its first chunk to the end of its last.
    #[inline]
    pub fn reach(&self) -> Range<usize> {
        let chunks = span(self.chunks);
        chunks.start * CHUNK..chunks.end * CHUNK
    }

    /// Whether it has all of `lanes`.
    pub fn covers(&self, lanes: Range<usize>) -> bool {
        let (mut pieces, first) = (pieces(lanes.clone()), lanes.start.div_ceil(CHUNK));
        let middle = self.words.get(first..lanes.end / CHUNK).unwrap_or_default();
        let has = |(chunk, bits): (usize, u32)| self.words[chunk] & bits == bits;
        pieces.next().is_none_or(has)
            && pieces.next_back().is_none_or(has)
            && middle.iter().fold(u32::MAX, |all, word| all & word) == u32::MAX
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
        for (chunk, wanted) in pieces(lanes) {
            bits(self.words[chunk] & wanted).for_each(|lane| visit(chunk * CHUNK + lane));
        }
    }
}

/// The positions of the bits that are set.
#[inline(always)]
pub fn bits(mut word: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(lowest)
    })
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
