//! Logarithms and powers from plain arithmetic, so that they give the same bits on every machine.
//! Exported source has the same steps.

use std::f64::consts::{LN_2, LOG2_E};

/// For a positive normal number, to within 1e-7.
pub(super) fn log2(x: f64) -> f64 {
    // The exponent that leaves a mantissa between √½ and √2.
    let exponent = (x.to_bits() as i64).wrapping_sub(0x3fe6_a09e_667f_3bcd) >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub((exponent << 52) as u64));
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let s = z * z;
    exponent as f64 + 2.0 * LOG2_E * z * (1.0 + s * (1.0 / 3.0 + s * (0.2 + s * (1.0 / 7.0))))
}

/// To within 1e-8, relatively. `x` counts as at most 500 in size.
pub(super) fn exp2(x: f64) -> f64 {
    let x = x.clamp(-500.0, 500.0);
    let biased = (x + 1023.5) as u64;
    let r = (x - (biased as f64 - 1023.0)) * LN_2;
    let series = (1..8).rfold(1.0, |sum, n| 1.0 + sum * r * (1.0 / f64::from(n)));
    series * f64::from_bits(biased << 52)
}

#[cfg(test)]
mod tests {
    #[test]
    fn they_agree_with_the_standard_library() {
        for step in -30_000..30_000 {
            let power = f64::from(step) * 0.0137;
            assert!((super::exp2(power) / power.exp2() - 1.0).abs() < 1e-8);
            assert!((super::log2(power.exp2()) - power).abs() < 1e-7);
        }
    }
}
