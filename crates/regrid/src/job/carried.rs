//! Small variables that go into the output as they are.

use anabranch_formats::netcdf::{Dataset, Kind, Variable};

use super::coordinates::bounds_of;
use crate::error::Result;

#[derive(Clone)]
pub(super) struct Carried {
    pub variable: Variable,
    pub values: Vec<f64>,
}

impl Carried {
    /// Without the attribute that names its bounds.
    pub fn read(file: &Dataset, variable: &Variable) -> Result<Self> {
        let values = file.read_all(variable)?;
        let mut variable = variable.unpacked();
        variable
            .attributes
            .retain(|name| !["bounds", "climatology", "coordinates"].contains(&name));
        (variable.dimensions.iter_mut()).for_each(|axis| axis.is_unlimited = false);
        Ok(Self { variable, values })
    }

    /// A coordinate, followed by its bounds if it has any.
    pub fn with_bounds(file: &Dataset, variable: &Variable) -> Result<Vec<Self>> {
        let mut found = vec![Self::read(file, variable)?];
        if let Some(bounds) = bounds_of(file, variable) {
            found[0]
                .variable
                .attributes
                .set("bounds", bounds.name.as_str());
            found.push(Self::read(file, bounds)?);
        }
        Ok(found)
    }

    /// The variable that gives the positions along the axis `name`.
    pub fn along(file: &Dataset, name: &str) -> Result<Vec<Self>> {
        let is_coordinate = |v: &&Variable| {
            v.kind != Kind::Text && v.dimensions.len() == 1 && v.axis(name).is_some()
        };
        (file.variable(name).filter(is_coordinate))
            .map_or(Ok(Vec::new()), |v| Self::with_bounds(file, v))
    }

    pub fn has_values_of(&self, other: &Self) -> bool {
        let same = |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan());
        self.values.len() == other.values.len() && self.values.iter().zip(&other.values).all(same)
    }
}
