//! The vector loops of reductions, for each type. They need no compiler, and [`super::reduce`] gives their tree.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use anabranch_base::ElementType::{self, *};
use fearless_simd::{Level, Simd};
use num_complex::Complex;

use crate::op::Fold;

pub const LANES: usize = 16;
pub const LEAST_IN_LANES: usize = 2 * LANES;

/// Runs `work`, which has to be `#[inline(always)]`, with the widest vectors that this CPU has.
#[inline(always)]
pub fn widely<R>(work: impl FnOnce() -> R) -> R {
    let level = Level::new();
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = level.as_avx512() {
        return simd.vectorize(work);
    } else if let Some(simd) = level.as_avx2() {
        return simd.vectorize(work);
    }
    let _ = level;
    fearless_simd::Fallback::new().vectorize(work)
}

/// One fold of one type. For each method, the addresses are valid for the counts that it is given, and
/// what is written overlaps nothing that is read.
pub trait Folder: Sync {
    /// Folds each of `count` blocks of `length` numbers to one.
    unsafe fn rows(&self, from: *const u8, count: usize, length: usize, to: *mut u8);

    /// Folds number `k` of `count` into `lanes[k % period]`. If it `is_first`, the lanes hold nothing yet.
    unsafe fn accumulate(
        &self,
        lanes: *mut u8,
        period: usize,
        from: *const u8,
        count: usize,
        is_first: bool,
    );

    /// Gives each of `count` numbers the fold of all up to it. The strides are in bytes.
    unsafe fn scan(&self, from: (*const u8, isize), to: (*mut u8, isize), count: usize);
}

trait Combine<T> {
    fn combine(a: T, b: T) -> T;

    /// What the first number of a lane counts as.
    #[inline(always)]
    fn first(a: T) -> T {
        a
    }
}

struct Loops<T, C>(PhantomData<fn(T, C)>);
struct Sum;
struct Product;
struct Min;
struct Max;

macro_rules! inexact {
    ($($ty:ty),*) => {$(
        impl Combine<$ty> for Sum {
            #[inline(always)]
            fn combine(a: $ty, b: $ty) -> $ty {
                a + b
            }

            /// NumPy's sums start from +0, so none is -0.
            #[inline(always)]
            fn first(a: $ty) -> $ty {
                a + <$ty>::default()
            }
        }

        impl Combine<$ty> for Product {
            #[inline(always)]
            fn combine(a: $ty, b: $ty) -> $ty {
                a * b
            }
        }
    )*};
}

inexact!(f32, f64, Complex<f32>, Complex<f64>);

impl Combine<u64> for Sum {
    #[inline(always)]
    fn combine(a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }
}

impl Combine<u64> for Product {
    #[inline(always)]
    fn combine(a: u64, b: u64) -> u64 {
        a.wrapping_mul(b)
    }
}

#[allow(clippy::eq_op, reason = "it is how any type tells a NaN")]
impl<T: PartialOrd> Combine<T> for Min {
    #[inline(always)]
    fn combine(a: T, b: T) -> T {
        if (a < b) | (a != a) { a } else { b }
    }
}

#[allow(clippy::eq_op, reason = "likewise")]
impl<T: PartialOrd> Combine<T> for Max {
    #[inline(always)]
    fn combine(a: T, b: T) -> T {
        if (a > b) | (a != a) { a } else { b }
    }
}

/// The type in which numbers of `element` are folded.
pub fn working_type(fold: Fold, element: ElementType) -> ElementType {
    match (fold, element) {
        (_, F16) => F32,
        (Fold::Sum | Fold::Product, I8 | I16 | I32 | U8 | U16 | U32) => I64,
        _ => element,
    }
}

/// For a [`working_type`]. Complex numbers have no least or greatest.
pub fn folder(fold: Fold, element: ElementType) -> &'static dyn Folder {
    macro_rules! choose {
        ($combine:ty, $($element:pat => $ty:ty),*) => {
            match element {
                $($element => &Loops::<$ty, $combine>(PhantomData),)*
                _ => unreachable!("{element} has no {fold:?}"),
            }
        };
    }
    macro_rules! arithmetic {
        ($combine:ty) => {
            choose!($combine, I64 | U64 => u64, F32 => f32, F64 => f64, Complex32 => Complex<f32>, Complex64 => Complex<f64>)
        };
    }
    macro_rules! ordered {
        ($combine:ty) => {
            choose!($combine, Bool | U8 => u8, U16 => u16, U32 => u32, U64 => u64, I8 => i8, I16 => i16, I32 => i32, I64 => i64, F32 => f32, F64 => f64)
        };
    }
    match (fold, element) {
        (Fold::Min, _) | (Fold::Product, Bool) => ordered!(Min),
        (Fold::Max, _) | (Fold::Sum, Bool) => ordered!(Max),
        (Fold::Sum, _) => arithmetic!(Sum),
        (Fold::Product, _) => arithmetic!(Product),
    }
}

#[inline(always)]
fn fold_block<T: Copy, C: Combine<T>>(block: &[T]) -> T {
    // The order makes no difference to narrow integers, and a vector holds more of them than there are lanes.
    if block.len() < LEAST_IN_LANES || size_of::<T>() < 4 {
        // A least or greatest may see the first again, which keeps the rest in whole vectors.
        let rest = if size_of::<T>() < 4 {
            block
        } else {
            &block[1..]
        };
        return rest
            .iter()
            .fold(C::first(block[0]), |a, &b| C::combine(a, b));
    }
    let (rows, rest) = block.as_chunks::<LANES>();
    let mut lanes = rows[0].map(C::first);
    for row in &rows[1..] {
        for lane in 0..LANES {
            lanes[lane] = C::combine(lanes[lane], row[lane]);
        }
    }
    // Kept apart from what follows, so that the loop above stays in whole registers.
    let mut lanes = std::hint::black_box(lanes);
    for (lane, &number) in lanes.iter_mut().zip(rest) {
        *lane = C::combine(*lane, number);
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = C::combine(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

#[inline(always)]
fn fold_blocks<T: Copy, C: Combine<T>>(from: &[T], length: usize, to: &mut [T]) {
    for (to, block) in to.iter_mut().zip(from.chunks_exact(length)) {
        *to = fold_block::<T, C>(block);
    }
}

impl<T: Copy, C: Combine<T>> Folder for Loops<T, C> {
    unsafe fn rows(&self, from: *const u8, count: usize, length: usize, to: *mut u8) {
        // SAFETY: see the trait.
        let (from, to) = unsafe {
            (
                from_raw_parts(from.cast::<T>(), count * length),
                from_raw_parts_mut(to.cast::<T>(), count),
            )
        };
        // The coordinates of points are common, and a known length saves the inner loop.
        match length {
            2 => fold_blocks::<T, C>(from, 2, to),
            3 => fold_blocks::<T, C>(from, 3, to),
            _ => widely(
                #[inline(always)]
                || fold_blocks::<T, C>(from, length, to),
            ),
        }
    }

    unsafe fn accumulate(
        &self,
        lanes: *mut u8,
        period: usize,
        from: *const u8,
        count: usize,
        is_first: bool,
    ) {
        // SAFETY: see the trait.
        let (from, lanes) = unsafe {
            (
                from_raw_parts(from.cast::<T>(), count),
                from_raw_parts_mut(lanes.cast::<T>(), period),
            )
        };
        widely(
            #[inline(always)]
            || {
                let mut rows = from.chunks(period);
                for (lane, &number) in lanes.iter_mut().zip(
                    rows.by_ref()
                        .take(is_first.into())
                        .next()
                        .unwrap_or_default(),
                ) {
                    *lane = C::first(number);
                }
                for row in rows {
                    for (lane, &number) in lanes.iter_mut().zip(row) {
                        *lane = C::combine(*lane, number);
                    }
                }
            },
        )
    }

    unsafe fn scan(&self, from: (*const u8, isize), to: (*mut u8, isize), count: usize) {
        let mut total = None;
        for at in 0..count as isize {
            // SAFETY: see the trait.
            unsafe {
                let number = from.0.offset(at * from.1).cast::<T>().read();
                let sum = total.map_or(number, |total| C::combine(total, number));
                to.0.offset(at * to.1).cast::<T>().write(*total.insert(sum));
            }
        }
    }
}
