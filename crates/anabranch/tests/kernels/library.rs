//! Kernels and device functions that the other modules use.

use anabranch::kernel::*;
use anabranch::ndarray::ArrayRef2;

#[kernel]
pub fn saxpy<T: Real>(y: &mut [T], x: &[T], a: T) {
    let i = global_id(0);
    y[i] += a * x[i]; // saxpy
}

#[kernel]
pub fn copy(to: &mut ArrayRef2<i32>, from: &ArrayRef2<i32>) {
    let (i, j) = (global_id(0), global_id(1));
    to[[i, j]] = from[[i, j]];
}

/// Long enough, with many `steps`, to be spread over threads.
#[kernel]
pub fn churn(x: &mut [u32], steps: u32) {
    let i = global_id(0);
    x[i] = churned(x[i], steps);
}

#[device]
pub fn churned(start: u32, steps: u32) -> u32 {
    let mut x = start;
    for _ in 0..steps {
        x = (x ^ (x >> 7)).wrapping_mul(2_654_435_761);
    }
    x
}

#[device]
pub fn clamped(x: &[f64], i: usize) -> f64 {
    x[i.min(x.len() - 1)]
}

/// Each group of 64 adds its part of `x` to `total[0]`.
#[kernel]
pub fn sum(total: &mut [i64], x: &[i64]) {
    let partial = shared::<[i64; 64]>();
    let me = local_id(0);
    partial[me] = x[global_id(0)];
    let mut width = 32;
    while width > 0 {
        barrier();
        if me < width {
            partial[me] += partial[me + width];
        }
        width /= 2;
    }
    if me == 0 {
        atomic_add(&mut total[0], partial[0]);
    }
}

#[kernel]
pub fn rotate(x: &mut [u32]) {
    let i = global_id(0);
    x[i] = shuffle(x[i], lane_id() + 1);
}
