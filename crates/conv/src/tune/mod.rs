//! Fits the cost models to this machine, from timings of random shapes.

mod shapes;
mod stopwatch;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anabranch::{Network, Result, Runtime, Tuner};

use crate::codelets::Direction;
use stopwatch::Stopwatch;

/// Each direction's part of the time. The fewer algorithms it has, the less there is to learn.
const SHARES: [f64; 3] = [0.72, 0.21, 0.07];
/// The part of the budget that is left for training.
const TRAINING: f64 = 0.1;
/// The most that a killed process loses.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// No model is fitted to fewer shapes, so they are measured whatever the budget.
const LEAST_SHAPES: usize = 24;
/// One shape may have this many multiply-adds for each second of the budget.
const WORK_PER_SECOND: f64 = 1e8;

/// Measures the algorithms on a runtime's CPU, and stores a model for each direction.
///
/// Later programs with the same processor, number of threads and cache folder use those models. The
/// samples are stored too, and each tuning adds to them.
#[derive(Clone, Debug)]
#[must_use = "a tuning does nothing until it is run"]
pub struct Tuning {
    budget: Duration,
    afresh: bool,
}

/// What a [`Tuning`] has for one direction.
#[derive(Debug)]
pub struct Tuned {
    operation: &'static str,
    tuner: Tuner,
    network: Option<Network>,
}

impl Tuning {
    /// A tuning that takes about this long. Nothing else should run meanwhile.
    pub fn new(budget: Duration) -> Self {
        Self {
            budget,
            afresh: false,
        }
    }

    /// Whether to forget the samples of earlier tunings.
    pub fn afresh(mut self, afresh: bool) -> Self {
        self.afresh = afresh;
        self
    }

    /// Tunes. After each shape, `progress` is told the fraction of the budget that is used. If it
    /// breaks, the samples are stored and the models are left as they were.
    ///
    /// # Errors
    /// If the store cannot be written, or memory cannot be had.
    pub fn run(
        &self,
        runtime: &Runtime,
        mut progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<Vec<Tuned>> {
        let mut tuned = Vec::new();
        for direction in Direction::ALL {
            let mut tuner = direction.codelet(false).tuner(runtime)?;
            if self.afresh {
                tuner.clear();
            }
            // A store that cannot be written should not be found out at the end.
            tuner.save()?;
            tuned.push(Tuned {
                operation: direction.name(),
                tuner,
                network: None,
            });
        }
        let outcome = self.measure(runtime, &mut tuned, &mut progress);
        save(&tuned)?;
        if outcome?.is_continue() {
            for each in &mut tuned {
                let network = each.network.insert(each.tuner.train(0)?);
                each.tuner.install(network)?;
            }
        }
        Ok(tuned)
    }

    fn measure(
        &self,
        runtime: &Runtime,
        tuned: &mut [Tuned],
        progress: &mut dyn FnMut(f64) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let (started, budget) = (Instant::now(), self.budget.as_secs_f64());
        let mut random = fastrand::Rng::with_seed(tuned[0].shapes() as u64);
        let (mut stopwatch, mut spent, mut saved) = (Stopwatch::default(), [0.0; 3], started);
        loop {
            let used = started.elapsed().as_secs_f64() / budget;
            let is_due = |&i: &usize| used < 1.0 - TRAINING || tuned[i].shapes() < LEAST_SHAPES;
            let ahead = |i: &usize| spent[*i] / SHARES[*i];
            let next = (0..tuned.len()).filter(is_due);
            let Some(next) = next.min_by(|a, b| ahead(a).total_cmp(&ahead(b))) else {
                return Ok(ControlFlow::Continue(()));
            };
            let began = Instant::now();
            let problem = shapes::draw(&mut random, WORK_PER_SECOND * budget);
            let direction = Direction::ALL[next];
            let tuner = &mut tuned[next].tuner;
            stopwatch.measure(runtime, direction, problem, &mut random, tuner)?;
            spent[next] += began.elapsed().as_secs_f64();
            if saved.elapsed() >= SAVE_INTERVAL {
                save(tuned)?;
                saved = Instant::now();
            }
            if progress(used.min(1.0)).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }
}

fn save(tuned: &[Tuned]) -> Result {
    tuned.iter().try_for_each(|each| each.tuner.save())
}

impl Tuned {
    /// The codelet's name, such as `conv.forward`.
    pub fn operation(&self) -> &str {
        self.operation
    }

    /// How many shapes have been measured, by earlier tunings too.
    pub fn shapes(&self) -> usize {
        self.tuner.cases()
    }

    /// The samples, as a table that `anabranch model train` reads.
    pub fn table(&self) -> String {
        self.tuner.table()
    }

    /// The model that was stored, unless the tuning was stopped.
    pub fn network(&self) -> Option<&Network> {
        self.network.as_ref()
    }
}
