//! The element types.

use anabranch::Element;
use anabranch::kernel::Number;
use anabranch_simd::{Packed, Real};
use num_complex::Complex;
use num_traits::{Float, Num};

/// An element of a matrix: `f32`, `f64`, `Complex<f32>` or `Complex<f64>`.
///
/// The trait is sealed. Generic code can rely on [`Element`], [`Num`] and [`Number`], but what
/// `Packed` adds is not part of the interface.
pub trait Scalar: Packed + Element + Num + Number {}

impl Scalar for f32 {}
impl Scalar for f64 {}
impl Scalar for Complex<f32> {}
impl Scalar for Complex<f64> {}

/// The distance from one to the next number of `T`.
pub fn epsilon<T: Scalar>() -> f64 {
    T::Real::epsilon().widen()
}
