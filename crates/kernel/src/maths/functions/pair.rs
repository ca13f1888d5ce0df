//! Numbers of twice the precision, each the sum of a float and a much smaller one.

use super::{Float, device};

/// `a + b`, exactly.
#[device(crate = crate)]
pub fn sum(a: Float, b: Float) -> (Float, Float) {
    let high = a + b;
    let from_b = high - a;
    (high, (a - (high - from_b)) + (b - from_b))
}

/// `large + small`, exactly, if `large` is zero or has the larger magnitude.
#[device(crate = crate)]
pub fn ordered_sum(large: Float, small: Float) -> (Float, Float) {
    let high = large + small;
    (high, small - (high - large))
}

/// `a * b`, exactly.
#[device(crate = crate)]
pub fn product(a: Float, b: Float) -> (Float, Float) {
    let high = a * b;
    (high, a.mul_add(b, -high))
}

#[device(crate = crate)]
pub fn add(a: (Float, Float), b: (Float, Float)) -> (Float, Float) {
    let (high, low) = sum(a.0, b.0);
    ordered_sum(high, low + (a.1 + b.1))
}

#[device(crate = crate)]
pub fn multiply(a: (Float, Float), b: (Float, Float)) -> (Float, Float) {
    let (high, low) = product(a.0, b.0);
    (high, a.0.mul_add(b.1, a.1.mul_add(b.0, low)))
}

#[device(crate = crate)]
pub fn divide(a: (Float, Float), b: (Float, Float)) -> (Float, Float) {
    let reciprocal = 1.0 / b.0;
    let high = a.0 * reciprocal;
    let rest = (-high).mul_add(b.1, (-high).mul_add(b.0, a.0) + a.1);
    (high, rest * reciprocal)
}

/// The nearest float.
#[device(crate = crate)]
pub fn round(a: (Float, Float)) -> Float {
    a.0 + a.1
}
