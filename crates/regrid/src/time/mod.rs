//! Times: how files count them, and which steps to write.

mod calendar;
mod schedule;
#[cfg(test)]
mod tests;

use anabranch_formats::netcdf::Attributes;

pub use calendar::Date;
pub(crate) use calendar::{Calendar, DAY, HOUR, Instant, MINUTE, SECOND};
pub use schedule::Interpolation;
pub(crate) use schedule::{Request, Schedule, Timeline};

/// CF's `UNIT since DATE`, in a calendar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Clock {
    pub calendar: Calendar,
    pub origin: Instant,
    /// In milliseconds.
    pub unit: f64,
}

impl Clock {
    pub fn of(attributes: &Attributes) -> Option<Self> {
        let calendar = Calendar::named(attributes.text("calendar"))?;
        let units = attributes.text("units")?.to_lowercase();
        let (unit, origin) = [" since ", " after ", " from "]
            .iter()
            .find_map(|word| units.split_once(word))?;
        let unit = match unit.trim() {
            "ns" | "nanosecond" | "nanoseconds" => 1e-6,
            "us" | "microsecond" | "microseconds" => 1e-3,
            "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => 1.0,
            "s" | "sec" | "secs" | "second" | "seconds" => SECOND as f64,
            "min" | "mins" | "minute" | "minutes" => MINUTE as f64,
            "h" | "hr" | "hrs" | "hour" | "hours" => HOUR as f64,
            "d" | "day" | "days" => DAY as f64,
            "week" | "weeks" => (7 * DAY) as f64,
            // Elsewhere months and years differ in length.
            "month" | "months" if calendar == Calendar::Days360 => (30 * DAY) as f64,
            "common_year" | "common_years" => (365 * DAY) as f64,
            _ => return None,
        };
        let origin = calendar.instant(origin.parse().ok()?)?;
        Some(Self {
            calendar,
            origin,
            unit,
        })
    }

    pub fn instant(&self, value: f64) -> Option<Instant> {
        // Fractions of an hour or a day are seldom exact.
        let grain = if self.unit > SECOND as f64 {
            SECOND as f64
        } else {
            1.0
        };
        let elapsed = (value * self.unit / grain).round() * grain;
        (elapsed.abs() < 1e17).then(|| self.origin + elapsed as i64)
    }

    pub fn value(&self, instant: Instant) -> f64 {
        (instant - self.origin) as f64 / self.unit
    }
}

/// For messages.
pub(crate) fn duration(milliseconds: i64) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")];
    let (size, name) =
        (units.into_iter().find(|(size, _)| milliseconds % size == 0)).unwrap_or((1, "ms"));
    format!("{} {name}", milliseconds / size)
}
