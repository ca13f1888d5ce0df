//! The gamma function and the logarithm of its magnitude.
//!
//! Both start from `a!`, where `a = |x|`, by Stirling's series. Then `Γ(a) = a! / a`, and
//! `Γ(-a) = 1 / (a! d)` with `d = -sin(πa) / π`.

use super::bits::{ALL_WHOLE, at_most, nearest_whole, scale};
use super::circular::turned_sine;
use super::exponential::exp_parts_of_pair;
use super::fitted::{
    HALF_PI, HALF_PI_LOW, INVERSE_PI, INVERSE_PI_LOW, LN_SQRT_2_PI_E, LN_SQRT_2_PI_E_LOW,
};
use super::logarithm::ln_of_pair;
use super::{Float, device, fitted, pair};

/// Under this, `Γ(x)` rounds to `1 / x`.
const TINY: Float = Float::EPSILON * Float::EPSILON;
/// `Γ(a)` has overflowed and `Γ(-a)` has underflowed by here, in either precision.
const OUT_OF_RANGE: Float = 200.0;
/// Stirling's series starts here. A smaller argument is raised by as much.
const STEPS: u32 = 8;

/// `l` and `p` such that `a! = exp(l) / p`.
#[device(crate = crate)]
fn factorial(a: Float) -> ((Float, Float), (Float, Float)) {
    let mut raised: (Float, Float) = (a, 0.0);
    let mut factors: (Float, Float) = (1.0, 0.0);
    for _ in 0..STEPS {
        raised = pair::add(raised, (1.0, 0.0));
        factors = pair::multiply(factors, raised);
    }
    let (z, factors) = if a < STEPS as Float {
        (raised, factors)
    } else {
        ((a, 0.0), (1.0, 0.0))
    };

    let head = pair::multiply(
        pair::add(z, (0.5, 0.0)),
        pair::add(ln_of_pair(z), (-1.0, 0.0)),
    );
    let reciprocal = 1.0 / z.0;
    let series = reciprocal.mul_add(
        fitted::stirling_tail(reciprocal * reciprocal),
        LN_SQRT_2_PI_E_LOW,
    );
    (
        pair::add(head, pair::ordered_sum(LN_SQRT_2_PI_E, series)),
        factors,
    )
}

/// `-sin(πa) / π`.
#[device(crate = crate)]
fn reflection(a: Float) -> (Float, Float) {
    let within_turn = (0.5 * a).floor().mul_add(-2.0, a);
    let (n, quarter_turns) = nearest_whole(within_turn, 2.0);
    let r = pair::multiply((within_turn.mul_add(2.0, -n), 0.0), (HALF_PI, HALF_PI_LOW));
    pair::multiply(
        turned_sine(r, quarter_turns),
        (-INVERSE_PI, -INVERSE_PI_LOW),
    )
}

#[device(crate = crate)]
pub fn gamma(x: Float) -> Float {
    let a = at_most(x.abs(), OUT_OF_RANGE);
    let (logarithm, factors) = factorial(a);
    let (power, exponent) = exp_parts_of_pair(logarithm);
    let of_positive = (power, pair::multiply(factors, (a, 0.0)), exponent);
    let of_negative = (factors, pair::multiply(power, reflection(-x)), -exponent);
    let (numerator, denominator, exponent) = if x < 0.0 { of_negative } else { of_positive };
    let usual = scale(pair::round(pair::divide(numerator, denominator)), exponent);

    let at_pole = x < 0.0 && x.floor() == x;
    let usual = if at_pole { Float::NAN } else { usual };
    if a < TINY { 1.0 / x } else { usual }
}

#[device(crate = crate)]
pub fn ln_gamma(x: Float) -> Float {
    let a = x.abs();
    let (logarithm, factors) = factorial(a);
    let of_positive = pair::multiply(factors, (a, 0.0));
    let of_negative = pair::divide(factors, reflection(a));
    let divisor = if x < 0.0 { of_negative } else { of_positive };
    let divisor = if divisor.0 < 0.0 {
        (-divisor.0, -divisor.1)
    } else {
        divisor
    };
    let (high, low) = ln_of_pair(if a < TINY { (a, 0.0) } else { divisor });
    let difference = pair::add(logarithm, (-high, -low)).0;
    let usual = if x < 0.0 { -difference } else { difference };
    let usual = if a < TINY { -high } else { usual };

    // The difference cancels near the zeros at 1 and 2, so there they are factored out.
    let zeros = pair::multiply(pair::sum(x, -1.0), pair::sum(x, -2.0));
    let quotient = fitted::ln_gamma_quotient(x - 1.5);
    let near_zeros = zeros.0.mul_add(quotient, zeros.1 * quotient);
    let result = if (x - 1.5).abs() <= 0.625 {
        near_zeros
    } else {
        usual
    };

    // A pair that overflows becomes NaN.
    let overflowed = a > ALL_WHOLE && result.is_nan();
    let at_pole = x <= 0.0 && x.floor() == x;
    if overflowed || at_pole {
        Float::INFINITY
    } else {
        result
    }
}
