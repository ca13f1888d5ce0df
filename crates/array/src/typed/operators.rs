//! Operators and element-wise functions. Operands are broadcast as in NumPy, and integers wrap.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use anabranch::Element;
use anabranch_linalg::Scalar;
use num_complex::{Complex32, Complex64};

use super::{Array, Arrays, transfer};
use crate::Result;
use crate::context::Argument;
use crate::op::Op;

/// An integer, `f32`, `f64`, or a complex number.
pub trait Numeric: Element + sealed::Numeric {}

/// `f32` or `f64`.
pub trait Real: Numeric + sealed::Real {}

/// A `T`, an [`Array`] of it, or a reference to such an array.
pub trait Operand<T>: sealed::Operand<T> {}

impl<T, O: sealed::Operand<T>> Operand<T> for O {}

mod sealed {
    use super::*;

    pub trait Numeric {}
    pub trait Real {}

    pub trait Operand<T> {
        fn argument(&self, arrays: &Arrays) -> Result<Argument<'_>>;
    }

    impl<T: Element> Operand<T> for T {
        fn argument(&self, _: &Arrays) -> Result<Argument<'_>> {
            Ok(Argument::Number(transfer::number(*self)))
        }
    }

    impl<T: Element> Operand<T> for Array<T> {
        fn argument(&self, arrays: &Arrays) -> Result<Argument<'_>> {
            self.view_in(arrays).map(Argument::View)
        }
    }

    impl<T: Element> Operand<T> for &Array<T> {
        fn argument(&self, arrays: &Arrays) -> Result<Argument<'_>> {
            self.view_in(arrays).map(Argument::View)
        }
    }
}

impl Arrays {
    #[track_caller]
    fn binary<T: Element>(&self, op: Op, a: impl Operand<T>, b: impl Operand<T>) -> Array<T> {
        self.make(|context| context.apply(op, T::TYPE, &[a.argument(self)?, b.argument(self)?]))
    }
}

impl<T: Element> Array<T> {
    #[track_caller]
    fn unary(&self, op: Op) -> Self {
        (self.arrays).make(|context| context.apply(op, T::TYPE, &[Argument::View(self.view()?)]))
    }

    #[track_caller]
    fn update(&self, op: Op, other: impl Operand<T>) {
        let ended = self.arrays.checked(|context| {
            let (view, other) = (self.view()?, other.argument(&self.arrays)?);
            context.apply_to(op, T::TYPE, &[Argument::View(view), other], view)
        });
        self.arrays.0.failure.set(ended.err());
    }
}

macro_rules! operators {
    ($($op:ident $bound:ident: $name:ident $method:ident $assign:ident $assign_method:ident,)*) => {$(
        impl<T: $bound, O: Operand<T>> $name<O> for &Array<T> {
            type Output = Array<T>;

            #[track_caller]
            fn $method(self, other: O) -> Array<T> {
                self.arrays.binary(Op::$op, self, other)
            }
        }

        impl<T: $bound, O: Operand<T>> $name<O> for Array<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: O) -> Self {
                (&self).$method(other)
            }
        }

        /// Its error is returned by the next call that can return one, on any of the arrays.
        impl<T: $bound, O: Operand<T>> $assign<O> for Array<T> {
            #[track_caller]
            fn $assign_method(&mut self, other: O) {
                self.update(Op::$op, other);
            }
        }
    )*};
}

operators! {
    Add Numeric: Add add AddAssign add_assign,
    Subtract Numeric: Sub sub SubAssign sub_assign,
    Multiply Numeric: Mul mul MulAssign mul_assign,
    Divide Scalar: Div div DivAssign div_assign,
}

macro_rules! on_the_left {
    ($op:ident $name:ident $method:ident: $($number:ty)*) => {$(
        on_the_left!(@ $op $name $method $number, Array<$number>);
        on_the_left!(@ $op $name $method $number, &Array<$number>);
    )*};
    (@ $op:ident $name:ident $method:ident $number:ty, $array:ty) => {
        impl $name<$array> for $number {
            type Output = Array<$number>;

            #[track_caller]
            fn $method(self, array: $array) -> Array<$number> {
                array.arrays.clone().binary(Op::$op, self, array)
            }
        }
    };
}

macro_rules! numbers {
    ($($number:ty)*) => {
        $(impl sealed::Numeric for $number {})*
        $(impl Numeric for $number {})*
        on_the_left!(Add Add add: $($number)*);
        on_the_left!(Subtract Sub sub: $($number)*);
        on_the_left!(Multiply Mul mul: $($number)*);
    };
}

numbers!(i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 Complex32 Complex64);
on_the_left!(Divide Div div: f32 f64 Complex32 Complex64);

impl sealed::Real for f32 {}
impl sealed::Real for f64 {}
impl Real for f32 {}
impl Real for f64 {}

impl<T: Numeric> Neg for &Array<T> {
    type Output = Array<T>;

    #[track_caller]
    fn neg(self) -> Array<T> {
        self.unary(Op::Negative)
    }
}

impl<T: Numeric> Neg for Array<T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $op:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Self {
            self.unary(Op::$op)
        }
    )*};
}

impl<T: Real> Array<T> {
    functions! {
        /// The magnitude of each element.
        abs Absolute,
        /// The square root of each element.
        sqrt Sqrt,
        /// The exponential of each element.
        exp Exp,
        /// The natural logarithm of each element.
        ln Log,
        /// The sine of each element.
        sin Sin,
        /// The cosine of each element.
        cos Cos,
        /// The hyperbolic tangent of each element.
        tanh Tanh,
    }

    /// Each element to the power of `exponent`.
    #[track_caller]
    pub fn powf(&self, exponent: impl Operand<T>) -> Self {
        self.arrays.binary(Op::Power, self, exponent)
    }
}

impl<T: Numeric + PartialOrd> Array<T> {
    /// The lesser of each pair. A NaN wins.
    #[track_caller]
    pub fn minimum(&self, other: impl Operand<T>) -> Self {
        self.arrays.binary(Op::Minimum, self, other)
    }

    /// The greater of each pair. A NaN wins.
    #[track_caller]
    pub fn maximum(&self, other: impl Operand<T>) -> Self {
        self.arrays.binary(Op::Maximum, self, other)
    }
}
