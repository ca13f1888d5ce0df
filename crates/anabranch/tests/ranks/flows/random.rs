//! Random programs equal their serial runs, whoever owns what.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anabranch::ndarray::{Array2, ArrayView2, ArrayViewMut2, ShapeBuilder, s};
use anabranch::ranks::{Communicator, Distribution, InProcess};
use anabranch::{Flow, Fold, Result, Runtime};

use crate::PATIENCE;

const SIDE: usize = 12;
const TILE: usize = 3;
/// What a rank has where it is not the owner.
const JUNK: u32 = 0xdead;

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}

fn blend(mut to: ArrayViewMut2<u32>, from: ArrayView2<u32>) {
    to.zip_mut_with(&from, |to, &from| {
        *to = to.wrapping_mul(3).wrapping_add(from)
    });
}

fn digest(x: ArrayView2<u32>) -> u32 {
    x.iter()
        .fold(0, |sum, &x| sum.wrapping_mul(31).wrapping_add(x))
}

/// What the program saw, and the arrays as it left them.
type Outcome = (Vec<u32>, [Array2<u32>; 3]);

/// The last array has no owner.
fn owner(array: usize, (i, j): (usize, usize), ranks: usize) -> Option<usize> {
    let distribution = *[Distribution::square(ranks), Distribution::Block].get(array)?;
    distribution.owner(&[i / TILE, j / TILE], &[SIDE / TILE; 2], ranks)
}

/// In a flow of one rank this is the serial run. Each task adds one to `runs`.
fn submit<'env>(
    f: &mut Flow<'env>,
    (seed, steps): (u64, usize),
    arrays: &'env mut [Array2<u32>; 3],
    runs: &'env AtomicUsize,
) -> Result<Vec<u32>> {
    let (mut dice, mut seen, ranks) = (Dice(seed), Vec::new(), f.ranks());
    f.keep_received([0, 150, usize::MAX][dice.below(3)]);
    let wholes = arrays.each_mut().map(|array| f.array(array));
    for (array, distribution) in wholes
        .iter()
        .zip([Distribution::square(ranks), Distribution::Block])
    {
        let tiles = f.tiles(*array, (TILE, TILE))?;
        f.distribute(&tiles, distribution)?;
    }
    let (total, counts) = (f.own(0_u32), f.own_slice([0_u32; 4]));
    let in_order = Fold::new(0, |total: &mut u32, part| {
        *total = total.wrapping_mul(5) ^ part
    });
    let mut last = f.task((), |()| ());
    for _ in 0..steps {
        let shape = ([1, 3, 3, 5][dice.below(4)], [0, 3, 3, 7][dice.below(4)]);
        let (first, other) = (dice.below(3), 1 + dice.below(2));
        let mut part = |array: usize| {
            let corner = ([0, 3, 4, 6][dice.below(4)], [0, 3, 5][dice.below(3)]);
            f.part(wholes[array % 3], corner, shape)
        };
        let (to, from) = (part(first)?, part(first + other)?);
        let (action, rank) = (dice.below(16), dice.below(1 << 20) % ranks);
        let count = move || _ = runs.fetch_add(1, Relaxed);
        let blending = move |(to, from): (ArrayViewMut2<u32>, ArrayView2<u32>)| {
            count();
            blend(to, from);
        };
        match action {
            0..4 => last = f.task((to.update(), from.read()), blending),
            4 => {
                last = f
                    .with()
                    .on_rank(rank)
                    .after(last)
                    .task((to.update(), from.read()), blending)
            }
            5 => _ = f.task((to.write(), from.read()), |(mut to, from)| to.assign(&from)),
            6 => {
                _ = f.task((to.update(), from.update()), |(mut to, mut from)| {
                    blend(to.view_mut(), from.view());
                    blend(from.view_mut(), to.view());
                })
            }
            7 => {
                let around = f.halo(from, (1, 2))?;
                f.task((to.update(), around.read()), |(mut to, around)| {
                    to ^= digest(around)
                });
            }
            8 => {
                _ = f.task((from.read(), total.reduce(in_order)), |(from, part)| {
                    *part = digest(from)
                })
            }
            9 => _ = f.task((to.commute(), total.read()), |(mut to, &total)| to ^= total),
            10 => {
                let slot = f.split(counts, 2)?[first % 2];
                f.task((from.read(), slot.update()), |(from, slot)| {
                    slot[1] ^= digest(from)
                });
            }
            11 => {
                let temporary = f.empty_array(shape)?;
                f.set_owner(temporary, rank)?;
                f.task((temporary.write(), from.read()), |(mut to, from)| {
                    to.assign(&from)
                });
                f.task((to.update(), temporary.read()), blending);
                f.release(temporary)?;
            }
            12 => f.evict(from)?,
            13 => seen.push(f.read(from, digest)?),
            14 => f.update(to, |mut to| to ^= 9)?,
            _ => f.wait(last)?,
        }
    }
    seen.push(f.take(total)?);
    seen.extend(f.read(counts, <[u32]>::to_vec)?);
    Ok(seen)
}

fn arrays() -> [Array2<u32>; 3] {
    let entry = |(i, j)| (i * 1_000_003 + j * 7919) as u32;
    [false, true, false]
        .map(|by_columns| Array2::from_shape_fn((SIDE, SIDE).set_f(by_columns), entry))
}

fn serial(program: (u64, usize), runs: &AtomicUsize) -> Outcome {
    let (runtime, mut arrays) = (Runtime::builder().threads(1).build().unwrap(), arrays());
    let seen = runtime.flow(|f| submit(f, program, &mut arrays, runs));
    (seen.unwrap(), arrays)
}

/// Checks one program on this rank, with limits that are drawn from its seed.
pub fn program(world: &Communicator, seed: u64, steps: usize) -> Result {
    let (mut dice, rank, ranks) = (Dice(!seed), world.rank(), world.size());
    let runtime = Runtime::builder()
        .threads(1 + (rank + dice.below(2)) % 2)
        .window([1, 5, 4096][dice.below(3)] + rank % 2);
    let is_foreign = |array, index| owner(array, index, ranks).is_some_and(|owner| owner != rank);
    let blank = |arrays: &mut [Array2<u32>; 3]| {
        for (array, elements) in arrays.iter_mut().enumerate() {
            let foreign = elements
                .indexed_iter_mut()
                .filter(|(index, _)| is_foreign(array, *index));
            foreign.for_each(|(_, element)| *element = JUNK);
        }
    };
    let (mut arrays, [runs, serial_runs]) = (arrays(), [0; 2].map(AtomicUsize::new));
    blank(&mut arrays);
    let seen = (runtime.build()?)
        .distributed_flow(world, |f| submit(f, (seed, steps), &mut arrays, &runs))?;

    let mut expected = serial((seed, steps), &serial_runs);
    blank(&mut arrays);
    blank(&mut expected.1);
    assert_eq!(
        (seen, arrays),
        expected,
        "seed {seed} on rank {rank} of {ranks}"
    );
    let runs = world.all_reduce_scalar(runs.into_inner() as u64, anabranch::ranks::Op::Add)?;
    assert_eq!(runs, serial_runs.into_inner() as u64, "each task runs once");
    Ok(())
}

#[test]
fn any_program_equals_its_serial_run() {
    let cases = std::env::var("PROPTEST_CASES").map_or(48, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let job = InProcess::new(1 + seed as usize % 8).timeout(PATIENCE);
        let job = if seed % 3 == 0 {
            job
        } else {
            job.shuffled(seed)
        };
        job.run(|world| program(world, seed, 60)).unwrap();
    }
}

#[test]
fn pages_that_a_rank_gives_back_hold_nothing_of_its_own() {
    let entry = |(i, j)| (i * 5003 + j) as u32;
    crate::jobs(3)[0]
        .run(|world| {
            let mut grid = Array2::from_shape_fn((9, 5000), entry);
            let runtime = Runtime::new()?;
            let digests = runtime.distributed_flow(world, |f| {
                f.keep_received(0);
                let grid = f.array(grid.slice_mut(s![..;-1, ..]));
                let tiles = f.tiles(grid, (3, 2500))?;
                f.distribute(&tiles, Distribution::Cyclic)?;
                tiles
                    .iter()
                    .map(|&tile| f.read(tile, digest))
                    .collect::<Result<Vec<_>>>()
            })?;
            let grid = grid.slice(s![..;-1, ..]);
            let tiles = (0..6).map(|n| {
                digest(grid.slice(s![
                    n / 2 * 3..n / 2 * 3 + 3,
                    n % 2 * 2500..n % 2 * 2500 + 2500
                ]))
            });
            let is_intact = tiles.zip(digests).map(|(now, before)| now == before);
            let is_own = (0..6).map(|index| index % 3 == world.rank());
            assert!(is_intact.eq(is_own));
            Ok(())
        })
        .unwrap();
}
