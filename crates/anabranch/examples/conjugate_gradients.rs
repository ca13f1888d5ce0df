//! Conjugate gradients for a sparse matrix, on every core, device and rank.
//!
//! `cargo run --release -p anabranch --example conjugate_gradients -- SYMMETRIC.mtx`
//!
//! It solves A·x = A·1. Without a file, A is the second difference on 40 points.

use anabranch::kernel::*;
use anabranch::ndarray::Ix1;
use anabranch::ranks::{self, Communicator, Distribution};
use anabranch::{Add, Array, Error, Flow, Result, Runtime};

const TOLERANCE: f64 = 1e-10;
const MOST_STEPS: usize = 100_000;

/// Row `i` has the entries from `starts[i]` up to `ends[i]`.
#[derive(Default)]
struct Matrix {
    starts: Vec<u32>,
    ends: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

#[kernel]
fn multiply(
    y: &mut [f64],
    starts: &[u32],
    ends: &[u32],
    columns: &[u32],
    values: &[f64],
    x: &[f64],
) {
    let i = global_id(0);
    let mut total = 0.0;
    for k in starts[i] as usize..ends[i] as usize {
        total += values[k] * x[columns[k] as usize];
    }
    y[i] = total;
}

#[kernel]
fn combine(y: &mut [f64], a: f64, x: &[f64], b: f64) {
    let i = global_id(0);
    y[i] = a * y[i] + b * x[i];
}

fn main() -> Result {
    let half = match std::env::args().skip(1).find(|word| word.contains(".mtx")) {
        Some(path) => read(&path)?,
        None => Vec::from_iter(
            (0..40)
                .map(|i| (i, i, 2.0))
                .chain((1..40).map(|i| (i, i - 1, -1.0))),
        ),
    };
    let a = Matrix::symmetric(half);
    let rows = a.starts.iter().zip(&a.ends);
    let b = rows.map(|(&start, &end)| a.values[start as usize..end as usize].iter().sum());
    let b = Vec::from_iter(b);
    ranks::run(|world| {
        let (x, steps) = solve(&Runtime::new()?, world, &a, &b)?;
        let error = x.iter().map(|x| (x - 1.0).abs()).fold(0.0, f64::max);
        assert!(error < 1e-3, "x differs from ones by {error:.1e}");
        if world.rank() == 0 {
            println!("after {steps} steps, x differs from ones by {error:.1e}");
        }
        Ok(())
    })
}

/// The solution, and the number of steps.
fn solve(
    runtime: &Runtime,
    world: &Communicator,
    a: &Matrix,
    b: &[f64],
) -> Result<(Vec<f64>, usize)> {
    let mut vectors = [vec![0.0; b.len()], b.to_vec(), b.to_vec(), b.to_vec()];
    runtime.distributed_flow(world, |f| {
        let count = 2 * f.ranks();
        let (starts, ends) = (f.array(&a.starts), f.array(&a.ends));
        let (starts, ends) = (f.split(starts, count)?, f.split(ends, count)?);
        let (columns, values) = (f.array(&a.columns), f.array(&a.values));
        let [all_x, r, all_p, q] = vectors.each_mut().map(|vector| f.array(vector));
        let mut deal = |whole| -> Result<_> {
            let parts = f.split(whole, count)?;
            f.distribute(&parts, Distribution::Block).map(|()| parts)
        };
        let (x, r, p, q) = (deal(all_x)?, deal(r)?, deal(all_p)?, deal(q)?);

        let first = dot(f, &r, &r)?;
        let (mut squares, mut steps) = (first, 0);
        while steps < MOST_STEPS && squares > TOLERANCE * TOLERANCE * first {
            for (part, &q) in q.iter().enumerate() {
                let arguments = (q.write(), starts[part], ends[part], columns, values, all_p);
                f.launch(multiply().forall(q.len()), arguments);
            }
            let (alpha, before) = (squares / dot(f, &p, &q)?, squares);
            combine_parts(f, (&x, 1.0), (&p, alpha));
            combine_parts(f, (&r, 1.0), (&q, -alpha));
            (squares, steps) = (dot(f, &r, &r)?, steps + 1);
            combine_parts(f, (&p, squares / before), (&r, 1.0));
        }
        Ok((f.read(all_x, |x| x.to_vec())?, steps))
    })
}

type Parts = [Array<f64, Ix1>];

fn combine_parts(f: &mut Flow, (ys, a): (&Parts, f64), (xs, b): (&Parts, f64)) {
    for (&y, &x) in ys.iter().zip(xs) {
        f.launch(combine().forall(y.len()), (y, a, x, b));
    }
}

fn dot(f: &mut Flow, xs: &Parts, ys: &Parts) -> Result<f64> {
    let total = f.own(0.0);
    for (x, y) in xs.iter().zip(ys) {
        f.task((x.read(), y.read(), total.reduce(Add)), |(x, y, total)| {
            *total = x.dot(&y)
        });
    }
    f.take(total)
}

impl Matrix {
    /// From the row, the column and the value of each entry in one triangle.
    fn symmetric(mut entries: Vec<(u32, u32, f64)>) -> Self {
        let mirrored = entries.iter().filter(|(i, j, _)| i != j);
        entries.extend(Vec::from_iter(mirrored.map(|&(i, j, value)| (j, i, value))));
        entries.sort_by_key(|&(i, j, _)| (i, j));
        let mut matrix = Self::default();
        for row in entries.chunk_by(|a, b| a.0 == b.0) {
            matrix.starts.push(matrix.values.len() as u32);
            matrix.columns.extend(row.iter().map(|entry| entry.1));
            matrix.values.extend(row.iter().map(|entry| entry.2));
            matrix.ends.push(matrix.values.len() as u32);
        }
        matrix
    }
}

/// The entries of a Matrix Market file, counted from 0.
fn read(path: &str) -> Result<Vec<(u32, u32, f64)>> {
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        let mut index = || words.next()?.parse::<u32>().ok()?.checked_sub(1);
        Some((index()?, index()?, words.next()?.parse().ok()?))
    };
    let text =
        std::fs::read_to_string(path).map_err(|why| Error::other(format!("{path}: {why}")))?;
    let lines = text.lines().filter(|line| !line.starts_with('%')).skip(1);
    let not_one = |line| Error::other(format!("{path}: {line:?} is not an entry"));
    lines
        .map(|line| entry(line).ok_or_else(|| not_one(line)))
        .collect()
}
