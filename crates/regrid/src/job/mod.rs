//! From NetCDF files to NetCDF files.
//!
//! Every rank reads the headers and makes the same plan, so each knows where its own values lie in
//! the sources and in the outputs. No field passes between ranks.

mod carried;
mod catalog;
mod coordinates;
mod layout;
mod ldasin;
mod output;
mod pipeline;
mod reading;
mod selection;
mod series;
mod settings;
mod team;
mod terrain;
mod time_axis;

use std::fmt;
use std::sync::atomic::AtomicBool;

use anabranch::Runtime;
use anabranch_formats::netcdf::{Dataset, Variable};

use crate::error::{Result, invalid, shown};
use crate::memory;
use crate::time::{HOUR, Request};
use crate::weights::{Cache, Recipe, Weights};
use crate::{Grid, Method, Quantity};
use catalog::Catalog;
use coordinates::Coordinates;
use layout::Layout;
use ldasin::Ldasin;
use output::Output;
use pipeline::{Pipeline, Tally};
use selection::Selection;
use series::Series;
pub use settings::Job;
use team::Share;
use terrain::Terrain;
use time_axis::TimeAxis;

/// What a [`Job`] is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Finding or loading the weights.
    Weights,
    /// Reading, regridding and writing.
    Fields,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Weights => "finding weights",
            Self::Fields => "regridding",
        })
    }
}

/// What a [`Job`] has written. It is the same on every rank.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// By their names in the sources.
    pub variables: Vec<String>,
    /// Those of them that were downscaled.
    pub downscaled: Vec<String>,
    /// What WRF-Hydro needs and the forcing files do not hold.
    pub lacking: Vec<Quantity>,
    /// The number of times.
    pub steps: usize,
    /// The target's rows and columns.
    pub shape: (usize, usize),
    /// The cells that are outside the source or masked, and so always missing.
    pub outside_cells: usize,
    /// The cells that are missing in any field at any time.
    pub missing_cells: usize,
    /// The missing values of all fields and times.
    pub missing_values: usize,
}

/// The file with the grid to go onto.
struct Target {
    file: Dataset,
    coordinates: Coordinates,
    grid: Grid,
}

impl Target {
    fn open(job: &Job<'_>) -> Result<Self> {
        let file = Dataset::open(&job.grid)?;
        let coordinates = Coordinates::find(&file, &[])?;
        let grid = coordinates.grid(&file, job.method == Method::Conservative)?;
        Ok(Self {
            file,
            coordinates,
            grid,
        })
    }

    fn fields(&self) -> Vec<&Variable> {
        self.file
            .variables()
            .iter()
            .filter(|variable| self.coordinates.hold(variable))
            .collect()
    }
}

/// What follows from the headers.
struct Prepared {
    catalog: Catalog,
    target: Target,
    selection: Selection,
    /// The fields that are read, in the order of the work.
    used: Vec<usize>,
    series: Series,
}

impl Prepared {
    /// How many two-dimensional fields `field` has at one time.
    fn planes(&self, field: usize) -> usize {
        self.catalog.fields[field].planes()
    }

    /// That of the first step.
    fn time_axis(&self) -> Option<&TimeAxis> {
        Some(&self.catalog.files[self.series.frame(0)?.file].time)
    }
}

impl Job<'_> {
    /// Does the work. Outputs appear when all of it is done.
    ///
    /// # Errors
    /// If a file cannot be read, used or written. All ranks then fail, and no output has changed.
    #[track_caller]
    pub fn run(&self, runtime: &Runtime) -> Result<Summary> {
        let caller = std::panic::Location::caller();
        let outcome = self
            .run_together(runtime)
            .map_err(|error| error.blaming(caller));
        if let (Err(_), Some(world)) = (&outcome, self.team.0) {
            // A rank that exits makes the launcher end the others, so the drafts have to go first.
            let _ = world.barrier();
        }
        outcome
    }

    fn run_together(&self, runtime: &Runtime) -> Result<Summary> {
        let team = self.team;
        let prepared = &team.agree(self.prepare())?;
        let share = &team.share(prepared.series.schedule.count, prepared.target.grid.shape());

        let (path, folder) = (self.output.as_deref(), self.ldasin.as_deref());
        let layout = path.map(|path| Layout::of(self, prepared, path));
        let mut layout = team.agree(layout.transpose())?;
        let output = (path.zip(layout.as_mut()))
            .map(|(path, layout)| Output::create(self, prepared, path, layout))
            .transpose()?;
        let ldasin = folder
            .map(|folder| Ldasin::create(self, prepared, folder))
            .transpose()?;

        self.report(Stage::Weights, 0.0);
        let (weights, outside_cells) = self.weights(runtime, prepared, share)?;
        let terrain = team.agree(Terrain::of(runtime, self, prepared, &weights))?;
        let tally = Tally::new(weights.cells());
        self.report(Stage::Fields, 0.0);
        let pipeline = Pipeline {
            job: self,
            prepared,
            share,
            weights: &weights,
            terrain: &terrain,
            output: output.as_ref(),
            ldasin: ldasin.as_ref(),
            tally: &tally,
        };
        team.agree(pipeline.run(runtime))?;
        let summary = self.summary(prepared, share, tally, outside_cells)?;
        let committed = ldasin.map_or(Ok(()), Ldasin::commit);
        team.agree(committed.and_then(|()| output.map_or(Ok(()), Output::commit)))?;
        Ok(summary)
    }

    fn prepare(&self) -> Result<Prepared> {
        if self.output.is_none() && self.ldasin.is_none() {
            return Err(invalid("there is no output to write"));
        }
        if !(-10.0..=100.0).contains(&self.lapse_rate) {
            return Err(invalid(format!(
                "the lapse rate {} is not from -10 to 100 K/km",
                self.lapse_rate
            )));
        }
        if self.times.every == Some(0) {
            return Err(invalid(
                "the interval between steps is less than a millisecond",
            ));
        }
        let (catalog, target) = (Catalog::scan(self)?, Target::open(self)?);
        let selection = Selection::of(self, &catalog)?;
        let every = self.times.every.or(self.ldasin.as_ref().map(|_| HOUR));
        let needs = [
            (self.ldasin.is_some(), "writing LDASIN files"),
            (every.is_some(), "interpolating"),
            (
                self.times.start.or(self.times.end).is_some(),
                "choosing steps",
            ),
            (selection.shortwave.is_some(), "downscaling shortwave"),
        ];
        let need = needs.iter().find(|need| need.0).map(|need| need.1);
        let used = selection.used();
        let terrain = self
            .downscale
            .then(|| terrain::of_source(self, &catalog).ok());
        let series = Series::of(
            &catalog,
            &used,
            terrain.flatten().map(|(field, _)| field),
            Request {
                every,
                ..self.times
            },
            need,
        )?;

        let is_constant = |role: &&selection::Role| series.is_constant(role.field);
        let air_varies = !selection.air.iter().all(|role| is_constant(&role));
        let air = selection.air.iter().filter(|_| air_varies);
        let mut timed = air.chain(&selection.forcing).chain(&selection.shortwave);
        if let Some(role) = timed.find(is_constant) {
            return Err(catalog.blame_field(
                role.field,
                format!("has no times, which {} needs here", role.quantity),
            ));
        }
        Ok(Prepared {
            catalog,
            target,
            selection,
            used,
            series,
        })
    }

    /// This rank's weights, and how many of all the target's cells have none.
    fn weights(
        &self,
        runtime: &Runtime,
        prepared: &Prepared,
        share: &Share,
    ) -> Result<(Weights, usize)> {
        let (catalog, target, team) = (&prepared.catalog, &prepared.target, self.team);
        let mask = self.mask.as_deref().map(|name| {
            let field = catalog.find(name)?;
            if prepared.planes(field) != 1 {
                return Err(catalog.blame_field(field, "has levels, so it cannot be a mask"));
            }
            let values = catalog.read_constant(field, &self.variables)?;
            memory::collect(values.iter().map(|value| value.abs() > 0.0), "the mask")
        });
        let mask = team.agree(mask.transpose())?;
        let recipe = Recipe {
            source: &catalog.grid,
            target: &target.grid,
            method: self.method,
            mask: mask.as_deref(),
            renormalise: self.renormalise,
        };
        let is_repeated = share.is_by_steps && team.rank() > 0;
        let cache = Cache::of(runtime, !is_repeated).filter(|_| self.cache);
        let (sources, grid) = (catalog.name(), shown(&self.grid));
        let weights = Weights::new(runtime, recipe, share.rows.clone(), cache.as_ref());
        let weights = team.agree(
            weights.map_err(|error| error.in_file(format!("{sources} onto {grid}").as_ref())),
        )?;
        let outside = team.sum(if is_repeated {
            0
        } else {
            weights.cells_without()
        })?;
        if outside == target.grid.cells() {
            return Err(recipe.no_overlap(&sources, &grid));
        }
        Ok((weights, outside))
    }

    fn summary(
        &self,
        prepared: &Prepared,
        share: &Share,
        tally: Tally,
        outside_cells: usize,
    ) -> Result<Summary> {
        let (selection, team) = (&prepared.selection, self.team);
        let mut cells = Vec::from_iter(tally.cells.into_iter().map(AtomicBool::into_inner));
        if share.is_by_steps {
            team.merge(&mut cells)?;
        }
        let here = cells.iter().filter(|&&is_missing| is_missing).count();
        let name = |field: usize| prepared.catalog.fields[field].name().to_owned();
        let is_lacking = |q: &Quantity| {
            self.ldasin.is_some() && selection.forcing.iter().all(|role| role.quantity != *q)
        };
        let delivered = || selection.delivered().into_iter();
        Ok(Summary {
            variables: delivered().map(name).collect(),
            downscaled: delivered()
                .filter(|&field| selection.is_downscaled(field))
                .map(name)
                .collect(),
            lacking: Quantity::ALL.into_iter().filter(is_lacking).collect(),
            steps: prepared.series.schedule.count,
            shape: prepared.target.grid.shape(),
            outside_cells,
            missing_cells: if share.is_by_steps {
                here
            } else {
                team.sum(here)?
            },
            missing_values: team.sum(tally.values.into_inner())?,
        })
    }
}
