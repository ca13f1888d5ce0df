//! CF's calendars.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, invalid};

/// Milliseconds since the start of 1970 in some calendar, in UTC.
pub(crate) type Instant = i64;

pub(crate) const SECOND: i64 = 1000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Calendar {
    /// Julian until 4 October 1582, and Gregorian from the next day, the 15th.
    Standard,
    Gregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
}

impl Calendar {
    pub fn named(name: Option<&str>) -> Option<Self> {
        Some(match name.unwrap_or("standard").to_lowercase().as_str() {
            "standard" | "gregorian" => Self::Standard,
            "proleptic_gregorian" => Self::Gregorian,
            "julian" => Self::Julian,
            "noleap" | "no_leap" | "365_day" => Self::NoLeap,
            "all_leap" | "366_day" => Self::AllLeap,
            "360_day" => Self::Days360,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Gregorian => "proleptic_gregorian",
            Self::Julian => "julian",
            Self::NoLeap => "noleap",
            Self::AllLeap => "all_leap",
            Self::Days360 => "360_day",
        }
    }

    /// Whether both count the same days from the same start.
    pub fn agrees_with(self, other: Self) -> bool {
        let is_civil = |calendar| matches!(calendar, Self::Standard | Self::Gregorian);
        self == other || (is_civil(self) && is_civil(other))
    }

    /// Days from the start of 1970 to the first of a month, of which the 13th is the next January.
    fn start_of(self, year: i64, month: i64) -> i64 {
        const BEFORE: [i64; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
        let last_february = year - i64::from(month <= 2);
        let every = |years: i64| last_february.div_euclid(years) - 1969 / years;
        let leap_days = match self {
            Self::Days360 => return (year - 1970) * 360 + (month - 1) * 30,
            Self::Standard if (year, month) <= (1582, 10) => every(4) + 13,
            Self::Standard | Self::Gregorian => every(4) - every(100) + every(400),
            Self::Julian => every(4),
            Self::NoLeap => 0,
            Self::AllLeap => every(1),
        };
        (year - 1970) * 365 + BEFORE[month as usize - 1] + leap_days
    }

    /// How many days the reform left out before this one of its month.
    fn skipped(self, year: i64, month: i64, day: i64) -> i64 {
        if (self, year, month) == (Self::Standard, 1582, 10) && day > 4 {
            10
        } else {
            0
        }
    }

    /// None if there is no such day.
    pub fn instant(self, date: Date) -> Option<Instant> {
        let Date {
            year,
            month,
            day,
            time,
            zone,
        } = date;
        let days = self.start_of(year, month) + day - 1 - self.skipped(year, month, day);
        let found = self.date(days * DAY);
        ((found.month, found.day) == (month, day)).then_some(days * DAY + time - zone)
    }

    pub fn date(self, instant: Instant) -> Date {
        let days = instant.div_euclid(DAY);
        let mut year = 1970 + days * 400 / (self.start_of(2370, 1) - self.start_of(1970, 1));
        while self.start_of(year, 1) > days {
            year -= 1;
        }
        while self.start_of(year + 1, 1) <= days {
            year += 1;
        }
        let month = (1..=12)
            .take_while(|&month| self.start_of(year, month) <= days)
            .count() as i64;
        let day = days - self.start_of(year, month) + 1;
        Date {
            year,
            month,
            day: day + self.skipped(year, month, day),
            time: instant.rem_euclid(DAY),
            zone: 0,
        }
    }

    /// From 1.
    pub fn day_of_year(self, instant: Instant) -> i64 {
        instant.div_euclid(DAY) - self.start_of(self.date(instant).year, 1) + 1
    }
}

/// A day and a time of day, in whichever calendar the files use.
///
/// It is read from text such as `2020-06-01`, `2020-06-01T03:00Z`, `2020-6-1 3:00:00.5 -06:00` or
/// WRF's `2020-06-01_03:00:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    year: i64,
    month: i64,
    day: i64,
    time: i64,
    /// How far the clock is ahead of UTC.
    zone: i64,
}

impl Date {
    /// As in `2020-06-01_03:00:00`.
    pub(crate) fn for_wrf(self) -> String {
        let Self {
            year,
            month,
            day,
            time,
            ..
        } = self;
        let (hour, minute, second) = (time / HOUR, time % HOUR / MINUTE, time % MINUTE / SECOND);
        format!("{year:04}-{month:02}-{day:02}_{hour:02}:{minute:02}:{second:02}")
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_uppercase();
        let text = ["UTC", "GMT", "Z"]
            .iter()
            .fold(&text[..], |text, zone| text.trim_end_matches(zone));
        let (day, clock) = text.split_once([' ', 'T', '_']).unwrap_or((text, ""));
        let (sign, day) = day.strip_prefix('-').map_or((1, day), |day| (-1, day));
        let parts = match day.len() {
            8 if !day.contains('-') => vec![day.get(..4)?, day.get(4..6)?, day.get(6..)?],
            _ => day.split('-').collect(),
        };
        let number = |position: usize, most: u32| {
            let found: u32 = parts
                .get(position)
                .map_or(Ok(1), |part| part.parse())
                .ok()?;
            (found <= most && (found > 0 || position == 0)).then_some(i64::from(found))
        };
        let clock = clock.trim();
        let (clock, zone) = clock.split_at(clock.find(['+', '-', ' ']).unwrap_or(clock.len()));
        let (ahead, zone) = match zone.trim().strip_prefix('-') {
            Some(zone) => (-1, zone),
            None => (1, zone.trim().trim_start_matches('+')),
        };
        (parts.len() <= 3).then_some(Self {
            year: sign * number(0, 999_999)?,
            month: number(1, 12)?,
            day: number(2, 31)?,
            time: time_of_day(clock)?,
            zone: ahead * time_of_day(zone)?,
        })
    }
}

fn time_of_day(text: &str) -> Option<i64> {
    let parts = match text.len() {
        0 => Vec::new(),
        4 | 6 if text.bytes().all(|c| c.is_ascii_digit()) => Vec::from_iter(
            (0..text.len())
                .step_by(2)
                .map(|start| &text[start..start + 2]),
        ),
        _ => text.split(':').collect(),
    };
    let units = [(HOUR, 24.0), (MINUTE, 59.0), (SECOND, 60.0)];
    let amounts = parts.iter().enumerate().map(|(position, part)| {
        let ((unit, most), number) = (*units.get(position)?, part.parse::<f64>().ok()?);
        (0.0..=most)
            .contains(&number)
            .then(|| (number * unit as f64).round() as i64)
    });
    amounts.sum()
}

impl FromStr for Date {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
            .ok_or_else(|| invalid(format!("{text:?} is not a time such as 2020-06-01T03:00")))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.for_wrf().replace('_', " ");
        f.write_str(text.strip_suffix(":00").unwrap_or(&text))
    }
}
