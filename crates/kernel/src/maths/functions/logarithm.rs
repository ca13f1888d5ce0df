//! Logarithms: `ln(x) = n ln(2) + ln(1 + f)`, where `f` is small enough for a polynomial.

use super::bits::{split, to_float};
use super::fitted::{
    LN_2, LN_2_LOW, LOG2_E, LOG2_E_LOW, LOG10_2, LOG10_2_LOW, LOG10_E, LOG10_E_LOW, THIRD,
    THIRD_LOW,
};
use super::{Float, device, fitted, pair};

/// `n`, `f`, and `(ln(1 + f) - f) / f`.
#[device(crate = crate)]
fn reduce(x: Float) -> (Float, Float, Float) {
    let (significand, exponent) = split(x);
    let f = significand - 1.0;
    (
        to_float(exponent),
        f,
        fitted::ln_tail(f).mul_add(f, -0.5) * f,
    )
}

/// `usual` if `x` is positive and finite, and otherwise what every logarithm of `x` is.
#[device(crate = crate)]
fn unless_special(x: Float, usual: Float) -> Float {
    let not_positive = if x == 0.0 {
        Float::NEG_INFINITY
    } else {
        Float::NAN
    };
    let positive = if x == Float::INFINITY { x } else { usual };
    if x > 0.0 { positive } else { not_positive }
}

#[device(crate = crate)]
pub fn ln(x: Float) -> Float {
    let (n, f, excess) = reduce(x);
    unless_special(x, n.mul_add(LN_2, f + f.mul_add(excess, n * LN_2_LOW)))
}

#[device(crate = crate)]
pub fn ln_1p(x: Float) -> Float {
    let (sum, lost) = pair::sum(1.0, x);
    let (n, f, excess) = reduce(sum);
    let tail = f.mul_add(excess, n.mul_add(LN_2_LOW, lost / sum));
    unless_special(sum, n.mul_add(LN_2, f + tail).copysign(x))
}

#[device(crate = crate)]
pub fn log2(x: Float) -> Float {
    let (n, f, excess) = reduce(x);
    let tail = f * excess.mul_add(LOG2_E, LOG2_E_LOW);
    unless_special(x, n + f.mul_add(LOG2_E, tail))
}

#[device(crate = crate)]
pub fn log10(x: Float) -> Float {
    let (n, f, excess) = reduce(x);
    let tail = f.mul_add(excess.mul_add(LOG10_E, LOG10_E_LOW), n * LOG10_2_LOW);
    unless_special(x, n.mul_add(LOG10_2, f.mul_add(LOG10_E, tail)))
}

/// The logarithm of a pair, with about ten more bits than a float holds.
#[device(crate = crate)]
pub fn ln_of_pair(x: (Float, Float)) -> (Float, Float) {
    let (m, exponent) = split(x.0);
    // ln(m) = 2 atanh(s), and only the first two terms of that series need pairs.
    let s = pair::divide((m - 1.0, 0.0), pair::sum(m, 1.0));
    let square = pair::multiply(s, s);
    let rest = square.0.mul_add(fitted::atanh_tail(square.0), THIRD_LOW);
    let tail = pair::multiply(pair::multiply(square, s), pair::ordered_sum(THIRD, rest));
    let atanh = pair::add(s, tail);
    let whole = pair::multiply((to_float(exponent), 0.0), (LN_2, LN_2_LOW));
    let (high, low) = pair::add(whole, (2.0 * atanh.0, atanh.1.mul_add(2.0, x.1 / x.0)));
    (unless_special(x.0, high), low)
}
