//! Reading and writing through arrays of indices.
//!
//! The *indexed* array has the axes that are indexed first. The *listed* one has one axis along the lists of
//! indices, and then the same other axes. The lists follow these two, and are `int64` in row-major order.

use std::ops::Range;

use anabranch_base::strided::{Axis, StridedCopy};

use super::{Raw, Routine, by_size};
use crate::Result;
use crate::run::folds::widely;
use crate::run::workers::Workers;

/// Offsets are found for this many indices at a time.
const RUN: usize = 256;
const PIECE_BYTES: usize = 1 << 16;

/// The first of `indices` that an axis of this `length` lacks. A negative one counts from the end.
pub fn first_outside(indices: &[i64], length: usize) -> Option<i64> {
    let is_outside = |index: i64| index.wrapping_add(length as i64) as u64 >= 2 * length as u64;
    let any = widely(
        #[inline(always)]
        || indices.iter().fold(false, |any, &it| any | is_outside(it)),
    );
    any.then(|| indices.iter().copied().find(|&it| is_outside(it)))?
}

/// Copies some entries of the lists between the two arrays, in order.
///
/// # Safety
///
/// The arrays are as the module says, and the one that is copied to can be written.
unsafe fn transfer(
    indexed: Raw,
    listed: Raw,
    lists: &[Raw],
    entries: Range<usize>,
    is_gather: bool,
) {
    let (size, step) = (listed.layout.element.size(), listed.layout.strides[0]);
    let rest = (indexed.layout.axes().skip(lists.len())).zip(&listed.layout.strides[1..]);
    let copy = StridedCopy::new(
        size,
        rest.map(|((length, from), &to)| Axis { length, from, to }),
    );
    let copy = if is_gather { copy } else { copy.reversed() };
    let mut offsets = [0_isize; RUN];
    for start in entries.clone().step_by(RUN) {
        let offsets = &mut offsets[..RUN.min(entries.end - start)];
        offsets.fill(0);
        for (list, (length, stride)) in lists.iter().zip(indexed.layout.axes()) {
            // SAFETY: it is a list.
            let list = unsafe { list.slice::<i64>() };
            for (offset, &index) in offsets.iter_mut().zip(&list[start..]) {
                // They have been checked, but another library's thread could have changed them since.
                let index =
                    (index.wrapping_add(index >> 63 & length as i64) as usize).min(length - 1);
                *offset += index as isize * stride;
            }
        }
        let pairs = (start as isize..).zip(&*offsets).map(|(entry, &offset)| {
            let pair = [
                indexed.first::<u8>().wrapping_offset(offset),
                listed.first::<u8>().wrapping_offset(entry * step),
            ];
            if is_gather { pair } else { [pair[1], pair[0]] }
        });
        // SAFETY: each offset is that of an element, or of the first of some along the other axes.
        unsafe {
            match copy.axes().is_empty() && copy.run_bytes() == size {
                true => by_size!(
                    size,
                    W,
                    pairs.for_each(|[from, to]| *to.cast::<W>() = *from.cast::<W>())
                ),
                false => pairs.for_each(|[from, to]| copy.copy(from, to)),
            }
        }
    }
}

/// `listed = indexed[lists]`.
pub struct Gather;

impl Routine for Gather {
    fn name(&self) -> &str {
        "read through indices"
    }

    unsafe fn run(&self, arrays: &[Raw], workers: &Workers) -> Result {
        let [listed, indexed, lists @ ..] = arrays else {
            unreachable!()
        };
        let entries = listed.layout.shape[0];
        let pieces = listed.layout.bytes().div_ceil(PIECE_BYTES).min(entries);
        workers.share(pieces, 2 * entries + listed.layout.bytes() / 16, &|piece| {
            let [start, end] =
                [piece, piece + 1].map(|at| (at * entries.div_ceil(pieces)).min(entries));
            // SAFETY: the pieces write different entries.
            unsafe { transfer(*indexed, *listed, lists, start..end, true) }
        });
        Ok(())
    }
}

/// `indexed[lists] = listed`. It keeps to one thread, so that of repeated indices the last wins.
pub struct Scatter;

impl Routine for Scatter {
    fn name(&self) -> &str {
        "write through indices"
    }

    unsafe fn run(&self, arrays: &[Raw], _: &Workers) -> Result {
        let [indexed, listed, lists @ ..] = arrays else {
            unreachable!()
        };
        // SAFETY: the caller promises the same.
        unsafe { transfer(*indexed, *listed, lists, 0..listed.layout.shape[0], false) };
        Ok(())
    }
}
