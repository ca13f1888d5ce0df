//! What the attributes use to confirm that a name means a built-in. `meanings.rs` in the macros'
//! crate explains how.

pub use std::cmp::Ord;
pub use std::convert::From;

pub use ndarray::{ArrayRef, ArrayView, ArrayViewMut, Axis, Dim, NewAxis};
pub use num_complex::{Complex, ComplexFloat};
pub use num_traits::Float;

pub use crate::rust::{Number, Real};

/// Imported with `*`, these tie with any other macros of their names.
pub mod macros {
    pub use core::assert;

    pub use ndarray::s;
}

/// A function's type parameter. Those have all of the marks below as well.
pub trait Parameter {}

/// What may have a built-in method.
pub trait Receiver {}

/// A number that has no `min`, `max` or `clamp` from `Ord`.
pub trait NotOrd {}

/// A number that has no methods from `ComplexFloat`.
pub trait NotComplexFloat {}

macro_rules! marks {
    ($($mark:ident: $($ty:ty)*;)*) => {$($(impl $mark for $ty {})*)*};
}

marks! {
    Receiver: bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64;
    NotOrd: f32 f64;
    NotComplexFloat: i8 i16 i32 i64 isize u8 u16 u32 u64 usize;
}

impl<T> Receiver for Complex<T> {}
impl<T> Receiver for [T] {}
impl<T, const N: usize> Receiver for [T; N] {}
impl<T, D> Receiver for ArrayRef<T, D> {}
impl<S: ndarray::RawData, D> Receiver for ndarray::ArrayBase<S, D> {}
impl<T: Parameter> NotComplexFloat for Complex<T> {}

/// Implemented by a type for itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is named like the kernel language's `{T}`",
    note = "kernels have no structs: use `num_complex::Complex` and `ndarray::ArrayRef`"
)]
pub trait Is<T: ?Sized> {}

impl<T: ?Sized> Is<T> for T {}

/// Compiles if the two types are one.
pub fn same_type<Written: Is<Meant> + ?Sized, Meant: ?Sized>() {}

/// Compiles if the two functions are one.
pub fn same<F>(written: F, _built_in: F) -> F {
    written
}

/// Compiles if `T` has the standard library's `Copy`.
pub fn is_copy<T: Copy>() {}

/// An argument for a call that is never made.
pub fn anything<T>() -> T {
    unreachable!("the copy of a function is not run")
}
