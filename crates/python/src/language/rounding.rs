//! Rounding to decimal digits and to float16, in the kernel language.

#![allow(dead_code, reason = "kernels use the trees, and nothing calls these")]

use anabranch_kernel::rust::{Integer, Number, Real, device, max, min};

/// As NumPy does it, by rounding the scaled number.
#[device(crate = anabranch_kernel)]
pub fn round_scaled<T: Real>(x: T, digits: i64) -> T {
    let mut power = 1.0f64;
    for _ in 0..digits.unsigned_abs().min(309) {
        power *= 10.0;
    }
    let scale = T::of(power);
    let scaled = if digits < 0 { x / scale } else { x * scale };
    let whole = scaled.round_ties_even();
    let has_digits_to_lose = scaled.abs() < T::of(2.0) / T::EPSILON;
    if !has_digits_to_lose {
        x
    } else if whole == T::ZERO {
        whole
    } else if digits < 0 {
        whole * scale
    } else {
        whole / scale
    }
}

/// `x` times a pair of floats that add up to a number, or divided by it, as such a pair.
#[device(crate = anabranch_kernel)]
fn scaled_by(x: f64, pair: (f64, f64), divides: bool) -> (f64, f64) {
    let (high, low) = if divides {
        let high = x / pair.0;
        (
            high,
            high.mul_add(-pair.1, high.mul_add(-pair.0, x)) / pair.0,
        )
    } else {
        let high = x * pair.0;
        (high, x.mul_add(pair.1, x.mul_add(pair.0, -high)))
    };
    let sum = high + low;
    (sum, low - (sum - high))
}

/// As Python does it, by rounding the exact number. A power of ten is one of two, which scales
/// exactly, times one of five, which is kept to twice the precision.
#[device(crate = anabranch_kernel)]
pub fn round_exactly(x: f64, digits: i64) -> f64 {
    let (mut twos, mut fives) = (1.0f64, (1.0f64, 0.0f64));
    for _ in 0..digits.unsigned_abs().min(400) {
        twos *= 2.0;
        fives = scaled_by(5.0, fives, false);
    }
    let divides = digits < 0;
    let (high, low) = scaled_by(if divides { x / twos } else { x * twos }, fives, divides);
    let near = high.round_ties_even();
    let (over, under) = ((high - near - 0.5) + low, (high - near + 0.5) + low);
    let is_odd = (near as i64) & 1 == 1;
    let whole = if (over > 0.0) | ((over == 0.0) & is_odd) {
        near + 1.0
    } else if (under < 0.0) | ((under == 0.0) & is_odd) {
        near - 1.0
    } else {
        near
    };
    let (back, _) = scaled_by(whole, fives, !divides);
    let has_digits_to_lose = high.abs() < 2.0 / f64::EPSILON;
    if !has_digits_to_lose {
        x
    } else if divides {
        (back * twos).copysign(x)
    } else {
        (back / twos).copysign(x)
    }
}

#[device(crate = anabranch_kernel)]
pub fn round_integer<T: Integer>(x: T, digits: i64) -> T {
    if digits < -19 {
        return T::ZERO;
    }
    let unit = 10u64.pow(-digits.min(0) as u32);
    let bits = u64::of(x);
    let size = if x < T::ZERO { 0 - bits } else { bits };
    let (count, below) = (size / unit, size % unit);
    let above = unit - below;
    let goes_up = (above < below) | ((above == below) & (count % 2 == 1));
    let rounded = (count + goes_up as u64) * unit;
    T::of(if x < T::ZERO { 0 - rounded } else { rounded })
}

/// The nearest float16.
#[device(crate = anabranch_kernel)]
pub fn to_half<T: Real>(x: T) -> f32 {
    // The bits of a power of two from 2⁻¹⁴ to 2¹⁶, and then of the distance between float16s there.
    let power = min(
        max(f32::of(x).to_bits() & 0x7f80_0000, 0x3880_0000),
        0x4780_0000,
    );
    let spacing = power - (10 << 23);
    let steps = (x * T::of(f32::from_bits(0x7f00_0000 - spacing))).round_ties_even();
    let nearest = f32::of(steps) * f32::from_bits(spacing);
    if nearest.abs() > 65504.0 {
        f32::INFINITY.copysign(nearest)
    } else {
        nearest
    }
}

/// `x` is a float16.
#[device(crate = anabranch_kernel)]
pub fn half_to_bits(x: f32) -> u16 {
    let (sign, size) = ((x.to_bits() >> 16) & 0x8000, x.to_bits() & 0x7fff_ffff);
    let rest = if size >= 0x7f80_0000 {
        (size >> 13) & 0x7fff
    } else if size >= 0x3880_0000 {
        (size >> 13) - (112 << 10)
    } else {
        (x.abs() * 16777216.0) as u32
    };
    (sign | rest) as u16
}

#[device(crate = anabranch_kernel)]
pub fn half_from_bits(bits: u16) -> f32 {
    let (sign, size) = ((bits as u32 & 0x8000) << 16, bits as u32 & 0x7fff);
    let rest = if size >= 0x7c00 {
        (size << 13) | 0x7f80_0000
    } else if size >= 0x400 {
        (size + (112 << 10)) << 13
    } else {
        (size as f32 / 16777216.0).to_bits()
    };
    f32::from_bits(sign | rest)
}
