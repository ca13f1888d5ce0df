//! Made-up programs.

use crate::simulation::program::{DatumIndex, Kind, Program};

pub(super) const TILE_BYTES: u64 = 1_000_000;

pub(super) struct Random(pub(super) u64);

impl Random {
    pub(super) fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 29).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub(super) fn below(&mut self, limit: usize) -> usize {
        (self.fraction() * limit as f64) as usize
    }

    /// Uniform in the logarithm.
    pub(super) fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.fraction())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Cholesky,
    Lu,
    Product,
    Stencil,
    Wavefront,
    ForkJoin,
    Random,
    Chains,
    Bag,
}

impl Shape {
    pub(super) const ALL: [Self; 9] = [
        Self::Cholesky,
        Self::Lu,
        Self::Product,
        Self::Stencil,
        Self::Wavefront,
        Self::ForkJoin,
        Self::Random,
        Self::Chains,
        Self::Bag,
    ];

    /// A program of roughly `n`³ / 4 tasks.
    pub(super) fn program(self, n: usize, kinds: [Kind; 4], random: &mut Random) -> Program {
        if self == Self::Cholesky {
            return Program::cholesky(n, TILE_BYTES, kinds);
        }
        let mut program = Program {
            kinds: kinds.into(),
            ..Program::default()
        };
        let [a, b, c] = [(); 3].map(|()| grid(&mut program, n));
        let square = |from: usize| (from..n).flat_map(move |i| (from..n).map(move |j| (i, j)));
        let steps = n.div_ceil(4);
        let mut task = |kind, reads: &[DatumIndex], updates| program.task(kind, reads, updates);
        match self {
            Self::Cholesky => unreachable!(),
            Self::Lu => (0..n).for_each(|k| {
                task(0, &[], a[k][k]);
                for i in k + 1..n {
                    task(1, &[a[k][k]], a[k][i]);
                    task(2, &[a[k][k]], a[i][k]);
                }
                square(k + 1).for_each(|(i, j)| task(3, &[a[i][k], a[k][j]], a[i][j]));
            }),
            Self::Product => square(0).for_each(|(i, j)| {
                (0..steps).for_each(|k| task(3, &[a[i][k], b[k][j]], c[i][j]));
            }),
            Self::Stencil => (0..n * n / 8).for_each(|step| {
                let [old, new] =
                    [step, step + 1].map(|step| a[step % 2].iter().chain(&b[step % 2]));
                let old = Vec::from_iter(old.copied());
                for (i, &cell) in new.enumerate() {
                    task(3, &old[i.saturating_sub(1)..old.len().min(i + 2)], cell);
                }
            }),
            Self::Wavefront => (0..steps).for_each(|sweep| {
                square(1)
                    .for_each(|(i, j)| task(3 - sweep % 2, &[a[i - 1][j], a[i][j - 1]], a[i][j]));
            }),
            Self::ForkJoin => (0..n * n / 8).for_each(|_| {
                let parts = [&b[0][..], &c[0]].concat();
                (parts.iter()).for_each(|&part| task(2 + part % 2, &[a[0][0]], part));
                task(0, &parts, a[0][0]);
            }),
            Self::Random => (0..steps * n * n).for_each(|_| {
                let [x, y, z] = [(); 3].map(|()| random.below(n * n));
                let [x, y, z] = [x, y, z].map(|cell| a[cell / n][cell % n]);
                let reads = Vec::from_iter([x, y].into_iter().filter(|&d| d != z && x != y));
                task(random.below(4), &reads, z);
            }),
            Self::Chains => a[0].iter().for_each(|&cell| {
                (0..1 + random.below(n * n / 2)).for_each(|step| task(step % 4, &[], cell));
            }),
            Self::Bag => ([a, b, c].iter().flatten().flatten())
                .for_each(|&cell| task(random.below(4), &[], cell)),
        }
        program
    }
}

fn grid(program: &mut Program, n: usize) -> Vec<Vec<DatumIndex>> {
    let row = |_| (0..n).map(|_| program.datum(TILE_BYTES)).collect();
    (0..n).map(row).collect()
}

/// `count` chains of `length` tasks of one kind, submitted a step at a time.
pub(super) fn chains(count: usize, length: usize, kind: Kind) -> Program {
    let mut program = Program {
        kinds: vec![kind],
        ..Program::default()
    };
    let cells = Vec::from_iter((0..count).map(|_| program.datum(TILE_BYTES)));
    for _ in 0..length {
        cells.iter().for_each(|&cell| program.task(0, &[], cell));
    }
    program
}
