//! The product of two short vectors, which a loop over rows takes far too often to record.

use std::ops::{Add, Mul};

use super::Raw;
use crate::run::folds::widely;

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
    let size = size_of::<T>() as isize;
    match strides {
        _ if length < 32 => sum::<T, 4>(length, |at| term(at, strides)),
        [i, j] if [i, j] == [size; 2] => widely(
            #[inline(always)]
            || sum::<T, 16>(length, |at| term(at, [size_of::<T>() as isize; 2])),
        ),
        _ => sum::<T, 4>(length, |at| term(at, strides)),
    }
}

#[inline(always)]
fn sum<T: Copy + Default + Add<Output = T>, const LANES: usize>(
    length: usize,
    term: impl Fn(usize) -> T,
) -> T {
    let (mut lanes, whole) = ([T::default(); LANES], length - length % LANES);
    for first in (0..whole).step_by(LANES) {
        (0..LANES).for_each(|lane| lanes[lane] = lanes[lane] + term(first + lane));
    }
    lanes
        .into_iter()
        .chain((whole..length).map(term))
        .fold(T::default(), Add::add)
}
