//! Runs a launch whose temporaries exist for one tile of its items at a time.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;

use smallvec::SmallVec;

use super::launch::{Bindings, Launch, SCRATCH};
use crate::layout::Layout;

/// A tile is at least this many times as long as what is computed twice at its edges.
const LEAST_REACHES: usize = 8;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[allow(dead_code, reason = "kernels use it")] [u8; 64]);

thread_local!(static BUFFER: RefCell<Vec<CacheLine>> = const { RefCell::new(Vec::new()) });

/// A launch that fills a temporary of another, its *reader*.
pub struct Prelude {
    pub launch: Launch,
    /// The bytes of the temporary that index 0 of the reader's first axis reads, and how they move on.
    reach: Range<usize>,
    stride: usize,
    /// The bytes that each index of its own first axis fills.
    unit: usize,
    /// The fewest of the reader's indices that make a tile, and the usual number.
    pub fewest: usize,
    usual: usize,
}

impl Prelude {
    /// The reader's next. It reads the temporary with one positive stride along its first axis.
    pub fn new(launch: Launch, reader: &Launch, tile_bytes: usize) -> Self {
        let home = SCRATCH + reader.preludes.len() as u32;
        let reads = || reader.arrays.iter().filter(|it| it.home == home);
        let spans = reads().map(|it| {
            let (shape, strides) = (reader.shape.clone(), it.strides.clone());
            Layout {
                element: it.element,
                offset: it.offset,
                shape,
                strides,
            }
            .cut(0, 0..1)
            .span()
        });
        let reach = spans
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .expect("it is read");
        let stride = reads()
            .map(|it| it.strides[0] as usize)
            .max()
            .expect("likewise");
        let result = launch.arrays.last().expect("it stores");
        let unit = (result.strides[0] as usize).max(result.element.size());
        let fewest = (LEAST_REACHES * reach.len().max(unit)).div_ceil(stride);
        Self {
            unit,
            launch,
            reach: reach.start as usize..reach.end as usize,
            stride,
            fewest,
            usual: fewest.max(tile_bytes / 8 / stride),
        }
    }

    /// Those of its own first axis that these of the reader's need.
    fn indices(&self, read: &Range<usize>) -> Range<usize> {
        let end = self.reach.end + (read.end - 1) * self.stride;
        (self.reach.start + read.start * self.stride) / self.unit..end.div_ceil(self.unit)
    }

    /// The same for the reader's first `grain` indices, and how far they move on with each further `grain`,
    /// if that is always alike.
    pub fn rows(&self, grain: usize) -> Option<(Range<usize>, usize)> {
        (grain * self.stride)
            .is_multiple_of(self.unit)
            .then(|| (self.indices(&(0..grain)), grain * self.stride / self.unit))
    }
}

impl Launch {
    /// # Safety
    ///
    /// As for [`Self::run_rows`].
    pub(super) unsafe fn run_with_preludes(&self, bindings: Bindings, indices: Range<usize>) {
        let usual = self.preludes.iter().map(|it| it.usual).max().unwrap_or(1);
        let length = indices.len().div_ceil((indices.len() / usual).max(1));
        BUFFER.with_borrow_mut(|buffer| {
            for start in indices.clone().step_by(length) {
                let tile = start..indices.end.min(start + length);
                let lines = |it: &Prelude| {
                    (it.indices(&tile).len() * it.unit).div_ceil(size_of::<CacheLine>())
                };
                buffer.resize(
                    buffer.len().max(self.preludes.iter().map(lines).sum()),
                    CacheLine([0; _]),
                );
                let (mut next, mut scratch) = (buffer.as_mut_ptr(), SmallVec::<[usize; 4]>::new());
                for prelude in &self.preludes {
                    let own = prelude.indices(&tile);
                    scratch.push(
                        next.expose_provenance()
                            .wrapping_sub(own.start * prelude.unit),
                    );
                    next = next.wrapping_add(lines(prelude));
                    // SAFETY: the buffer has room for these indices, and the caller vouches for the rest.
                    unsafe { prelude.launch.run_slab(bindings, own, &scratch) };
                }
                // SAFETY: the preludes have filled all that the tile reads.
                unsafe { self.run_slab(bindings, tile, &scratch) };
            }
        });
    }
}
