//! The built-in methods give Rust's results.

use num_complex::{Complex, Complex64};

use crate::harness::*;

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
#[allow(unused_imports)]
fn traits_of_other_libraries_may_be_in_scope() {
    use num_traits::{Float, PrimInt, Signed};

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f64], x: &[f64]) {
        y[0] = x[0].abs().sqrt() + x[0].max(x[1]);
        y[1] = ((x[0] as i32).abs().pow(2) + (x[1] as i32).max(2)) as f64;
    }

    agree(f::tree(), f, pairs(&[-2.5, 3.0]));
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
fn adding_a_real_number_keeps_the_side_of_a_branch_cut() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f64], x: &[f64]) {
        let z = Complex::new(-5.0, x[0]);
        (y[0], y[1]) = ((1.0 + z).sqrt().im, (z + 1.0).sqrt().im);
        y[2] = (1.0 - z).im;
    }

    agree(f::tree(), f, [[0.0], [-0.0]]);
}
