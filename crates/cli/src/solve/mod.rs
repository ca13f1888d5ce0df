//! `anabranch solve`: from files to a solution and how good it is.

mod progress;
mod summary;
mod system;

use std::path::PathBuf;
use std::time::Instant;

use anabranch::Runtime;
use anabranch_formats::{Matrix, Output};
use anabranch_linalg::{Entries, Error, Input, Method, Scalar, Solver, matmul};
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args, ValueEnum};
use ndarray::Array2;

use crate::{Result, console};
use progress::Bar;
use summary::Summary;
use system::System;

#[derive(Args)]
#[command(group(ArgGroup::new("system").required(true).args(["matrix", "random"])))]
pub(crate) struct Solve {
    /// The matrix A: Matrix Market, .npy or a table, gzipped or not
    matrix: Option<PathBuf>,
    /// Instead of a file, a random positive definite matrix of order N
    #[arg(long, value_name = "N", value_parser = positive())]
    random: Option<usize>,
    /// The right-hand sides B, one in each column [default: A times a vector of ones]
    #[arg(long, value_name = "FILE")]
    rhs: Option<PathBuf>,
    /// Write X to a .mtx, .mtx.gz, .npy, .csv or .txt file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The factorisation
    #[arg(long, default_value = "auto", ignore_case = true)]
    method: Choice,
    /// The side of a tile [default: chosen from the order]
    #[arg(long, value_name = "N", value_parser = positive())]
    tile: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Choice {
    /// Cholesky if A is symmetric and proves positive definite, otherwise LU
    Auto,
    /// For a symmetric or Hermitian, positive definite matrix
    Cholesky,
    /// With partial pivoting, for any regular matrix
    Lu,
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=u64::from(u32::MAX))
}

impl Solve {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let runtime = Runtime::new()?;
        // Finding the devices is no part of the time that is reported.
        runtime.backends();
        let output = self.output.as_ref().map(Output::new).transpose()?;
        let bar = Bar::start();
        let system = System::load(&self)?;
        let is_vector = system.is_vector;
        let (x, summary) = self.solve(&runtime, system, &bar)?;
        if let Some(output) = output {
            bar.show("writing", 0.0);
            output.vector(is_vector).write(&x)?;
        }
        drop(bar);
        if let Some(warning) = summary.warning() {
            console::complain(
                "warning",
                format_args!("{}{warning}", self.blame(Input::Matrix)),
            );
        }
        match as_json {
            true => console::print(summary.to_json()),
            false => console::print(summary.to_text(self.output.as_deref())),
        }
    }

    fn solve(&self, runtime: &Runtime, system: System, bar: &Bar) -> Result<(Matrix, Summary)> {
        let System { a, b, .. } = system;
        let solved = match (b, a.is_complex()) {
            (None, false) => self.solve_as(runtime, (a.real(), None), bar, Matrix::Real),
            (Some(Matrix::Real(b)), false) => {
                self.solve_as(runtime, (a.real(), Some(b)), bar, Matrix::Real)
            }
            (b, _) => {
                let b = b.map(Matrix::into_complex);
                self.solve_as(runtime, (a.complex(), b), bar, Matrix::Complex)
            }
        };
        solved.map_err(|error| self.explain(&error).into())
    }

    fn solve_as<T: Scalar>(
        &self,
        runtime: &Runtime,
        (a, b): (Entries<'_, T>, Option<Array2<T>>),
        bar: &Bar,
        wrap: fn(Array2<T>) -> Matrix,
    ) -> anabranch_linalg::Result<(Matrix, Summary)> {
        let started = Instant::now();
        let ones = Entries::from_fn((a.dim().1, 1), |_, _| T::one());
        let b = b.map_or_else(|| matmul(runtime, &a, ones), Ok)?;
        let mut solver = Solver::new()
            .progress(|stage, fraction| bar.show(stage, fraction))
            .method(match self.method {
                Choice::Auto => Method::Auto,
                Choice::Cholesky => Method::Cholesky,
                Choice::Lu => Method::Lu,
            });
        if let Some(tile) = self.tile {
            solver = solver.tile_size(tile);
        }
        let solution = solver.solve(runtime, a, &b)?;
        let summary = Summary::new(&solution, started.elapsed(), runtime.threads());
        Ok((wrap(solution.into_x()), summary))
    }

    fn explain(&self, error: &Error) -> String {
        let matrix = self.blame(Input::Matrix);
        match error {
            Error::NotFinite {
                input: Input::RightHandSide,
                row,
                ..
            } if self.rhs.is_none() => {
                let row = row + 1;
                format!("{matrix}the sum of row {row} overflows; give a right-hand side with --rhs")
            }
            Error::NotHermitian { .. } | Error::NotPositiveDefinite { .. } => {
                format!("{matrix}{error}; try --method lu")
            }
            Error::RightHandSideLength { .. } => {
                format!("{}{error}", self.blame(Input::RightHandSide))
            }
            _ => format!("{matrix}{error}"),
        }
    }

    /// The start of a message about `input`: its file, if it has one.
    fn blame(&self, input: Input) -> String {
        let file = if input == Input::Matrix {
            &self.matrix
        } else {
            &self.rhs
        };
        (file.as_deref()).map_or_else(String::new, |file| format!("{}: ", console::path(file)))
    }
}
