//! Written by `scripts/fit_maths.py`. A constant's `_LOW` part is what rounding took from it.

#![allow(clippy::approx_constant, reason = "each goes with its low part")]

use super::Float;
use crate::rust::device;

pub const LN_2: Float = 0.6931472;
pub const LN_2_LOW: Float = -1.9046542e-9;
pub const LOG2_E: Float = 1.442695;
pub const LOG2_E_LOW: Float = 1.925963e-8;
pub const LOG10_E: Float = 0.4342945;
pub const LOG10_E_LOW: Float = -1.010305e-8;
pub const LOG10_2: Float = 0.30103;
pub const LOG10_2_LOW: Float = -1.4320989e-8;
pub const HALF_PI: Float = 1.5707964;
pub const HALF_PI_LOW: Float = -4.371139e-8;
pub const HALF_PI_LOWER: Float = -1.7151245e-15;
pub const INVERSE_PI: Float = 0.31830987;
pub const INVERSE_PI_LOW: Float = 1.28412765e-8;
pub const THIRD: Float = 0.33333334;
pub const THIRD_LOW: Float = -9.934108e-9;
pub const SQRT_HALF: Float = 0.70710677;
pub const LN_SQRT_2_PI_E: Float = 1.4189385;
pub const LN_SQRT_2_PI_E_LOW: Float = 1.5634177e-8;
pub const ERF_LIMIT: Float = 4.0;

crate::maths::polynomial::horner! {
    /// `(exp(x) - 1 - x) / x²`, for `|x|` up to `ln(2) / 2`.
    exp_tail: 1.3882504e-3, 8.366539e-3, 0.0416672, 0.16666543, 0.49999997;

    /// `(exp2(x) - 1) / x`, for `|x|` up to 0.5.
    exp2_tail: 1.5353358e-4, 1.3398874e-3, 9.618437e-3, 0.055503324, 0.24022648, 0.6931472;

    /// `(ln(1 + x) - x + x²/2) / x³`, for `1 + x` from `√½` to `√2`.
    ln_tail: -0.076322585, 0.1276084, -0.13160634, 0.14201885, -0.16623327, 0.2000122, -0.25000823,
        0.3333333;

    /// `(atanh(s) - s - s³/3) / s⁵` at `x = s²`, for `s` up to `3 - 2√2`.
    atanh_tail: 0.11709483, 0.14273559, 0.20000076;

    /// `(sin(s) - s) / s³` at `x = s²`, for `s` up to 0.79.
    sin_tail: -1.9511457e-4, 8.332133e-3, -0.16666654;

    /// `(cos(s) - 1 + s²/2) / s⁴` at `x = s²`, for `s` up to 0.79.
    cos_tail: 2.4428788e-5, -1.3887278e-3, 0.041666646;

    /// `(asin(s) - s) / s³` at `x = s²`, for `s` up to 0.5.
    asin_tail: 0.04216663, 0.024179328, 0.04547041, 0.074952975, 0.16666752;

    /// `(atan(s) - s) / s³` at `x = s²`, for `s` up to 1.
    atan_tail: -1.7936204e-3, 0.010914599, -0.031177832, 0.05795758, -0.084034495, 0.10952185,
        -0.14264242, 0.19998549, -0.333333;

    /// `(sinh(s) - s) / s³` at `x = s²`, for `s` up to 1.
    sinh_tail: 2.816951e-6, 1.983616e-4, 8.33335e-3, 0.16666667;

    /// `(tanh(s) - s) / s³` at `x = s²`, for `s` up to 0.625.
    tanh_tail: -5.704988e-3, 0.020639086, -0.053739715, 0.13331442, -0.3333328;

    /// `erf(s) / s - 1` at `x = s²`, for `s` up to 1.
    erf_tail: 7.853895e-5, -8.010204e-4, 5.188329e-3, -0.026853813, 0.112835854, -0.37612626,
        0.12837917;

    /// The fourth root of `erfc(x + 1)`, up to `ERF_LIMIT`. Only `1 - root⁴` is accurate.
    erfc_root: -2.2056975e-5, -1.6557507e-6, 1.4018466e-3, -5.609358e-3, -3.6280728e-3, 0.05076385,
        4.3345788e-3, -0.41548634, 0.6297695;

    /// `erfc(s) exp(s²) (s + ½)` at `x = (s - 3) / (s + 3)`, from zero until `erfc` underflows.
    scaled_erfc: -1.3328438e-4, -3.867696e-4, 1.00216e-3, 1.2830086e-3, -0.011899592, 0.034147874,
        -0.059635337, 0.064823225, -0.023781208, -0.06781057, 0.626504;

    /// `s (ln(s!) - ln(√(2πs) (s/e)^s))` at `x = 1 / s²`, for `s` from 8.
    stirling_tail: 7.778309e-4, -2.7776554e-3, 0.083333336;

    /// `ln(Γ(s)) / ((s - 1) (s - 2))` at `x = s - 1.5`, for `|x|` up to 0.625.
    ln_gamma_quotient: 1.150408e-3, -1.7959182e-3, 1.709346e-3, -2.9417505e-3, 5.492102e-3,
        -9.473999e-3, 0.016792769, -0.031305015, 0.06291155, -0.14595996, 0.48312894;
}

/// A digit of `2 / π` in base 2⁶⁴. Digit 0 is the whole part.
#[device(crate = crate)]
pub fn two_over_pi_digit(index: u64) -> u64 {
    let mut word: u64 = 0;
    word |= if index == 1 { 0xa2f9836e4e441529 } else { 0 };
    word |= if index == 2 { 0xfc2757d1f534ddc0 } else { 0 };
    word |= if index == 3 { 0xdb6295993c439041 } else { 0 };
    word |= if index == 4 { 0xfe5163abdebbc561 } else { 0 };
    word |= if index == 5 { 0xb7246e3a424dd2e0 } else { 0 };
    word
}
