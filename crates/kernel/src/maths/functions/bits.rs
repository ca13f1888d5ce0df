//! Exponents and whole numbers, by way of a float's bits.
//!
//! A cast from a float saturates, and AVX2 has no casts of 64-bit integers, so neither is used.

use super::{Bits, Float, Int, device, fitted};

/// The number of bits after a float's binary point.
pub const FRACTION_BITS: Int = Float::MANTISSA_DIGITS as Int - 1;
/// The largest exponent, and what is added to each when it is stored.
pub const BIAS: Int = Float::MAX_EXP as Int - 1;
/// From here on, every float is a whole number.
pub const ALL_WHOLE: Float = 1.0 / Float::EPSILON;
/// Adding this to a smaller number rounds it to a whole one, which ends up in the sum's low bits.
const ROUNDER: Float = 1.5 * ALL_WHOLE;

/// The whole number nearest to `x * factor`, as a float and as an integer. It must be under a
/// quarter of [`ALL_WHOLE`].
#[device(crate = crate)]
pub fn nearest_whole(x: Float, factor: Float) -> (Float, Int) {
    let sum = x.mul_add(factor, ROUNDER);
    let whole = sum.to_bits().wrapping_sub(ROUNDER.to_bits());
    (sum - ROUNDER, whole as Int)
}

/// `whole as Float`, for small numbers.
#[device(crate = crate)]
pub fn to_float(whole: Int) -> Float {
    Float::from_bits(ROUNDER.to_bits().wrapping_add(whole as Bits)) - ROUNDER
}

/// 2 to the power of `exponent`, which must give a normal number.
#[device(crate = crate)]
pub fn power_of_two(exponent: Int) -> Float {
    Float::from_bits((exponent.wrapping_add(BIAS) << FRACTION_BITS) as Bits)
}

/// `x`, which is near one, times 2 to the power of `exponent`. It overflows and underflows as a
/// product does, for exponents up to one and a half times the largest.
#[device(crate = crate)]
pub fn scale(x: Float, exponent: Int) -> Float {
    let half = exponent >> 1;
    x * power_of_two(half) * power_of_two(exponent.wrapping_sub(half))
}

/// A positive, finite `x` as a significand from `√½` to `√2`, and an exponent.
#[device(crate = crate)]
pub fn split(x: Float) -> (Float, Int) {
    let subnormal = x < Float::MIN_POSITIVE;
    let normal = if subnormal { x * ALL_WHOLE } else { x };
    let bias = if subnormal {
        BIAS + FRACTION_BITS
    } else {
        BIAS
    };
    // The offset carries into the exponent at √2 rather than at 2.
    let least = fitted::SQRT_HALF.to_bits();
    let bits = normal
        .to_bits()
        .wrapping_add(power_of_two(0).to_bits() - least);
    let fraction = bits & ((1 << FRACTION_BITS) - 1);
    let exponent = (bits >> FRACTION_BITS) as Int - bias;
    (Float::from_bits(least + fraction), exponent)
}

/// Whether the sign bit is set, as it is in negative zero.
#[device(crate = crate)]
pub fn has_minus(x: Float) -> bool {
    (x.to_bits() as Int) < 0
}

/// The lesser of the two. Unlike `min`, it keeps a NaN.
#[device(crate = crate)]
pub fn at_most(x: Float, limit: Float) -> Float {
    if limit < x { limit } else { x }
}

/// The greater of the two. Unlike `max`, it keeps a NaN.
#[device(crate = crate)]
pub fn at_least(x: Float, limit: Float) -> Float {
    if limit > x { limit } else { x }
}
