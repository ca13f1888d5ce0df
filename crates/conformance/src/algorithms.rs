//! Small whole programs, as users write them.

use anabranch::kernel::*;
use anabranch::ndarray::{Array2, ArrayRef2, ShapeBuilder, indices};

use crate::trial::same;
use crate::{Outcome, Trial};

const BINS: usize = 32;

#[kernel]
fn count(totals: &mut [u32], values: &[u32]) {
    let counts = shared::<[u32; BINS]>();
    let (i, bin) = (global_id(0), local_id(0));
    counts[bin] = 0;
    barrier();
    if i < values.len() {
        atomic_add(&mut counts[values[i] as usize % BINS], 1);
    }
    barrier();
    atomic_add(&mut totals[bin], counts[bin]);
}

pub(crate) fn histogram(trial: &Trial<'_>) -> Outcome {
    let values: Vec<u32> = (0..300).map(|n| n * n % 101).collect();
    let mut totals = [0; BINS];
    trial.groups(count(), 10, BINS, (&mut totals, &values))?;
    let in_bin = |bin| {
        values
            .iter()
            .filter(|&&value| value as usize % BINS == bin)
            .count()
    };
    same("counts", totals, (0..BINS).map(in_bin))
}

const GROUP: usize = 128;

#[kernel]
fn sum_groups(sums: &mut [f32], values: &[f32]) {
    let partial = shared::<[f32; GROUP]>();
    let (i, me) = (global_id(0), local_id(0));
    partial[me] = if i < values.len() { values[i] } else { 0.0 };
    let mut half = local_size(0) / 2;
    while half > 0 {
        barrier();
        if me < half {
            partial[me] += partial[me + half];
        }
        half /= 2;
    }
    if me == 0 {
        sums[group_id(0)] = partial[0];
    }
}

pub(crate) fn reduction(trial: &Trial<'_>) -> Outcome {
    let values: Vec<f32> = (0..1000_u16).map(f32::from).collect();
    let mut sums = [0.0; 8];
    trial.groups(sum_groups(), 8, GROUP, (&mut sums, &values))?;
    same(
        "sums",
        sums,
        values.chunks(GROUP).map(|chunk| chunk.iter().sum::<f32>()),
    )
}

const TILE: usize = 8;

/// An element of the matrix, with zeros all around it.
#[device]
fn padded(matrix: &ArrayRef2<f64>, row: usize, column: usize) -> f64 {
    if row < matrix.nrows() && column < matrix.ncols() {
        matrix[[row, column]]
    } else {
        0.0
    }
}

#[kernel]
fn multiply(c: &mut ArrayRef2<f64>, a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) {
    let a_tile = shared::<[[f64; TILE]; TILE]>();
    let b_tile = shared::<[[f64; TILE]; TILE]>();
    let (column, row) = (global_id(0), global_id(1));
    let (x, y) = (local_id(0), local_id(1));
    let mut sum = 0.0;
    let mut start = 0;
    while start < a.ncols() {
        a_tile[y][x] = padded(a, row, start + x);
        b_tile[y][x] = padded(b, start + y, column);
        barrier();
        for k in 0..TILE {
            sum += a_tile[y][k] * b_tile[k][x];
        }
        barrier();
        start += TILE;
    }
    if row < c.nrows() && column < c.ncols() {
        c[[row, column]] = sum;
    }
}

pub(crate) fn matrix_product(trial: &Trial<'_>) -> Outcome {
    let entry = |(i, j)| ((7 * i + 3 * j * j) % 11) as f64 - 4.5;
    let (a, b) = (
        Array2::from_shape_fn((13, 19), entry),
        Array2::from_shape_fn((19, 21), entry),
    );
    let mut c = Array2::zeros((13, 21));
    trial.groups(multiply(), (3, 2), (TILE, TILE), (&mut c, &a, &b))?;
    same("a 13 by 21 product", c, a.dot(&b))
}

#[kernel]
fn smooth(new: &mut ArrayRef2<f32>, old: &ArrayRef2<f32>) {
    let (i, j) = (global_id(0), global_id(1));
    if i > 0 && j > 0 && i + 1 < old.nrows() && j + 1 < old.ncols() {
        new[[i, j]] =
            0.25 * (old[[i - 1, j]] + old[[i + 1, j]] + old[[i, j - 1]] + old[[i, j + 1]]);
    }
}

/// The kernel never reads `new`, yet a device must not lose the borders that it does not write.
pub(crate) fn stencil(trial: &Trial<'_>) -> Outcome {
    for (order, by_columns) in [("by rows", false), ("by columns", true)] {
        let shape = (35, 37).set_f(by_columns);
        let old = Array2::from_shape_fn(shape, |(i, j)| (i * i + 7 * j * i) as f32);
        let mut new = Array2::from_elem(shape, -1.0);
        let mut expected = new.clone();
        for (i, j) in indices((33, 35)) {
            let around =
                old[[i, j + 1]] + old[[i + 2, j + 1]] + old[[i + 1, j]] + old[[i + 1, j + 2]];
            expected[[i + 1, j + 1]] = around / 4.0;
        }
        trial.forall(smooth(), old.dim(), (&mut new, &old))?;
        same(&format!("a grid stored {order}"), &new, &expected)?;
    }
    Ok(())
}

#[kernel]
fn draw(out: &mut ArrayRef2<u64>, seed: u64) {
    let i = global_id(0);
    let counter = (i as u64) << 28;
    out[[0, i]] = random_bits(seed, counter);
    out[[1, i]] = random_uniform::<f64>(seed, counter).to_bits();
    out[[2, i]] = random_normal::<f32>(seed, counter).to_bits() as u64;
}

pub(crate) fn random_numbers(trial: &Trial<'_>) -> Outcome {
    let (seed, mut out, mut expected) =
        (u64::MAX / 3, Array2::zeros((3, 50)), Array2::zeros((3, 50)));
    trial.forall(draw(), 50, (&mut out, seed))?;
    trial.oracle().forall(draw(), 50, (&mut expected, seed))?;
    same(
        "bits",
        out.row(0),
        (0..50).map(|i| random_bits(seed, i << 28)),
    )?;
    same("uniform and normal values", &out, &expected)
}
