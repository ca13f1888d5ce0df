//! Reading and writing through arrays of indices.
//!
//! The *indexed* array has the axes that are indexed first. The *listed* one has one axis along the lists of
//! indices, and then the same other axes. The lists follow these two, and are integers of one shape, in any layout.

use std::mem::MaybeUninit;
use std::ops::Range;

use anabranch_base::ElementType;
use anabranch_base::strided::{Axis, StridedCopy};
use smallvec::SmallVec;

use super::{Raw, Routine, by_size};
use crate::Result;
use crate::layout::{Shape, collapse, short};
use crate::run::folds::widely;
use crate::run::launch::Access;
use crate::run::reduce::fetch;
use crate::run::workers::Workers;

/// Offsets are found for this many indices at a time.
const RUN: usize = 512;
/// What a miss of the cache costs, in additions.
const MISS: usize = 250;
const PIECE_BYTES: usize = 1 << 16;

/// Reads a list a run at a time.
struct List<'a> {
    raw: Raw<'a>,
    shape: Shape,
    access: Access,
}

impl<'a> List<'a> {
    fn new(raw: Raw<'a>) -> Self {
        let (mut shape, mut access) = (
            short(&raw.layout.shape),
            [Access::of(0, raw.layout.clone())],
        );
        collapse(&mut shape, &mut access, |access| &mut access.strides);
        let [access] = access;
        Self { raw, shape, access }
    }

    /// # Safety
    ///
    /// It holds integers, which are ready, and has these `entries`, which are a [`RUN`] at most.
    #[inline]
    unsafe fn read<'r>(&'r self, entries: Range<usize>, room: &'r mut [i64; RUN]) -> &'r [i64] {
        let (count, element, mut packed) = (
            entries.len(),
            self.access.element,
            MaybeUninit::<[i64; RUN]>::uninit(),
        );
        let scratch = if element.size() == 8 {
            room.as_mut_ptr()
        } else {
            packed.as_mut_ptr().cast()
        };
        // SAFETY: the caller promises it, and any run fits the scratch.
        unsafe {
            let first = fetch(
                self.raw.first(),
                &self.shape,
                &self.access,
                entries,
                scratch.cast(),
            );
            macro_rules! widen {
                ($($element:ident $ty:ty),*) => {
                    match element {
                        $(ElementType::$element => (0..count).for_each(|at| room[at] = first.cast::<$ty>().add(at).read().into()),)*
                        _ => return std::slice::from_raw_parts(first.cast(), count),
                    }
                };
            }
            widen!(I8 i8, I16 i16, I32 i32, U8 u8, U16 u16, U32 u32);
        }
        &room[..count]
    }
}

/// The first of `indices` that an axis of this `length` lacks. A negative one counts from the end.
///
/// # Safety
///
/// They are integers that are ready.
pub unsafe fn first_outside(indices: Raw, length: usize) -> Option<i64> {
    let is_outside = |index: i64| index.wrapping_add(length as i64) as u64 >= 2 * length as u64;
    let (list, total, mut room) = (List::new(indices), indices.layout.size(), [0; RUN]);
    (0..total).step_by(RUN).find_map(|start| {
        // SAFETY: the caller promises it.
        let run = unsafe { list.read(start..total.min(start + RUN), &mut room) };
        let any = widely(
            #[inline(always)]
            || run.iter().fold(false, |any, &it| any | is_outside(it)),
        );
        any.then(|| run.iter().copied().find(|&it| is_outside(it)))?
    })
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
    let (mut offsets, mut room) = ([0_isize; RUN], [0; RUN]);
    let lists: SmallVec<[_; 2]> = lists.iter().copied().map(List::new).collect();
    for start in entries.clone().step_by(RUN) {
        let offsets = &mut offsets[..RUN.min(entries.end - start)];
        offsets.fill(0);
        for (list, (length, stride)) in lists.iter().zip(indexed.layout.axes()) {
            // SAFETY: it is a list.
            let run = unsafe { list.read(start..start + offsets.len(), &mut room) };
            for (offset, &index) in offsets.iter_mut().zip(run) {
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

    fn cost(&self) -> usize {
        MISS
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

    fn cost(&self) -> usize {
        MISS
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
