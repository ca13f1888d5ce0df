//! The costs of the kinds in the graph, and what a second of each memory's workers is worth.
//!
//! The prices are those at which the work would split evenly if each task went where it is cheapest:
//! the dual of the best fractional split. So a slow worker's time is cheap, and it is the cheapest
//! place for the kinds that gain least from a fast one.

use std::collections::HashMap;

use crate::policy::workers::WorkerTable;
use crate::policy::{Cost, HOST, TaskKey, World};

/// What a task is taken to cost while nothing at all has been measured.
const FIRST_GUESS: f64 = 1e-3;
/// A cost that changes by this factor outdates the ranks.
const DRIFT: f64 = 1.5;
/// Times or prices that differ by less than this factor count as the same.
pub(super) const ALIKE: f64 = 1.2;
/// Work is split by the prices to the power of minus 2 to the power of this.
const DOUBLINGS: u32 = 3;

#[derive(Default)]
pub(super) struct Kind {
    id: u64,
    pub(super) costs: Vec<Cost>,
    /// For each memory. Where a measurement is wanted it is infinite, so that nobody counts on that
    /// worker, unless there is nothing but guesses.
    pub(super) seconds: Vec<f64>,
    pub(super) least: f64,
    /// The mean if the work were split as the prices say.
    pub(super) usual: f64,
    /// How long the whole machine takes for each such task, at best.
    pub(super) work: f64,
    /// Counted since the last pricing.
    tasks: usize,
}

#[derive(Default)]
pub(super) struct Kinds {
    slots: Vec<Kind>,
    slot_of: HashMap<u64, usize>,
    used: Vec<usize>,
    unused: Vec<usize>,
    /// For one worker of each memory. Over all workers they add up to 1.
    pub(super) prices: Vec<f64>,
    /// For each memory, the first in which every kind costs the same. They are one family.
    pub(super) families: Vec<usize>,
    /// Whether some kind is faster on a core than on any device.
    pub(super) need_cores: bool,
    guess: f64,
    /// Whether costs have changed much since the last pricing.
    pub(super) have_drifted: bool,
    fresh: Vec<Cost>,
    scratch: Vec<f64>,
}

impl std::ops::Index<usize> for Kinds {
    type Output = Kind;

    fn index(&self, slot: usize) -> &Kind {
        &self.slots[slot]
    }
}

impl Kind {
    pub(super) fn is_guess(&self) -> bool {
        !(self.costs.iter()).any(|cost| matches!(cost, Cost::Seconds(_)))
    }

    fn derive(&mut self, guess: f64, prices: &[f64]) {
        let is_guess = self.is_guess();
        self.seconds.clear();
        self.seconds
            .extend(self.costs.iter().map(|cost| match cost {
                Cost::Seconds(seconds) => *seconds,
                Cost::Unmeasured if is_guess => guess,
                _ => f64::INFINITY,
            }));
        self.least = self.seconds.iter().copied().fold(f64::INFINITY, f64::min);
        self.value(prices);
    }

    fn value(&mut self, prices: &[f64]) {
        let priced = self.seconds.iter().zip(prices).map(|(s, price)| s * price);
        self.work = priced.fold(f64::INFINITY, f64::min);
    }

    fn average(&mut self, prices: &[f64], workers: &WorkerTable) {
        let (mut engaged_total, mut throughput) = (0.0, 0.0);
        for (memory, (seconds, price)) in self.seconds.iter().zip(prices).enumerate() {
            let suits = (0..DOUBLINGS).fold(self.work / (seconds * price), |x, _| x * x);
            let engaged = suits * workers.of_memory(memory).len() as f64;
            (engaged_total, throughput) = (engaged_total + engaged, throughput + engaged / seconds);
        }
        self.usual = self.least.max(engaged_total / throughput);
    }
}

impl Kinds {
    pub(super) fn new(workers: &WorkerTable) -> Self {
        Self {
            prices: vec![1.0 / workers.count() as f64; workers.memories()],
            families: vec![0; workers.memories()],
            guess: FIRST_GUESS,
            ..Self::default()
        }
    }

    /// The slot of the kind `id`, which is `likely` more often than not. A new one has no costs
    /// until it is read.
    pub(super) fn slot(&mut self, id: u64, likely: Option<usize>) -> usize {
        if let Some(slot) = likely.filter(|&slot| self.slots[slot].id == id) {
            return slot;
        }
        *self.slot_of.entry(id).or_insert_with(|| {
            let slot = self.unused.pop().unwrap_or_else(|| {
                self.slots.push(Kind::default());
                self.slots.len() - 1
            });
            self.slots[slot].id = id;
            self.slots[slot].costs.clear();
            self.used.push(slot);
            slot
        })
    }

    /// Asks for the costs again, through a task of that kind.
    pub(super) fn read(
        &mut self,
        slot: usize,
        task: TaskKey,
        workers: &WorkerTable,
        world: &dyn World,
    ) {
        workers.costs(task, world, &mut self.fresh);
        let kind = &mut self.slots[slot];
        if kind.costs != self.fresh {
            self.have_drifted |= kind.costs.iter().zip(&self.fresh).any(|pair| match pair {
                (Cost::Seconds(old), Cost::Seconds(new)) => old.max(*new) > DRIFT * old.min(*new),
                (old, new) => old != new,
            });
            std::mem::swap(&mut kind.costs, &mut self.fresh);
            kind.derive(self.guess, &self.prices);
        }
    }

    /// Counts a task for the next pricing. True for the first of its kind, whose costs are to be read.
    pub(super) fn count(&mut self, slot: usize) -> bool {
        self.slots[slot].tasks += 1;
        self.slots[slot].tasks == 1
    }

    /// Sets the prices for the tasks that were counted, and forgets the kinds that had none.
    pub(super) fn reprice(&mut self, workers: &WorkerTable) {
        let (mut total, mut measured) = (0.0, 0.0);
        self.used.retain(|&slot| {
            let kind = &self.slots[slot];
            if kind.tasks == 0 {
                self.slot_of.remove(&kind.id);
                self.unused.push(slot);
            } else if !kind.is_guess() {
                total += kind.least * kind.tasks as f64;
                measured += kind.tasks as f64;
            }
            kind.tasks > 0
        });
        if measured > 0.0 {
            self.guess = total / measured;
        }
        for &slot in &self.used {
            if self.slots[slot].is_guess() {
                self.slots[slot].derive(self.guess, &self.prices);
            }
        }
        if workers.memories() > 1 && !self.used.is_empty() {
            self.balance(workers);
            self.relate();
        }
        for &slot in &self.used {
            self.slots[slot].value(&self.prices);
            self.slots[slot].average(&self.prices, workers);
            self.slots[slot].tasks = 0;
        }
        self.need_cores = self.used.iter().any(|&slot| {
            let seconds = &self.slots[slot].seconds;
            seconds[HOST + 1..]
                .iter()
                .all(|&there| seconds[HOST] < there)
        });
        self.have_drifted = false;
    }

    fn relate(&mut self) {
        for memory in 0..self.families.len() {
            let is_alike = |&other: &usize| {
                self.used.iter().all(|&slot| {
                    let [a, b] =
                        [memory, other].map(|m| self.prices[m] * self.slots[slot].seconds[m]);
                    a <= ALIKE * b && b <= ALIKE * a
                })
            };
            let mut heads = (0..memory).filter(|&other| self.families[other] == other);
            self.families[memory] = heads.find(is_alike).unwrap_or(memory);
        }
    }

    /// Shares each kind among the workers in proportion to (price × seconds)^-p, and corrects the
    /// prices by the loads that result. As p doubles, the shares approach the best split.
    fn balance(&mut self, workers: &WorkerTable) {
        const STEPS: usize = 3;
        const TINY: f64 = 1e-12;
        let memories = workers.memories();
        let size = |memory: usize| workers.of_memory(memory).len() as f64;
        // Kinds that are more than these are sampled, which bounds the cost.
        let kinds = self.used.iter().step_by(self.used.len().div_ceil(256));
        let kinds = kinds.map(|&slot| &self.slots[slot]);
        self.scratch.clear();
        self.scratch.resize(2 * memories, 1.0);
        for kind in kinds.clone() {
            (self.scratch).extend(kind.seconds.iter().map(|seconds| kind.least / seconds));
        }
        // A weight is price^-p, and a speed is (least / seconds)^p.
        let (weights, rest) = self.scratch.split_at_mut(memories);
        let (loads, speeds) = rest.split_at_mut(memories);
        for doubling in 0..=DOUBLINGS {
            if doubling > 0 {
                (weights.iter_mut().chain(&mut *speeds)).for_each(|value| *value *= *value);
            }
            for _ in 0..STEPS {
                loads.fill(0.0);
                for (kind, speeds) in kinds.clone().zip(speeds.chunks(memories)) {
                    let pull = |m: usize| weights[m] * speeds[m];
                    let total: f64 = (0..memories).map(|m| size(m) * pull(m)).sum();
                    let tasks = kind.tasks as f64 / total;
                    for memory in (0..memories).filter(|&memory| speeds[memory] > 0.0) {
                        loads[memory] += tasks * pull(memory) * kind.seconds[memory];
                    }
                }
                let longest = loads.iter().copied().fold(0.0, f64::max);
                for (weight, load) in weights.iter_mut().zip(&*loads) {
                    let ceiling = (1.0 / TINY).powi(1 << doubling);
                    *weight = (*weight * longest / load).min(ceiling);
                }
            }
        }
        for (price, weight) in self.prices.iter_mut().zip(weights) {
            *price = 1.0 / (0..DOUBLINGS).fold(*weight, |root, _| root.sqrt());
        }
        let total: f64 = (0..memories).map(|m| size(m) * self.prices[m]).sum();
        self.prices.iter_mut().for_each(|price| *price /= total);
    }
}
