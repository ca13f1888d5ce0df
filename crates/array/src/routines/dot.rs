//! Products of short vectors and tiny matrices, which loops take far too often to record.
//!
//! That of two vectors has the bits that the sum of their element-wise product has.

use std::ops::{Add, Mul};
use std::slice::{from_raw_parts, from_raw_parts_mut};

use anabranch_base::ElementType;

use super::Raw;
use crate::run::folds::{LANES, LEAST_IN_LANES, widely};
use crate::run::reduce::BLOCK;

pub trait Term: Copy + Default + Add<Output = Self> + Mul<Output = Self> {}

impl<T: Copy + Default + Add<Output = T> + Mul<Output = T>> Term for T {}

/// The longest vectors that it takes.
pub const LONGEST: usize = 32 * BLOCK;

/// # Safety
///
/// Both have one axis of one length, and hold `T`s that nothing writes meanwhile.
#[inline]
pub unsafe fn dot<T: Term>(a: Raw, b: Raw) -> T {
    let (length, strides) = (a.layout.shape[0], [a, b].map(|it| it.layout.strides[0]));
    // SAFETY: it is given only indices below the length.
    let term = |at: usize| unsafe {
        *a.first::<T>().byte_offset(at as isize * strides[0])
            * *b.first::<T>().byte_offset(at as isize * strides[1])
    };
    let block = |first: usize| {
        let (count, mut total) = (BLOCK.min(length - first), T::default());
        if strides != [size_of::<T>() as isize; 2] || count < LEAST_IN_LANES {
            return sum(count, |at| term(first + at));
        }
        // SAFETY: these elements lie together.
        unsafe {
            rows_of(
                [a, b].map(|it| it.first::<T>().cast_const().add(first)),
                1,
                count,
                &mut total,
            )
        };
        total
    };
    match length.div_ceil(BLOCK) {
        1 => block(0),
        blocks => sum(blocks, |at| block(at * BLOCK)),
    }
}

/// The products of `count` pairs of rows of one block each, which lie together.
///
/// # Safety
///
/// The `factors` have that many numbers of `element`, which is `F32` or `F64`, and `to` has room for the results.
pub unsafe fn rows(
    element: ElementType,
    factors: [*const u8; 2],
    count: usize,
    length: usize,
    to: *mut u8,
) {
    // SAFETY: the caller promises the same.
    unsafe {
        match element {
            ElementType::F32 => {
                rows_of::<f32>(factors.map(|it| it.cast()), count, length, to.cast())
            }
            _ => rows_of::<f64>(factors.map(|it| it.cast()), count, length, to.cast()),
        }
    }
}

unsafe fn rows_of<T: Term>(factors: [*const T; 2], count: usize, length: usize, to: *mut T) {
    // SAFETY: as for `rows`.
    let ([a, b], to) = unsafe {
        (
            factors.map(|it| from_raw_parts(it, count * length)),
            from_raw_parts_mut(to, count),
        )
    };
    widely(
        #[inline(always)]
        || {
            for ((a, b), to) in a.chunks_exact(length).zip(b.chunks_exact(length)).zip(to) {
                if length < LEAST_IN_LANES {
                    *to = sum(length, |at| a[at] * b[at]);
                    continue;
                }
                let ((whole_a, rest_a), (whole_b, rest_b)) =
                    (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
                let mut lanes = [T::default(); LANES];
                for (a, b) in whole_a.iter().zip(whole_b) {
                    for lane in 0..LANES {
                        lanes[lane] = lanes[lane] + a[lane] * b[lane];
                    }
                }
                *to = finish(lanes, rest_a.iter().zip(rest_b).map(|(&a, &b)| a * b));
            }
        },
    )
}

/// # Safety
///
/// They hold `T`s that nothing else uses. The first is in row-major order, and has the shape of the product
/// of the others, which have one or two axes.
pub unsafe fn product<T: Term>([target, a, b]: [Raw; 3]) {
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
fn sum<T: Term>(count: usize, term: impl Fn(usize) -> T) -> T {
    if count < LEAST_IN_LANES {
        return (0..count).map(term).fold(T::default(), Add::add);
    }
    let (mut lanes, whole) = ([T::default(); LANES], count - count % LANES);
    for first in (0..whole).step_by(LANES) {
        (0..LANES).for_each(|lane| lanes[lane] = lanes[lane] + term(first + lane));
    }
    finish(lanes, (whole..count).map(term))
}

/// Adds the `rest` of the terms to the first lanes, and then the lanes by halves.
#[inline(always)]
fn finish<T: Term>(lanes: [T; LANES], rest: impl Iterator<Item = T>) -> T {
    // Kept apart from the loop that filled them, so that it stays in whole registers.
    let mut lanes = std::hint::black_box(lanes);
    (lanes.iter_mut().zip(rest)).for_each(|(lane, term)| *lane = *lane + term);
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| lanes[lane] = lanes[lane] + lanes[lane + half]);
    }
    lanes[0]
}
