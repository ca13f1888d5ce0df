//! The task graphs of `benches/peers/patterns.h`, with the same checksums.

use std::hint::black_box;
use std::time::Instant;

use clap::{Args, ValueEnum};

use crate::Result;
use crate::hash::mix;

const FAN_READERS: u64 = 64;
const RANDOM_CELLS: usize = 1024;
const SEED: u64 = 42;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Pattern {
    /// No dependencies
    Independent,
    /// Each task updates the same cell
    Chain,
    /// Each writes one cell from three of the step before
    Stencil,
    /// One update, then 64 readers, repeated
    Fan,
    /// Each updates one cell and reads two, out of 1024
    Random,
}

/// On a cache line of its own.
#[repr(align(64))]
pub(super) struct Cell(pub(super) u64);

#[derive(Args, Clone, Copy)]
pub(crate) struct Graph {
    /// The shape of the graph
    pub(super) pattern: Pattern,
    /// How many tasks to time, after a tenth as many to warm up
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) tasks: u64,
    /// Dependent multiply-adds in each task
    pub(super) iters: u64,
    /// Columns of the stencil
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) width: u32,
}

/// How a task uses its output cell.
#[derive(Clone, Copy)]
pub(super) enum Output {
    /// Its own cell, which the runtime is not told of.
    Private,
    Write(usize),
    Update(usize),
}

pub(super) struct Step {
    pub(super) output: Output,
    reads: [usize; 3],
    read_count: usize,
}

impl Step {
    #[inline(always)]
    fn new(output: Output, reads: impl IntoIterator<Item = usize>) -> Self {
        let mut step = Self {
            output,
            reads: [0; 3],
            read_count: 0,
        };
        for cell in reads {
            step.reads[step.read_count] = cell;
            step.read_count += 1;
        }
        step
    }

    pub(super) fn reads(&self) -> &[usize] {
        &self.reads[..self.read_count]
    }
}

impl Graph {
    pub(super) fn warmup_tasks(&self) -> u64 {
        self.tasks / 10
    }

    pub(super) fn shared_cells(&self) -> usize {
        match self.pattern {
            Pattern::Independent => 0,
            Pattern::Chain | Pattern::Fan => 1,
            Pattern::Stencil => 2 * self.width as usize,
            Pattern::Random => RANDOM_CELLS,
        }
    }

    /// The shared cells, then one for each task if the pattern has private ones.
    pub(super) fn cells(&self) -> Result<Vec<Cell>> {
        const HANDLE_BYTES: u64 = 1024;
        let has_private = matches!(self.pattern, Pattern::Independent | Pattern::Fan);
        let shared = self.shared_cells() as u64;
        let count = shared.saturating_add(if has_private { self.tasks } else { 0 });
        let bytes = count.saturating_mul(size_of::<Cell>() as u64);
        let available = anabranch_formats::available_memory().unwrap_or(isize::MAX as u64);
        if bytes.saturating_add(shared * HANDLE_BYTES) > available {
            return Err(format!("the graph's {count} cells do not fit in memory").into());
        }
        Ok((1..=count).map(Cell).collect())
    }

    /// The first `count` tasks, each with its id.
    #[inline(always)]
    pub(super) fn steps(self, count: u64) -> impl Iterator<Item = (u64, Step)> {
        let mut random = SEED;
        (0..count).map(move |id| (id, self.step(id, &mut random)))
    }

    #[inline(always)]
    fn step(&self, id: u64, random: &mut u64) -> Step {
        match self.pattern {
            Pattern::Independent => Step::new(Output::Private, []),
            Pattern::Fan if !id.is_multiple_of(FAN_READERS + 1) => Step::new(Output::Private, [0]),
            Pattern::Chain | Pattern::Fan => Step::new(Output::Update(0), []),
            Pattern::Stencil => {
                let (width, id) = (self.width as usize, id as usize);
                let (column, source) = (id % width, id / width % 2);
                let columns = column.saturating_sub(1)..width.min(column + 2);
                let output = Output::Write((1 - source) * width + column);
                Step::new(output, columns.map(|column| source * width + column))
            }
            Pattern::Random => {
                let output = random_cell(random, &[]);
                let first = random_cell(random, &[output]);
                let second = random_cell(random, &[output, first]);
                Step::new(Output::Update(output), [first, second])
            }
        }
    }

    /// The checksum after the warm-up and the timed pass, and the seconds of the latter.
    pub(super) fn run_sequentially(self) -> Result<(u64, f64)> {
        let mut cells = self.cells()?;
        let mut pass = |count| {
            let started = Instant::now();
            for (id, step) in self.steps(count) {
                let (output, old) = match step.output {
                    Output::Private => (self.shared_cells() + id as usize, None),
                    Output::Write(cell) => (cell, None),
                    Output::Update(cell) => (cell, Some(cells[cell].0)),
                };
                let inputs = step.reads().iter().map(|&cell| cells[cell].0);
                cells[output].0 = compute(id, self.iters, old.into_iter().chain(inputs));
            }
            started.elapsed().as_secs_f64()
        };
        pass(self.warmup_tasks());
        let seconds = pass(self.tasks);
        Ok((checksum(&cells), seconds))
    }
}

/// A task's work. It hashes its inputs in order, so a missed dependency changes the checksum.
#[inline(always)]
pub(super) fn compute(id: u64, iters: u64, inputs: impl Iterator<Item = u64>) -> u64 {
    spin(inputs.fold(mix(SEED, id), mix), iters)
}

/// One copy, so that tasks and the plain loop run the same instructions.
#[inline(never)]
fn spin(start: u64, iters: u64) -> u64 {
    // The compiler would merge the steps if it knew that they are alike.
    (0..iters).fold(start, |x, _| {
        x.wrapping_mul(black_box(MULTIPLIER))
            .wrapping_add(INCREMENT)
    })
}

pub(super) fn checksum(cells: &[Cell]) -> u64 {
    cells.iter().map(|cell| cell.0).fold(0, mix)
}

const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
const INCREMENT: u64 = 1_442_695_040_888_963_407;

#[inline]
fn random_cell(state: &mut u64, taken: &[usize]) -> usize {
    loop {
        *state = state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
        let cell = (*state >> 33) as usize % RANDOM_CELLS;
        if !taken.contains(&cell) {
            return cell;
        }
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let value = self.to_possible_value();
        f.write_str(value.as_ref().map_or("", |value| value.get_name()))
    }
}
