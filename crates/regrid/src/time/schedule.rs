//! From the times that the sources hold to those that are written.

use std::path::Path;

use super::{Calendar, Date, Instant, duration};
use crate::error::{Result, invalid, invalid_in, shown};

/// A thousand years of hours. More comes from a damaged time, or an interval in the wrong unit.
const MOST_STEPS: usize = 10_000_000;

/// How a time between two of the source's gets its values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// In proportion, and missing if either is.
    #[default]
    Linear,
    /// From the nearer, or in a tie the later.
    Nearest,
    /// Such a time is an error.
    None,
}

/// The sources' steps in order, each with its file.
pub(crate) struct Timeline<'s> {
    pub calendar: Calendar,
    pub steps: Vec<(Instant, &'s Path)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    pub every: Option<i64>,
    pub start: Option<Date>,
    pub end: Option<Date>,
    pub interpolation: Interpolation,
    pub allow_gaps: bool,
}

/// A step of the sources, and the share that comes from the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Blend {
    pub step: usize,
    pub next_share: f64,
}

/// Evenly spaced times.
#[derive(Clone, Copy)]
pub(crate) struct Ticks {
    start: Instant,
    every: i64,
}

/// The steps to write. They are worked out on demand, so a long series takes no memory.
pub(crate) struct Schedule {
    sources: Vec<Instant>,
    /// The first time and the interval, unless the steps are the sources' own.
    pub ticks: Option<Ticks>,
    first_step: usize,
    pub count: usize,
    interpolation: Interpolation,
}

impl Schedule {
    /// All the steps, as they are.
    pub fn undated(count: usize) -> Self {
        Self {
            sources: Vec::new(),
            ticks: None,
            first_step: 0,
            count,
            interpolation: Interpolation::None,
        }
    }

    pub fn new(timeline: &Timeline<'_>, request: Request) -> Result<Self> {
        let sources = Vec::from_iter(timeline.steps.iter().map(|step| step.0));
        let (first, last) = (sources[0], sources[sources.len() - 1]);
        let start = request.start.map(|date| timeline.find(date)).transpose()?;
        let end = request.end.map_or(Ok(last), |date| timeline.find(date))?;
        // Unless it is told where to start, the clock ticks on whole multiples of the interval.
        let first_tick = |every: i64| first + (-first).rem_euclid(every);
        let start = start.unwrap_or(request.every.map_or(first, first_tick));
        let mut schedule = Self {
            ticks: request.every.map(|every| Ticks { start, every }),
            first_step: sources.partition_point(|&time| time < start),
            interpolation: request.interpolation,
            count: 0,
            sources,
        };
        schedule.count = match request.every {
            _ if end < start => 0,
            Some(every) => ((end - start) / every + 1) as usize,
            None => schedule.sources.partition_point(|&time| time <= end) - schedule.first_step,
        };
        if !request.allow_gaps {
            timeline.require_no_gap(|before, after| before < end && after > start)?;
        }
        if schedule.count == 0 || schedule.count > MOST_STEPS {
            let [start, end] = [start, end].map(|time| timeline.calendar.date(time));
            let cause = format!(
                "there are {} steps from {start} to {end}, and 1 to {MOST_STEPS} can be written",
                schedule.count
            );
            return Err(invalid_in(timeline.steps[0].1, cause));
        }
        if let Some(Ticks { start, every }) = schedule.ticks {
            // The first tick that comes after one step and before the next.
            let between = |before: Instant, after: Instant| {
                let tick = start.max(before + every - (before - start).rem_euclid(every));
                (tick < after && tick <= end).then_some(tick)
            };
            timeline.require_no_gap(|before, after| between(before, after).is_some())?;
            if request.interpolation == Interpolation::None
                && let Some((tick, file)) = (timeline.steps.windows(2))
                    .find_map(|pair| Some((between(pair[0].0, pair[1].0)?, pair[1].1)))
            {
                let date = timeline.calendar.date(tick);
                let cause = format!("no step is at {date}, and interpolation is off");
                return Err(invalid_in(file, cause));
            }
        }
        Ok(schedule)
    }

    /// None if the sources' times cannot be decoded.
    pub fn time(&self, step: usize) -> Option<Instant> {
        match self.ticks {
            Some(Ticks { start, every }) => Some(start + step as i64 * every),
            None => self.sources.get(self.first_step + step).copied(),
        }
    }

    pub fn blend(&self, step: usize) -> Blend {
        let exactly = |step| Blend {
            step,
            next_share: 0.0,
        };
        let (Some(_), Some(time)) = (self.ticks, self.time(step)) else {
            return exactly(self.first_step + step);
        };
        let step = self.sources.partition_point(|&source| source <= time) - 1;
        let before = self.sources[step];
        if before == time {
            return exactly(step);
        }
        let next_share = (time - before) as f64 / (self.sources[step + 1] - before) as f64;
        match self.interpolation {
            Interpolation::Linear => Blend { step, next_share },
            _ => exactly(step + usize::from(next_share >= 0.5)),
        }
    }
}

impl Timeline<'_> {
    fn find(&self, date: Date) -> Result<Instant> {
        let calendar = self.calendar;
        let time = (calendar.instant(date))
            .ok_or_else(|| invalid(format!("the {} calendar has no {date}", calendar.name())))?;
        let (side, (limit, file)) = match (self.steps[0], self.steps[self.steps.len() - 1]) {
            (first, _) if time < first.0 => ("start", first),
            (_, last) if time > last.0 => ("end", last),
            _ => return Ok(time),
        };
        let cause = format!(
            "{date} is asked for, but the sources {side} at {}",
            calendar.date(limit)
        );
        Err(invalid_in(file, cause))
    }

    /// A gap is half as long again as the shortest interval, which leaves room for months.
    fn require_no_gap(&self, matters: impl Fn(Instant, Instant) -> bool) -> Result {
        let pairs = || self.steps.windows(2).map(|pair| (pair[0], pair[1]));
        let usual = pairs().map(|(a, b)| b.0 - a.0).min().unwrap_or(0);
        let gap = pairs().find(|(a, b)| 2 * (b.0 - a.0) >= 3 * usual && matters(a.0, b.0));
        let Some(((before, earlier_file), (after, file))) = gap else {
            return Ok(());
        };
        let [lacking, before, after] =
            [before + usual, before, after].map(|t| self.calendar.date(t));
        let place = if earlier_file == file {
            String::new()
        } else {
            format!(" in {}", shown(earlier_file))
        };
        let usual = duration(usual);
        let cause = format!(
            "a gap in time: {lacking} is absent, as {after} follows {before}{place} where steps are {usual} apart"
        );
        Err(invalid_in(file, cause))
    }
}
