//! What was measured for one footprint.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::atomic::{AtomicF64, lock};
use crate::recent::RecentTimings;
use crate::store::StoredEntry;

/// This many timings calibrate an entry.
pub(crate) const CALIBRATED: u64 = 5;
/// The timings that are believed, in seconds. Others are clamped.
pub(crate) const SECONDS: std::ops::RangeInclusive<f64> = 1e-12..=1e9;
/// The sizes that the regression's powers can bear. Others are clamped.
pub(crate) const SIZES: std::ops::RangeInclusive<f64> = 1e-12..=1e30;

/// The atomics are copies for readers, who never take the lock.
#[derive(Debug, Default)]
pub(crate) struct History {
    pub size: f64,
    pub count: AtomicU64,
    pub seconds: AtomicF64,
    pub spread: AtomicF64,
    pub latest: AtomicF64,
    /// The seconds that a network predicted, or else zero.
    pub predicted: AtomicF64,
    /// The model's clock when this was last asked for or measured.
    pub used: AtomicU64,
    /// Trials that were placed and have not been recorded.
    pub pending: AtomicU32,
    /// How much of the next trial has been earned, from 0 to 1.
    pub credit: AtomicF64,
    /// Whether its next run spends the model's credit.
    pub offered: AtomicBool,
    timings: Mutex<Timings>,
}

#[derive(Debug, Default)]
struct Timings {
    recent: RecentTimings,
    unsaved: u64,
    saved_credit: f64,
    /// The estimate that the regression last heard of.
    announced: f64,
}

/// What a timing means for the regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// One of the first timings.
    Calibrating,
    /// The estimate moved by a tenth.
    Moved,
    /// The estimate doubled or halved.
    Jumped,
}

impl History {
    pub fn new(size: f64) -> Self {
        Self {
            size: size.max(*SIZES.start()).min(*SIZES.end()),
            ..Self::default()
        }
    }

    pub fn restore(stored: &StoredEntry) -> Self {
        let history = Self::new(stored.size);
        let recent = RecentTimings::of(&stored.seconds);
        *lock(&history.timings) = Timings {
            recent,
            unsaved: 0,
            saved_credit: stored.credit,
            announced: history.publish(&recent, stored.count),
        };
        history.credit.set(stored.credit);
        history.predicted.set(stored.predicted.unwrap_or(0.0));
        history
    }

    pub fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    /// The logarithm of its measured time over the network's prediction, if it has both.
    pub fn surprise(&self) -> Option<f64> {
        let predicted = self.predicted.get();
        (predicted > 0.0 && self.count() > 0).then(|| (self.seconds.get() / predicted).ln())
    }

    pub fn record(&self, seconds: f64) -> Option<Change> {
        let mut timings = lock(&self.timings);
        (timings.recent).push(seconds.clamp(*SECONDS.start(), *SECONDS.end()));
        timings.unsaved += 1;
        let count = self.count().saturating_add(1);
        let estimate = self.publish(&timings.recent, count);
        let ratio = (estimate / timings.announced).max(timings.announced / estimate);
        let change = match ratio {
            _ if count <= CALIBRATED => Change::Calibrating,
            2.0.. => Change::Jumped,
            1.1.. => Change::Moved,
            _ => return None,
        };
        timings.announced = estimate;
        Some(change)
    }

    fn publish(&self, recent: &RecentTimings, count: u64) -> f64 {
        let (seconds, spread) = recent.estimate();
        self.seconds.set(seconds);
        self.spread.set(spread);
        (self.latest).set(recent.timings().last().copied().unwrap_or(seconds));
        // Whoever sees a count sees an estimate.
        (self.count).store(count, Release);
        seconds
    }

    /// What happened since the last call: the count and timings are only the new ones.
    pub fn take_news(&self, footprint: &str) -> Option<StoredEntry> {
        let mut timings = lock(&self.timings);
        let credit = self.credit.get();
        if timings.unsaved == 0 && credit == timings.saved_credit {
            return None;
        }
        timings.saved_credit = credit;
        let count = std::mem::take(&mut timings.unsaved);
        let all = timings.recent.timings();
        Some(StoredEntry {
            footprint: footprint.to_owned(),
            size: self.size,
            count,
            credit,
            predicted: Some(self.predicted.get()).filter(|&seconds| seconds > 0.0),
            seconds: all[all.len() - count.min(all.len() as u64) as usize..].to_vec(),
        })
    }

    pub fn last_used(&self) -> u64 {
        self.used.load(Relaxed)
    }
}
