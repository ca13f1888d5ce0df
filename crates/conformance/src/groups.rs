//! Where an item is, and how it works with the rest of its group.

use std::array::from_fn;

use anabranch::kernel::*;
use anabranch::ndarray::{Array2, Array4, ArrayRef2, ArrayRef4, indices, s};

use crate::trial::same;
use crate::{Outcome, Trial};

/// Packs three small numbers into one. The last lands above bit 32, which needs 64-bit ids.
#[device]
fn pack(x: usize, y: usize, z: usize) -> u64 {
    (x + 1_000 * y + 1_000_000_000_000 * z) as u64
}

#[kernel]
fn locate(out: &mut ArrayRef4<u64>) {
    let (x, y, z) = (global_id(0), global_id(1), global_id(2));
    out[[0, z, y, x]] += pack(x, y, z);
    out[[1, z, y, x]] += pack(local_id(0), local_id(1), local_id(2));
    out[[2, z, y, x]] += pack(group_id(0), group_id(1), group_id(2));
    out[[3, z, y, x]] += pack(global_size(0), global_size(1), global_size(2));
    out[[4, z, y, x]] += pack(local_size(0), local_size(1), local_size(2));
    out[[5, z, y, x]] += pack(num_groups(0), num_groups(1), num_groups(2));
    out[[6, z, y, x]] += work_dim() as u64;
}

pub(crate) fn ids(trial: &Trial<'_>) -> Outcome {
    located(3, [2, 3, 2], [5, 2, 3], |out| {
        trial.groups(locate(), (2, 3, 2), (5, 2, 3), (out,))
    })?;
    located(2, [2, 3, 1], [4, 1, 1], |out| {
        trial.groups(locate(), (2, 3), 4, (out,))
    })?;
    located(3, [19, 3, 2], [1, 1, 1], |out| {
        trial.forall(locate(), (19, 3, 2), (out,))
    })
}

fn located(
    dimensions: usize,
    groups: [usize; 3],
    size: [usize; 3],
    launch: impl Fn(&mut Array4<u64>) -> anabranch::Result,
) -> Outcome {
    let all: [usize; 3] = from_fn(|d| groups[d] * size[d]);
    let mut out = Array4::zeros((7, all[2], all[1], all[0]));
    launch(&mut out)?;
    for (z, y, x) in indices((all[2], all[1], all[0])) {
        let id = [x, y, z];
        let (local, group) = (from_fn(|d| id[d] % size[d]), from_fn(|d| id[d] / size[d]));
        let expected = [id, local, group, all, size, groups, [dimensions, 0, 0]];
        let what = format!("item {id:?} of {groups:?} groups of {size:?}");
        same(
            &what,
            out.slice(s![.., z, y, x]),
            expected.map(|[x, y, z]| pack(x, y, z)),
        )?;
    }
    Ok(())
}

#[kernel]
fn pass_on(cells: &mut [i32]) {
    let i = local_id(0);
    let branches = i < 14;
    if branches {
        let value = 112_211;
        if i == 0 {
            cells[0] = value;
        }
        fence();
    }
    barrier();
    if i == 17 {
        cells[1] = cells[0];
    }
}

/// Items that skip a branch must still wait for those that take it.
pub(crate) fn barrier_after_branch(trial: &Trial<'_>) -> Outcome {
    let mut cells = [0; 2];
    trial.groups(pass_on(), 1, 21, (&mut cells,))?;
    same("a value written before the barrier", cells, [112_211; 2])
}

#[kernel]
fn running_sums(sums: &mut [u32], x: &[u32], workers: usize) {
    let (me, tile) = (local_id(0), shared::<[u32; 40]>());
    if me >= workers {
        return;
    }
    for round in 0..2 {
        tile[me] = round;
        barrier();
        sums[group_id(0) * workers + me] += tile[workers - 1 - me];
        barrier();
    }
    for i in (group_id(0) * workers + me..x.len()).step_by(num_groups(0) * workers) {
        tile[me] = x[i];
        barrier();
        sums[i] += tile[me / 2];
        barrier();
    }
}

/// Items leave before a counted loop, and then from a loop of their own lengths.
pub(crate) fn barriers_after_returns(trial: &Trial<'_>) -> Outcome {
    let (x, mut sums) = (Vec::from_iter(0..200), [0; 200]);
    trial.groups(running_sums(), 2, 40, (&mut sums, &x, 37))?;
    trial.groups(running_sums(), 2, 40, (&mut sums, &x, 0))?;
    let expected = (0..200).map(|i| u32::from(i < 74) + i - i % 37 + i % 37 / 2);
    same("sums", sums, expected)
}

const WIDTH: usize = 32;

#[kernel]
fn poll(out: &mut ArrayRef2<u32>, voters: usize) {
    let i = global_id(0);
    out[[0, i]] = ballot(i % 3 == 1);
    if i < voters {
        out[[1, i]] = ballot(true);
        out[[2, i]] = shuffle(7, 20);
    }
}

pub(crate) fn ballots(trial: &Trial<'_>) -> Outcome {
    let mut out = Array2::zeros((3, 128));
    trial.groups(poll(), 2, 64, (&mut out, 42))?;
    let lanes = |i: usize, test: &dyn Fn(usize) -> bool| {
        let bits = (0..WIDTH).map(|lane| u32::from(test(i - i % WIDTH + lane)) << lane);
        bits.sum::<u32>()
    };
    same(
        "all lanes",
        out.row(0),
        (0..128).map(|i| lanes(i, &|j| j % 3 == 1)),
    )?;
    same(
        "some lanes",
        out.row(1),
        (0..128).map(|i| lanes(i, &|j| i < 42 && j < 42)),
    )?;
    same(
        "a lane that has returned",
        out.row(2),
        (0..128).map(|i| 7 * u32::from(i < 32)),
    )
}

#[kernel]
fn trade(out: &mut ArrayRef2<f64>) {
    let (i, lane) = (global_id(0), lane_id());
    out[[0, i]] = shuffle(i as i32, lane + WIDTH - 1) as f64;
    out[[1, i]] = shuffle(i as f32 + 0.5, 5) as f64;
    out[[2, i]] = shuffle(i as u8, lane * lane) as f64;
    let mut sum = i as f64 + 1e12;
    let mut distance = 1;
    while distance < WIDTH {
        sum += shuffle(sum, lane ^ distance);
        distance *= 2;
    }
    out[[3, i]] = sum;
}

pub(crate) fn shuffles(trial: &Trial<'_>) -> Outcome {
    let mut out = Array2::zeros((4, 192));
    trial.groups(trade(), 2, 96, (&mut out,))?;
    let neighbour = |i: usize, lane: usize| (i - i % WIDTH + lane % WIDTH) as f64;
    let sum = |i| {
        (0..WIDTH)
            .map(|lane| neighbour(i, lane) + 1e12)
            .sum::<f64>()
    };
    let row = |row, what, expected: &dyn Fn(usize) -> f64| {
        same(what, out.row(row), (0..192).map(expected))
    };
    row(0, "a rotation", &|i| neighbour(i, i + WIDTH - 1))?;
    row(1, "a broadcast", &|i| neighbour(i, 5) + 0.5)?;
    row(2, "a gather", &|i| neighbour(i, i * i))?;
    row(3, "a butterfly sum", &sum)
}
