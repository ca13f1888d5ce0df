//! Sine, cosine and tangent.

use super::bits::has_minus;
use super::{Float, Int, device, fitted, pair, quadrant};

/// The sine of `r` plus some quarter turns, where `r` is at most about `π / 4`.
#[device(crate = crate)]
pub fn turned_sine(r: (Float, Float), quarter_turns: Int) -> (Float, Float) {
    let (square, square_low) = pair::product(r.0, r.0);
    let (head, lost) = pair::ordered_sum(1.0, -0.5 * square);
    let lost = r.0.mul_add(-r.1, square_low.mul_add(-0.5, lost));
    let cosine = (
        head,
        (square * square).mul_add(fitted::cos_tail(square), lost),
    );
    let sine = (
        r.0,
        (r.0 * square).mul_add(fitted::sin_tail(square), r.1 * head),
    );

    let (head, tail) = if quarter_turns & 1 == 0 { sine } else { cosine };
    let (high, low) = pair::ordered_sum(head, tail);
    if quarter_turns & 2 == 0 {
        (high, low)
    } else {
        (-high, -low)
    }
}

#[device(crate = crate)]
pub fn sin(x: Float) -> Float {
    let (r, quarter_turns) = quadrant::reduce(x.abs());
    let sine = turned_sine(r, quarter_turns).0;
    if has_minus(x) { -sine } else { sine }
}

#[device(crate = crate)]
pub fn cos(x: Float) -> Float {
    let (r, quarter_turns) = quadrant::reduce(x.abs());
    turned_sine(r, quarter_turns.wrapping_add(1)).0
}

#[device(crate = crate)]
pub fn tan(x: Float) -> Float {
    let (r, quarter_turns) = quadrant::reduce(x.abs());
    let cosine = turned_sine(r, quarter_turns.wrapping_add(1));
    let tangent = pair::round(pair::divide(turned_sine(r, quarter_turns), cosine));
    if has_minus(x) { -tangent } else { tangent }
}
