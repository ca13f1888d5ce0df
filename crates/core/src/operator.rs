//! How reductions combine values.

use half::f16;
use num_complex::{Complex32, Complex64};

/// What front ends without types call [`Add`], [`Mul`], [`Min`], [`Max`], [`And`] and [`Or`].
pub const NAMES: [&str; 6] = ["add", "mul", "min", "max", "and", "or"];

/// An associative way to combine values, for `reduce` and `map_reduce`. It need not be commutative:
/// parts are combined in order of submission.
pub trait Operator<T>: Clone + Send + 'static {
    /// The value that changes nothing when combined.
    fn identity(&self) -> T;

    /// Adds `part` to the end of `total`.
    fn combine(&self, total: &mut T, part: T);
}

/// Adds numbers. Integers wrap.
#[derive(Clone, Copy, Debug)]
pub struct Add;

/// Multiplies numbers. Integers wrap.
#[derive(Clone, Copy, Debug)]
pub struct Mul;

/// Keeps the smallest number, or a NaN.
#[derive(Clone, Copy, Debug)]
pub struct Min;

/// Keeps the largest number, or a NaN.
#[derive(Clone, Copy, Debug)]
pub struct Max;

/// Logical or bitwise and.
#[derive(Clone, Copy, Debug)]
pub struct And;

/// Logical or bitwise or.
#[derive(Clone, Copy, Debug)]
pub struct Or;

macro_rules! operator {
    ($operator:ty, [$($number:ty),*], $identity:expr, |$a:ident, $b:ident| $combined:expr) => {$(
        const _: () = {
            type T = $number;
            impl Operator<T> for $operator {
                #[inline]
                fn identity(&self) -> T {
                    $identity
                }

                #[inline]
                fn combine(&self, total: &mut T, $b: T) {
                    let $a = *total;
                    *total = $combined;
                }
            }
        };
    )*};
}

macro_rules! integer_operators {
    ($integers:tt) => {
        operator!(Add, $integers, 0, |a, b| a.wrapping_add(b));
        operator!(Mul, $integers, 1, |a, b| a.wrapping_mul(b));
        operator!(Min, $integers, T::MAX, |a, b| a.min(b));
        operator!(Max, $integers, T::MIN, |a, b| a.max(b));
        operator!(And, $integers, !0, |a, b| a & b);
        operator!(Or, $integers, 0, |a, b| a | b);
    };
}

integer_operators!([i8, i16, i32, i64, isize, u8, u16, u32, u64, usize]);
operator! { Add, [f16, f32, f64, Complex32, Complex64], T::default(), |a, b| a + b }
operator! { Mul, [f32, f64], 1.0, |a, b| a * b }
operator! { Mul, [f16, Complex32, Complex64], T::ONE, |a, b| a * b }
operator! { Min, [f16, f32, f64], T::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a } }
operator! { Max, [f16, f32, f64], T::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a } }
operator! { And, [bool], true, |a, b| a && b }
operator! { Or, [bool], false, |a, b| a || b }
