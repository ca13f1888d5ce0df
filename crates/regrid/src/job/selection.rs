//! Which fields a job reads, and what each is for.

use super::Job;
use super::catalog::Catalog;
use crate::error::Result;
use crate::quantity::{Quantity, recognise};
use crate::units::Conversion;

/// A field that holds a quantity.
#[derive(Clone, Copy)]
pub(super) struct Role {
    pub quantity: Quantity,
    pub field: usize,
    /// Into WRF-Hydro's units.
    pub units: Conversion,
}

#[derive(Default)]
pub(super) struct Selection {
    /// The fields of the NetCDF output.
    pub written: Vec<usize>,
    /// Those of the LDASIN files.
    pub forcing: Vec<Role>,
    /// To be downscaled: temperature, pressure and humidity, up to the last that is asked for.
    pub air: Vec<Role>,
    pub shortwave: Option<Role>,
}

impl Selection {
    pub fn of(job: &Job<'_>, catalog: &Catalog) -> Result<Self> {
        let mut asked = Vec::new();
        for name in &job.variables {
            let field = catalog.find(name)?;
            asked.extend((!asked.contains(&field)).then_some(field));
        }
        if job.variables.is_empty() {
            asked.extend(
                (0..catalog.fields.len()).filter(|&field| catalog.fields[field].planes() > 0),
            );
        }
        if asked.is_empty() {
            return Err(catalog.blame("no variable lies on the grid"));
        }
        let stated = job.quantities.iter().map(|(_, name)| name);
        stated
            .chain(job.units.iter().map(|(name, _)| name))
            .try_for_each(|name| catalog.find(name).map(drop))?;

        let finder = Finder {
            job,
            catalog,
            asked: &asked,
        };
        let mut selection = Self::default();
        if job.ldasin.is_some() {
            selection.forcing = finder.asked_among(&Quantity::ALL, "WRF-Hydro needs")?;
        }
        if job.downscale {
            use Quantity::{Humidity, Pressure, Shortwave, Temperature};
            let in_order = [Temperature, Pressure, Humidity, Shortwave];
            let roles = finder.asked_among(&in_order, "can be downscaled")?;
            selection.shortwave = roles.last().copied().filter(|r| r.quantity == Shortwave);
            if let Some(last) = roles.iter().rfind(|role| role.quantity != Shortwave) {
                for quantity in in_order.into_iter().take_while(|&q| q != last.quantity) {
                    let cause = format!(
                        "cannot be downscaled without {quantity}, and no variable is known to hold that"
                    );
                    let field = finder
                        .field(quantity)?
                        .ok_or_else(|| catalog.blame_field(last.field, cause))?;
                    selection.air.push(finder.role(quantity, field)?);
                }
                selection.air.push(*last);
            }
        }
        if job.output.is_some() {
            selection.written = asked;
        }
        Ok(selection)
    }

    /// The fields that go into some output.
    pub fn delivered(&self) -> Vec<usize> {
        let forcing = self
            .forcing
            .iter()
            .map(|role| role.field)
            .filter(|f| !self.written.contains(f));
        self.written.iter().copied().chain(forcing).collect()
    }

    /// All that are read, with those of `air` first.
    pub fn used(&self) -> Vec<usize> {
        let mut used = Vec::from_iter(self.air.iter().map(|role| role.field));
        let mut others = self.delivered();
        others.retain(|field| !used.contains(field));
        used.extend(others);
        used
    }

    /// Whether it is the temperature, which the rest of `air` follows.
    pub fn starts_air(&self, field: usize) -> bool {
        self.air.first().is_some_and(|role| role.field == field)
    }

    pub fn is_downscaled(&self, field: usize) -> bool {
        self.air
            .iter()
            .chain(&self.shortwave)
            .any(|role| role.field == field)
    }
}

struct Finder<'f> {
    job: &'f Job<'f>,
    catalog: &'f Catalog,
    asked: &'f [usize],
}

impl Finder<'_> {
    /// The field that the job names, or else one that is recognised, by preference among those
    /// that are asked for.
    fn field(&self, quantity: Quantity) -> Result<Option<usize>> {
        let (catalog, fields, stated) = (self.catalog, &self.catalog.fields, &self.job.quantities);
        if let Some((_, name)) = stated.iter().rfind(|stated| stated.0 == quantity) {
            let field = catalog.find(name)?;
            if fields[field].planes() != 1 {
                let cause = format!("has levels, so it cannot be {quantity}");
                return Err(catalog.blame_field(field, cause));
            }
            return Ok(Some(field));
        }
        let is_free = |&field: &usize| {
            fields[field].planes() == 1
                && !fields[field].is_aloft()
                && stated.iter().all(|(_, name)| name != fields[field].name())
        };
        let description = quantity.description();
        let mut names = vec![description.name];
        names.extend(description.aliases.split(' '));
        let among = |candidates: Vec<usize>| {
            let variables = Vec::from_iter(candidates.iter().map(|&field| &fields[field].variable));
            recognise(&variables, &names, &[description.standard_name])
                .map(|found| candidates[found])
        };
        let asked = among(self.asked.iter().copied().filter(is_free).collect());
        Ok(asked.or_else(|| among((0..fields.len()).filter(is_free).collect())))
    }

    fn role(&self, quantity: Quantity, field: usize) -> Result<Role> {
        let given = self.catalog.fields[field].units();
        let wanted = quantity.description().units;
        let units = given
            .and_then(|given| quantity.conversion(given))
            .ok_or_else(|| {
                let has = given.map_or("no units".into(), |given| {
                    format!("the unknown units {given:?}")
                });
                let cause =
                    format!("has {has}, where {quantity} needs some that convert to {wanted}");
                self.catalog.blame_field(field, cause)
            })?;
        Ok(Role {
            quantity,
            field,
            units,
        })
    }

    /// Those of `quantities` whose fields are asked for. It is an error if there are none.
    fn asked_among(&self, quantities: &[Quantity], purpose: &str) -> Result<Vec<Role>> {
        let mut roles: Vec<Role> = Vec::new();
        for &quantity in quantities {
            if let Some(field) = self
                .field(quantity)?
                .filter(|field| self.asked.contains(field))
            {
                if let Some(other) = roles.iter().find(|role| role.field == field) {
                    let cause = format!("cannot be both {} and {quantity}", other.quantity);
                    return Err(self.catalog.blame_field(field, cause));
                }
                roles.push(self.role(quantity, field)?);
            }
        }
        if roles.is_empty() {
            let asked = self.catalog.listed(self.asked.iter().copied());
            let known = Vec::from_iter(quantities.iter().map(Quantity::to_string)).join(", ");
            return Err(self.catalog.blame(format!(
                "none of {asked} is known to hold what {purpose}: {known}"
            )));
        }
        Ok(roles)
    }
}
