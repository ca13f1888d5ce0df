//! The built-in methods give Rust's results.

use num_complex::{Complex, Complex64};

use crate::harness::*;

macro_rules! integers {
    ($($name:ident $ty:ident $unsigned:ident,)*) => {$(
        #[test]
        fn $name() {
            #[device(crate = anabranch_kernel)]
            fn f(y: &mut [u64], x: &[$ty]) {
                let (a, b, count) = (x[0], x[1], x[1] as u32);
                y[0] = a.wrapping_add(b) as u64;
                y[1] = a.wrapping_sub(b).wrapping_neg() as u64;
                y[2] = a.wrapping_mul(b) as u64;
                y[3] = a.wrapping_shl(count) as u64;
                y[4] = a.wrapping_shr(count) as u64;
                y[5] = a.saturating_add(b) as u64;
                y[6] = a.saturating_sub(b) as u64;
                y[7] = a.abs_diff(b) as u64;
                y[8] = a.count_ones() as u64;
                y[9] = a.leading_zeros() as u64;
                y[10] = a.trailing_zeros() as u64;
                y[11] = a.rotate_left(count) as u64;
                y[12] = a.rotate_right(count) as u64;
                y[13] = (a.min(b) ^ max(a, 3) ^ a.clamp(2, 90)) as u64;
                y[14] = (a % 3).pow(count % 4) as u64 ^ (a % 3).pow(3) as u64;
                let (p, q) = (a as $unsigned, b as $unsigned);
                y[15] = p.is_power_of_two() as u64 + 2 * p.is_multiple_of(q) as u64;
                if b != 0 && (a != $ty::MIN || !b != 0) {
                    y[16] = ((a / b) ^ (a % b)) as u64;
                    y[17] = a.div_euclid(b) as u64;
                    y[18] = a.rem_euclid(b) as u64;
                    y[19] = p.div_ceil(q) as u64;
                }
                let signed = a as i16;
                y[20] = (signed.signum() ^ signed.wrapping_abs()) as u64;
                y[21] = signed.unsigned_abs() as u64 + ((signed / 2).abs() - 1) as u8 as u64;
            }

            let values = [$ty::MIN, $ty::MIN + 1, !6, !0, 0, 1, 2, 37, 64, $ty::MAX - 1, $ty::MAX];
            agree(f::tree(), f, pairs(&values));
        }
    )*};
}

integers! {
    i8_methods i8 u8,
    u16_methods u16 u16,
    i32_methods i32 u32,
    i64_methods i64 u64,
    usize_methods usize usize,
}

#[device(crate = anabranch_kernel)]
fn exact<T: Real>(y: &mut [T], x: &[T]) {
    let (a, b) = (x[0], x[1]);
    y[0] = a.floor();
    y[1] = a.ceil();
    y[2] = a.trunc();
    y[3] = a.round();
    y[4] = a.fract();
    y[5] = a.abs().sqrt();
    y[6] = a.recip();
    y[7] = a.signum();
    y[8] = a.abs().copysign(if b.is_nan() { T::ONE } else { b });
    y[9] = a.mul_add(b, T::PI);
    y[10] = a % b;
    y[11] = min(a, b);
    y[12] = max(a, b);
    y[13] = a.to_degrees();
    y[14] = a.to_radians();
    y[15] = T::of(a.is_finite() as u8 + 2 * a.is_infinite() as u8);
    y[16] = T::of((a.is_sign_negative() && !a.is_nan()) as u8 + 2 * (a >= b) as u8);
    y[17] = a.erf();
    y[18] = a.erfc();
    y[19] = a.gamma();
    y[20] = a.ln_gamma();
    y[21] = T::MAX * T::MIN_POSITIVE * T::EPSILON;
    y[22] = a.round_ties_even();
    y[23] = T::of(i16::of(a));
}

const FLOATS: [f64; 12] = {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    [
        -infinity,
        -7.5,
        -0.5,
        -0.0,
        0.0,
        1e-40,
        0.49999999999999994,
        0.1,
        2.5,
        1e18,
        infinity,
        nan,
    ]
};

#[test]
fn float_methods() {
    #[device(crate = anabranch_kernel)]
    fn concrete(y: &mut [f32], x: &[f32]) {
        y[0] = x[0].round_ties_even();
        y[1] = x[0].clamp(-1.0, 2.0);
        y[2] = x[0].rem_euclid(x[1]);
        y[3] = x[0].div_euclid(x[1]);
        y[4] = x[0].erf();
    }

    agree(exact::tree(), exact, pairs(&FLOATS));
    agree(exact::tree(), exact, pairs(&FLOATS.map(|x| x as f32)));
    agree(concrete::tree(), concrete, pairs(&FLOATS.map(|x| x as f32)));
}

#[test]
fn powers_are_exact_where_they_can_be() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f64], x: &[i32]) {
        let base = x[0] as f64;
        y[0] = base.powi(x[1]);
        y[1] = base.powi(0) + base.powi(1) + base.powi(5);
        y[2] = base.powi(-2);
    }

    agree(f::tree(), f, pairs(&[-4, -1, 0, 2, 8]));
}

/// What one item stores, and what the native function does.
fn both(
    tree: anabranch_kernel::syntax::Function,
    native: fn(&mut [Complex64], &[Complex64]),
    x: [Complex64; 2],
) -> (Vec<Complex64>, [Complex64; 32]) {
    let mut y = [Complex64::ZERO; 32];
    let bits = launch(&compile(&tree, native).unwrap(), one_group(1), &y, &x).unwrap();
    native(&mut y, &x);
    let number = |parts: &[u64]| Complex::new(f64::from_bits(parts[0]), f64::from_bits(parts[1]));
    (bits.chunks(2).map(number).collect(), y)
}

#[test]
fn maths_functions_are_the_ones_named() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [Complex64], x: &[Complex64]) {
        let (z, w, a, b) = (x[0], x[1], x[0].re.abs(), x[1].im);
        y[0] = z / w;
        y[1] = z.exp();
        y[2] = z.sqrt();
        y[3] = z.ln();
        y[4] = z.inv();
        y[5] = z.powi(-3);
        y[6] = Complex::new(z.norm(), z.arg());
        y[7] = Complex::from_polar(a, b) + Complex64::cis(b);
        y[8] = 2.0 / z;
        y[9] = Complex::new(a.exp(), a.exp2());
        y[10] = Complex::new(a.exp_m1(), a.ln());
        y[11] = Complex::new(a.ln_1p(), a.log2());
        y[12] = Complex::new(a.log10(), a.powf(b));
        y[13] = Complex::new(a.cbrt(), a.hypot(b));
        y[14] = Complex::new(a.sin_cos().0, a.tan());
        y[15] = Complex::new(a.asin(), a.acos());
        y[16] = Complex::new(a.atan(), a.atan2(b));
        y[17] = Complex::new(a.sinh(), a.cosh());
        y[18] = Complex::new(a.tanh(), a.asinh());
        y[19] = Complex::new((a + 1.0).acosh(), a.atanh());
    }

    let numbers = [
        (0.3, 2.0),
        (-0.7, 0.1),
        (-0.2, -5.0),
        (0.9, -0.0),
        (-0.5, 0.0),
    ];
    for x in pairs(&numbers.map(|(re, im)| Complex::new(re, im))) {
        let (found, expected) = both(f::tree(), f, x);
        for (k, (found, expected)) in found.iter().zip(expected).enumerate() {
            let is_close = (found - expected).norm() <= 1e-14 * expected.norm();
            assert!(is_close, "{k}: {found} for {expected}, from {x:?}");
        }
    }
}

#[test]
fn complex_numbers_do_not_overflow_needlessly() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [Complex64], x: &[Complex64]) {
        y[0] = x[0] / x[1];
        y[1] = x[0].sqrt();
    }

    let tiny = f64::from_bits(1 << 4);
    for size in [2_f64.powi(1020), 2_f64.powi(600), 2_f64.powi(-600), tiny] {
        let x = [
            Complex::new(-5.0, 12.0) * size,
            Complex::new(8.0, 8.0) * size,
        ];
        let (found, _) = both(f::tree(), f, x);
        assert_eq!(found[0], Complex::new(7.0, 17.0) / 16.0, "{size:e}");
        assert_eq!(found[1], Complex::new(2.0, 3.0) * size.sqrt(), "{size:e}");
    }
}

#[test]
#[allow(clippy::bool_comparison)]
fn false_is_less_than_true() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u8], x: &[bool]) {
        (y[0], y[1]) = ((x[0] < x[1]) as u8, (x[0] <= x[1]) as u8);
        (y[2], y[3]) = ((x[0] > x[1]) as u8, (x[0] >= x[1]) as u8);
    }

    agree(f::tree(), f, pairs(&[false, true]));
}

#[test]
fn adding_a_real_number_keeps_the_side_of_a_branch_cut() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f64], x: &[f64]) {
        let z = Complex::new(-5.0, x[0]);
        (y[0], y[1]) = ((1.0 + z).sqrt().im, (z + 1.0).sqrt().im);
        y[2] = (1.0 - z).im;
    }

    agree(f::tree(), f, [[0.0], [-0.0]]);
}
