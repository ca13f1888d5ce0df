//! Products of short vectors and tiny matrices, which loops take far too often to record.
//!
//! That of two vectors has the bits that the sum of their element-wise product has.

use std::ops::{Add, Mul};

use super::Raw;
use crate::run::folds::{LANES, LEAST_IN_LANES, widely};
use crate::run::reduce::BLOCK;

/// The longest vectors that it takes.
pub const LONGEST: usize = 32 * BLOCK;

/// # Safety
///
/// Both have one axis of one length, and hold `T`s that nothing writes meanwhile.
#[inline]
pub unsafe fn dot<T: Copy + Default + Add<Output = T> + Mul<Output = T>>(a: Raw, b: Raw) -> T {
    let (length, strides) = (a.layout.shape[0], [a, b].map(|it| it.layout.strides[0]));
    // SAFETY: it is given only indices below the length.
    let term = |at: usize, [i, j]: [isize; 2]| unsafe {
        *a.first::<T>().byte_offset(at as isize * i) * *b.first::<T>().byte_offset(at as isize * j)
    };
    let block = |first: usize| {
        let count = BLOCK.min(length - first);
        match strides == [size_of::<T>() as isize; 2] && count >= LEAST_IN_LANES {
            true => widely(
                #[inline(always)]
                || sum(count, |at| term(first + at, [size_of::<T>() as isize; 2])),
            ),
            false => sum(count, |at| term(first + at, strides)),
        }
    };
    match length.div_ceil(BLOCK) {
        1 => block(0),
        blocks => sum(blocks, |at| block(at * BLOCK)),
    }
}

/// # Safety
///
/// They hold `T`s that nothing else uses. The first is in row-major order, and has the shape of the product
/// of the others, which have one or two axes.
pub unsafe fn product<T: Copy + Default + Add<Output = T> + Mul<Output = T>>(
    [target, a, b]: [Raw; 3],
) {
    let (mut left, mut right) = (a.layout.axes().rev(), b.layout.axes());
    let [(depth, across), (rows, row)] =
        [left.next(), left.next()].map(|axis| axis.unwrap_or((1, 0)));
    let [(_, down), (columns, column)] =
        [right.next(), right.next()].map(|axis| axis.unwrap_or((1, 0)));
    for (at, (i, j)) in (0..rows as isize)
        .flat_map(|i| (0..columns as isize).map(move |j| (i, j)))
        .enumerate()
    {
        // SAFETY: the indices are within the shapes.
        unsafe {
            let term = |k: isize| {
                *a.first::<T>().byte_offset(i * row + k * across)
                    * *b.first::<T>().byte_offset(k * down + j * column)
            };
            *target.first::<T>().add(at) =
                (0..depth as isize).map(term).fold(T::default(), Add::add);
        }
    }
}

/// By the tree of one block.
#[inline(always)]
fn sum<T: Copy + Default + Add<Output = T>>(count: usize, term: impl Fn(usize) -> T) -> T {
    if count < LEAST_IN_LANES {
        return (0..count).map(term).fold(T::default(), Add::add);
    }
    let (mut lanes, whole) = ([T::default(); LANES], count - count % LANES);
    for first in (0..whole).step_by(LANES) {
        (0..LANES).for_each(|lane| lanes[lane] = lanes[lane] + term(first + lane));
    }
    let mut lanes = std::hint::black_box(lanes);
    (lanes.iter_mut().zip(whole..count)).for_each(|(lane, at)| *lane = *lane + term(at));
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| lanes[lane] = lanes[lane] + lanes[lane + half]);
    }
    lanes[0]
}
