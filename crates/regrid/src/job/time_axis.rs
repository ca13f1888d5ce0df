//! Finding a file's times.

use anabranch_formats::netcdf::{Dataset, Dimension, Kind, Variable};

use super::carried::Carried;
use super::coordinates::Coordinates;
use crate::error::Result;
use crate::time::{Calendar, Clock, Instant};

/// WRF's times, as text.
pub(super) const LABELS: &str = "Times";

pub(super) struct TimeAxis {
    /// None if the file has a single time, or no time at all.
    pub dimension: Option<Dimension>,
    /// The variable of times and its bounds, as far as there are any.
    pub numbers: Vec<Carried>,
    /// That of `numbers`.
    pub clock: Option<Clock>,
    pub labels: Option<Vec<String>>,
    /// None if they cannot be decoded.
    pub instants: Option<Vec<Instant>>,
}

impl TimeAxis {
    pub fn find(file: &Dataset, grid: &Coordinates) -> Result<Self> {
        let is_free = |axis: &&Dimension| grid.axes.iter().all(|taken| taken.name != axis.name);
        let labels = file
            .variable(LABELS)
            .filter(|v| v.kind == Kind::Text && v.dimensions.len() <= 2);
        let labels = labels.map(|labels| file.read_text(labels)).transpose()?;
        let decode =
            |label: &String| Calendar::Standard.instant(label.trim_end_matches('\0').parse().ok()?);
        let labelled: Option<Vec<Instant>> = labels
            .as_ref()
            .and_then(|all| all.iter().map(decode).collect());

        let candidates = file
            .variables()
            .iter()
            .filter(|v| v.dimensions.iter().all(|axis| is_free(&axis)));
        let variable = (candidates
            .filter_map(|v| Some((rank(v)?, v)))
            .min_by_key(|found| found.0))
        .map(|found| found.1)
        .filter(|v| labelled.is_none() || Clock::of(&v.attributes).is_some());
        let axes = || {
            file.variables()
                .iter()
                .flat_map(|v| &v.dimensions)
                .filter(is_free)
        };
        let dimension = variable.and_then(|v| v.dimensions.first()).or_else(|| {
            let named = axes().find(|axis| axis.name.eq_ignore_ascii_case("time"));
            let guessed = named.or_else(|| axes().find(|axis| axis.is_unlimited));
            guessed.filter(|axis| variable.is_none() || axis.length == 1)
        });

        let count = dimension.map_or(1, |axis| axis.length);
        let numbers = variable.map_or(Ok(Vec::new()), |v| Carried::with_bounds(file, v))?;
        let clock = variable.and_then(|v| Clock::of(&v.attributes));
        let instants = match clock {
            Some(clock) => numbers[0]
                .values
                .iter()
                .map(|&value| clock.instant(value))
                .collect(),
            None => labelled,
        };
        Ok(Self {
            dimension: dimension.cloned(),
            numbers,
            clock,
            labels: labels.filter(|labels| labels.len() == count),
            instants: instants.filter(|instants| instants.len() == count),
        })
    }

    pub fn count(&self) -> usize {
        self.dimension.as_ref().map_or(1, |axis| axis.length)
    }

    pub fn exists(&self) -> bool {
        self.dimension.is_some() || !self.numbers.is_empty() || self.labels.is_some()
    }

    pub fn calendar(&self) -> Calendar {
        self.clock
            .map_or(Calendar::Standard, |clock| clock.calendar)
    }

    /// Why there are no instants.
    pub fn obstacle(&self) -> String {
        let Some(Carried { variable, .. }) = self.numbers.first() else {
            return match self.labels.as_ref().and_then(|labels| labels.first()) {
                Some(label) => format!("its {LABELS} are not dates: the first is {label:?}"),
                None => "it has no variable of times".into(),
            };
        };
        let (name, attribute) = (&variable.name, |name| variable.attributes.text(name));
        match (attribute("units"), attribute("calendar")) {
            _ if self.clock.is_some() => format!("some of {name:?} is missing"),
            (_, calendar @ Some(text)) if Calendar::named(calendar).is_none() => {
                format!("{name:?} has the unknown calendar {text:?}")
            }
            (Some(units), _) => format!(
                "{name:?} has the units {units:?}, and not such as \"hours since 1970-01-01\""
            ),
            (None, _) => format!("{name:?} has no units"),
        }
    }
}

/// None if `variable` does not hold the file's times. Lower is likelier.
fn rank(variable: &Variable) -> Option<(bool, usize)> {
    let (name, attributes) = (variable.name.to_lowercase(), &variable.attributes);
    let standard_name = attributes.text("standard_name");
    let is_decodable = Clock::of(attributes).is_some();
    let is_reference = name.starts_with("ref") || standard_name == Some("forecast_reference_time");
    let signs = [
        name == "valid_time",
        standard_name == Some("time"),
        name == "time",
        attributes.text("axis") == Some("T"),
        is_decodable && !is_reference && !name.contains("bnds") && !name.contains("bounds"),
    ];
    let sign = signs.iter().position(|&holds| holds)?;
    (variable.kind != Kind::Text && variable.dimensions.len() <= 1).then_some((!is_decodable, sign))
}
