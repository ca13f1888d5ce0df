//! `anabranch regrid`: NetCDF fields onto another grid.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anabranch::Runtime;
use anabranch::ranks::{self, Communicator};
use anabranch_regrid::{Date, Interpolation, Job, Method, Quantity, Summary};
use clap::{ArgGroup, Args, ValueEnum};
use serde_json::json;

use crate::files::Files;
use crate::interruption::Interruption;
use crate::progress::Bar;
use crate::{Result, console};

const FIELDS: &str = "Fields";
const DOWNSCALING: &str = "Downscaling";
const TIME: &str = "Time";

#[derive(Args)]
#[command(group(ArgGroup::new("outputs").required(true).multiple(true).args(["output", "ldasin"])))]
pub(crate) struct Regrid {
    /// NetCDF files on one grid, with any of the times and variables in each
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// A NetCDF file with the latitudes and longitudes to go onto
    #[arg(long, value_name = "GRID")]
    to: PathBuf,
    /// Write one CF NetCDF file
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Write WRF-Hydro's hourly forcing files into this folder
    #[arg(long, value_name = "DIR")]
    ldasin: Option<PathBuf>,
    /// Name the forcing files YYYYMMDDHH, without the minutes
    #[arg(long, requires = "ldasin")]
    short_names: bool,
    /// bilinear, nearest or conservative
    #[arg(long, default_value_t)]
    method: Method,
    /// Give a cell that lacks some of its source the value of the rest [default: it is missing]
    #[arg(long, alias = "renormalize")]
    renormalise: bool,
    /// Neither load nor store the weights
    #[arg(long)]
    no_cache: bool,
    /// Wait until the output is on the disk
    #[arg(long)]
    sync: bool,

    /// A variable to regrid; may be repeated [default: all on the grid]
    #[arg(long = "var", value_name = "NAME", help_heading = FIELDS)]
    variables: Vec<String>,
    /// Leave out the source cells in which this variable is 0 or missing
    #[arg(long, value_name = "NAME", help_heading = FIELDS)]
    mask: Option<String>,
    /// Say which variable holds T2D, PSFC, Q2D, SWDOWN, LWDOWN, RAINRATE, U2D or V2D
    #[arg(long = "quantity", value_name = "QUANTITY=NAME", value_parser = quantity, help_heading = FIELDS)]
    quantities: Vec<(Quantity, String)>,
    /// Say which units a variable is in, as in 'tp=m h-1'
    #[arg(long, value_name = "NAME=UNITS", value_parser = pair, help_heading = FIELDS)]
    units: Vec<(String, String)>,

    /// Adjust temperature, pressure, humidity and shortwave to the terrain of GRID
    #[arg(long, help_heading = DOWNSCALING)]
    downscale: bool,
    /// The terrain's variable in GRID or in the sources; may be repeated [default: the usual names]
    #[arg(long, value_name = "NAME", requires = "downscale", help_heading = DOWNSCALING)]
    terrain: Vec<String>,
    /// How fast temperature falls with height
    #[arg(long, value_name = "K/KM", default_value_t = Job::LAPSE_RATE, allow_negative_numbers = true)]
    #[arg(requires = "downscale", help_heading = DOWNSCALING)]
    lapse_rate: f64,

    /// Write steps this far apart, such as 1h or 30min [default: the sources' own; 1h with --ldasin]
    #[arg(long, value_name = "INTERVAL", value_parser = interval, help_heading = TIME)]
    every: Option<Duration>,
    /// The first time to write, such as 2020-06-01T03:00
    #[arg(long, value_name = "TIME", help_heading = TIME)]
    start: Option<Date>,
    /// The last time to write
    #[arg(long, value_name = "TIME", help_heading = TIME)]
    end: Option<Date>,
    /// How a time between two steps gets its values
    #[arg(long, value_name = "HOW", default_value = "linear", ignore_case = true, help_heading = TIME)]
    interpolation: Between,
    /// Accept uneven steps. Nothing is interpolated across a gap
    #[arg(long, help_heading = TIME)]
    allow_gaps: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Between {
    Linear,
    Nearest,
    None,
}

fn pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or("it has no =")?;
    Ok((name.into(), value.into()))
}

/// Whether the last pair with the same key has another value.
fn is_replaced<K: PartialEq>(pairs: &[(K, String)], at: usize) -> bool {
    let (key, value) = &pairs[at];
    (pairs.iter().rfind(|last| last.0 == *key)).is_some_and(|last| last.1 != *value)
}

fn quantity(text: &str) -> Result<(Quantity, String)> {
    let (quantity, name) = pair(text)?;
    Ok((quantity.parse()?, name))
}

fn interval(text: &str) -> Result<Duration> {
    let units = [
        ("s", 1.0),
        ("min", 60.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("d", 86_400.0),
    ];
    let seconds = |(unit, each): (&str, f64)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * each)
    };
    match units.into_iter().find_map(seconds) {
        Some(seconds @ 1.0..1e12) => Ok(Duration::from_secs(seconds.round() as u64)),
        _ => Err("give at least a second, as a number and one of s, min, h and d".into()),
    }
}

impl Regrid {
    pub(crate) fn run(self, as_json: bool) -> Result {
        let world = ranks::world()?;
        (self.files().require_apart()).inspect_err(|error| world.fail(error))?;
        let runtime = Runtime::new().inspect_err(|error| world.fail(error))?;
        let (started, speaks) = (Instant::now(), world.rank() == 0);
        let (interruption, bar) = (Interruption::catch()?, Bar::start(speaks));
        let outcome = (self.job(&world).stop_when(interruption.flag()))
            .progress(&|stage, done| bar.show(stage, done))
            .run(&runtime);
        drop(bar);
        interruption.pass_on();
        let summary = outcome?;
        if !speaks {
            return Ok(());
        }
        let (seconds, threads) = (started.elapsed().as_secs_f64(), runtime.threads());
        let lacking = Vec::from_iter(summary.lacking.iter().map(Quantity::to_string));
        if !lacking.is_empty() {
            let advice = "--quantity says which variable holds a quantity";
            let warning = format!("the LDASIN files lack {}; {advice}", lacking.join(", "));
            console::complain("warning", warning);
        }
        for warning in self.idle_options(&summary) {
            console::complain("warning", console::text(&warning));
        }
        let json = json!({
            "variables": summary.variables,
            "downscaled": summary.downscaled,
            "lacking": lacking,
            "method": self.method.to_string(),
            "steps": summary.steps,
            "cells": summary.shape.0 * summary.shape.1,
            "missing_cells": summary.missing_cells,
            "outside_cells": summary.outside_cells,
            "missing_values": summary.missing_values,
            "seconds": seconds,
            "threads": threads,
            "ranks": world.size(),
        });
        let time = format!(
            "{seconds:.2} s on {}",
            console::workers(threads, world.size())
        );
        console::print(as_json, json, self.describe(&summary, time))
    }

    fn files(&self) -> Files {
        let files = Files::default()
            .reads("the source", &self.sources)
            .reads("the grid", [&self.to])
            .writes("-o", &self.output)
            .traced();
        let is_forcing = |name: &str| {
            (name.strip_suffix(".LDASIN_DOMAIN1")).is_some_and(|time| time.parse::<u64>().is_ok())
        };
        match &self.ldasin {
            Some(folder) => files.writes_into("--ldasin", folder, is_forcing),
            None => files,
        }
    }

    /// Says which of the options had no effect, and why.
    fn idle_options(&self, summary: &Summary) -> Vec<String> {
        use Quantity::{Humidity, Pressure, Shortwave, Temperature};
        let mut idle = Vec::new();
        let mut note = |option: String, why| idle.push(format!("{option} has no effect{why}"));
        let replaced = ", since a later one replaces it";
        for (at, (quantity, name)) in self.quantities.iter().enumerate() {
            let option = format!("--quantity {quantity}={name}");
            let can_downscale = [Temperature, Pressure, Humidity, Shortwave].contains(quantity);
            if is_replaced(&self.quantities, at) {
                note(option, replaced);
            } else if self.ldasin.is_none() && !can_downscale {
                note(option, " without --ldasin");
            } else if self.ldasin.is_none() && !self.downscale {
                note(option, " without --ldasin or --downscale");
            }
        }
        for (at, (name, units)) in self.units.iter().enumerate() {
            if is_replaced(&self.units, at) {
                note(format!("--units {name}={units}"), replaced);
            }
        }
        for name in (self.variables.iter()).filter(|name| !summary.variables.contains(name)) {
            let why = ": LDASIN files take only WRF-Hydro's quantities, so add --quantity or -o";
            note(format!("--var {name}"), why);
        }
        let interpolates = self.every.is_some() || self.ldasin.is_some();
        if !interpolates && matches!(self.interpolation, Between::Nearest) {
            note("--interpolation".into(), " without --every or --ldasin");
        }
        idle
    }

    fn describe(&self, summary: &Summary, time: String) -> String {
        let (rows, columns) = summary.shape;
        let (cells, outside) = (rows * columns, summary.outside_cells);
        let missing = match summary.missing_cells {
            0 => "none".into(),
            missing => format!("{missing} of {cells} cells, {outside} of them outside the source"),
        };
        let outputs = self.output.iter().chain(&self.ldasin);
        let outputs: Vec<_> = outputs.map(|path| console::path(path)).collect();
        let lines = [
            ("variables", summary.variables.join(", ")),
            ("downscaled", summary.downscaled.join(", ")),
            ("steps", summary.steps.to_string()),
            ("grid", format!("{rows} x {columns}, {}", self.method)),
            ("missing", missing),
            ("time", time),
            ("wrote", outputs.join(" and ")),
        ];
        let lines = lines.iter().filter(|(_, text)| !text.is_empty());
        let lines = lines.map(|(label, text)| format!("{label:<12}{}", console::text(text)));
        Vec::from_iter(lines).join("\n")
    }

    fn job<'j>(&self, world: &'j Communicator) -> Job<'j> {
        let mut job = Job::new(&self.sources, &self.to)
            .ranks(world)
            .method(self.method)
            .renormalise(self.renormalise)
            .cache(!self.no_cache)
            .sync(self.sync)
            .short_names(self.short_names)
            .downscale(self.downscale)
            .lapse_rate(self.lapse_rate)
            .allow_gaps(self.allow_gaps)
            .interpolation(match self.interpolation {
                Between::Linear => Interpolation::Linear,
                Between::Nearest => Interpolation::Nearest,
                Between::None => Interpolation::None,
            });
        job = self.output.iter().fold(job, Job::output);
        job = self.ldasin.iter().fold(job, Job::ldasin);
        job = self.variables.iter().fold(job, Job::variable);
        job = self.mask.iter().fold(job, Job::mask);
        job = self.terrain.iter().fold(job, Job::terrain);
        job = self.every.into_iter().fold(job, Job::every);
        job = self.start.into_iter().fold(job, Job::start);
        job = self.end.into_iter().fold(job, Job::end);
        job = (self.quantities.iter())
            .fold(job, |job, (quantity, name)| job.quantity(*quantity, name));
        (self.units.iter()).fold(job, |job, (name, units)| job.units(name, units))
    }
}
