//! Trains a small network whose weights are sharded over the ranks, each with its own batch, and checks
//! that one rank with the whole batch learns the same.
//!
//! Under `mpirun` it uses those ranks, and otherwise four threads.

use anabranch::ranks::{self, Communicator, InProcess, Op};
use anabranch::{Error, Result, Runtime};
use anabranch_grad::{Loss, Tape};
use ndarray::Array2;

/// Every number of ranks up to 6 divides it.
const SAMPLES: usize = 60;
const HIDDEN: usize = 9;
const STEPS: usize = 80;
const RATE: f64 = 0.2;

/// Numbers between -1 and 1 that are the same on all ranks.
fn scattered(shape: (usize, usize), seed: f64) -> Array2<f64> {
    Array2::from_shape_fn(shape, |(i, j)| {
        (seed * ((i * shape.1 + j + 1) as f64).powi(2)).sin()
    })
}

/// The mean squared error before each step.
fn train(runtime: &Runtime, ranks: &Communicator) -> Result<Vec<f64>> {
    let points = scattered((SAMPLES, 2), 1.0);
    let heights = Array2::from_shape_fn((SAMPLES, 1), |(i, _)| {
        (2.0 * points[[i, 0]]).sin() - points[[i, 1]]
    });
    let (points, heights) = (ranks.slice(&points, 0)?, ranks.slice(&heights, 0)?);
    let mut shards = Vec::new();
    for (shape, seed) in [((2, HIDDEN), 2.0), ((1, HIDDEN), 3.0), ((HIDDEN, 1), 4.0)] {
        shards.push(ranks.shard(&(scattered(shape, seed) * 0.5))?);
    }

    let mut errors = Vec::new();
    for _ in 0..STEPS {
        // Each rank's loss is its batch's share of the mean.
        let tape = Tape::new(runtime, Loss::Summed);
        let [first, bias, second] = [0, 1, 2].map(|layer| tape.watch_shard(&shards[layer]));
        let hidden = tape
            .constant(points.to_owned())
            .matmul(&first.all_gather(ranks, 0)?)?;
        let hidden = hidden.add(&bias.all_gather(ranks, 0)?)?.tanh();
        let predicted = hidden.matmul(&second.all_gather(ranks, 0)?)?;
        let misses = predicted.sub(&tape.constant(heights.to_owned()))?;
        let loss = misses.square().sum().scale(1.0 / SAMPLES as f64);

        let gradients = tape.gradient(&loss, &[&first, &bias, &second])?;
        for (shard, gradient) in shards.iter_mut().zip(gradients) {
            shard.view_mut().scaled_add(-RATE, &gradient);
        }
        errors.push(ranks.all_reduce_scalar(loss.value().sum(), Op::Add)?);
    }
    Ok(errors)
}

fn compare(world: &Communicator) -> Result {
    let runtime = Runtime::builder().threads(1).build()?;
    let (sharded, alone) = (train(&runtime, world)?, world.group(1, 1)?);
    if world.rank() != 0 {
        return Ok(());
    }
    let differences = sharded
        .iter()
        .zip(train(&runtime, &alone)?)
        .map(|(a, b)| (a - b).abs());
    let (first, last, difference) = (sharded[0], sharded[STEPS - 1], differences.sum::<f64>());
    let ranks = world.size();
    println!(
        "{ranks} ranks: the error fell from {first:.4} to {last:.4}, within {difference:.0e} of one rank's"
    );
    match difference < 1e-10 && last < first / 5.0 {
        true => Ok(()),
        false => Err(Error::other("the training went wrong")),
    }
}

fn main() -> Result {
    match ranks::world()?.size() {
        1 => InProcess::new(4).run(compare).map(drop),
        _ => ranks::run(compare),
    }
}
