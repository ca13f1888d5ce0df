//! `anabranch simulate`: a schedule on another machine's measured costs.

use std::path::PathBuf;

use anabranch_analysis::{Scheduler, Simulation};
use anabranch_formats::{check_writable, write_atomically};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::files::Files;
use crate::{Result, console};

/// That is 1.4 million tasks.
const MOST_TILES: i64 = 200;

#[derive(Args)]
pub(crate) struct Simulate {
    /// StarPU's sampling folder, which holds codelets/ and bus/
    #[arg(long, value_name = "DIR")]
    starpu: PathBuf,
    /// The machine, as in bus/NAME.config
    #[arg(long, value_name = "NAME")]
    host: String,
    /// Factorise TILES × TILES tiles, each of 960 × 960 floats
    #[arg(long, value_name = "TILES", value_parser = clap::value_parser!(u16).range(1..=MOST_TILES))]
    cholesky: u16,
    /// Who places the tasks
    #[arg(long, value_name = "NAME", default_value_t, value_parser = schedulers())]
    scheduler: Scheduler,
    /// Write a Chrome trace, for `anabranch report`
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

fn schedulers() -> impl TypedValueParser<Value = Scheduler> {
    PossibleValuesParser::new(Scheduler::ALL.map(|(_, name)| name)).try_map(|given| {
        let known = Scheduler::ALL.into_iter().find(|(_, name)| *name == given);
        known.map(|(scheduler, _)| scheduler).ok_or("unknown")
    })
}

impl Simulate {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let inputs = Simulation::inputs(&self.starpu, &self.host);
        let files = Files::default().reads("StarPU's file", inputs);
        files.writes("--trace", &self.trace).require_apart()?;
        self.trace.iter().try_for_each(check_writable)?;
        let tiles = self.cholesky.into();
        let simulation = Simulation::cholesky(self.starpu, &self.host, tiles, self.scheduler)?;
        if let Some(trace) = self.trace {
            write_atomically(trace, |out| simulation.write_trace(out))?;
        }
        console::print(as_json, simulation.summary_json(), &simulation)
    }
}
