//! Heat spreading through an insulated plate, on tiles with halos.
//!
//! `cargo run --release -p anabranch --example heat -- SIDE STEPS`
//!
//! There is no barrier between steps: a tile moves on as soon as its neighbours have.
//! Under `mpirun` each rank has a run of the tiles, and only their borders travel.

use std::time::Instant;

use anabranch::ndarray::{Array2, ArrayView2, ArrayViewMut2, Ix2};
use anabranch::ranks::{self, Communicator, Distribution};
use anabranch::{Array, Buffer, Flow, Result, Runtime};

const TILE: (usize, usize) = (16, 4096);

type Plate = Buffer<f32, Ix2>;

pub(crate) fn main() -> Result {
    let number = |position| std::env::args().nth(position)?.parse::<usize>().ok();
    let (side, steps) = (number(1).unwrap_or(200), number(2).unwrap_or(20));
    ranks::run(|world| simulate(&Runtime::new()?, world, side, steps))
}

fn simulate(runtime: &Runtime, world: &Communicator, side: usize, steps: usize) -> Result {
    // A rank takes memory only for the tiles that it uses.
    let new_plate = || match world.size() {
        1 => Plate::zeros((side, side)),
        _ => Plate::sparse((side, side)),
    };
    let mut plates = [new_plate()?, new_plate()?];
    runtime.distributed_flow(world, |f| {
        for plate in &mut plates {
            for tile in tiles(f, plate)? {
                let (top, left) = (tile.offset()[0], tile.offset()[1]);
                f.task(tile.write(), move |mut tile| {
                    for ((i, j), cell) in tile.indexed_iter_mut() {
                        *cell = ((7 * (top + i) + 13 * (left + j)) % 100) as f32;
                    }
                });
            }
        }
        Ok(())
    })?;
    let (heat_before, _) = measure(runtime, world, &mut plates[0])?;

    let started = Instant::now();
    runtime.distributed_flow(world, |f| {
        let [even, odd] = &mut plates;
        let tiles = [tiles(f, even)?, tiles(f, odd)?];
        for step in 0..steps {
            for (&old, new) in tiles[step % 2].iter().zip(&tiles[1 - step % 2]) {
                let old = f.halo(old, (1, 1))?;
                let (before, _) = old.halo();
                let corner = (before[0], before[1]);
                let task = f.with().name("diffuse");
                task.task((old.read(), new.write()), move |(old, new)| {
                    diffuse(old, corner, new)
                });
            }
        }
        Ok(())
    })?;
    let seconds = started.elapsed().as_secs_f64();

    let (heat, squares) = measure(runtime, world, &mut plates[steps % 2])?;
    assert!(
        (heat - heat_before).abs() <= 1e-7 * heat_before * steps as f64,
        "heat was lost"
    );
    if world.rank() == 0 {
        println!("{steps} steps in {seconds:.6} s, sum of squares {squares:.3}");
    }
    Ok(())
}

fn tiles<'env>(f: &mut Flow<'env>, plate: &'env mut Plate) -> Result<Array2<Array<f32, Ix2>>> {
    let plate = f.array(plate);
    let tiles = f.tiles(plate, TILE)?;
    f.distribute(&tiles, Distribution::Block)?;
    Ok(tiles)
}

/// Sets each cell to the mean of itself and its four neighbours. `new` starts at `corner` in `old`.
/// At the plate's edge, a cell stands in for the neighbour that it lacks.
fn diffuse(old: ArrayView2<f32>, corner: (usize, usize), mut new: ArrayViewMut2<f32>) {
    let (last_row, last) = (old.nrows() - 1, old.ncols() - 1);
    for (i, out) in (corner.0..).zip(new.rows_mut()) {
        let row = |i| old.row(i).to_slice().expect("rows are contiguous");
        let (up, mid, down) = (row(i.saturating_sub(1)), row(i), row(last_row.min(i + 1)));
        let out = out.into_slice().expect("rows are contiguous");
        let mean =
            |j: usize, left: f32, right: f32| 0.2 * (up[j] + down[j] + left + right + mid[j]);
        // Plain slices of equal length let the compiler vectorise this loop.
        let inner = mid.windows(3).zip(&up[1..]).zip(&down[1..]);
        for (out, ((mid, up), down)) in out[1 - corner.1..].iter_mut().zip(inner) {
            *out = 0.2 * (up + down + mid[0] + mid[2] + mid[1]);
        }
        for j in [corner.1, corner.1 + out.len() - 1] {
            out[j - corner.1] = mean(j, mid[j.saturating_sub(1)], mid[last.min(j + 1)]);
        }
    }
}

/// The sum of the cells, and of their squares.
fn measure(runtime: &Runtime, world: &Communicator, plate: &mut Plate) -> Result<(f64, f64)> {
    runtime.distributed_flow(world, |f| {
        let (sum, squares) = (f.own(0.0), f.own(0.0));
        for tile in tiles(f, plate)? {
            f.task(
                (tile.read(), sum.update(), squares.update()),
                |(tile, sum, squares)| {
                    for cell in tile.iter().map(|&cell| f64::from(cell)) {
                        (*sum, *squares) = (*sum + cell, *squares + cell * cell);
                    }
                },
            );
        }
        Ok((f.take(sum)?, f.take(squares)?))
    })
}
