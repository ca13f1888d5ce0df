//! Heat spreading through an insulated plate, on tiles with halos.
//!
//! `cargo run --release -p anabranch --example heat -- SIDE STEPS`
//!
//! There is no barrier between steps: a tile moves on as soon as its neighbours have.

use std::time::Instant;

use anabranch::ndarray::{ArrayView2, ArrayViewMut2};
use anabranch::{BoxError, Buffer, Runtime};

const TILE: (usize, usize) = (16, 4096);

fn main() -> Result<(), BoxError> {
    let number = |position| std::env::args().nth(position)?.parse::<usize>().ok();
    let (side, steps) = (number(1).unwrap_or(200), number(2).unwrap_or(20));
    let mut plates = [Buffer::zeros((side, side))?, Buffer::zeros((side, side))?];
    for plate in &mut plates {
        for ((i, j), cell) in plate.view_mut().indexed_iter_mut() {
            *cell = ((7 * i + 13 * j) % 100) as f32;
        }
    }
    let (heat_before, _) = measure(plates[0].view());

    let (runtime, started) = (Runtime::new()?, Instant::now());
    runtime.flow(|f| {
        let [even, odd] = plates.each_mut().map(|plate| f.array(plate));
        let tiles = [f.tiles(even, TILE)?, f.tiles(odd, TILE)?];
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

    let (heat, squares) = measure(plates[steps % 2].view());
    assert!(
        (heat - heat_before).abs() <= 1e-7 * heat_before * steps as f64,
        "heat was lost"
    );
    println!("{steps} steps in {seconds:.6} s, sum of squares {squares:.3}");
    Ok(())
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
fn measure(plate: ArrayView2<f32>) -> (f64, f64) {
    let cells = plate.iter().map(|&cell| f64::from(cell));
    cells.fold((0.0, 0.0), |(sum, squares), cell| {
        (sum + cell, squares + cell * cell)
    })
}
