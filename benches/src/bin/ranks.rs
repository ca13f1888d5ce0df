//! Times a collective through the public interface, and prints a line of JSON from rank 0.
//!
//! It gives the median of some batches, each as slow as its slowest rank, and a weighted sum of the
//! results, which the caller compares with that of `peers/collectives_mpi.c`.

use std::hint::black_box;
use std::time::Instant;

use anabranch::ranks::{self, Communicator, Layout, Op};
use anabranch::{BoxError, Result};
use ndarray::{Array1, Array2};

const USAGE: &str = "usage: ranks WORK ROWS COLUMNS CALLS";
const BATCHES: usize = 9;
const PERIOD: usize = 1009;

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [work, rows, columns, calls] = &arguments[..] else {
        return Err(USAGE.into());
    };
    let (world, shape) = (&ranks::world()?, [rows.parse()?, columns.parse()?]);
    let calls = calls.parse()?;
    let (checksum, seconds) = match work.as_str() {
        "scatter" | "scatter_new" => scatter(world, shape, work.ends_with("new"), calls),
        "gather" | "gather_new" => gather(world, shape, work.ends_with("new"), calls),
        "broadcast" => broadcast(world, shape, calls),
        "all_reduce" => all_reduce(world, shape, calls),
        "all_reduce_scalar" => all_reduce_scalar(world, calls),
        _ => return Err(USAGE.into()),
    }?;
    let checksum = world.all_reduce_scalar(checksum, Op::Add)?;
    if world.rank() == 0 {
        println!(r#"{{"seconds":{seconds:e},"checksum":{checksum:.0}}}"#);
    }
    Ok(())
}

fn input<T: From<u16>>(world: &Communicator, [rows, columns]: [usize; 2]) -> Array2<T> {
    let value = |(row, column)| (row * columns + column + 7 * world.rank()) % PERIOD;
    Array2::from_shape_fn((rows, columns), |index| T::from(value(index) as u16))
}

fn weighted<T: Copy + Into<f64>>(array: &Array2<T>) -> f64 {
    let weight = (1..=13).map(f64::from).cycle();
    (array.iter().zip(weight).map(|(&x, w)| x.into() * w)).sum()
}

fn time(world: &Communicator, calls: u32, mut call: impl FnMut() -> Result) -> Result<f64> {
    let mut times = Array1::zeros(BATCHES);
    for time in &mut times {
        world.barrier()?;
        let started = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        *time = started.elapsed().as_secs_f64() / f64::from(calls);
    }
    let mut times = world.all_reduce(&times, Op::Max)?.to_vec();
    times.sort_by(f64::total_cmp);
    Ok(times[BATCHES / 2])
}

fn scatter(world: &Communicator, shape: [usize; 2], new: bool, calls: u32) -> Result<(f64, f64)> {
    let grid = (world.rank() == 0).then(|| input::<f32>(world, shape));
    let layout = Layout::slabs(&shape, 0, world.size())?;
    let mut slab = world.scatter(grid.as_deref(), 0)?;
    slab.fill(0.0);
    let seconds = time(world, calls, || match new {
        true => world.scatter(grid.as_deref(), 0).map(|new| slab = new),
        false => world.scatter_into(grid.as_deref(), 0, &layout, &mut slab),
    })?;
    Ok((weighted(&slab), seconds))
}

fn gather(world: &Communicator, shape: [usize; 2], new: bool, calls: u32) -> Result<(f64, f64)> {
    let slab = input::<f32>(world, [shape[0] / world.size(), shape[1]]);
    let layout = Layout::slabs(&shape, 0, world.size())?;
    let mut grid = (world.rank() == 0).then(|| input(world, shape));
    let seconds = time(world, calls, || match new {
        true => world.gather(&slab, 0).map(|new| grid = new),
        false => world.gather_into(&slab, 0, &layout, grid.as_deref_mut()),
    })?;
    Ok((grid.as_ref().map_or(0.0, weighted), seconds))
}

fn broadcast(world: &Communicator, shape: [usize; 2], calls: u32) -> Result<(f64, f64)> {
    let mut grid = input::<f32>(world, shape);
    let seconds = time(world, calls, || world.broadcast_in_place(&mut grid, 0))?;
    Ok((weighted(&grid), seconds))
}

fn all_reduce(world: &Communicator, shape: [usize; 2], calls: u32) -> Result<(f64, f64)> {
    let mut totals = input::<f64>(world, shape);
    world.all_reduce_in_place(&mut totals, Op::Add)?;
    let checksum = weighted(&totals);
    // Summing in place again and again would overflow.
    totals.fill(0.0);
    let seconds = time(world, calls, || {
        world.all_reduce_in_place(black_box(&mut totals), Op::Add)
    })?;
    Ok((checksum, seconds))
}

fn all_reduce_scalar(world: &Communicator, calls: u32) -> Result<(f64, f64)> {
    let (term, mut total) = (input::<f64>(world, [1, 1]).sum(), 0.0);
    let seconds = time(world, calls, || {
        (world.all_reduce_scalar(black_box(term), Op::Add)).map(|sum| total = sum)
    })?;
    Ok((total, seconds))
}
