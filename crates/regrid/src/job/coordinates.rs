//! Finding a file's grid, by CF's attributes or by the usual names.

use std::collections::HashSet;

use anabranch_formats::netcdf::{Dataset, Dimension, Kind, Variable};
use anabranch_formats::printable;

use crate::error::{Result, invalid_in};
use crate::grid::Grid;

struct Signs {
    /// In order of preference, which puts WRF's mass points before its staggered ones.
    names: [&'static str; 6],
    direction: &'static str,
    standard_name: &'static str,
}

const LATITUDE: Signs = Signs {
    names: ["XLAT_M", "XLAT", "lat", "latitude", "nav_lat", "lats"],
    direction: "north",
    standard_name: "latitude",
};

const LONGITUDE: Signs = Signs {
    names: ["XLONG_M", "XLONG", "lon", "longitude", "nav_lon", "lons"],
    direction: "east",
    standard_name: "longitude",
};

impl Signs {
    /// None if `variable` is no such coordinate. Lower is likelier.
    fn rank(&self, variable: &Variable) -> Option<usize> {
        let (name, standard_name) = (&variable.name, variable.attributes.text("standard_name"));
        let units = variable
            .attributes
            .text("units")
            .unwrap_or("degrees")
            .to_lowercase();
        let direction = units
            .strip_prefix("deg")?
            .trim_start_matches("ree")
            .trim_start_matches(['s', '_', ' ']);
        // A rotated pole's axes are in degrees too.
        if variable.kind == Kind::Text
            || standard_name.is_some_and(|name| name.starts_with("grid_"))
        {
            return None;
        }
        let is_marked = [self.direction, &self.direction[..1], self.standard_name]
            .contains(&direction)
            || standard_name == Some(self.standard_name);
        let named = self
            .names
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name));
        named.or(is_marked.then_some(self.names.len()))
    }

    fn find<'f>(&self, file: &'f Dataset) -> Vec<&'f Variable> {
        const MOST: usize = 64;
        let bounds = (file.variables().iter()).filter_map(|v| v.attributes.text("bounds"));
        let bounds = HashSet::<&str>::from_iter(bounds);
        let mut found = Vec::from_iter(
            file.variables()
                .iter()
                .filter(|v| self.rank(v).is_some() && !bounds.contains(&*v.name)),
        );
        found.sort_by_key(|variable| self.rank(variable));
        // Each latitude is tried with each longitude.
        found.truncate(MOST);
        found
    }
}

/// The variables that place a file's cells.
#[derive(Clone)]
pub(super) struct Coordinates {
    pub lat: Variable,
    pub lon: Variable,
    /// Those of the grid's rows and of its columns.
    pub axes: [Dimension; 2],
}

impl Coordinates {
    /// Of several grids, it takes that of the first of `wanted` that lies on one.
    pub fn find(file: &Dataset, wanted: &[String]) -> Result<Self> {
        let (lats, lons) = (LATITUDE.find(file), LONGITUDE.find(file));
        let all = Vec::from_iter(
            lats.iter()
                .flat_map(|lat| lons.iter().filter_map(|lon| Self::pair(lat, lon))),
        );
        let mut wanted = wanted.iter().filter_map(|name| file.variable(name));
        let under_wanted =
            wanted.find_map(|variable| all.iter().find(|found| found.hold(variable)));
        under_wanted.or(all.first()).cloned().ok_or_else(|| {
            let problem = match (lats.first(), lons.first()) {
                (Some(lat), Some(lon)) => format!("{:?} and {:?} do not make rows and columns", lat.name, lon.name),
                _ => format!(
                    "they need the units degrees_north and degrees_east, or names such as lat or XLAT, and it has {}",
                    listed(file.variables())
                ),
            };
            invalid_in(file.path(), format!("cannot find latitudes and longitudes: {problem}"))
        })
    }

    fn pair(lat: &Variable, lon: &Variable) -> Option<Self> {
        let axes = match (&lat.dimensions[..], &lon.dimensions[..]) {
            ([y], [x]) => [y, x],
            ([.., y, x], [.., other_y, other_x]) if (y, x) == (other_y, other_x) => [y, x],
            _ => return None,
        };
        (axes[0].name != axes[1].name).then(|| Self {
            lat: lat.clone(),
            lon: lon.clone(),
            axes: axes.map(|axis| Dimension::new(&axis.name, axis.length)),
        })
    }

    pub fn are_lists(&self) -> bool {
        self.lat.dimensions.len() == 1
    }

    /// Whether `variable` has numbers on this grid.
    pub fn hold(&self, variable: &Variable) -> bool {
        variable.kind != Kind::Text
            && self
                .axes
                .iter()
                .all(|axis| variable.axis(&axis.name).is_some())
    }

    pub fn grid(&self, file: &Dataset, with_bounds: bool) -> Result<Grid> {
        let grid = if self.are_lists() {
            let bounds = |of: &Variable| -> Result<Option<Vec<[f64; 2]>>> {
                let found = bounds_of(file, of).filter(|_| with_bounds);
                Ok(found
                    .map(|v| file.read_all(v))
                    .transpose()?
                    .map(|edges| edges.as_chunks().0.to_vec()))
            };
            let (lat, lon) = (bounds(&self.lat)?, bounds(&self.lon)?);
            Grid::regular(&file.read_all(&self.lat)?, &file.read_all(&self.lon)?)
                .and_then(|grid| grid.with_bounds(lat.as_deref(), lon.as_deref()))
        } else {
            let shape = (self.axes[0].length, self.axes[1].length);
            Grid::of_cells(
                self.first_field(file, &self.lat)?,
                self.first_field(file, &self.lon)?,
                shape,
            )
        };
        grid.map_err(|error| error.in_file(file.path()))
    }

    /// A variable that this grid holds, at the start of its other axes, by rows.
    pub fn first_field(&self, file: &Dataset, variable: &Variable) -> Result<Vec<f64>> {
        let is_ours = |axis: &Dimension| self.axes.iter().any(|ours| ours.name == axis.name);
        let bounds =
            (variable.dimensions.iter()).map(|axis| 0..if is_ours(axis) { axis.length } else { 1 });
        let values = file.read(variable, &Vec::from_iter(bounds))?;
        let [y, x] = self.axes.each_ref().map(|axis| variable.axis(&axis.name));
        Ok(if y > x {
            transposed(&values, self.axes[0].length)
        } else {
            values
        })
    }
}

/// The variable with the two edges of each value of `variable`.
pub(super) fn bounds_of<'f>(file: &'f Dataset, variable: &Variable) -> Option<&'f Variable> {
    let found = file.variable(variable.attributes.text("bounds")?)?;
    let (last, others) = found.dimensions.split_last()?;
    (found.kind != Kind::Text && last.length == 2 && others == variable.dimensions).then_some(found)
}

/// From columns of `rows` values each, to rows.
pub(super) fn transposed<T: Copy>(values: &[T], rows: usize) -> Vec<T> {
    (0..rows)
        .flat_map(|row| values.iter().skip(row).step_by(rows).copied())
        .collect()
}

/// For messages.
pub(super) fn listed<'v>(variables: impl IntoIterator<Item = &'v Variable>) -> String {
    let names = Vec::from_iter(
        variables
            .into_iter()
            .map(|variable| printable(&variable.name)),
    );
    if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    }
}
