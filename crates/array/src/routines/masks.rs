//! Reading and writing through a mask. The mask and the array that it is for are in row-major order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anabranch_base::ElementType;

use super::{Raw, Routine, by_size};
use crate::Result;
use crate::op::Fold;
use crate::run::folds::{folder, widely};
use crate::run::reduce::{BLOCK, with_scratch};
use crate::run::workers::Workers;

/// The truths of a mask are counted for each stretch of this many.
const STRETCH: usize = 1 << 14;

/// For each stretch of a mask and for its end, the number of truths before.
#[derive(Clone)]
pub struct Counts(Arc<[usize]>);

impl Counts {
    pub fn of(mask: &[u8], workers: &Workers) -> Self {
        let counts = Vec::from_iter(mask.chunks(STRETCH).map(|_| AtomicUsize::new(0)));
        workers.share(counts.len(), mask.len() / 32, &|at| {
            let runs = mask[stretch(at, mask)].chunks(128);
            let count = |run: &[u8]| run.iter().map(|&byte| u8::from(byte != 0)).sum::<u8>();
            counts[at].store(
                widely(
                    #[inline(always)]
                    || runs.map(count).map(usize::from).sum(),
                ),
                Relaxed,
            );
        });
        let totals = counts.into_iter().scan(0, |total, count| {
            *total += count.into_inner();
            Some(*total)
        });
        Self([0].into_iter().chain(totals).collect())
    }

    pub fn total(&self) -> usize {
        self.0[self.0.len() - 1]
    }

    /// Calls `visit` with the position of each run of truths in `mask`, the number of its first, and its
    /// length, which is 1 or 64.
    #[inline]
    fn share(
        &self,
        mask: &[u8],
        workers: &Workers,
        visit: impl Fn(usize, usize, usize) + Sync + Copy,
    ) {
        workers.share(
            self.0.len() - 1,
            mask.len() / 16 + self.total() / 2,
            &move |at| {
                let (range, mut number, end) = (stretch(at, mask), self.0[at], self.0[at + 1]);
                let visit = visit;
                for first in range.step_by(64) {
                    let mut bits = bits_at(mask, first);
                    // Another library's thread could have changed the mask since it was counted.
                    if bits.count_ones() as usize > end - number {
                        return;
                    } else if bits == u64::MAX {
                        visit(first, number, 64);
                        (bits, number) = (0, number + 64);
                    }
                    while bits != 0 {
                        visit(first + bits.trailing_zeros() as usize, number, 1);
                        (bits, number) = (bits & (bits - 1), number + 1);
                    }
                }
            },
        );
    }
}

fn stretch(at: usize, mask: &[u8]) -> Range<usize> {
    at * STRETCH..mask.len().min((at + 1) * STRETCH)
}

/// The positions of a mask's truths. It takes 64 at a time as bits, so no branch depends on one.
struct Truths<'a> {
    mask: &'a [u8],
    /// Where the next 64 start.
    next: usize,
    bits: u64,
}

impl<'a> Truths<'a> {
    fn new(mask: &'a [u8], next: usize) -> Self {
        Self {
            mask,
            next,
            bits: 0,
        }
    }
}

impl Iterator for Truths<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            self.bits = (self.next < self.mask.len()).then(|| bits_at(self.mask, self.next))?;
            self.next += 64;
        }
        let position = self.next - 64 + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(position)
    }
}

/// Up to 64 truths from `first` on.
#[inline]
fn bits_at(mask: &[u8], first: usize) -> u64 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let Some(run) = mask[first..].first_chunk::<64>() else {
        return (mask[first..].iter().rev())
            .fold(0, |bits, &byte| bits << 1 | u64::from(byte != 0));
    };
    let words = run
        .as_chunks::<8>()
        .0
        .iter()
        .map(|&bytes| u64::from_le_bytes(bytes));
    if words.clone().fold(0, |any, word| any | word) == 0 {
        return 0;
    }
    // The top bit of each byte comes to say whether it is not zero, and the product gathers those eight.
    let gather = |word: u64| {
        ((((word & LOW) + LOW) | word) & !LOW).wrapping_mul(0x0002_0408_1020_4081) >> 56
    };
    words.rev().fold(0, |bits, word| bits << 8 | gather(word))
}

/// `target = array[mask]`.
pub struct Compress(pub Counts);

impl Routine for Compress {
    fn name(&self) -> &str {
        "read through a mask"
    }

    unsafe fn run(&self, arrays: &[Raw], workers: &Workers) -> Result {
        let &[target, array, mask] = arrays else {
            unreachable!()
        };
        // SAFETY: it is a mask.
        let mask = unsafe { mask.slice() };
        by_size!(
            target.layout.element.size(),
            W,
            self.0.share(mask, workers, move |position, number, count| {
                // SAFETY: the positions are in the array, and the numbers in the target.
                unsafe {
                    (array.first::<W>().add(position))
                        .copy_to_nonoverlapping(target.first::<W>().add(number), count)
                }
            })
        );
        Ok(())
    }
}

/// `target[mask] = values`, which have one axis.
pub struct Expand(pub Counts);

impl Routine for Expand {
    fn name(&self) -> &str {
        "write through a mask"
    }

    unsafe fn run(&self, arrays: &[Raw], workers: &Workers) -> Result {
        let &[target, values, mask] = arrays else {
            unreachable!()
        };
        let stride = values.layout.strides[0];
        // SAFETY: it is a mask.
        let mask = unsafe { mask.slice() };
        by_size!(
            target.layout.element.size(),
            W,
            self.0.share(mask, workers, move |position, number, count| {
                // SAFETY: the positions are in the target, and the numbers in the values.
                (0..count).for_each(|at| unsafe {
                    *target.first::<W>().add(position + at) = *values
                        .first::<W>()
                        .byte_offset((number + at) as isize * stride);
                })
            })
        );
        Ok(())
    }
}

/// The first stage of a reduction of `array[mask]`, which is compressed a block at a time.
pub struct FoldMasked(pub Counts, pub Fold);

impl Routine for FoldMasked {
    fn name(&self) -> &str {
        "reduction through a mask"
    }

    unsafe fn run(&self, arrays: &[Raw], workers: &Workers) -> Result {
        const MOST_PIECES: usize = 64;
        let (&[target, array, mask], Self(counts, fold)) = (arrays, self) else {
            unreachable!()
        };
        let (element, blocks): (ElementType, _) = (target.layout.element, target.layout.size());
        let (pieces, folder) = (blocks.min(MOST_PIECES), folder(*fold, element));
        workers.share(pieces, mask.layout.size() / 16 + counts.total(), &|piece| {
            let blocks = piece * blocks / pieces..(piece + 1) * blocks / pieces;
            let at = counts
                .0
                .partition_point(|&before| before <= blocks.start * BLOCK)
                - 1;
            // SAFETY: it is a mask.
            let positions = Truths::new(unsafe { mask.slice() }, at * STRETCH);
            let mut positions = positions.skip(blocks.start * BLOCK - counts.0[at]);
            // SAFETY: a block fits the scratch, a position is in the array, and the target has each block.
            with_scratch(|scratch| unsafe {
                for block in blocks {
                    let count = BLOCK.min(counts.total() - block * BLOCK);
                    by_size!(
                        element.size(),
                        W,
                        for (number, position) in (0..count).zip(&mut positions) {
                            *scratch.cast::<W>().add(number) = *array.first::<W>().add(position);
                        }
                    );
                    folder.rows(
                        scratch,
                        1,
                        count,
                        target.first::<u8>().add(block * element.size()),
                    );
                }
            });
        });
        Ok(())
    }
}
