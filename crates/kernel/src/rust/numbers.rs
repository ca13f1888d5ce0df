//! The bounds of generic kernels.

use std::ops::{
    Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign,
    Mul, MulAssign, Not, Rem, RemAssign, Shl, ShlAssign, Shr, ShrAssign, Sub, SubAssign,
};

use ndarray::{LinalgScalar, ScalarOperand};
use num_complex::Complex;
use num_traits::Float;

use crate::{ElementType, PartType, Type, interpret, maths};

mod sealed {
    pub trait Sealed {}
}

/// What a kernel takes, alone or in arrays: `bool`, the integers of 8 to 64 bits, `f32`, `f64`, and
/// complex numbers of either.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    note = "use `bool`, an integer of 8 to 64 bits, `f32`, `f64` or a `Complex` of either"
)]
pub trait Scalar: Copy + PartialEq + Send + Sync + 'static + sealed::Sealed {
    /// Tells this trait from another of its name.
    #[doc(hidden)]
    const IS_FROM_ANABRANCH_KERNEL: () = ();

    /// What the compiler calls it.
    #[doc(hidden)]
    const TYPE: ElementType;

    /// The bits of the number and of its imaginary part, each as in a `Constant`.
    #[doc(hidden)]
    fn bits(self) -> [u64; 2];
}

/// An integer, a float or a complex number.
pub trait Number:
    Scalar
    + LinalgScalar
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// Tells this trait from another of its name.
    #[doc(hidden)]
    const IS_FROM_ANABRANCH_KERNEL: () = ();

    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;

    /// `value as Self`, for generic code. `T::of(0.5)` is a literal, and costs nothing.
    fn of<U: Ordered>(value: U) -> Self;

    /// The complex conjugate. Any other number is its own.
    fn conj(&self) -> Self {
        *self
    }
}

/// An integer or a float.
pub trait Ordered: Number + ScalarOperand + PartialOrd + Rem<Output = Self> + RemAssign {
    /// Tells this trait from another of its name.
    #[doc(hidden)]
    const IS_FROM_ANABRANCH_KERNEL: () = ();

    /// The lowest finite value.
    const MIN: Self;
    /// The highest finite value.
    const MAX: Self;
}

/// An integer of 8 to 64 bits, with or without a sign.
pub trait Integer:
    Ordered
    + Ord
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + BitAndAssign
    + BitOrAssign
    + BitXorAssign
    + ShlAssign<u32>
    + ShrAssign<u32>
{
    /// Tells this trait from another of its name.
    #[doc(hidden)]
    const IS_FROM_ANABRANCH_KERNEL: () = ();

    /// Its width.
    const BITS: u32;
}

/// `f32` or `f64`, with their maths functions.
pub trait Real: Ordered + Float {
    /// Tells this trait from another of its name.
    #[doc(hidden)]
    const IS_FROM_ANABRANCH_KERNEL: () = ();

    /// π.
    const PI: Self;
    /// The distance from 1 to the next value.
    const EPSILON: Self;
    /// The smallest positive value that has full precision.
    const MIN_POSITIVE: Self;
    /// +∞.
    const INFINITY: Self;
    /// −∞.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;

    /// The nearest whole number, and on a tie the even one.
    fn round_ties_even(self) -> Self;

    /// The error function.
    fn erf(self) -> Self;

    /// `1 - erf(self)`, without its cancellation.
    fn erfc(self) -> Self;

    /// The gamma function.
    fn gamma(self) -> Self;

    /// The logarithm of the gamma function's magnitude.
    fn ln_gamma(self) -> Self;
}

/// The bits of `value as to`.
fn cast<U: Ordered>(value: U, to: Type) -> u64 {
    interpret::cast(U::TYPE.part(), to, value.bits()[0])
}

impl sealed::Sealed for bool {}

impl Scalar for bool {
    const TYPE: ElementType = ElementType::Bool;

    fn bits(self) -> [u64; 2] {
        [self.into(), 0]
    }
}

macro_rules! ordered {
    ($($ty:ident $name:ident: |$x:ident| $to_bits:expr, |$bits:ident| $from_bits:expr;)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Scalar for $ty {
            const TYPE: ElementType = ElementType::$name;

            fn bits(self) -> [u64; 2] {
                let $x = self;
                [$to_bits, 0]
            }
        }

        impl Number for $ty {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;

            fn of<U: Ordered>(value: U) -> Self {
                let $bits = cast(value, Type::$name);
                $from_bits
            }
        }

        impl Ordered for $ty {
            const MIN: Self = $ty::MIN;
            const MAX: Self = $ty::MAX;
        }
    )*};
}

macro_rules! integers {
    ($($ty:ident $name:ident,)*) => {$(
        ordered! {
            $ty $name: |x| x as u64 & (u64::MAX >> (64 - $ty::BITS)), |bits| bits as Self;
        }

        impl Integer for $ty {
            const BITS: u32 = $ty::BITS;
        }
    )*};
}

integers!(i8 I8, i16 I16, i32 I32, i64 I64, u8 U8, u16 U16, u32 U32, u64 U64,);

// In a kernel these have 64 bits, so an array of them must as well.
#[cfg(target_pointer_width = "64")]
integers!(isize I64, usize U64,);

ordered! {
    f32 F32: |x| x.to_bits().into(), |bits| Self::from_bits(bits as u32);
    f64 F64: |x| x.to_bits(), |bits| Self::from_bits(bits);
}

macro_rules! reals {
    ($($ty:ident in $precision:ident: $($method:ident)*;)*) => {$(
        impl Real for $ty {
            const PI: Self = std::$ty::consts::PI;
            const EPSILON: Self = $ty::EPSILON;
            const MIN_POSITIVE: Self = $ty::MIN_POSITIVE;
            const INFINITY: Self = $ty::INFINITY;
            const NEG_INFINITY: Self = $ty::NEG_INFINITY;
            const NAN: Self = $ty::NAN;

            fn round_ties_even(self) -> Self {
                $ty::round_ties_even(self)
            }

            $(fn $method(self) -> Self {
                maths::$precision::functions::$method(self)
            })*
        }
    )*};
}

reals! {
    f32 in single: erf erfc gamma ln_gamma;
    f64 in double: erf erfc gamma ln_gamma;
}

impl<T: Real> sealed::Sealed for Complex<T> {}

impl<T: Real> Scalar for Complex<T> {
    const TYPE: ElementType = match T::TYPE {
        ElementType::F32 => ElementType::Complex32,
        _ => ElementType::Complex64,
    };

    fn bits(self) -> [u64; 2] {
        [self.re.bits()[0], self.im.bits()[0]]
    }
}

impl<T: Real> Number for Complex<T> {
    const ZERO: Self = Self::new(T::ZERO, T::ZERO);
    const ONE: Self = Self::new(T::ONE, T::ZERO);

    fn of<U: Ordered>(value: U) -> Self {
        Self::new(T::of(value), T::ZERO)
    }

    fn conj(&self) -> Self {
        Self::new(self.re, -self.im)
    }
}
