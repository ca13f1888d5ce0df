//! The latest timings of one thing, and what they say.

/// A slowdown is believed once it fills more than half of this.
const LENGTH: usize = 15;
/// Disturbances only add time, so a speed-up is believed after this many timings in a row.
const SPEED_UP_RUN: usize = 3;
/// Timings that differ by this factor are not noise around one value.
pub(crate) const DISTINCT: f64 = 1.5;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RecentTimings {
    seconds: [f64; LENGTH],
    len: usize,
}

impl RecentTimings {
    /// Takes the timings as they are, oldest first.
    pub fn of(timings: &[f64]) -> Self {
        let latest = &timings[timings.len().saturating_sub(LENGTH)..];
        let mut recent = Self {
            len: latest.len(),
            ..Self::default()
        };
        recent.seconds[..latest.len()].copy_from_slice(latest);
        recent
    }

    /// Oldest first.
    pub fn timings(&self) -> &[f64] {
        &self.seconds[..self.len]
    }

    pub fn push(&mut self, seconds: f64) {
        if self.len == LENGTH {
            self.seconds.copy_within(1.., 0);
            self.len -= 1;
        }
        self.seconds[self.len] = seconds;
        self.len += 1;

        let (earlier, run) = (self.timings()).split_at(self.len.saturating_sub(SPEED_UP_RUN));
        let slowest = run.iter().copied().fold(0.0, f64::max);
        let outdated = earlier.iter().filter(|&&old| old > DISTINCT * slowest);
        if 2 * outdated.count() > earlier.len() {
            *self = Self::of(run);
        }
    }

    /// The median, and the relative spread around it. There must be a timing.
    pub fn estimate(&self) -> (f64, f64) {
        let mut sorted = self.seconds.map(f64::to_bits);
        let sorted = &mut sorted[..self.len];
        // Positive floats are in the order of their bits.
        sorted.sort_unstable();
        let at = |index: usize| f64::from_bits(sorted[index]);
        // The lower of two middle timings, since the first run is often cold.
        let median = at((self.len - 1) / 2);
        let quarter = self.len / 4;
        // A normal distribution's quartiles are 1.35 deviations apart.
        let scatter = (1.0 - at(quarter) / median).max(at(self.len - 1 - quarter) / median - 1.0);
        let doubt = 0.3 / (self.len * self.len) as f64;
        (median, (scatter * 2.0 / 1.35).min(1.0) + doubt)
    }
}
