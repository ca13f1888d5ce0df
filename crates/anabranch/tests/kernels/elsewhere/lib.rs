//! Device functions for kernels in another crate to call. They use what that crate cannot see.

use anabranch::kernel::*;

const WEIGHTS: [f32; 3] = [0.25, 0.5, 0.25];

#[device]
fn at(x: &[f32], i: usize) -> f32 {
    x[i] // at
}

/// The weighted mean of three elements, from `i` on.
#[device]
pub fn smoothed(x: &[f32], i: usize) -> f32 {
    let mut sum = 0.0;
    for k in 0..3 {
        sum += WEIGHTS[k] * at(x, i + k);
    }
    sum
}

/// For any type of float.
#[device]
pub fn squared<T: Real>(x: T) -> T {
    x * x
}
