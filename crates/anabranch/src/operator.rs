//! How reductions combine values.

use half::f16;
use num_complex::{Complex32, Complex64};

/// An associative way to combine values, for [`reduce`](crate::Data::reduce) and
/// [`map_reduce`](crate::Flow::map_reduce). It need not be commutative: parts are combined in order
/// of submission.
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

/// An operator made of an identity and a closure.
///
/// ```
/// let join = anabranch::Fold::new(String::new(), |all, part| all.push_str(&part));
/// # let mut text = String::from("a");
/// # anabranch::Operator::combine(&join, &mut text, "b".into());
/// # assert_eq!(text, "ab");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Fold<T, F> {
    identity: T,
    combine: F,
}

impl<T, F: Fn(&mut T, T)> Fold<T, F> {
    /// See [`Operator`] for the two arguments.
    pub fn new(identity: T, combine: F) -> Self {
        Self { identity, combine }
    }
}

impl<T, F> Operator<T> for Fold<T, F>
where
    T: Clone + Send + 'static,
    F: Fn(&mut T, T) + Clone + Send + 'static,
{
    fn identity(&self) -> T {
        self.identity.clone()
    }

    fn combine(&self, total: &mut T, part: T) {
        (self.combine)(total, part);
    }
}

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
