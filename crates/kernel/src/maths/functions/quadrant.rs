//! Takes whole quarter turns out of an angle, without losing the little that may be left.

use super::bits::{ALL_WHOLE, BIAS, FRACTION_BITS, nearest_whole, power_of_two};
use super::fitted::{HALF_PI, HALF_PI_LOW, HALF_PI_LOWER, INVERSE_PI};
use super::{Float, Int, device, fitted, pair};

/// Up to here, three floats hold enough of π.
const HUGE: Float = ALL_WHOLE / 256.0;

/// An `angle` that is not negative as a pair of at most about `π / 4`, and the number of quarter
/// turns that were taken out. Only the last two bits of that number are right.
#[device(crate = crate)]
pub fn reduce(angle: Float) -> ((Float, Float), Int) {
    let (n, quadrant) = nearest_whole(angle, 2.0 * INVERSE_PI);
    let second = pair::product(n, -HALF_PI_LOW);
    let (high, low) = pair::sum(n.mul_add(-HALF_PI, angle), second.0);
    let mut reduced = ((high, n.mul_add(-HALF_PI_LOWER, low + second.1)), quadrant);
    if angle > HUGE && angle < Float::INFINITY {
        reduced = reduce_huge(angle);
    }
    (pair::ordered_sum(reduced.0.0, reduced.0.1), reduced.1)
}

/// Payne and Hanek's method: multiplies by only those bits of `2 / π` that affect the result.
#[device(crate = crate)]
fn reduce_huge(angle: Float) -> ((Float, Float), Int) {
    let (high, low) = fraction_of_turn(angle);
    let quadrant = (high.wrapping_add(1 << 61) >> 62) as Int;
    // What is left, with a sign, in units of 2⁻⁶⁴ quarter turns.
    let units = ((high << 2) | (low >> 62)) as i64;
    let head = units as Float;
    let unit = power_of_two(-64);
    let tail = ((low << 2) as Float).mul_add(unit, (units - head as i64) as Float);
    let rest = pair::multiply(pair::sum(head, tail), (HALF_PI, HALF_PI_LOW));
    ((rest.0 * unit, rest.1 * unit), quadrant)
}

/// The first 128 bits after the binary point of `angle / 2π`.
#[device(crate = crate)]
fn fraction_of_turn(angle: Float) -> (u64, u64) {
    let bits = angle.to_bits() as u64;
    let leading_one: u64 = 1 << FRACTION_BITS;
    let significand = leading_one | (bits & (leading_one - 1));
    // The bits of 2 / π before this one contribute only whole turns.
    let first_bit = (bits >> FRACTION_BITS) + 62 - (BIAS + FRACTION_BITS) as u64;
    let (first_digit, shift) = (first_bit >> 6, first_bit & 63);

    let mut fraction: (u64, u64) = (0, 0);
    let mut carry: u64 = 0;
    let mut next_digit: u64 = 0;
    for step in 0..4_u64 {
        let digit = fitted::two_over_pi_digit(first_digit + 3 - step);
        let aligned = (digit << shift) | (next_digit >> 1 >> (63 - shift));
        let (high, low) = wide_product(significand, aligned);
        fraction = (low.wrapping_add(carry), fraction.0);
        carry = high + (fraction.0 < low) as u64;
        next_digit = digit;
    }
    fraction
}

/// The high and low halves of `a * b`.
#[device(crate = crate)]
fn wide_product(a: u64, b: u64) -> (u64, u64) {
    let (a_high, a_low) = (a >> 32, a & 0xffff_ffff);
    let (b_high, b_low) = (b >> 32, b & 0xffff_ffff);
    let first = a_high * b_low + ((a_low * b_low) >> 32);
    let second = a_low * b_high + (first & 0xffff_ffff);
    (
        a_high * b_high + (first >> 32) + (second >> 32),
        a.wrapping_mul(b),
    )
}
