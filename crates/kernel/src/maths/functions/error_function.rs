//! The error function and its complement.

use super::bits::{at_most, scale};
use super::exponential::exp_parts_of_pair;
use super::fitted::ERF_LIMIT;
use super::{Float, device, fitted, pair};

/// `erfc` has underflowed by here, in either precision.
const UNDERFLOWED: Float = 28.0;

/// Two polynomials, with no exponential and no division.
#[device(crate = crate)]
pub fn erf(x: Float) -> Float {
    let a = x.abs();
    let near = a.mul_add(fitted::erf_tail(a * a), a);
    // A root of the complement falls more gently than the complement, so it needs fewer terms.
    let root = fitted::erfc_root(at_most(a, ERF_LIMIT) - 1.0);
    let square = root * root;
    let far = square.mul_add(-square, 1.0);
    (if a < 1.0 { near } else { far }).copysign(x)
}

#[device(crate = crate)]
pub fn erfc(x: Float) -> Float {
    let a = at_most(x.abs(), UNDERFLOWED);
    let (gaussian, exponent) = exp_parts_of_pair(pair::product(a, -a));
    let scaled = fitted::scaled_erfc((a / (a + 3.0)).mul_add(2.0, -1.0));
    let significand = pair::divide(pair::multiply(gaussian, (scaled, 0.0)), pair::sum(a, 0.5));
    let tail = scale(pair::round(significand), exponent);
    let far = if x < 0.0 { 2.0 - tail } else { tail };
    let near = 1.0 - x.mul_add(fitted::erf_tail(x * x), x);
    if a < 0.5 { near } else { far }
}
