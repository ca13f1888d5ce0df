//! Random numbers. The generator's known answers are tested beside it.

use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::syntax::{Expr, Kind};
use anabranch_kernel::{ElementType, check};

use crate::harness::*;

const COUNT: u64 = 40_000;

#[device(crate = anabranch_kernel)]
fn draws(y: &mut [u64], x: &[u64]) {
    y[0] = random_bits(x[0], x[1]);
    y[1] = random_uniform::<f64>(x[0], x[1]).to_bits();
    y[2] = random_uniform::<f32>(x[0], x[1]).to_bits() as u64;
}

#[test]
fn a_kernel_draws_what_rust_does() {
    agree(draws::tree(), draws, pairs(&[0, 1, 1 << 32, u64::MAX]));
    assert_eq!(random_bits(0, 0), 0xe169_c58d_6627_e8d5);
}

#[test]
fn the_built_in_is_the_same_function() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f32], _: &[f32]) {
        y[0] = random_normal(7, 9);
        y[1] = 0.0;
    }

    let mut tree = f::tree();
    let Kind::Block { statements, .. } = &mut tree.body.kind else {
        panic!("a body is a block");
    };
    let Kind::Assign(_, _, value) = &mut statements[1].kind else {
        panic!("it assigns");
    };
    let arguments = [7, 9].map(|n| Expr::new(1, Kind::Integer(n))).into();
    **value = builtin(1, "random_normal", Some(ElementType::F32.into()), arguments);
    let kernel = check::check(&tree, &signature::<f32, f32>(false)).unwrap();
    let y = launch(&kernel, ONE_ITEM, &[0_f32; 2], &[0_f32]).unwrap();
    assert_eq!(y[0], y[1]);
    assert!((f32::from_bits(y[0] as u32) - random_normal::<f32>(7, 9)).abs() < 1e-5);
}

/// Asserts that the mean of `sample` is within four standard errors of `mean`.
#[track_caller]
fn has_mean(mean: f64, variance: f64, sample: impl Fn(u64) -> f64) {
    let found = (0..COUNT).map(sample).sum::<f64>() / COUNT as f64;
    let error = (variance / COUNT as f64).sqrt();
    assert!((found - mean).abs() < 4.0 * error, "{found}, not {mean}");
}

fn moments<T: Real>() {
    let uniform = |n| f64::of(random_uniform::<T>(1, n));
    assert!((0..COUNT).all(|n| (0.0..1.0).contains(&uniform(n))));
    has_mean(1.0 / 2.0, 1.0 / 12.0, uniform);
    has_mean(1.0 / 3.0, 4.0 / 45.0, |n| uniform(n).powi(2));
    let normal = |n| f64::of(random_normal::<T>(2, n));
    for (power, mean, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
        has_mean(mean, variance, |n| normal(n).powi(power));
    }
    has_mean(0.0027, 0.0027, |n| f64::from(normal(n).abs() > 3.0));
}

#[test]
fn the_moments_are_right() {
    moments::<f32>();
    moments::<f64>();
}

#[test]
fn neighbours_are_independent() {
    let flipped = |a: u64, b: u64| f64::from((a ^ b).count_ones());
    for step in [1, 1 << 32] {
        has_mean(32.0, 16.0, |n| {
            flipped(random_bits(3, n), random_bits(3, n + step))
        });
        has_mean(32.0, 16.0, |n| {
            flipped(random_bits(n, 3), random_bits(n + step, 3))
        });
    }
    let (normal, uniform) = (random_normal::<f64>, random_uniform::<f64>);
    has_mean(0.0, 1.0, |n| normal(4, n) * normal(4, n + 1));
    has_mean(0.0, 1.0, |n| normal(n, 4) * normal(n + 1, 4));
    has_mean(0.0, 3.0 / 12.0, |n| {
        normal(5, n).powi(2) * (uniform(5, n) - 0.5)
    });
}
