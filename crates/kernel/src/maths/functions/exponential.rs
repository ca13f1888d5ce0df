//! Exponentials: `exp(x) = 2ⁿ exp(r)`, where `r = x - n ln(2)` is small enough for a polynomial.

use super::bits::{BIAS, FRACTION_BITS, at_least, at_most, nearest_whole, power_of_two, scale};
use super::fitted::{LN_2, LN_2_LOW, LOG2_E};
use super::{Float, Int, device, fitted, pair};

/// An exponent well past overflow and underflow, which [`scale`] still takes.
const EXPONENT_LIMIT: Float = 1.5 * BIAS as Float;
const LIMIT: Float = EXPONENT_LIMIT * LN_2;
/// Where `exp_m1` has rounded to -1, and where it has overflowed.
const SATURATED: Float = -(FRACTION_BITS + 3) as Float * LN_2;
const OVERFLOWED: Float = (BIAS as Float + 1.25) * LN_2;

/// `r` and `n`.
#[device(crate = crate)]
fn reduce(x: Float) -> (Float, Int) {
    let (n, exponent) = nearest_whole(x, LOG2_E);
    (n.mul_add(-LN_2_LOW, n.mul_add(-LN_2, x)), exponent)
}

/// `exp(x)` as a significand and an exponent.
#[device(crate = crate)]
pub fn exp_parts(x: Float) -> (Float, Int) {
    let (r, exponent) = reduce(at_least(at_most(x, LIMIT), -LIMIT));
    let significand = fitted::exp_tail(r).mul_add(r, 1.0).mul_add(r, 1.0);
    (significand, exponent)
}

/// [`exp_parts`] of a pair, with a few more bits.
#[device(crate = crate)]
pub fn exp_parts_of_pair(x: (Float, Float)) -> ((Float, Float), Int) {
    let high = at_least(at_most(x.0, LIMIT), -LIMIT);
    let low = if high == x.0 { x.1 } else { 0.0 };
    let (n, exponent) = nearest_whole(high, LOG2_E);
    let (r, r_low) = pair::sum(n.mul_add(-LN_2, high), n.mul_add(-LN_2_LOW, low));
    let (head, lost) = pair::ordered_sum(1.0, r);
    let tail = (r * r).mul_add(fitted::exp_tail(r), r_low.mul_add(head, lost));
    (pair::ordered_sum(head, tail), exponent)
}

#[device(crate = crate)]
pub fn exp(x: Float) -> Float {
    let (significand, exponent) = exp_parts(x);
    scale(significand, exponent)
}

#[device(crate = crate)]
pub fn exp2(x: Float) -> Float {
    let x = at_least(at_most(x, EXPONENT_LIMIT), -EXPONENT_LIMIT);
    let (n, exponent) = nearest_whole(x, 1.0);
    let r = x - n;
    scale(fitted::exp2_tail(r).mul_add(r, 1.0), exponent)
}

#[device(crate = crate)]
pub fn exp_m1(x: Float) -> Float {
    let (r, exponent) = reduce(at_least(at_most(x, OVERFLOWED), SATURATED));
    // Half of the result comes first, because 2ⁿ overflows a little sooner than the result does.
    let factor = power_of_two(exponent.wrapping_sub(1));
    let head = r.mul_add(factor, factor - 0.5);
    let half = (r * r * factor).mul_add(fitted::exp_tail(r), head);
    if x.abs() < Float::EPSILON / 4.0 {
        x
    } else {
        half + half
    }
}
