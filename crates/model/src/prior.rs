//! What a network expects of an entry, corrected by what this machine has measured.
//!
//! Each variant has a bias: the median logarithm of measured over predicted time in all its
//! footprints. A variant with few timings leans on its rivals' biases, since most of a bias is the
//! machine's speed. What the biases leave unexplained in the rivals' timings of the same footprint
//! counts too. So a slow or cold run of the favourite does not make the rest look fast.

use std::iter::repeat_n;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::atomic::AtomicF64;
use crate::entry::Entry;
use crate::history::{History, SECONDS};
use crate::model::Model;
use crate::network::{Estimate, quantile};

/// As how many of a variant's own footprints its rivals' biases count.
const RIVALS_WEIGHT: f64 = 0.5;
/// What a network from another machine adds to the spread of a variant that has not run here.
const BORROWED_SPREAD: f64 = 0.15;
/// This many establish a bias, and the scatter around it.
const ENOUGH_FOOTPRINTS: f64 = 5.0;
/// A footprint that has run twice counts as this many whose only run may have been cold.
const WARM_VOTES: usize = 4;
/// A variant is a sure loser if it would lose even when this many spreads faster.
const SURE: f64 = 2.0;

/// Where a network was trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// On the device that it predicts.
    Tuned,
    /// On another.
    Borrowed,
}

#[derive(Debug)]
pub(crate) struct Prior {
    estimate: Estimate,
    origin: Origin,
    /// The other variants with a prior, for the same footprint and device.
    rivals: Box<[(Arc<Model>, Arc<History>)]>,
    /// The tasks of this footprint that went elsewhere, up to the few that matter.
    passed: AtomicU32,
}

/// A corrected estimate.
pub(crate) struct Belief {
    pub seconds: f64,
    pub spread: f64,
    /// The least that it could plausibly take.
    pub at_best: f64,
}

/// How a model's timings differ from its network's predictions, in natural logarithms.
#[derive(Debug, Default)]
pub(crate) struct Bias {
    /// One more than the model's epoch when this was filled.
    filled: AtomicU64,
    footprints: AtomicF64,
    median: AtomicF64,
    scatter: AtomicF64,
}

impl Entry {
    /// The entries of one footprint for rival variants on one device, each with its model and what
    /// a network says of it. Without an estimate, or with a far one, it is [`Model::entry`].
    pub fn guided(
        variants: &[(Arc<Model>, Option<Estimate>)],
        footprint: &str,
        size: f64,
        origin: Origin,
    ) -> Vec<Arc<Self>> {
        let prepare = |(model, estimate): &(Arc<Model>, Option<Estimate>)| {
            let history = model.history(footprint, size);
            let estimate = estimate.filter(|e| !e.is_far() && SECONDS.contains(&e.seconds));
            history.predicted.set(estimate.map_or(0.0, |e| e.seconds));
            ((model.clone(), history), estimate)
        };
        let all: Vec<_> = variants.iter().map(prepare).collect();
        let entry = |own: usize| {
            let ((model, history), estimate) = all[own].clone();
            let others = (0..all.len()).filter(|&other| other != own && all[other].1.is_some());
            let prior = estimate.map(|estimate| Prior {
                estimate,
                origin,
                rivals: others.map(|other| all[other].0.clone()).collect(),
                passed: AtomicU32::new(0),
            });
            Arc::new(Self::new(model, history, prior))
        };
        (0..all.len()).map(entry).collect()
    }
}

impl Prior {
    /// For the entry of `model` that this belongs to.
    pub fn belief(&self, model: &Model) -> Belief {
        let own = model.bias();
        let all = self.rivals.iter().map(|rival| rival.0.bias()).chain([own]);
        let weight = |bias: &Bias| bias.footprints.get().min(ENOUGH_FOOTPRINTS);
        let common = mean(all.map(|bias| (bias.median.get(), weight(bias))));
        let unexplained = mean(self.rivals.iter().filter_map(|(model, history)| {
            Some((history.surprise()? - model.bias().leaning_on(common), 1.0))
        }));
        let (bias, footprints) = (own.leaning_on(common), own.footprints.get());
        let spread = self.estimate.spread.max(own.scatter.get())
            + match self.origin {
                Origin::Tuned => 0.0,
                Origin::Borrowed => BORROWED_SPREAD / (1.0 + 0.25 * footprints),
            };
        // That the rivals are slower than predicted may be their own fault.
        let proven = if footprints >= 1.0 {
            bias
        } else {
            bias.min(0.0)
        };
        Belief {
            seconds: self.estimate.seconds * (bias + unexplained).exp(),
            spread,
            at_best: self.estimate.seconds * (proven + unexplained.min(0.0) - SURE * spread).exp(),
        }
    }

    pub fn rivals(&self) -> usize {
        self.rivals.len()
    }

    pub fn pass_over(&self, enough: u64) {
        if u64::from(self.passed.load(Relaxed)) < enough {
            self.passed.fetch_add(1, Relaxed);
        }
    }

    /// At least this many tasks of its footprint have gone elsewhere.
    pub fn tasks_seen(&self) -> u64 {
        let measured = self.rivals.iter().map(|rival| rival.1.count());
        measured.fold(self.passed.load(Relaxed).into(), u64::max)
    }
}

impl Bias {
    fn leaning_on(&self, common: f64) -> f64 {
        let footprints = self.footprints.get();
        (footprints * self.median.get() + RIVALS_WEIGHT * common) / (footprints + RIVALS_WEIGHT)
    }
}

impl Model {
    fn bias(&self) -> &Bias {
        let (bias, current) = (&self.bias, self.epoch.load(Relaxed) + 1);
        if bias.filled.load(Acquire) != current {
            let votes =
                |(surprise, count)| repeat_n(surprise, if count > 1 { WARM_VOTES } else { 1 });
            let mut votes: Vec<_> = self.surprises().into_iter().flat_map(votes).collect();
            let footprints = votes.len() as f64 / WARM_VOTES as f64;
            if footprints > 0.0 {
                let median = quantile(&mut votes, 0.5);
                bias.median.set(median);
                votes.iter_mut().for_each(|x| *x = (*x - median).abs());
            }
            if footprints >= ENOUGH_FOOTPRINTS {
                bias.scatter.set(quantile(&mut votes, 0.5));
            }
            bias.footprints.set(footprints);
            bias.filled.store(current, Release);
        }
        bias
    }
}

/// Of pairs of a value and a weight. Zero for none.
fn mean(values: impl Iterator<Item = (f64, f64)>) -> f64 {
    let add = |(sum, total), (value, weight): (f64, f64)| (sum + weight * value, total + weight);
    let (sum, total) = values.fold((0.0, 0.0), add);
    if total > 0.0 { sum / total } else { 0.0 }
}
