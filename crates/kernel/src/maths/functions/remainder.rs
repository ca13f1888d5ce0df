//! The exact remainder of a division.

use super::bits::{ALL_WHOLE, FRACTION_BITS, scale, split};
use super::{Float, device};

/// The remainder of two magnitudes whose quotient is under [`ALL_WHOLE`].
#[device(crate = crate)]
fn near_remainder(dividend: Float, divisor: Float) -> Float {
    let rest = (dividend / divisor).floor().mul_add(-divisor, dividend);
    // The division may have rounded up to the next whole number.
    if rest < 0.0 { rest + divisor } else { rest }
}

#[device(crate = crate)]
pub fn fmod(x: Float, y: Float) -> Float {
    let divisor = y.abs();
    let mut rest = x.abs();
    // Long division, nearly a whole significand at a time.
    while rest >= divisor * ALL_WHOLE && rest < Float::INFINITY && divisor > 0.0 {
        let multiple = scale(split(divisor).0, split(rest).1 - (FRACTION_BITS - 2));
        rest = near_remainder(rest, multiple);
    }
    let remainder = near_remainder(rest, divisor);
    (if rest < divisor { rest } else { remainder }).copysign(x)
}
