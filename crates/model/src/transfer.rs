//! What a transfer between two memories costs.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::atomic::AtomicF64;
use crate::model::Model;
use crate::regression::{Curve, Point};

/// Sizes that agree in this many leading bits share an entry.
const SIGNIFICANT_BITS: u32 = 6;
/// With one size measured, the time of a smaller transfer is taken for latency, and that of a
/// larger one for bandwidth.
const LATENCY_BOUND_BYTES: f64 = 65536.0;
/// How far beyond the largest transfer to predict while latency hides the bandwidth.
const REACH: f64 = 16.0;

/// Transfers in one direction between two memories.
#[derive(Debug, Default)]
pub struct TransferModel {
    pub(crate) model: Model,
    /// One more than the model's epoch when the line was fitted.
    fitted: AtomicU64,
    latency: AtomicF64,
    seconds_per_byte: AtomicF64,
    /// Predictions are for fewer bytes than this.
    reach: AtomicF64,
}

impl TransferModel {
    pub(crate) fn new(model: Model) -> Self {
        Self {
            model,
            ..Self::default()
        }
    }

    /// Latency plus `bytes` over bandwidth, in seconds. `None` before any transfer, and for a large
    /// one when only small ones were seen.
    pub fn predict(&self, bytes: usize) -> Option<f64> {
        let current = self.model.epoch.load(Relaxed) + 1;
        if self.fitted.load(Acquire) != current {
            if let Some((line, reach)) = fit_line(&self.model.points()) {
                self.latency.set(line.constant);
                self.seconds_per_byte.set(line.factor);
                self.reach.set(reach);
            }
            self.fitted.store(current, Release);
        }
        let bytes = bytes as f64;
        (bytes < self.reach.get()).then(|| self.latency.get() + bytes * self.seconds_per_byte.get())
    }

    /// Learns from one transfer. A time that is negative or not finite is ignored.
    pub fn record(&self, bytes: usize, seconds: f64) {
        let bytes = bytes.max(1);
        let unit = (1usize << (bytes.ilog2() + 1).saturating_sub(SIGNIFICANT_BITS)) as f64;
        let size = (bytes as f64 / unit).round() * unit;
        let history = self.model.history(&format!("{size} bytes"), size);
        self.model.record(&history, seconds);
    }
}

/// The line through `points`, and the size up to which it holds.
pub(crate) fn fit_line(points: &[Point]) -> Option<(Curve, f64)> {
    let sizes = || points.iter().map(|point| point.size);
    let (smallest, largest) = (sizes().reduce(f64::min)?, sizes().reduce(f64::max)?);
    let (mut line, _) = Curve::with_exponent(points, 1.0);
    if largest < 2.0 * smallest {
        let middle = (smallest + largest) / 2.0;
        let seconds = line.at(middle);
        (line.factor, line.constant) = match middle < LATENCY_BOUND_BYTES {
            true => (0.0, seconds),
            false => (seconds / middle, 0.0),
        };
    }
    let reach = match line.factor * largest >= line.constant {
        true => f64::INFINITY,
        false => REACH * largest,
    };
    Some((line, reach))
}
