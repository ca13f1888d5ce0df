//! Real and complex arithmetic on a line held in registers.
//!
//! Everything here is inlined, as only then is it compiled with the caller's instruction set.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use num_traits::{Float, One, Zero};

use crate::product::Sign;
use crate::scalar::{Packed, Real};

type Parts<T, S> = <<T as Packed>::Real as Real>::Vector<S>;

#[derive(Clone, Copy)]
pub struct Vector<T: Packed, S: Simd>(Parts<T, S>);

/// A vector `a` prepared for products: `-a` and `-i·a`, which the parts of a scalar multiply.
#[derive(Clone, Copy)]
pub struct Multiplicand<T: Packed, S: Simd> {
    for_re: Parts<T, S>,
    for_im: Parts<T, S>,
}

impl<T: Packed, S: Simd> Vector<T, S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(SimdBase::splat(simd, T::Real::zero()))
    }

    #[inline(always)]
    pub fn load(simd: S, line: &T::Line) -> Self {
        Self(SimdBase::from_slice(simd, cast_slice(line.as_ref())))
    }

    #[inline(always)]
    pub fn store(self, line: &mut T::Line) {
        self.0.store_slice(cast_slice_mut(line.as_mut()));
    }

    #[inline(always)]
    pub fn lane(self, index: usize) -> T {
        cast_slice(self.0.as_slice())[index]
    }

    #[inline(always)]
    pub fn multiplicand(self) -> Multiplicand<T, S> {
        let negated = Self(-self.0);
        Multiplicand {
            for_re: negated.0,
            for_im: if T::IS_COMPLEX {
                negated.times_i()
            } else {
                negated.0
            },
        }
    }

    /// The multiplicand whose products [`Self::minus_product`] gives this sign.
    #[inline(always)]
    pub fn with_sign(self, sign: Sign) -> Multiplicand<T, S> {
        match sign {
            Sign::Plus => Self(-self.0).multiplicand(),
            Sign::Minus => self.multiplicand(),
        }
    }

    /// `self - a · b`, fused where the processor can.
    #[inline(always)]
    pub fn minus_product(self, a: Multiplicand<T, S>, b: T) -> Self {
        let (re, im) = b.parts();
        let rest = a.for_re.mul_add(self.splat(re), self.0);
        Self(if T::IS_COMPLEX {
            a.for_im.mul_add(self.splat(im), rest)
        } else {
            rest
        })
    }

    /// A true division: a reciprocal would overflow for a subnormal divisor, and would not always
    /// divide a number by itself to give one.
    #[inline(always)]
    pub fn divided_by(self, divisor: T) -> Self {
        let (re, im) = divisor.parts();
        if !T::IS_COMPLEX || im.is_zero() {
            return Self(self.0 / re);
        }
        // Smith's method, which never squares the divisor.
        let larger = if re.abs() >= im.abs() { re } else { im };
        let (re_ratio, im_ratio) = (re / larger, im / larger);
        Self((self.0 * re_ratio - self.times_i() * im_ratio) / (re * re_ratio + im * im_ratio))
    }

    /// Part by part, the larger of `self` and the absolute value of `other`.
    #[inline(always)]
    pub fn max_abs(self, other: Self) -> Self {
        Self(self.0.max(other.0.abs()))
    }

    #[inline(always)]
    pub fn largest_part(self) -> T::Real {
        self.0.reduce_max()
    }

    /// Whether some part has the absolute value `size`.
    #[inline(always)]
    pub fn reaches(self, size: T::Real) -> bool {
        self.0.abs().simd_eq(self.splat(size)).any_true()
    }

    #[inline(always)]
    fn splat(self, part: T::Real) -> Parts<T, S> {
        SimdBase::splat(self.0.token(), part)
    }

    #[inline(always)]
    fn times_i(self) -> Parts<T, S> {
        let one = T::Real::one();
        let (mut swapped, mut signs) = (self.0, self.splat(one));
        for index in 0..Parts::<T, S>::LEN {
            swapped[index] = self.0[index ^ 1];
            signs[index & !1] = -one;
        }
        swapped * signs
    }
}
