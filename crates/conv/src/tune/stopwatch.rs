//! Times the algorithms on one shape.

use std::sync::Arc;
use std::time::Instant;

use anabranch::{Buffer, Result, Runtime, Tuner};
use ndarray::{ArrayViewMut4, Ix1};

use crate::codelets::{Direction, Workload};
use crate::problem::Problem;
use crate::{Algorithm, Convolution, features};

/// The algorithms take turns, so that a slow spell of the machine hits all or none.
const ROUNDS: usize = 4;
/// One that is this many times slower than the best is not worth another round.
const HOPELESS: f64 = 1.7;
/// Nor is any, once the best takes this many seconds.
const LONG: f64 = 0.01;

#[derive(Default)]
pub struct Stopwatch {
    /// Memory for the three arrays, which grows as needed.
    pools: [Option<Buffer<f32, Ix1>>; 3],
}

struct Rival {
    algorithm: Algorithm,
    /// Of the first run, which also prepares the weights.
    first: f64,
    least: f64,
}

impl Stopwatch {
    pub fn measure(
        &mut self,
        runtime: &Runtime,
        direction: Direction,
        problem: Problem,
        random: &mut fastrand::Rng,
        tuner: &mut Tuner,
    ) -> Result {
        let (threads, is_forward) = (runtime.threads(), direction == Direction::Forward);
        let workload = Workload {
            prepared: is_forward.then(Arc::default),
            ..Workload::new(problem, threads)
        };
        let applies =
            |algorithm: &&Algorithm| direction.workspace(**algorithm, &workload).is_some();
        let rival = |&algorithm| Rival {
            algorithm,
            first: f64::INFINITY,
            least: f64::INFINITY,
        };
        let mut rivals = Vec::from_iter(direction.algorithms().iter().filter(applies).map(rival));
        random.shuffle(&mut rivals);

        let (shapes, [first, second, out]) = (direction.shapes(&problem), &mut self.pools);
        let arrays = [
            view(first, shapes[0])?,
            view(second, shapes[1])?,
            view(out, shapes[2])?,
        ];
        runtime.flow(|f| {
            let [first, second, out] = arrays.map(|array| f.array(array));
            let mut best = f64::INFINITY;
            for round in 0..ROUNDS {
                let is_open = |rival: &&mut Rival| {
                    round < 2 || (best < LONG && rival.least < HOPELESS * best)
                };
                for rival in rivals.iter_mut().filter(is_open) {
                    let settings = Convolution::new().algorithm(rival.algorithm);
                    let (accesses, started) =
                        ((first.read(), second.read(), out.write()), Instant::now());
                    let task = settings.submit(f, direction, accesses, workload.clone());
                    f.wait(task)?;
                    let seconds = started.elapsed().as_secs_f64();
                    rival.least = rival.least.min(seconds);
                    if round == 0 {
                        rival.first = seconds;
                    }
                }
                best = rivals
                    .iter()
                    .fold(best, |best, rival| best.min(rival.least));
            }
            Ok(())
        })?;

        // A first run is one noisy timing, and layers matter more.
        let with_first = is_forward && random.u8(..4) == 0;
        for rival in rivals {
            let name = rival.algorithm.name();
            tuner.add(&features::with_work(&workload), name, rival.least)?;
            if with_first {
                tuner.add(
                    &features::with_work(&Workload::new(problem, threads)),
                    name,
                    rival.first,
                )?;
            }
        }
        Ok(())
    }
}

fn view(pool: &mut Option<Buffer<f32, Ix1>>, shape: [usize; 4]) -> Result<ArrayViewMut4<'_, f32>> {
    let length: usize = shape.iter().product();
    let kept = pool.take().filter(|pool| pool.shape()[0] >= length);
    let fresh = || -> Result<_> {
        // Pages that were never written would all be one, and always in the cache.
        let mut fresh = Buffer::zeros(length.next_power_of_two())?;
        fresh.view_mut().fill(0.5);
        Ok(fresh)
    };
    let values = pool
        .insert(kept.map_or_else(fresh, Ok)?)
        .view_mut()
        .into_slice();
    let values = &mut values.expect("a buffer is contiguous")[..length];
    Ok(ArrayViewMut4::from_shape(shape, values).expect("the length fits the shape"))
}
