//! WRF-Hydro's forcing files. They are written in a hidden folder, and moved out when all are whole.

use std::fs;
use std::path::{Path, PathBuf};

use anabranch_base::draft::Hidden;
use anabranch_formats::check_writable;
use anabranch_formats::netcdf::{Attributes, Dimension, Kind, Plan, Variable, Version, Writer};

use super::layout::{MISSING, UNIX_MINUTES, label_dimension, label_values};
use super::pipeline::Plane;
use super::selection::Role;
use super::time_axis::LABELS;
use super::{Job, Prepared};
use crate::Quantity;
use crate::error::{Error, Result, invalid_in};
use crate::time::{Calendar, Date, HOUR, Instant, MINUTE};

/// `time`, `reference_time` and `Times` come before the fields.
const FIRST_FIELD: usize = 3;

pub(super) struct Ldasin<'l> {
    prepared: &'l Prepared,
    folder: &'l Path,
    calendar: Calendar,
    /// How many digits of the time a name has.
    digits: usize,
    plan: Plan,
    drafts: PathBuf,
    /// On rank 0. The hidden folder is dropped first, which may leave the others empty.
    owned: Option<(Hidden, Made)>,
}

/// The folders that were made for the hidden one. Dropping it removes those that are empty.
struct Made(Vec<PathBuf>);

impl Drop for Made {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(fs::remove_dir);
    }
}

fn hidden_folder(within: &Path) -> std::io::Result<(Hidden, Made)> {
    let is_absent = |path: &&Path| *path != Path::new("") && !path.exists();
    let absent = within.ancestors().take_while(is_absent);
    let made = Made(absent.map(Path::to_owned).collect());
    fs::create_dir_all(within)?;
    Ok((Hidden::folder(within, 0o777)?, made))
}

impl<'l> Ldasin<'l> {
    /// All ranks call it.
    pub fn create(job: &Job<'_>, prepared: &'l Prepared, folder: &'l Path) -> Result<Self> {
        let mut ldasin = job.team.agree(Self::prepare(job, prepared, folder))?;
        let hidden = ldasin.owned.as_ref().map(|(hidden, _)| hidden.path());
        ldasin.drafts = job.team.find_draft(hidden, folder)?;
        Ok(ldasin)
    }

    fn prepare(job: &Job<'_>, prepared: &'l Prepared, folder: &'l Path) -> Result<Self> {
        let calendar = (prepared.time_axis()).map_or(Calendar::Standard, |time| time.calendar());
        let mut ldasin = Self {
            prepared,
            folder,
            calendar,
            digits: if job.short_names { 10 } else { 12 },
            plan: plan(job, prepared, calendar).map_err(|error| invalid_in(folder, error))?,
            drafts: PathBuf::new(),
            owned: None,
        };
        let (grain, unit) = if job.short_names {
            (HOUR, "hours")
        } else {
            (MINUTE, "minutes")
        };
        let times = || ldasin.steps().map(|step| ldasin.time(step));
        if times().any(|time| time % grain != 0) {
            let cause = format!("the names of LDASIN files need times in whole {unit}");
            return Err(invalid_in(folder, cause));
        } else if times().any(|time| i32::try_from(time / MINUTE).is_err()) {
            let cause = "the times are too far from 1970 for LDASIN files";
            return Err(invalid_in(folder, cause));
        }
        if job.team.rank() == 0 {
            ldasin.owned =
                Some(hidden_folder(folder).map_err(|error| Error::cannot_write(folder, &error))?);
            let require_apart = job.output_check();
            for path in ldasin
                .steps()
                .map(|step| folder.join(ldasin.name(step)))
                .filter(|path| path.exists())
            {
                require_apart(&path)?;
                check_writable(&path)?;
            }
        }
        Ok(ldasin)
    }

    fn steps(&self) -> std::ops::Range<usize> {
        0..self.prepared.series.schedule.count
    }

    fn time(&self, step: usize) -> Instant {
        (self.prepared.series.schedule.time(step)).expect("LDASIN files need decoded times")
    }

    fn date(&self, step: usize) -> Date {
        self.calendar.date(self.time(step))
    }

    fn name(&self, step: usize) -> String {
        let date = self.date(step).for_wrf().replace(['-', '_', ':'], "");
        format!("{}.LDASIN_DOMAIN1", &date[..self.digits])
    }

    fn open(&self, step: usize) -> Result<Writer<'_>> {
        let name = self.name(step);
        Ok(Writer::open_as(
            &self.drafts.join(&name),
            &self.folder.join(name),
            &self.plan,
        )?)
    }

    /// Converts a plane's values and writes them from the cell `first` on. Says whether the files
    /// have the plane.
    pub fn write(&self, plane: Plane, first: usize, values: &mut [f32]) -> Result<bool> {
        let forcing = &self.prepared.selection.forcing;
        let position = forcing.iter().position(|role| role.field == plane.field);
        let (Some(position), Some(step)) = (position, plane.step) else {
            return Ok(false);
        };
        let (role, writer) = (forcing[position], self.open(step)?);
        if (position, first) == (0, 0) {
            writer.write_header()?;
            writer.write(0, 0, &[(self.time(step) / MINUTE) as f64])?;
            writer.write(1, 0, &[(self.time(0) / MINUTE) as f64])?;
            let label = self.date(step).for_wrf();
            writer.write(2, 0, &Vec::from_iter(label_values(&label)))?;
        }
        if let Some(value) = convert(role, values) {
            return Err(self.out_of_range(role, step, value));
        }
        writer.write_f32(FIRST_FIELD + position, first, values)?;
        Ok(true)
    }

    fn out_of_range(&self, role: Role, step: usize, value: f32) -> Error {
        let Prepared {
            catalog, series, ..
        } = self.prepared;
        let file = series.frames[role.field][series.schedule.blend(step).step].file;
        let name = catalog.fields[role.field].name();
        let (date, quantity) = (self.date(step), role.quantity);
        let description = quantity.description();
        let (units, (least, most)) = (description.units, description.accepted.into_inner());
        let cause = format!(
            "{name:?} gives a {quantity} of {value:?} {units} at {date}, and WRF-Hydro takes {least} to \
             {most}; check its units and its mark for missing values"
        );
        invalid_in(&catalog.files[file].path, cause)
    }

    /// Ends this rank's writing of `steps`.
    pub fn close(&self, job: &Job<'_>, mut steps: std::ops::Range<usize>) -> Result {
        steps.try_for_each(|step| job.settle(&self.open(step)?))
    }

    pub fn commit(self) -> Result {
        let mut steps = self.steps().filter(|_| self.owned.is_some());
        let move_out = |step| {
            let name = self.name(step);
            let path = self.folder.join(&name);
            fs::rename(self.drafts.join(name), &path)
                .map_err(|error| Error::cannot_write(&path, &error))
        };
        Hidden::protect(|| steps.try_for_each(move_out))
    }
}

/// Into WRF-Hydro's units. Gives a value that it would not accept, if there is one.
fn convert(role: Role, values: &mut [f32]) -> Option<f32> {
    let (quantity, units) = (role.quantity, role.units);
    let (least, most) = quantity.description().accepted.into_inner();
    // Packing leaves small negative amounts where there was none.
    let as_none = match quantity {
        Quantity::Precipitation | Quantity::Shortwave => -most / 100.0..0.0,
        _ => 0.0..0.0,
    };
    let (is_refused, mut has_refused) = (|value: f32| (value < least) | (value > most), false);
    for value in values.iter_mut() {
        let converted = (f64::from(*value) * units.scale + units.offset) as f32;
        *value = if as_none.contains(&converted) {
            0.0
        } else {
            converted
        };
        has_refused |= is_refused(*value);
    }
    has_refused.then(|| values.iter().copied().find(|&value| is_refused(value)))?
}

fn plan(
    job: &Job<'_>,
    prepared: &Prepared,
    calendar: Calendar,
) -> Result<Plan, impl std::error::Error + use<>> {
    let time = Dimension::unlimited("time", 1);
    let (rows, columns) = prepared.target.grid.shape();
    let minutes = |axis: Dimension, standard_name: &str| {
        (Variable::new(&axis.name.clone(), Kind::I32, [axis]).with("standard_name", standard_name))
            .with("units", UNIX_MINUTES)
            .with("calendar", calendar.name())
    };
    let mut variables = vec![
        minutes(time.clone(), "time"),
        minutes(
            Dimension::new("reference_time", 1),
            "forecast_reference_time",
        ),
        Variable::new(LABELS, Kind::Text, [time.clone(), label_dimension()]),
    ];
    variables.extend(prepared.selection.forcing.iter().map(|role| {
        let description = role.quantity.description();
        let axes = [
            time.clone(),
            Dimension::new("y", rows),
            Dimension::new("x", columns),
        ];
        (Variable::new(description.name, Kind::F32, axes).with("long_name", description.long_name))
            .with("units", description.units)
            .with("_FillValue", MISSING)
    }));
    let mut attributes = Attributes::default();
    attributes.set("model_output_type", "forcing");
    attributes.set("winds", "not rotated: along the axes that the source's are");
    attributes.set("history", job.history());
    Plan::new(&attributes, &variables, Version::Classic)
}
