//! Views: parts of arrays, and arrays that are chosen as the kernel runs.

use anabranch::kernel::*;
use anabranch::ndarray::{Array2, ArrayRef2, ArrayView1, ArrayViewMut1, s};

use crate::trial::same;
use crate::{Outcome, Trial};

#[device]
fn blend(mut out: ArrayViewMut1<'_, f32>, row: ArrayView1<'_, f32>) {
    out.slice_mut(s![..3])
        .assign(&(&row.slice(s![..;-2]) * 0.5));
    out[3] = row.slice(s![-4..-1]).sum();
    out[4] = row.dot(&row);
    out += &row;
}

#[kernel]
fn blend_rows(out: &mut ArrayRef2<f32>, a: &ArrayRef2<f32>, b: &ArrayRef2<f32>) {
    let i = global_id(0);
    let row = if i % 3 == 1 { a.row(i) } else { b.column(i) };
    blend(out.row_mut(i), row);
}

pub(crate) fn rows_and_slices(trial: &Trial<'_>) -> Outcome {
    let a = Array2::from_shape_fn((37, 5), |(i, j)| (7 * i + j) as f32);
    let b = Array2::from_shape_fn((5, 37), |(i, j)| i as f32 - (j * j) as f32);
    let (mut out, mut expected) = (Array2::zeros((37, 5)), Array2::zeros((37, 5)));
    trial.forall(blend_rows(), 37, (&mut out, &a, &b))?;
    for i in 0..37 {
        blend(
            expected.row_mut(i),
            if i % 3 == 1 { a.row(i) } else { b.column(i) },
        );
    }
    same("rows", &out, &expected)
}

#[kernel]
fn scan(values: &mut [usize]) {
    let (me, size) = (local_id(0), local_size(0));
    let values = &mut values[group_id(0) * size..][..size];
    let (mut from, mut to) = (&mut *values, &mut shared::<[usize; 64]>()[..size]);
    let mut distance = 1;
    while distance < size {
        barrier();
        to[me] = from[me]
            + if me >= distance {
                from[me - distance]
            } else {
                0
            };
        std::mem::swap(&mut from, &mut to);
        distance *= 2;
    }
    let total = from[me];
    barrier();
    values[me] = total;
}

/// An argument and a shared array take turns, for an even and an odd number of rounds.
pub(crate) fn swapped_arrays(trial: &Trial<'_>) -> Outcome {
    for size in [50, 20] {
        let mut values = Vec::from_iter(0..2 * size);
        trial.groups(scan(), 2, size, (&mut values,))?;
        same(
            "sums",
            values,
            (0..2 * size).map(|i| (i - i % size..=i).sum::<usize>()),
        )?;
    }
    Ok(())
}
