//! What tasks wait for on devices, learned from when they end.
//!
//! A transfer is predicted as if the links were free, and a policy is not told which devices share a
//! bus. But a task that ends later than its transfer and its run explain has met other traffic.
//! Errors in the predicted runs go both ways, and so cancel in the sums.

use crate::policy::TaskKey;
use crate::policy::workers::WorkerTable;

/// The sums forget a task over about this many later ones.
const REMEMBERED: f64 = 64.0;

/// A measured task that a device holds. Times are as predicted when it was given.
pub(super) struct Forecast {
    pub(super) task: TaskKey,
    pub(super) given: f64,
    pub(super) transfer: f64,
    pub(super) run: f64,
}

#[derive(Default)]
pub(super) struct Delays {
    /// For each worker.
    forecasts: Vec<Vec<Forecast>>,
    /// For each worker, when it last released a task.
    last_ends: Vec<f64>,
    devices: f64,
    sums: Sums,
    /// The seconds that each second of predicted transfer costs on top.
    pub(super) congestion: f64,
}

#[derive(Default)]
struct Sums {
    tasks: f64,
    fetch: f64,
    /// This and the next are over the tasks that needed a transfer.
    transfer: f64,
    lateness: f64,
}

impl Delays {
    pub(super) fn new(workers: &WorkerTable) -> Self {
        Self {
            forecasts: (0..workers.count()).map(|_| Vec::new()).collect(),
            last_ends: vec![0.0; workers.count()],
            devices: workers.memories().saturating_sub(1) as f64,
            ..Self::default()
        }
    }

    /// The mean time that a task's data takes to reach a device, other traffic included.
    pub(super) fn fetch(&self) -> f64 {
        self.sums.fetch.max(0.0) / self.sums.tasks.max(1.0)
    }

    pub(super) fn expect(&mut self, worker: usize, forecast: Forecast) {
        self.forecasts[worker].push(forecast);
    }

    pub(super) fn released(&mut self, task: TaskKey, worker: usize, now: f64) {
        let last_end = std::mem::replace(&mut self.last_ends[worker], now);
        let forecasts = &mut self.forecasts[worker];
        let Some(position) = forecasts.iter().position(|held| held.task == task) else {
            return;
        };
        let held = forecasts.swap_remove(position);
        let due = last_end.max(held.given + held.transfer) + held.run;
        // Even one bus for all devices explains no more. The rest is a compilation or the like.
        let most = self.devices * (held.transfer + held.run);
        let lateness = (now - due).min(most);
        let add = |sum: &mut f64, value: f64| *sum += value - *sum / REMEMBERED;
        let sums = &mut self.sums;
        add(&mut sums.tasks, 1.0);
        add(&mut sums.fetch, held.transfer + lateness);
        if held.transfer > 0.0 {
            add(&mut sums.transfer, held.transfer);
            add(&mut sums.lateness, lateness);
            self.congestion = (sums.lateness / sums.transfer).clamp(0.0, self.devices);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::tests::{CPU, device};

    /// After tasks that are predicted to fetch for a second and to run for two, and that take `real`.
    fn learned(real: impl Fn(TaskKey) -> f64) -> Delays {
        let mut delays = Delays::new(&WorkerTable::new(&[CPU, device(1), device(2), device(3)]));
        let mut now = 0.0;
        for task in 0..200 {
            let forecast = Forecast {
                task,
                given: now,
                transfer: 1.0,
                run: 2.0,
            };
            delays.expect(1, forecast);
            now += real(task);
            delays.released(task, 1, now);
        }
        delays
    }

    #[test]
    fn steady_lateness_is_congestion_but_noise_and_a_compilation_are_not() {
        let crowded = learned(|_| 5.0);
        assert!((crowded.congestion - 2.0).abs() < 1e-9 && (crowded.fetch() - 3.0).abs() < 1e-9);
        assert!(learned(|task| [2.0, 4.0][task as usize % 2]).congestion < 0.05);
        assert!(learned(|task| if task == 190 { 1e6 } else { 3.0 }).congestion < 0.2);
    }
}
