//! The element types.

use std::ops::IndexMut;

use bytemuck::Pod;
use fearless_simd::{Simd, SimdFloat, SimdFloatElement, f32x16, f64x8};
use num_complex::Complex;
use num_traits::Float;

use crate::{Kernels, paths};

/// A number that panels hold: `f32`, `f64`, or a complex one of those.
#[doc(hidden)]
pub trait Packed: Pod {
    type Real: Real;
    /// One column of one panel: a cache line of elements.
    type Line: Pod + Send + Sync + AsRef<[Self]> + AsMut<[Self]> + IndexMut<usize, Output = Self>;

    /// The rows in a panel. It does not depend on the processor, so machines agree on the layout.
    const LANES: usize = size_of::<Self::Line>() / size_of::<Self>();
    const IS_COMPLEX: bool = size_of::<Self>() > size_of::<Self::Real>();

    /// A real type drops `im`.
    fn from_parts(re: Self::Real, im: Self::Real) -> Self;
    fn parts(self) -> (Self::Real, Self::Real);

    /// The kernels that this processor can run, fastest first.
    ///
    /// This is not generic, so the kernels are compiled once, here, and are optimised even when
    /// the calling crate is not.
    fn kernels() -> Vec<&'static dyn Kernels<Self>>;

    #[inline(always)]
    fn from_real(value: f64) -> Self {
        Self::from_parts(Real::narrow(value), Real::narrow(0.0))
    }

    #[inline(always)]
    fn conjugate(self) -> Self {
        let (re, im) = self.parts();
        Self::from_parts(re, -im)
    }

    #[inline(always)]
    fn scaled(self, factor: f64) -> Self {
        let ((re, im), factor) = (self.parts(), Self::Real::narrow(factor));
        Self::from_parts(re * factor, im * factor)
    }

    #[inline(always)]
    fn magnitude(self) -> f64 {
        let (re, im) = self.parts();
        let (re, im) = (re.widen(), im.widen());
        if !Self::IS_COMPLEX || im == 0.0 {
            return re.abs();
        }
        // `hypot` is slow, and needed only where the square leaves the range.
        let square = re * re + im * im;
        if square.is_normal() {
            square.sqrt()
        } else {
            re.hypot(im)
        }
    }

    #[inline(always)]
    fn has_finite_parts(self) -> bool {
        let (re, im) = self.parts();
        re.is_finite() & im.is_finite()
    }

    fn non_finite_part(self) -> Option<f64> {
        let (re, im) = self.parts();
        [re.widen(), im.widen()]
            .into_iter()
            .find(|part| !part.is_finite())
    }
}

/// The type of the real and imaginary parts of a [`Packed`] number.
pub trait Real: Float + Pod + SimdFloatElement {
    /// A line in registers: one on AVX-512, two on AVX2 and four on NEON.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;

    fn narrow(value: f64) -> Self;
    fn widen(self) -> f64;
}

macro_rules! scalars {
    ($real:ty, $vector:ident, $lanes:literal) => {
        impl Real for $real {
            type Vector<S: Simd> = $vector<S>;

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as $real
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }
        }

        impl Packed for $real {
            type Real = $real;
            type Line = [Self; $lanes];

            #[inline(always)]
            fn from_parts(re: $real, _: $real) -> Self {
                re
            }

            #[inline(always)]
            fn parts(self) -> ($real, $real) {
                (self, 0.0)
            }

            fn kernels() -> Vec<&'static dyn Kernels<Self>> {
                paths::for_real()
            }
        }

        impl Packed for Complex<$real> {
            type Real = $real;
            type Line = [Self; $lanes / 2];

            #[inline(always)]
            fn from_parts(re: $real, im: $real) -> Self {
                Self::new(re, im)
            }

            #[inline(always)]
            fn parts(self) -> ($real, $real) {
                (self.re, self.im)
            }

            fn kernels() -> Vec<&'static dyn Kernels<Self>> {
                paths::for_complex()
            }
        }
    };
}

scalars!(f32, f32x16, 16);
scalars!(f64, f64x8, 8);
