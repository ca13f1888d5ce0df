//! What a job is asked to do.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anabranch::ranks::Communicator;
use anabranch_formats::netcdf::Writer;

use super::Stage;
use super::team::Team;
use crate::error::{Error, Result, invalid_in};
use crate::time::Request;
use crate::{Date, Interpolation, Method, Quantity};

/// Regrids NetCDF files, in memory that does not grow with their length.
///
/// ```no_run
/// let job = anabranch_regrid::Job::new(["era5.nc"], "geo_em.d01.nc");
/// let summary = job.output("forcing.nc").downscale(true).run(&anabranch::Runtime::new()?)?;
/// println!("{} steps", summary.steps);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing happens until `run` is called"]
pub struct Job<'j> {
    pub(super) sources: Vec<PathBuf>,
    pub(super) grid: PathBuf,
    pub(super) output: Option<PathBuf>,
    pub(super) ldasin: Option<PathBuf>,
    pub(super) short_names: bool,
    pub(super) variables: Vec<String>,
    pub(super) method: Method,
    pub(super) mask: Option<String>,
    pub(super) renormalise: bool,
    pub(super) cache: bool,
    pub(super) downscale: bool,
    pub(super) terrain: Vec<String>,
    pub(super) lapse_rate: f64,
    pub(super) quantities: Vec<(Quantity, String)>,
    pub(super) units: Vec<(String, String)>,
    pub(super) times: Request,
    sync: bool,
    pub(super) team: Team<'j>,
    stop: Option<&'j AtomicBool>,
    progress: Option<&'j (dyn Fn(Stage, f64) + Sync)>,
}

impl<'j> Job<'j> {
    /// The default for [`lapse_rate`](Self::lapse_rate).
    pub const LAPSE_RATE: f64 = 6.49;

    /// From `sources`, which share a grid and may differ in their times and variables, onto the grid
    /// of another file.
    pub fn new(
        sources: impl IntoIterator<Item = impl Into<PathBuf>>,
        grid: impl Into<PathBuf>,
    ) -> Self {
        Self {
            sources: sources.into_iter().map(Into::into).collect(),
            grid: grid.into(),
            output: None,
            ldasin: None,
            short_names: false,
            variables: Vec::new(),
            method: Method::default(),
            mask: None,
            renormalise: false,
            cache: true,
            downscale: false,
            terrain: Vec::new(),
            lapse_rate: Self::LAPSE_RATE,
            quantities: Vec::new(),
            units: Vec::new(),
            times: Request::default(),
            sync: false,
            team: Team(None),
            stop: None,
            progress: None,
        }
    }

    /// Writes one CF NetCDF file.
    pub fn output(mut self, file: impl Into<PathBuf>) -> Self {
        self.output = Some(file.into());
        self
    }

    /// Writes WRF-Hydro's forcing files into `folder`. The steps are then hourly, unless
    /// [`every`](Self::every) is set.
    pub fn ldasin(mut self, folder: impl Into<PathBuf>) -> Self {
        self.ldasin = Some(folder.into());
        self
    }

    /// Whether the names of the forcing files leave out the minutes.
    pub fn short_names(self, short_names: bool) -> Self {
        Self {
            short_names,
            ..self
        }
    }

    /// Adds a variable to regrid. By default all on the grid are.
    pub fn variable(mut self, name: impl Into<String>) -> Self {
        self.variables.push(name.into());
        self
    }

    /// The default is bilinear.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Leaves out the source cells in which this variable is 0 or missing, at its first time.
    pub fn mask(mut self, name: impl Into<String>) -> Self {
        self.mask = Some(name.into());
        self
    }

    /// As for a [`Regridder`](crate::RegridderBuilder::renormalise).
    pub fn renormalise(self, renormalise: bool) -> Self {
        Self {
            renormalise,
            ..self
        }
    }

    /// Whether weights are kept in the runtime's cache folder, as they are by default.
    pub fn cache(self, cache: bool) -> Self {
        Self { cache, ..self }
    }

    /// Whether temperature, pressure, humidity and shortwave are adjusted to the target's terrain.
    pub fn downscale(self, downscale: bool) -> Self {
        Self { downscale, ..self }
    }

    /// Adds a name for the terrain, which is tried before the usual ones in the source and the target.
    pub fn terrain(mut self, name: impl Into<String>) -> Self {
        self.terrain.push(name.into());
        self
    }

    /// How fast temperature falls with height, in K/km, from -10 to 100.
    pub fn lapse_rate(self, lapse_rate: f64) -> Self {
        Self { lapse_rate, ..self }
    }

    /// Says which variable holds a quantity.
    pub fn quantity(mut self, quantity: Quantity, variable: impl Into<String>) -> Self {
        self.quantities.push((quantity, variable.into()));
        self
    }

    /// Says which units a variable is in, whatever its files say.
    pub fn units(mut self, variable: impl Into<String>, units: impl Into<String>) -> Self {
        self.units.push((variable.into(), units.into()));
        self
    }

    /// Writes steps this far apart, in place of the sources' own.
    pub fn every(mut self, interval: Duration) -> Self {
        self.times.every = Some(interval.as_millis().min(1 << 56) as i64);
        self
    }

    /// Writes nothing before this time, which has to be within the sources'.
    pub fn start(mut self, time: Date) -> Self {
        self.times.start = Some(time);
        self
    }

    /// Writes nothing after this time, which has to be within the sources'.
    pub fn end(mut self, time: Date) -> Self {
        self.times.end = Some(time);
        self
    }

    /// The default is linear.
    pub fn interpolation(mut self, interpolation: Interpolation) -> Self {
        self.times.interpolation = interpolation;
        self
    }

    /// Whether the sources' steps may be uneven. Nothing is ever interpolated across a gap.
    pub fn allow_gaps(mut self, allowed: bool) -> Self {
        self.times.allow_gaps = allowed;
        self
    }

    /// Whether to wait until the outputs are on the disk, so that they survive a power cut.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// Shares the work among ranks, which all run the same job and see the same files.
    pub fn ranks(self, world: &'j Communicator) -> Self {
        let team = Team(Some(world).filter(|world| world.size() > 1));
        Self { team, ..self }
    }

    /// Calls `show` with the share of a stage that is done, starting with 0.
    pub fn progress(self, show: &'j (dyn Fn(Stage, f64) + Sync)) -> Self {
        let progress = Some(show);
        Self { progress, ..self }
    }

    /// Makes the job fail soon after `flag` is set on any rank, as by a signal's handler. Unlike a
    /// process that is killed, it then removes what it has written.
    pub fn stop_when(self, flag: &'j AtomicBool) -> Self {
        let stop = Some(flag);
        Self { stop, ..self }
    }

    pub(super) fn require_running(&self) -> Result {
        match self.stop.is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            true => Err(Error::Stopped),
            false => Ok(()),
        }
    }

    pub(super) fn report(&self, stage: Stage, fraction: f64) {
        self.progress.inspect(|show| show(stage, fraction));
    }

    /// Returns once what `writer` wrote is sure to fit, or if that is asked for, is on the disk.
    pub(super) fn settle(&self, writer: &Writer<'_>) -> Result {
        match self.sync {
            true => Ok(writer.sync()?),
            false => Ok(writer.confirm()?),
        }
    }

    pub(super) fn history(&self) -> String {
        let mut history = format!("anabranch regrid: {}", self.method);
        if self.renormalise {
            history += ", renormalised";
        }
        if self.downscale {
            history += &format!(", downscaled at {} K/km", self.lapse_rate);
        }
        history
    }

    /// A function that refuses an output that the job also reads, under whatever name.
    pub(super) fn output_check(&self) -> impl Fn(&Path) -> Result {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let inputs = self.sources.iter().chain([&self.grid]);
        let inputs: HashSet<_> = inputs.filter_map(|path| identity(path)).collect();
        let cause = "it is an input, so it cannot be an output";
        move |output| match identity(output).is_some_and(|file| inputs.contains(&file)) {
            true => Err(invalid_in(output, cause)),
            false => Ok(()),
        }
    }
}

impl std::fmt::Debug for Job<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Job")
            .field("sources", &self.sources)
            .field("grid", &self.grid))
        .finish_non_exhaustive()
    }
}
