//! Real and complex arithmetic.

use std::fmt::Debug;

use anabranch::kernel::*;
use anabranch::ndarray::{Array2, ArrayRef2};
use anabranch::num_complex::Complex;

use crate::trial::{pairs, same};
use crate::{Outcome, Trial};

#[kernel]
fn tenth(y: &mut [f32], x: &[f32]) {
    let i = global_id(0);
    y[i] = x[i] * 0.1;
}

/// A literal takes the width of what it meets. In `f64`, a fifth of these would round differently.
pub(crate) fn literals(trial: &Trial<'_>) -> Outcome {
    let x: Vec<f32> = (0..100_u8).map(f32::from).collect();
    let mut y = vec![0.0; 100];
    trial.forall(tenth(), 100, (&mut y, &x))?;
    same("x * 0.1", y, x.iter().map(|x| x * 0.1_f32))
}

const OPERATIONS: [&str; 16] = [
    "+",
    "*",
    "/",
    "fused",
    "not fused",
    "sqrt",
    "floor",
    "ceil",
    "trunc",
    "round",
    "round_ties_even",
    "copysign",
    "min",
    "max",
    "comparisons",
    "classes",
];

#[device]
fn operate<T: Real>(out: &mut ArrayRef2<T>, a: T, b: T) {
    let i = global_id(0);
    let product = a * b;
    out[[0, i]] = a + b;
    out[[1, i]] = product;
    out[[2, i]] = a / b;
    out[[3, i]] = a * b - T::ONE;
    out[[4, i]] = product - T::ONE;
    out[[5, i]] = a.sqrt();
    out[[6, i]] = a.floor();
    out[[7, i]] = a.ceil();
    out[[8, i]] = a.trunc();
    out[[9, i]] = a.round();
    out[[11, i]] = a.abs().copysign(-b.max(T::MIN));
    out[[12, i]] = a.min(b);
    out[[13, i]] = a.max(b);
    out[[14, i]] = T::of((a < b) as u8 + 2 * (a >= b) as u8 + 4 * (a != b) as u8);
    out[[15, i]] = T::of(a.is_nan() as u8 + 2 * a.is_infinite() as u8);
}

#[kernel]
fn operate_on_both(
    singles: &mut ArrayRef2<f32>,
    doubles: &mut ArrayRef2<f64>,
    left: &[f64],
    right: &[f64],
) {
    let i = global_id(0);
    operate(singles, left[i] as f32, right[i] as f32);
    operate(doubles, left[i], right[i]);
    singles[[10, i]] = (left[i] as f32).round_ties_even();
    doubles[[10, i]] = left[i].round_ties_even();
}

macro_rules! expected {
    ($a:expr, $b:expr) => {{
        let (a, b) = ($a, $b);
        [
            a + b,
            a * b,
            a / b,
            a.mul_add(b, -1.0),
            a * b - 1.0,
            a.sqrt(),
            a.floor(),
            a.ceil(),
            a.trunc(),
            a.round(),
            a.round_ties_even(),
            if b.is_nan() || b.is_sign_negative() {
                a.abs()
            } else {
                -a.abs()
            },
            if b < a || a.is_nan() { b } else { a },
            if b > a || a.is_nan() { b } else { a },
            (u8::from(a < b) + 2 * u8::from(a >= b) + 4 * u8::from(a != b)).into(),
            (u8::from(a.is_nan()) + 2 * u8::from(a.is_infinite())).into(),
        ]
    }};
}

fn same_results<T: Debug>(
    out: &ArrayRef2<T>,
    i: usize,
    operands: (T, T),
    expected: [T; 16],
) -> Outcome {
    let what = format!("{operands:?} as {}", std::any::type_name::<T>());
    same(
        &what,
        OPERATIONS.iter().zip(out.column(i)),
        OPERATIONS.iter().zip(expected),
    )
}

pub(crate) fn arithmetic(trial: &Trial<'_>) -> Outcome {
    let subnormals = [1e-42, -1e-310];
    let near_ties = [
        0.5_f64.next_down(),
        0.5_f32.next_down().into(),
        -0.5,
        2.5,
        8_388_609.0,
    ];
    let others = [
        0.0,
        -0.0,
        1.0 / 3.0,
        3.0,
        -3e38,
        1e308,
        f64::INFINITY,
        f64::NAN,
    ];
    let (left, right) = pairs(&[&subnormals[..], &near_ties, &others].concat());
    let shape = (OPERATIONS.len(), left.len());
    let (mut singles, mut doubles) = (Array2::zeros(shape), Array2::zeros(shape));
    trial.forall(
        operate_on_both(),
        left.len(),
        (&mut singles, &mut doubles, &left, &right),
    )?;
    for (i, (&a, &b)) in left.iter().zip(&right).enumerate() {
        same_results(&doubles, i, (a, b), expected!(a, b))?;
        let (a, b) = (a as f32, b as f32);
        same_results(&singles, i, (a, b), expected!(a, b))?;
    }
    Ok(())
}

macro_rules! complex {
    ($trial:ident, $kernel:ident, $float:ident) => {
        #[kernel]
        fn $kernel(
            out: &mut ArrayRef2<Complex<$float>>,
            z: &[Complex<$float>],
            w: Complex<$float>,
        ) {
            let i = global_id(0);
            out[[0, i]] = z[i] * w + z[i].conj();
            out[[1, i]] = -z[i] / w - w * 2.0;
            out[[2, i]] = Complex::new(z[i].norm_sqr(), z[i].re - z[i].im);
            out[[3, i]] = (z[i] * z[i]).sqrt();
        }

        // Small whole parts, and a divisor whose square is a power of two, make all of it exact.
        let point = |n: u8| Complex::new($float::from(n % 7) + 1.0, $float::from(n / 7) - 2.5);
        let z: Vec<_> = (0..40).map(point).collect();
        let w = Complex::new(2.0, -2.0);
        let mut out = Array2::zeros((4, z.len()));
        $trial.forall($kernel(), z.len(), (&mut out, &z, w))?;
        for (got, &z) in out.columns().into_iter().zip(&z) {
            let parts = Complex::new(z.norm_sqr(), z.re - z.im);
            let what = format!("{z} in {}", stringify!($float));
            same(&what, got, [z * w + z.conj(), -z / w - w * 2.0, parts, z])?;
        }
    };
}

pub(crate) fn complex_numbers(trial: &Trial<'_>) -> Outcome {
    complex!(trial, complex_singles, f32);
    complex!(trial, complex_doubles, f64);
    Ok(())
}
