//! What the source files hold. Each is opened once here, and closed again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anabranch_formats::netcdf::{Attributes, Dataset, Dimension, Kind, Variable};

use super::Job;
use super::carried::Carried;
use super::coordinates::{Coordinates, listed};
use super::time_axis::TimeAxis;
use crate::error::{Error, Result, invalid, invalid_in, shown};
use crate::{Grid, Method, units};

pub(super) struct Catalog {
    pub files: Vec<Source>,
    pub fields: Vec<Field>,
    pub grid: Grid,
    /// Those of the first file.
    pub attributes: Attributes,
    /// Of the fields, by name.
    positions: BTreeMap<String, usize>,
    /// Variables that are no fields, each with a file that has it.
    others: BTreeMap<String, usize>,
}

pub(super) struct Source {
    pub path: PathBuf,
    /// Those of its rows and columns.
    pub axes: [Dimension; 2],
    pub time: TimeAxis,
    /// Whether a field without the dimension of time is constant. If all lack it, and there is at
    /// most one time, each such file is a step.
    pub tells_constants: bool,
}

/// A variable on the grid.
pub(super) struct Field {
    /// As in the first of its files, with the units that the job gives it.
    pub variable: Variable,
    /// Its axes other than the grid's and time.
    pub levels: Vec<Dimension>,
    /// Those of its levels, and single ones such as a height.
    pub coordinates: Vec<Carried>,
    pub files: Vec<usize>,
    /// Whether its files give it a time.
    pub has_time: bool,
    /// A file in which it is different, and how. That only matters if it is used.
    pub conflict: Option<(usize, &'static str)>,
}

impl Field {
    fn of(file: &Dataset, source: &Source, variable: &Variable) -> Result<Self> {
        let time = source.time.dimension.as_ref();
        let others = || source.axes.iter().chain(time);
        let is_level = |axis: &&Dimension| others().all(|other| other.name != axis.name);
        let levels = variable.dimensions.iter().filter(is_level);
        let levels = Vec::from_iter(levels.map(|axis| Dimension::new(&axis.name, axis.length)));
        let mut coordinates = Vec::new();
        for axis in &levels {
            coordinates.extend(Carried::along(file, &axis.name)?);
        }
        let named = variable
            .attributes
            .text("coordinates")
            .unwrap_or("")
            .split_whitespace();
        let is_time = |v: &Variable| {
            let units = v.attributes.text("units").unwrap_or("");
            units.contains(" since ")
                || source
                    .time
                    .numbers
                    .iter()
                    .any(|time| time.variable.name == v.name)
        };
        for single in named.filter_map(|name| file.variable(name)) {
            if single.dimensions.is_empty() && single.kind != Kind::Text && !is_time(single) {
                coordinates.push(Carried::read(file, single)?);
            }
        }
        Ok(Self {
            variable: variable.clone(),
            levels,
            coordinates,
            files: Vec::new(),
            has_time: time.map_or(source.time.exists(), |axis| {
                variable.axis(&axis.name).is_some()
            }),
            conflict: None,
        })
    }

    /// Adds its appearance in another file.
    fn join(&mut self, file: usize, other: &Self) {
        let lengths = |field: &Self| Vec::from_iter(field.levels.iter().map(|axis| axis.length));
        let mut along_levels = (self.coordinates.iter().zip(&other.coordinates))
            .filter(|(ours, _)| !ours.variable.dimensions.is_empty());
        let problem = if self.units() != other.units() {
            Some("units")
        } else if lengths(self) != lengths(other) || self.has_time != other.has_time {
            Some("dimensions")
        } else {
            along_levels
                .any(|(ours, theirs)| !ours.has_values_of(theirs))
                .then_some("levels")
        };
        self.conflict = self.conflict.or(problem.map(|problem| (file, problem)));
        // A single value that changes, such as a forecast's lead, would be true of one file only.
        let is_kept = |ours: &Carried| {
            other
                .coordinates
                .iter()
                .any(|theirs| ours.has_values_of(theirs))
        };
        self.coordinates
            .retain(|ours| !ours.variable.dimensions.is_empty() || is_kept(ours));
        self.files.push(file);
    }

    pub fn name(&self) -> &str {
        &self.variable.name
    }

    pub fn units(&self) -> Option<&str> {
        self.variable.attributes.text("units")
    }

    /// Whether it is on pressure levels, where `z` is no terrain and `t` is not at 2 m.
    pub fn is_aloft(&self) -> bool {
        let units = (self.coordinates.iter()).filter_map(|c| c.variable.attributes.text("units"));
        (units.filter_map(units::parse)).any(|(_, powers)| powers == units::PRESSURE)
    }

    /// How many two-dimensional fields it has at one time.
    pub fn planes(&self) -> usize {
        self.levels
            .iter()
            .map(|axis| axis.length)
            .fold(1, usize::saturating_mul)
    }
}

impl Catalog {
    pub fn scan(job: &Job<'_>) -> Result<Self> {
        let mut catalog: Option<Self> = None;
        for path in &job.sources {
            job.require_running()?;
            let file = Dataset::open(path)?;
            let coordinates = Coordinates::find(&file, &job.variables)?;
            let grid = coordinates.grid(&file, job.method == Method::Conservative)?;
            if let Some(known) = catalog.as_ref().filter(|known| !known.grid.matches(&grid)) {
                let first = shown(&known.files[0].path);
                return Err(invalid_in(path, format!("its grid is not that of {first}")));
            }
            let catalog = catalog.get_or_insert_with(|| Self {
                files: Vec::new(),
                fields: Vec::new(),
                grid,
                attributes: file.attributes().clone(),
                positions: BTreeMap::new(),
                others: BTreeMap::new(),
            });
            catalog.add(job, &file, coordinates)?;
        }
        catalog.ok_or_else(|| invalid("there is no source file"))
    }

    fn add(&mut self, job: &Job<'_>, file: &Dataset, coordinates: Coordinates) -> Result {
        let (index, time) = (self.files.len(), TimeAxis::find(file, &coordinates)?);
        let is_in_use = |axis: &Dimension| {
            let mut fields = file.variables().iter().filter(|v| coordinates.hold(v));
            axis.length != 1 || fields.any(|field| field.axis(&axis.name).is_some())
        };
        let source = Source {
            tells_constants: time.dimension.as_ref().is_some_and(is_in_use),
            path: file.path().to_owned(),
            axes: coordinates.axes.clone(),
            time,
        };
        for variable in file.variables() {
            let places_cells = [&coordinates.lat, &coordinates.lon]
                .iter()
                .any(|coordinate| {
                    coordinate.name == variable.name
                        || coordinate.attributes.text("bounds") == Some(&variable.name)
                });
            if places_cells || !coordinates.hold(variable) {
                self.others.entry(variable.name.clone()).or_insert(index);
                continue;
            }
            let mut field = Field::of(file, &source, variable)?;
            if let Some((_, units)) = job.units.iter().rfind(|(name, _)| *name == variable.name) {
                field.variable.attributes.set("units", units.as_str());
            }
            let next = self.fields.len();
            match *self.positions.entry(variable.name.clone()).or_insert(next) {
                known if known < next => self.fields[known].join(index, &field),
                _ => self.fields.push(Field {
                    files: vec![index],
                    ..field
                }),
            }
        }
        self.files.push(source);
        Ok(())
    }

    /// The position of a field.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.positions.get(name).copied().ok_or_else(|| {
            let fields = self.listed(0..self.fields.len());
            match self.others.get(name) {
                Some(&file) => {
                    let cause = format!(
                        "{name:?} is not a field on the grid of the others, which are {fields}"
                    );
                    invalid_in(&self.files[file].path, cause)
                }
                None => self.blame(format!(
                    "there is no variable {name:?}; the fields are {fields}"
                )),
            }
        })
    }

    /// The names of some fields, for messages.
    pub fn listed(&self, fields: impl Iterator<Item = usize>) -> String {
        listed(fields.map(|field| &self.fields[field].variable))
    }

    /// The sources, for messages.
    pub fn name(&self) -> String {
        match (shown(&self.files[0].path), self.files.len() - 1) {
            (first, 0) => first,
            (first, others) => format!("{first} and {others} more"),
        }
    }

    pub fn blame(&self, cause: impl std::fmt::Display) -> Error {
        invalid(format!("{}: {cause}", self.name()))
    }

    pub fn blame_field(&self, field: usize, cause: impl std::fmt::Display) -> Error {
        let field = &self.fields[field];
        invalid_in(
            &self.files[field.files[0]].path,
            format!("{:?} {cause}", field.name()),
        )
    }

    /// A field that does not change, such as the terrain, from the first of its files.
    pub fn read_constant(&self, field: usize, wanted: &[String]) -> Result<Vec<f64>> {
        let field = &self.fields[field];
        let file = Dataset::open(&self.files[field.files[0]].path)?;
        Coordinates::find(&file, wanted)?.first_field(&file, &field.variable)
    }
}
