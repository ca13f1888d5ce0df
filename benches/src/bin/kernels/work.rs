//! The kernels that are measured. benches/peers/kernels_numba.py has the same.

use anabranch::kernel::*;
use ndarray::ArrayRef2;

#[kernel]
pub fn saxpy<T: Real>(y: &mut [T], x: &[T], a: T) {
    let i = global_id(0);
    y[i] += a * x[i];
}

/// Launched over the interior.
#[kernel]
pub fn stencil<T: Real>(new: &mut ArrayRef2<T>, old: &ArrayRef2<T>) {
    let (i, j) = (global_id(0) + 1, global_id(1) + 1);
    let around = old[[i - 1, j]] + old[[i + 1, j]] + old[[i, j - 1]] + old[[i, j + 1]];
    new[[i, j]] = T::of(0.2) * (old[[i, j]] + around);
}

#[kernel]
pub fn mandelbrot<T: Real>(counts: &mut ArrayRef2<u32>, pixel: T, limit: u32) {
    let (row, column) = (global_id(0), global_id(1));
    let re = T::of(column) * pixel - T::of(2.0);
    let im = T::of(row) * pixel - T::of(1.25);
    let (mut x, mut y, mut count) = (T::ZERO, T::ZERO, 0);
    while count < limit && x * x + y * y <= T::of(4.0) {
        (x, y) = (x * x - y * y + re, (x + x) * y + im);
        count += 1;
    }
    counts[[row, column]] = count;
}

/// The normal distribution function, by the usual polynomial of the Black-Scholes benchmark.
#[device]
fn normal<T: Real>(d: T) -> T {
    let k = T::ONE / (T::ONE + T::of(0.2316419) * d.abs());
    let high = T::of(1.781477937) + k * (T::of(-1.821255978) + k * T::of(1.330274429));
    let series = k * (T::of(0.31938153) + k * (T::of(-0.356563782) + k * high));
    let tail = T::of(0.3989422804014327) * (T::of(-0.5) * d * d).exp() * series;
    if d > T::ZERO { T::ONE - tail } else { tail }
}

#[kernel]
pub fn black_scholes<T: Real>(
    call: &mut [T],
    put: &mut [T],
    options: &ArrayRef2<T>,
    rate: T,
    volatility: T,
) {
    let i = global_id(0);
    let (price, strike, years) = (options[[0, i]], options[[1, i]], options[[2, i]]);
    let spread = volatility * years.sqrt();
    let d =
        ((price / strike).ln() + (rate + T::of(0.5) * volatility * volatility) * years) / spread;
    let (n1, n2) = (normal(d), normal(d - spread));
    let discounted = strike * (-rate * years).exp();
    call[i] = price * n1 - discounted * n2;
    put[i] = discounted * (T::ONE - n2) - price * (T::ONE - n1);
}

/// The rows of `bodies` are x, y, z and mass.
#[kernel]
pub fn n_body<T: Real>(pull: &mut ArrayRef2<T>, bodies: &ArrayRef2<T>, softening: T) {
    let i = global_id(0);
    let (x, y, z) = (bodies[[0, i]], bodies[[1, i]], bodies[[2, i]]);
    let (mut ax, mut ay, mut az) = (T::ZERO, T::ZERO, T::ZERO);
    for j in 0..bodies.ncols() {
        let (dx, dy, dz) = (bodies[[0, j]] - x, bodies[[1, j]] - y, bodies[[2, j]] - z);
        let square = softening + dx * dx + dy * dy + dz * dz;
        let strength = bodies[[3, j]] / (square * square.sqrt());
        ax += strength * dx;
        ay += strength * dy;
        az += strength * dz;
    }
    pull[[0, i]] = ax;
    pull[[1, i]] = ay;
    pull[[2, i]] = az;
}
