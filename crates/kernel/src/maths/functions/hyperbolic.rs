//! The hyperbolic functions and their inverses.

use super::bits::{ALL_WHOLE, scale};
use super::exponential::{exp, exp_parts};
use super::fitted::LN_2;
use super::logarithm::ln_1p;
use super::{Float, device, fitted};

/// `exp(x) / 2`, which is still finite a little after `exp(x)` overflows.
#[device(crate = crate)]
fn half_exp(x: Float) -> Float {
    let (significand, exponent) = exp_parts(x);
    scale(significand, exponent.wrapping_sub(1))
}

#[device(crate = crate)]
pub fn sinh(x: Float) -> Float {
    let (a, square) = (x.abs(), x * x);
    let near = a.mul_add(square * fitted::sinh_tail(square), a);
    let half = half_exp(a);
    let far = half - 0.25 / half;
    (if a < 1.0 { near } else { far }).copysign(x)
}

#[device(crate = crate)]
pub fn cosh(x: Float) -> Float {
    let half = half_exp(x.abs());
    half + 0.25 / half
}

#[device(crate = crate)]
pub fn tanh(x: Float) -> Float {
    let (a, square) = (x.abs(), x * x);
    let near = a.mul_add(square * fitted::tanh_tail(square), a);
    let far = 1.0 - 2.0 / (exp(a + a) + 1.0);
    (if a < 0.625 { near } else { far }).copysign(x)
}

/// `ln(1 + excess)`, or `ln(2a)` where `a` is so large that `excess` may have overflowed.
#[device(crate = crate)]
fn area(a: Float, excess: Float) -> Float {
    let (argument, offset) = if a > ALL_WHOLE {
        (a, LN_2)
    } else {
        (excess, 0.0)
    };
    ln_1p(argument) + offset
}

#[device(crate = crate)]
pub fn asinh(x: Float) -> Float {
    let a = x.abs();
    area(a, a.mul_add(a / (1.0 + a.mul_add(a, 1.0).sqrt()), a)).copysign(x)
}

#[device(crate = crate)]
pub fn acosh(x: Float) -> Float {
    let excess = (x - 1.0) + x.mul_add(x, -1.0).sqrt();
    area(x, if x < 1.0 { Float::NAN } else { excess })
}

#[device(crate = crate)]
pub fn atanh(x: Float) -> Float {
    let a = x.abs();
    // 2a / (1 - a), with the rounding errors confined to the smaller term.
    let excess = 2.0 * a.mul_add(a / (1.0 - a), a);
    (0.5 * ln_1p(if a > 1.0 { Float::NAN } else { excess })).copysign(x)
}
