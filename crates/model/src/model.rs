//! The entries of one variant on one device, and the regression across them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::atomic::{AtomicF64, lock};
use crate::entry::Entry;
use crate::history::{CALIBRATED, Change, History};
use crate::prior::Bias;
use crate::regression::{Guess, Point, Regression};
use crate::store::StoredEntry;
use crate::thin::thin;

/// How many entries a model keeps, besides those that a caller holds.
pub(crate) const MOST_ENTRIES: usize = 256;
/// Entries are dropped in batches, to spread the cost.
const BATCH: usize = 64;

/// What one variant of a codelet costs on one device.
#[derive(Debug, Default)]
pub struct Model {
    /// Rises when what was derived from the entries is out of date.
    pub(crate) epoch: AtomicU64,
    /// How much of the next trial of an uncalibrated entry has been earned, from 0 to 1.
    pub(crate) credit: AtomicF64,
    /// The timings that went into calibrating entries.
    pub(crate) calibration: AtomicU64,
    pub(crate) bias: Bias,
    /// Counts requests for entries, to tell which were used last.
    clock: AtomicU64,
    unsaved: AtomicBool,
    table: Mutex<Table>,
}

#[derive(Debug, Default)]
struct Table {
    histories: HashMap<Box<str>, Arc<History>>,
    /// How many were left by the last eviction.
    survivors: usize,
    regression: Option<Regression>,
    fitted_epoch: Option<u64>,
    /// Estimates that changed in this epoch.
    changes: usize,
    measured: usize,
}

impl Model {
    pub(crate) fn restore(entries: &[StoredEntry], credit: f64) -> Self {
        let model = Self::default();
        model.credit.set(credit);
        for stored in entries {
            let history = History::restore(stored);
            (history.used).store(model.clock.fetch_add(1, Relaxed), Relaxed);
            (model.calibration).fetch_add(stored.count.min(CALIBRATED), Relaxed);
            let histories = &mut lock(&model.table).histories;
            histories.insert(stored.footprint.as_str().into(), Arc::new(history));
        }
        model
    }

    /// The entry for `footprint`, which is text such as `f32[960,960] f32[960]`. `size` is its
    /// amount of work, in any unit that the whole model shares. Takes a lock.
    pub fn entry(self: &Arc<Self>, footprint: &str, size: f64) -> Arc<Entry> {
        let history = self.history(footprint, size);
        Arc::new(Entry::new(self.clone(), history, None))
    }

    pub(crate) fn history(&self, footprint: &str, size: f64) -> Arc<History> {
        let mut table = lock(&self.table);
        let history = table.histories.get(footprint).cloned().unwrap_or_else(|| {
            if table.histories.len() >= table.survivors.max(MOST_ENTRIES) + BATCH {
                table.evict();
            }
            let history = Arc::new(History::new(size));
            table.histories.insert(footprint.into(), history.clone());
            history
        });
        (history.used).store(self.clock.fetch_add(1, Relaxed), Relaxed);
        history
    }

    pub(crate) fn record(&self, history: &History, seconds: f64) {
        if !(0.0..f64::INFINITY).contains(&seconds) {
            return;
        }
        let change = history.record(seconds);
        self.touch(history);
        let Some(change) = change else { return };
        if change == Change::Calibrating {
            self.calibration.fetch_add(1, Relaxed);
        }
        // With many entries, a fit for each new one would cost more than it tells.
        let mut table = lock(&self.table);
        table.changes += 1;
        let inside = (table.regression.as_ref()).is_some_and(|r| r.beyond(history.size) < 0.2);
        if !inside || change == Change::Jumped || 8 * table.changes >= table.measured {
            table.changes = 0;
            self.epoch.fetch_add(1, Relaxed);
        }
    }

    /// Notes that `history` is in use, and has something to save.
    pub(crate) fn touch(&self, history: &History) {
        history.used.store(self.clock.load(Relaxed), Relaxed);
        if !self.unsaved.load(Relaxed) {
            self.unsaved.store(true, Relaxed);
        }
    }

    /// What the regression says of `size`, after fitting it if it is out of date.
    pub(crate) fn guess(&self, size: f64) -> Option<Guess> {
        let mut table = lock(&self.table);
        let epoch = Some(self.epoch.load(Relaxed));
        if table.fitted_epoch != epoch {
            let points = table.points();
            table.measured = points.len();
            table.regression = Regression::fit(points);
            table.fitted_epoch = epoch;
        }
        table.regression.as_ref()?.guess(size)
    }

    pub(crate) fn points(&self) -> Vec<Point> {
        lock(&self.table).points()
    }

    /// Of each entry that has one, with its number of timings.
    pub(crate) fn surprises(&self) -> Vec<(f64, u64)> {
        let table = lock(&self.table);
        let counted = |history: &Arc<History>| Some((history.surprise()?, history.count()));
        table.histories.values().filter_map(counted).collect()
    }

    /// What was learned since the last call, oldest first, if anything.
    pub(crate) fn take_news(&self) -> Option<Vec<StoredEntry>> {
        self.unsaved.swap(false, Relaxed).then(|| {
            let table = lock(&self.table);
            let measured = table.measured_by_age().into_iter();
            (measured.filter_map(|(footprint, history)| history.take_news(footprint))).collect()
        })
    }
}

impl Table {
    fn measured_by_age(&self) -> Vec<(&str, &History)> {
        let mut measured: Vec<_> = (self.histories.iter())
            .filter(|(_, history)| history.count() > 0)
            .map(|(footprint, history)| (&**footprint, &**history))
            .collect();
        // The key is read once, since other threads change it.
        measured.sort_by_cached_key(|&(footprint, history)| (history.last_used(), footprint));
        measured
    }

    fn points(&self) -> Vec<Point> {
        let point = |(_, history): (_, &History)| Point {
            size: history.size,
            seconds: history.seconds.get(),
            count: history.count(),
        };
        self.measured_by_age().into_iter().map(point).collect()
    }

    fn evict(&mut self) {
        let mut kept = self.measured_by_age();
        thin(&mut kept, MOST_ENTRIES, |(_, history)| history.size);
        let mut kept: Vec<*const History> = kept.into_iter().map(|(_, h)| h as _).collect();
        kept.sort_unstable();
        self.histories.retain(|_, history| {
            Arc::strong_count(history) > 1 || kept.binary_search(&Arc::as_ptr(history)).is_ok()
        });
        self.survivors = self.histories.len();
    }
}
