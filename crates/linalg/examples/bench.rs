//! Times one f64 operation on the matrices of `benches/peers`, and prints a line of JSON.
//!
//! `cargo run --release -p anabranch-linalg --example bench -- cholesky 4096`

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use anabranch::Runtime;
use anabranch_linalg::{Entries, Solver, TiledMatrix, cholesky_in_place, lu_in_place, matmul};
use ndarray::{Array1, Array2, ArrayView1, Axis, ShapeBuilder, s};

const USAGE: &str = "usage: bench cholesky|cholesky-dense|lu|lu-dense|gemm|solve N";

struct Run {
    seconds: f64,
    flops: f64,
    residual: f64,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [operation, order] = &arguments[..] else {
        return Ok(usage());
    };
    let Ok(n @ 1..) = order.parse() else {
        return Ok(usage());
    };
    let run = match operation.as_str() {
        "cholesky" => cholesky,
        "cholesky-dense" => cholesky_dense,
        "lu" => lu,
        "lu-dense" => lu_dense,
        "gemm" => gemm,
        "solve" => solve,
        _ => return Ok(usage()),
    };

    let runtime = Runtime::new()?;
    // The peers touch their memory before the clock starts, whereas tiles are allocated while it
    // runs. A first run at full size spares the second a hypervisor's faults for those pages.
    run(&runtime, n)?;
    let Run {
        seconds,
        flops,
        residual,
    } = run(&runtime, n)?;
    let (gflops, ok) = (flops / seconds / 1e9, residual < 1e-12);
    println!(
        r#"{{"runtime":"anabranch","operation":"{operation}","n":{n},"seconds":{seconds:.6},"gflops":{gflops:.2},"residual":{residual:.1e},"ok":{ok}}}"#
    );
    Ok(if ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn usage() -> ExitCode {
    eprintln!("{USAGE}");
    ExitCode::from(2)
}

type Outcome = anabranch_linalg::Result<Run>;

fn cholesky(runtime: &Runtime, n: usize) -> Outcome {
    let matrix = TiledMatrix::new(runtime, Entries::from_fn((n, n), definite(n)))?;
    let (factor, seconds) = timed(|| matrix.cholesky(runtime));
    Ok(cholesky_run(&factor?.to_array(runtime)?, seconds))
}

fn cholesky_dense(runtime: &Runtime, n: usize) -> Outcome {
    let mut a = column_major(n, definite(n));
    let (result, seconds) = timed(|| cholesky_in_place(runtime, &mut a));
    result.map(|()| cholesky_run(&a, seconds))
}

fn lu(runtime: &Runtime, n: usize) -> Outcome {
    let matrix = TiledMatrix::new(runtime, Entries::from_fn((n, n), general))?;
    let (lu, seconds) = timed(|| matrix.lu(runtime));
    let lu = lu?;
    Ok(lu_run(&lu.to_array(runtime)?, lu.permutation(), seconds))
}

fn lu_dense(runtime: &Runtime, n: usize) -> Outcome {
    let mut a = column_major(n, general);
    let (permutation, seconds) = timed(|| lu_in_place(runtime, &mut a));
    Ok(lu_run(&a, &permutation?, seconds))
}

/// `A·Aᵀ` from and to ordinary matrices. The residual is `max |(C - A·Aᵀ)·1| / n`.
fn gemm(runtime: &Runtime, n: usize) -> Outcome {
    let a = column_major(n, general);
    let (c, seconds) = timed(|| matmul(runtime, &a, a.t()));
    let errors = c?.sum_axis(Axis(1)) - a.dot(&a.sum_axis(Axis(0)));
    Ok(Run {
        seconds,
        flops: 2.0 * cube(n),
        residual: largest(errors) / n as f64,
    })
}

/// Everything that a [`Solver`] does. The residual is its backward error.
fn solve(runtime: &Runtime, n: usize) -> Outcome {
    let (a, b) = (Entries::from_fn((n, n), definite(n)), Array1::ones(n));
    let (solution, seconds) = timed(|| Solver::new().solve(runtime, a, &b));
    Ok(Run {
        seconds,
        flops: cube(n) / 3.0,
        residual: solution?.residual(),
    })
}

/// The residual is `max |(A - L·Lᵀ)·1| / n`.
fn cholesky_run(l: &Array2<f64>, seconds: f64) -> Run {
    let n = l.nrows();
    let sums = Array1::from_shape_fn(n, |column| l.slice(s![column.., column]).sum());
    let errors =
        (0..n).map(|row| row_sum(n, row, definite(n)) - leading_dot(l.row(row), &sums, row + 1));
    Run {
        seconds,
        flops: cube(n) / 3.0,
        residual: largest(errors) / n as f64,
    }
}

/// The residual is `max |(P·A - L·U)·1| / n`.
fn lu_run(factors: &Array2<f64>, permutation: &[usize], seconds: f64) -> Run {
    let n = factors.nrows();
    let sums = Array1::from_shape_fn(n, |row| factors.slice(s![row, row..]).sum());
    let errors = (0..n).map(|row| {
        row_sum(n, permutation[row], general)
            - sums[row]
            - leading_dot(factors.row(row), &sums, row)
    });
    Run {
        seconds,
        flops: 2.0 * cube(n) / 3.0,
        residual: largest(errors) / n as f64,
    }
}

/// Uniform between -1/2 and 1/2, so that nearly every step of LU exchanges rows.
fn general(row: usize, column: usize) -> f64 {
    let mix = |hash: u64, value: usize| {
        let hash = (hash ^ value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        hash ^ (hash >> 32)
    };
    (mix(mix(1, row), column) >> 11) as f64 / (1u64 << 53) as f64 - 0.5
}

/// Symmetric and diagonally dominant.
fn definite(n: usize) -> impl Fn(usize, usize) -> f64 {
    move |row, column| {
        general(row.max(column), row.min(column)) + if row == column { n as f64 } else { 0.0 }
    }
}

fn column_major(n: usize, entry: impl Fn(usize, usize) -> f64) -> Array2<f64> {
    Array2::from_shape_fn((n, n).f(), |(row, column)| entry(row, column))
}

fn row_sum(n: usize, row: usize, entry: impl Fn(usize, usize) -> f64) -> f64 {
    (0..n).map(|column| entry(row, column)).sum()
}

fn leading_dot(a: ArrayView1<f64>, b: &Array1<f64>, length: usize) -> f64 {
    a.slice(s![..length]).dot(&b.slice(s![..length]))
}

/// The largest magnitude, where NaN counts as largest.
fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values
        .into_iter()
        .map(f64::abs)
        .max_by(f64::total_cmp)
        .unwrap_or(0.0)
}

fn cube(n: usize) -> f64 {
    (n as f64).powi(3)
}

fn timed<R>(work: impl FnOnce() -> R) -> (R, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}
