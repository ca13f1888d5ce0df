//! The runtime's schedulers on a described machine, in virtual time.

mod bound;
mod chrome;
mod machine;
mod program;
mod run;
mod starpu;
#[cfg(test)]
mod tests;
mod traffic;

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anabranch_engine::policy::{HOST, Scheduler};
use serde_json::json;

use self::machine::Machine;
use self::program::Program;
use self::run::{Conditions, Schedule};
use crate::Error;
use crate::text::{bytes, counted, duration};

/// A run that took place in virtual time. It prints as a summary of a few lines.
pub struct Simulation {
    machine: Machine,
    program: Program,
    conditions: Conditions,
    schedule: Schedule,
    lower_bound: f64,
}

impl Simulation {
    /// Factorises `tiles` × `tiles` tiles, each of 960 × 960 floats, on the machine that StarPU has
    /// measured as `host`. `folder` holds its `codelets` and `bus`. Each GPU takes one core.
    ///
    /// # Errors
    ///
    /// If a file is missing or damaged, or no processor has a time for one of the kernels.
    pub fn cholesky(
        folder: impl AsRef<Path>,
        host: &str,
        tiles: usize,
        scheduler: Scheduler,
    ) -> Result<Self, Error> {
        let (machine, kinds) = starpu::read(folder.as_ref(), host)?;
        let program = Program::cholesky(tiles, starpu::TILE_BYTES, kinds);
        let conditions = Conditions::ideal(scheduler, &program);
        Ok(Self {
            schedule: Schedule::of(&program, &machine, &conditions),
            lower_bound: bound::lower_bound(&program, &machine),
            machine,
            program,
            conditions,
        })
    }

    /// The files that [`cholesky`](Self::cholesky) reads.
    pub fn inputs(folder: &Path, host: &str) -> Vec<PathBuf> {
        starpu::files(folder, host)
    }

    /// Writes a Chrome trace, which [`Report`](crate::Report) reads.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_trace(&self, out: impl Write) -> io::Result<()> {
        chrome::write(self, out)
    }

    /// The summary as one JSON object, with the keys `scheduler`, `cpu_workers`, `devices`, `tasks`,
    /// `makespan_seconds`, `lower_bound_seconds` and `transferred_bytes`.
    pub fn summary_json(&self) -> String {
        let summary = json!({
            "scheduler": self.conditions.scheduler.to_string(),
            "cpu_workers": self.machine.memories[HOST].workers,
            "devices": self.machine.memories.len() - 1,
            "tasks": self.program.tasks.len(),
            "makespan_seconds": self.schedule.makespan(),
            "lower_bound_seconds": self.lower_bound,
            "transferred_bytes": self.schedule.transferred_bytes(&self.program),
        });
        summary.to_string()
    }
}

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let makespan = self.schedule.makespan();
        write!(
            f,
            "{} on {} and {}, placed by {}\n\
             Makespan {}, which is {:.2} times the lower bound of {}\n\
             {} moved in {}",
            counted(self.program.tasks.len(), "task"),
            counted(self.machine.memories[HOST].workers, "core"),
            counted(self.machine.memories.len() - 1, "GPU"),
            self.conditions.scheduler,
            duration(makespan * 1e9),
            crate::measure::ratio(makespan, self.lower_bound),
            duration(self.lower_bound * 1e9),
            bytes(self.schedule.transferred_bytes(&self.program) as f64),
            counted(self.schedule.transfers.len(), "transfer"),
        )
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Simulation({} tasks)", self.program.tasks.len())
    }
}
