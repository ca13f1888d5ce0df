//! Calls a kernel on a box of items, with the words that `formula::lower` has given it parameters for.
#![allow(unsafe_code)]

use anabranch_devices::tiered::Tiered;

use super::launch::{Access, COUNTED, Walk, distance};
use crate::formula::Kernel;

/// The columns of a strip.
const STRIP: usize = 32;

/// Runs `kernel` on a box of these `lengths`, given the address of the first item's element in each array. The
/// whole launch `repeats` the box so often.
///
/// # Safety
///
/// The arrays are as the kernel's formula says, and hold an element for each item. Nothing else uses
/// those that it writes, or writes those that it reads.
#[inline]
pub unsafe fn call<'a>(
    kernel: &Kernel,
    (lengths, walk): (&[usize], Walk),
    repeats: usize,
    arrays: impl Iterator<Item = (usize, &'a Access)> + Clone,
    numbers: impl Iterator<Item = [u64; 2]>,
) {
    let (formula, rank) = (&kernel.formula, lengths.len());
    // The box's axis for each dimension of the kernel, of which the lanes follow the first.
    let dimensions = if walk == Walk::Columns {
        [2, 1, 3]
    } else {
        [1, 2, 3]
    }
    .map(|back| rank.checked_sub(back));
    let mut items = dimensions.map(|axis| axis.map_or(1, |axis| lengths[axis]));
    // A kernel prefetches if its arrays are large, so they are given the length that the whole launch has.
    let ([x, y, _], first) = (
        items.map(|count| count as u64),
        (items[formula.axes - 1] * repeats) as u64,
    );

    let count = Tiered::GRID_WORDS
        + formula.arrays.len() * (2 + 2 * formula.axes)
        + 2 * formula.numbers.len();
    let (mut few, mut many, mut end) = ([0; 96], Vec::new(), Tiered::GRID_WORDS);
    let words = if count <= few.len() {
        &mut few[..]
    } else {
        many.resize(count, 0);
        &mut many[..]
    };
    let mut put = |more: &[u64]| {
        words[end..][..more.len()].copy_from_slice(more);
        end += more.len();
    };
    for (address, array) in arrays.clone() {
        let shift = if array.home == COUNTED {
            0
        } else {
            array.element.size().ilog2()
        };
        let [a, b, c] =
            dimensions.map(|axis| axis.map_or(0, |axis| (array.strides[axis] >> shift) as u64));
        match (array.home, formula.axes, address as u64) {
            (COUNTED, 1, offset) => put(&[offset, 0, a, 0]),
            (COUNTED, _, offset) => put(&[offset, 0, c, 0, b, 0, a, 0]),
            (_, 1, address) => put(&[address, first, a]),
            (_, _, address) => put(&[address, first, y, x, c, b, a]),
        }
    }
    numbers.for_each(|bits| put(&bits));

    let (code, outer) = (kernel.code(), rank.saturating_sub(3));
    if outer == 0 && walk != Walk::Strips {
        // SAFETY: the words follow the kernel's parameters, and the caller vouches for the rest.
        return unsafe { code.run(items, words) };
    }
    let (mut index, width) = (
        vec![0; rank],
        if walk == Walk::Strips {
            STRIP
        } else {
            lengths[rank - 1]
        },
    );
    loop {
        let mut word = Tiered::GRID_WORDS;
        for (address, array) in arrays.clone() {
            words[word] = address.wrapping_add_signed(distance(&index, &array.strides)) as u64;
            word += usize::from(array.home == COUNTED) + 1 + 2 * formula.axes;
        }
        if walk == Walk::Strips {
            items[0] = width.min(lengths[rank - 1] - index[rank - 1]);
        }
        // SAFETY: likewise.
        unsafe { code.run(items, words) };
        index[rank - 1] += width;
        if index[rank - 1] >= lengths[rank - 1] {
            let Some(axis) = (0..outer)
                .rev()
                .find(|&axis| index[axis] + 1 < lengths[axis])
            else {
                return;
            };
            index[axis] += 1;
            index[axis + 1..].fill(0);
        }
    }
}
