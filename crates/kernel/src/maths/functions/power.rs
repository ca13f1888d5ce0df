//! Powers and roots.

use super::bits::{BIAS, has_minus, power_of_two, scale};
use super::exponential::{exp, exp_parts_of_pair};
use super::fitted::THIRD;
use super::logarithm::{ln, ln_of_pair};
use super::{Float, device, pair};

#[device(crate = crate)]
pub fn powf(x: Float, y: Float) -> Float {
    let base = x.abs();
    let logarithm = pair::multiply(ln_of_pair((base, 0.0)), (y, 0.0));
    let (significand, exponent) = exp_parts_of_pair(logarithm);
    let is_one = y == 0.0 || base == 1.0;
    let magnitude = if is_one {
        1.0
    } else {
        scale(significand.0, exponent)
    };

    let is_whole = y.floor() == y;
    let is_odd = is_whole && (0.5 * y).floor() != 0.5 * y;
    let signed = if is_odd && has_minus(x) {
        -magnitude
    } else {
        magnitude
    };
    let is_complex = !is_whole && x < 0.0 && base < Float::INFINITY;
    if is_complex { Float::NAN } else { signed }
}

#[device(crate = crate)]
pub fn cbrt(x: Float) -> Float {
    let cube = x.abs();
    let guess = exp(ln(cube) * THIRD);
    // One step of Newton's method, arranged so that nothing overflows.
    let excess = guess.mul_add(guess, -(cube / guess));
    let root = (excess / guess).mul_add(-THIRD, guess);
    if cube > 0.0 && cube < Float::INFINITY {
        root.copysign(x)
    } else {
        x
    }
}

#[device(crate = crate)]
pub fn hypot(x: Float, y: Float) -> Float {
    let (a, b) = (x.abs(), y.abs());
    let (long, short) = if a < b { (b, a) } else { (a, b) };
    // Far from one, the sides are moved to where their squares neither overflow nor underflow.
    let (far, step) = (BIAS * 2 / 5, BIAS * 7 / 10);
    let shift = if long > power_of_two(far) { -step } else { 0 };
    let shift = if long < power_of_two(-far) {
        step
    } else {
        shift
    };
    let (long, short) = (long * power_of_two(shift), short * power_of_two(shift));
    let length = long.mul_add(long, short * short).sqrt() * power_of_two(-shift);
    if a == Float::INFINITY || b == Float::INFINITY {
        Float::INFINITY
    } else {
        length
    }
}
