//! What the NetCDF output holds besides the values of its fields.

use anabranch_formats::netcdf::{Attributes, Dimension, Kind, Plan, Variable, Version};

use super::carried::Carried;
use super::time_axis::{LABELS, TimeAxis};
use super::{Job, Prepared, Target};
use crate::error::{Result, invalid_in};
use crate::time::{Clock, MINUTE};

pub(super) const MISSING: f32 = -999_999.0;
pub(super) const UNIX_MINUTES: &str = "minutes since 1970-01-01 00:00:00 UTC";

/// WRF's description of a grid, which has to be the target's.
const PROJECTION: [&str; 13] = [
    "MAP_PROJ",
    "MAP_PROJ_CHAR",
    "DX",
    "DY",
    "CEN_LAT",
    "CEN_LON",
    "MOAD_CEN_LAT",
    "TRUELAT1",
    "TRUELAT2",
    "STAND_LON",
    "POLE_LAT",
    "POLE_LON",
    "GRIDTYPE",
];
/// Starts of other global attributes that hold only for the source's grid, in lower case.
const OF_OLD_GRID: [&str; 6] = [
    "west-east_",
    "south-north_",
    "corner_l",
    "geospatial_",
    "pyproj_",
    "coordinates",
];
/// Attributes of a field that hold only for the source's grid or values.
const OF_OLD_FIELD: [&str; 12] = [
    "coordinates",
    "grid_mapping",
    "cell_measures",
    "ancillary_variables",
    "grid_type",
    "CDI_grid_type",
    "CDI_grid_num_LPE",
    "esri_pe_string",
    "proj4",
    "pyproj_srs",
    "flag_values",
    "flag_meanings",
];

pub(super) struct Layout {
    pub plan: Plan,
    /// The values of the plan's first variables. The selection's written fields follow them.
    pub coordinates: Vec<Vec<f64>>,
}

impl Layout {
    pub fn of(job: &Job<'_>, prepared: &Prepared, path: &std::path::Path) -> Result<Self> {
        let Prepared {
            catalog,
            selection,
            series,
            target,
            ..
        } = prepared;
        let (time, mut carried) = prepared
            .time_axis()
            .map(|axis| times(prepared, axis))
            .unwrap_or_default();
        let is_auxiliary =
            |v: &Variable| v.dimensions.first().is_none_or(|axis| axis.name != v.name);
        let time_name = (carried.first().map(|first| &first.variable))
            .filter(|v| v.kind != Kind::Text && is_auxiliary(v))
            .map(|v| v.name.clone());
        let mapping = places(target, &mut carried)?;

        let mut fields = Vec::new();
        for &index in &selection.written {
            let (field, has_time) = (&catalog.fields[index], !series.is_constant(index));
            let mut named = Vec::from_iter(time_name.as_deref().filter(|_| has_time));
            for coordinate in &field.coordinates {
                let name = &coordinate.variable.name;
                let is_single = coordinate.variable.dimensions.is_empty();
                match carried.iter().find(|known| known.variable.name == *name) {
                    None => carried.push(coordinate.clone()),
                    Some(known) if known.has_values_of(coordinate) => {}
                    Some(_) if is_single => continue,
                    Some(_) => {
                        return Err(
                            catalog.blame_field(index, format!("has its own values of {name:?}"))
                        );
                    }
                }
                named.extend(is_single.then_some(name.as_str()));
            }
            let grid = &target.coordinates;
            named.extend(
                [&grid.lat, &grid.lon]
                    .iter()
                    .filter(|v| !grid.are_lists() || is_auxiliary(v))
                    .map(|v| &*v.name),
            );

            let time = time.iter().filter(|_| has_time);
            let mut variable = Variable {
                kind: Kind::F32,
                dimensions: time
                    .chain(&field.levels)
                    .chain(&grid.axes)
                    .cloned()
                    .collect(),
                ..field.variable.unpacked().with("_FillValue", MISSING)
            };
            let attributes = &mut variable.attributes;
            attributes.retain(|name| !OF_OLD_FIELD.contains(&name) && !name.starts_with("GRIB_"));
            if !named.is_empty() {
                attributes.set("coordinates", named.join(" "));
            }
            mapping.inspect(|&name| attributes.set("grid_mapping", name));
            if selection.is_downscaled(index) {
                attributes.set("downscaled", "to the terrain of the grid");
            }
            fields.push(variable);
        }
        let (mut variables, coordinates): (Vec<_>, _) =
            carried.into_iter().map(|c| (c.variable, c.values)).unzip();
        variables.extend(fields);
        let plan = Plan::new(
            &global_attributes(job, prepared),
            &variables,
            Version::Offset64,
        )
        .map_err(|error| invalid_in(path, format!("cannot write: {error}")))?;
        Ok(Self { plan, coordinates })
    }
}

fn global_attributes(job: &Job<'_>, prepared: &Prepared) -> Attributes {
    let mut attributes = prepared.catalog.attributes.clone();
    let is_stale = |name: &str| {
        OF_OLD_GRID
            .iter()
            .any(|start| name.to_lowercase().starts_with(start))
    };
    attributes
        .retain(|name| !(PROJECTION.contains(&name) || is_stale(name) || name.starts_with('_')));
    let of_target = prepared.target.file.attributes().iter();
    for (name, value) in of_target.filter(|(name, _)| PROJECTION.contains(name)) {
        attributes.set(name, value.clone());
    }
    // It has no date, so that the same run gives the same file.
    let earlier = attributes
        .text("history")
        .map_or(String::new(), |text| format!("\n{text}"));
    attributes.set("history", format!("{}{earlier}", job.history()));
    attributes.set("Conventions", "CF-1.8");
    attributes
}

/// Adds the target's coordinates, and gives the name of its projection's variable.
fn places<'t>(target: &'t Target, carried: &mut Vec<Carried>) -> Result<Option<&'t str>> {
    let Target {
        file, coordinates, ..
    } = target;
    let pair = [
        (&coordinates.lat, "latitude", "degrees_north"),
        (&coordinates.lon, "longitude", "degrees_east"),
    ];
    for (variable, standard_name, units) in pair {
        let position = carried.len();
        if coordinates.are_lists() {
            carried.extend(Carried::with_bounds(file, variable)?);
        } else {
            let mut plain = Variable {
                dimensions: coordinates.axes.to_vec(),
                ..variable.unpacked()
            };
            plain
                .attributes
                .retain(|name| !["bounds", "coordinates"].contains(&name));
            let values = coordinates.first_field(file, variable)?;
            if values.iter().any(|value| value.is_nan()) && plain.kind == Kind::F32 {
                plain.attributes.set("_FillValue", MISSING);
            }
            carried.push(Carried {
                variable: plain,
                values,
            });
        }
        let attributes = &mut carried[position].variable.attributes;
        attributes.set("units", units);
        attributes.set("standard_name", standard_name);
    }
    if coordinates.are_lists() {
        return Ok(None);
    }
    for axis in coordinates
        .axes
        .iter()
        .filter(|axis| pair.iter().all(|(v, ..)| v.name != axis.name))
    {
        carried.extend(Carried::along(file, &axis.name)?);
    }
    let mapping = file
        .variables()
        .iter()
        .find(|v| v.attributes.get("grid_mapping_name").is_some());
    carried.extend(mapping.map(|mapping| Carried {
        variable: Variable {
            kind: Kind::I32,
            dimensions: Vec::new(),
            ..mapping.unpacked()
        },
        values: vec![0.0],
    }));
    Ok(mapping.map(|mapping| mapping.name.as_str()))
}

/// The dimension of time, unless a single time stays without one, and the variables along it.
/// They take their names and units from `first`.
fn times(prepared: &Prepared, first: &TimeAxis) -> (Option<Dimension>, Vec<Carried>) {
    let (catalog, series) = (&prepared.catalog, &prepared.series);
    let schedule = &series.schedule;
    let frames = || {
        (0..schedule.count)
            .filter_map(|step| series.frame(step))
            .map(|f| (&catalog.files[f.file].time, f.index))
    };
    let name = match (&first.dimension, first.numbers.first()) {
        (Some(axis), _) => &axis.name,
        (None, Some(times)) => &times.variable.name,
        (None, None) => "time",
    };
    let has_dimension = first.dimension.is_some() || schedule.count > 1 || schedule.ticks.is_some();
    let dimension = has_dimension.then(|| Dimension::unlimited(name, schedule.count));
    let along = |variable: &Variable, last: Option<Dimension>| Variable {
        dimensions: dimension.iter().cloned().chain(last).collect(),
        ..variable.clone()
    };

    let instants = || (0..schedule.count).map(|step| schedule.time(step));
    let calendar = first.calendar();
    let clock = first.clock.unwrap_or(Clock {
        calendar,
        origin: 0,
        unit: MINUTE as f64,
    });
    // The times, or with `which` 1 their bounds, if every step has them.
    let stored = |which: usize| {
        let each = frames().map(|(time, index)| {
            let (all, width) = (&time.numbers.get(which)?.values, which + 1);
            let values = all.get(index * width..(index + 1) * width)?;
            let convert = |&value: &f64| match time.clock {
                Some(theirs) if theirs != clock => {
                    theirs.instant(value).map_or(f64::NAN, |t| clock.value(t))
                }
                _ => value,
            };
            Some(Vec::from_iter(values.iter().map(convert)))
        });
        match schedule.ticks {
            Some(_) => None,
            None => Some(each.collect::<Option<Vec<_>>>()?.concat()),
        }
    };

    let mut carried = Vec::new();
    let decoded = || instants().map(|time| Some(clock.value(time?))).collect();
    if let Some(values) = stored(0).or_else(decoded) {
        let made = Variable::new(name, Kind::F64, [])
            .with("standard_name", "time")
            .with("units", UNIX_MINUTES);
        let mut variable = along(
            first.numbers.first().map_or(&made, |times| &times.variable),
            None,
        );
        let bounds = first.numbers.get(1).zip(stored(1)).map(|(bounds, values)| {
            let variable = along(&bounds.variable, bounds.variable.dimensions.last().cloned());
            Carried { variable, values }
        });
        variable
            .attributes
            .retain(|name| name != "bounds" || bounds.is_some());
        carried.extend([Carried { variable, values }].into_iter().chain(bounds));
        carried
            .iter_mut()
            .for_each(|times| times.variable.kind = Kind::F64);
    }
    if first.labels.is_some() {
        let decoded = instants().map(|time| Some(calendar.date(time?).for_wrf()));
        let stored = frames().map(|(time, index)| Some(time.labels.as_ref()?[index].clone()));
        let decoded: Option<Vec<_>> = decoded.collect();
        if let Some(labels) = decoded.or_else(|| stored.collect()) {
            let variable = Variable::new(LABELS, Kind::Text, []);
            carried.push(Carried {
                variable: along(&variable, Some(label_dimension())),
                values: labels.iter().flat_map(|text| label_values(text)).collect(),
            });
        }
    }
    (dimension, carried)
}

const LABEL_LENGTH: usize = 19;

pub(super) fn label_dimension() -> Dimension {
    Dimension::new("DateStrLen", LABEL_LENGTH)
}

pub(super) fn label_values(label: &str) -> impl Iterator<Item = f64> {
    label
        .bytes()
        .chain(std::iter::repeat(0))
        .take(LABEL_LENGTH)
        .map(f64::from)
}
