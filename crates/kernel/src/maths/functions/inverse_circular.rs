//! Angles from sines, cosines and tangents. Each is whole quarter turns, give or take a small angle.

use super::bits::has_minus;
use super::fitted::{HALF_PI, HALF_PI_LOW};
use super::{Float, device, fitted, pair};

/// `quarter_turns * π / 2 + factor * angle`, where the products are exact.
#[device(crate = crate)]
fn turned(quarter_turns: Float, factor: Float, angle: (Float, Float)) -> Float {
    let (head, lost) = pair::ordered_sum(quarter_turns * HALF_PI, factor * angle.0);
    head + factor.mul_add(angle.1, quarter_turns.mul_add(HALF_PI_LOW, lost))
}

/// `asin(a)` up to one half, and `acos(a) / 2` from there to one.
#[device(crate = crate)]
fn small_angle(a: Float) -> (Float, Float) {
    let half_versine = a.mul_add(-0.5, 0.5);
    let root = half_versine.sqrt();
    let root_low = root.mul_add(-root, half_versine) / root.mul_add(2.0, Float::MIN_POSITIVE);
    let (sine, low, square) = if a <= 0.5 {
        (a, 0.0, a * a)
    } else {
        (root, root_low, half_versine)
    };
    (
        sine,
        (sine * square).mul_add(fitted::asin_tail(square), low),
    )
}

#[device(crate = crate)]
pub fn asin(x: Float) -> Float {
    let (quarter_turns, factor) = if x.abs() <= 0.5 {
        (0.0, 1.0)
    } else {
        (1.0, -2.0)
    };
    turned(quarter_turns, factor, small_angle(x.abs())).copysign(x)
}

#[device(crate = crate)]
pub fn acos(x: Float) -> Float {
    let sign: Float = if x < 0.0 { -1.0 } else { 1.0 };
    let (quarter_turns, factor) = if x.abs() <= 0.5 {
        (1.0, -sign)
    } else {
        (1.0 - sign, 2.0 * sign)
    };
    turned(quarter_turns, factor, small_angle(x.abs()))
}

#[device(crate = crate)]
pub fn atan(x: Float) -> Float {
    atan2(x, 1.0)
}

#[device(crate = crate)]
pub fn atan2(y: Float, x: Float) -> Float {
    let (rise, run) = (y.abs(), x.abs());
    let steep = rise > run;
    let (short, long) = if steep { (run, rise) } else { (rise, run) };
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let of_equals = if long == 0.0 { 0.0 } else { 1.0 };
    let quotient = short / long;
    let slope = if short == long { of_equals } else { quotient };
    let square = slope * slope;
    let angle = (slope, slope * square * fitted::atan_tail(square));

    let sign: Float = if has_minus(x) { -1.0 } else { 1.0 };
    let (quarter_turns, factor) = if steep {
        (1.0, -sign)
    } else {
        (1.0 - sign, sign)
    };
    turned(quarter_turns, factor, angle).copysign(y)
}
