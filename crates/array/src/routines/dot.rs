//! The product of two short vectors, which a loop over rows takes far too often to record.
//!
//! It has the bits that the sum of their element-wise product has.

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
