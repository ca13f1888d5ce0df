//! Cost models, fed with made-up timings so that no test depends on a clock.

mod explore;
mod faults;
mod format;
mod guided;
mod history;
mod link;
mod network;
mod network_files;
mod regression;
mod store;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anabranch_model::{Entry, Key, Model, Store};

const KEY: Key = Key {
    name: "scale",
    variant: "rust",
    device: "cpu",
    code: 1,
};

fn new_model() -> Arc<Model> {
    Store::in_memory().model(KEY)
}

fn sized(model: &Arc<Model>, size: f64) -> Arc<Entry> {
    model.entry(&format!("u8[{size}]"), size)
}

/// The entry that tests of the store use.
fn entry(store: &Store, key: Key) -> Arc<Entry> {
    sized(&store.model(key), 1000.0)
}

fn record(entry: &Entry, timings: &[f64]) {
    timings.iter().for_each(|&seconds| entry.record(seconds));
}

fn seconds(entry: &Entry) -> Option<f64> {
    entry.predict().map(|prediction| prediction.seconds)
}

/// One process's life.
fn learn(cache: &Path, key: Key, timings: &[f64]) {
    record(&entry(&Store::open(Some(cache)), key), timings);
}

/// What a new process finds, without a warning.
#[track_caller]
fn recall(cache: &Path, key: Key) -> (u64, Option<f64>) {
    let store = Store::open(Some(cache));
    let entry = entry(&store, key);
    assert_eq!(store.warning(), None);
    (entry.samples(), seconds(&entry))
}

fn files(cache: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = cache.join("models").read_dir().unwrap();
    let paths = paths.map(|file| file.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect()
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value / expected - 1.0).abs() <= tolerance,
        "{value:e} is not within {tolerance} of {expected:e}"
    );
}

/// A seeded generator.
struct Random(u64);

impl Random {
    /// From 0 to 1.
    fn unit(&mut self) -> f64 {
        self.0 = (self.0.wrapping_mul(6364136223846793005)).wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Spread evenly over the orders of magnitude.
    fn between(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.unit())
    }

    /// As a busy machine measures it: 5% of noise, and one run in twenty is interrupted.
    fn disturb(&mut self, seconds: f64) -> f64 {
        let interruption = if self.unit() < 0.05 { 10.0 } else { 1.0 };
        seconds * interruption * (0.95 + 0.1 * self.unit())
    }
}
