//! `anabranch solve`: from files to a solution and how good it is.

mod summary;
mod system;

use std::path::PathBuf;
use std::time::Instant;

use anabranch::Runtime;
use anabranch::ranks::{self, Communicator, Layout, Op};
use anabranch_formats::{Matrix, Output};
use anabranch_linalg::{Entries, Error, Input, Method, Scalar, Solver, matmul};
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args, ValueEnum};
use ndarray::Array2;

use crate::files::Files;
use crate::progress::Bar;
use crate::{Result, console};
use summary::Summary;
use system::{System, random_entry};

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

/// What every step of a solve needs.
struct Solving<'a> {
    options: &'a Solve,
    runtime: &'a Runtime,
    world: &'a Communicator,
    solver: Solver<'a>,
}

impl Solve {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let world = ranks::world()?;
        (self.run_on(&world, as_json)).inspect_err(|error| world.fail(error))
    }

    fn run_on(&self, world: &Communicator, as_json: bool) -> Result {
        Files::default()
            .reads("the matrix", &self.matrix)
            .reads("the right-hand sides", &self.rhs)
            .writes("-o", &self.output)
            .traced()
            .require_apart()?;
        let (runtime, speaks) = (&Runtime::new()?, world.rank() == 0);
        // Finding the devices is no part of the time that is reported.
        runtime.devices();
        let output = self.output.as_ref().filter(|_| speaks);
        let output = output.map(Output::new).transpose()?;
        let bar = Bar::start(speaks);
        let solver = Solver::new()
            .ranks(world)
            .progress(|stage, fraction| bar.show(stage, fraction))
            .method(match self.method {
                Choice::Auto => Method::Auto,
                Choice::Cholesky => Method::Cholesky,
                Choice::Lu => Method::Lu,
            });
        let solving = Solving {
            options: self,
            runtime,
            world,
            solver: self.tile.into_iter().fold(solver, Solver::tile_size),
        };
        let system = System::load(&solving)?;
        let is_vector = system.is_vector;
        world.barrier()?;
        let (x, summary) = solving.solve(system).map_err(|e| self.explain(&e))?;
        if let Some(output) = output {
            bar.show("writing", 0.0);
            output.vector(is_vector).write(&x)?;
        }
        drop(bar);
        if !speaks {
            return Ok(());
        }
        if let Some(warning) = summary.warning {
            console::complain("warning", warning);
        }
        console::print(as_json, summary.json, summary.text)
    }

    fn explain(&self, error: &Error) -> String {
        let matrix = blame(&self.matrix);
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
            Error::RightHandSideLength { .. } => format!("{}{error}", blame(&self.rhs)),
            _ => format!("{matrix}{error}"),
        }
    }
}

/// The start of a message about an input: its file, if it has one.
fn blame(file: &Option<PathBuf>) -> String {
    (file.as_deref()).map_or_else(String::new, |file| format!("{}: ", console::path(file)))
}

impl Solving<'_> {
    fn solve(self, System { a, b, .. }: System) -> Result<(Matrix, Summary), Error> {
        match (b, a.is_complex()) {
            (None, false) => self.solve_as(a.real(), None, Matrix::Real),
            (Some(Matrix::Real(b)), false) => self.solve_as(a.real(), Some(b), Matrix::Real),
            (b, _) => self.solve_as(a.complex(), b.map(Matrix::into_complex), Matrix::Complex),
        }
    }

    /// Of a file, `a` is this rank's stripes.
    fn solve_as<T: Scalar>(
        &self,
        a: Entries<'_, T>,
        b: Option<Array2<T>>,
        wrap: fn(Array2<T>) -> Matrix,
    ) -> Result<(Matrix, Summary), Error> {
        let started = Instant::now();
        let b = b.map_or_else(|| self.row_sums(&a), Ok)?;
        let solution = match self.options.matrix {
            Some(_) => self.solver.solve_stripes(self.runtime, a, &b)?,
            None => self.solver.solve(self.runtime, a, &b)?,
        };
        let summary = Summary::new(self, &solution, started.elapsed());
        Ok((wrap(solution.into_x()), summary))
    }

    fn row_sums<T: Scalar>(&self, a: &Entries<'_, T>) -> Result<Array2<T>, Error> {
        let (runtime, world, (order, columns)) = (self.runtime, self.world, a.dim());
        let ones = Entries::from_fn((columns, 1), |_, _| T::one());
        if self.options.matrix.is_some() {
            return Ok(world.all_reduce(&matmul(runtime, a, ones)?, Op::Add)?);
        }
        let rows = Layout::slabs(&[order], 0, world.size())?.bounds(world.rank())[0].clone();
        let slab = Entries::from_fn((rows.len(), order), |i, j| {
            T::of(random_entry(order, rows.start + i, j))
        });
        Ok(world.all_gather(&matmul(runtime, slab, ones)?, 0)?)
    }
}
