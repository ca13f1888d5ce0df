//! A small network that predicts each variant's time from a call's features.

mod dense;
mod error;
mod export;
mod file;
mod input;
mod maths;
mod megdnn;
mod regret;
mod samples;
mod train;

use std::f32::consts::LN_2;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use error::ModelError;
pub use export::Language;
pub use regret::Regret;
pub use samples::Samples;

pub(crate) use regret::quantile;

use input::{Feature, Input};

/// These bound a prediction's use of the stack.
const MOST_FEATURES: usize = 128;
const MOST_VARIANTS: usize = 64;
const MOST_WIDTH: usize = 256;
/// Of a name. C compilers need not take much longer strings.
const MOST_NAME_BYTES: usize = 500;
/// The feature that times are taken to be roughly proportional to.
pub const WORK: &str = "work";
/// What a feature adds to the spread at the end of its reach.
const SPREAD_AT_REACH: f32 = 0.75;
/// The most that a trained variant's spread can be.
const MOST_SPREAD: f32 = 10.0;

/// What a [`Network`] was trained for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NetworkKey {
    /// The library that has the variants, with its version.
    pub library: String,
    /// What they ran on.
    pub device: String,
    /// What they compute.
    pub operation: String,
}

/// Predicts the time of each variant of one operation, and knows when it is unsure.
#[derive(Clone, PartialEq)]
pub struct Network {
    key: NetworkKey,
    features: Vec<Feature>,
    work: Work,
    inputs: Vec<Input>,
    variants: Vec<Output>,
    /// Each is a list of layers. They have one shape, and their outputs are averaged.
    members: Vec<Vec<Layer>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Work {
    One,
    Feature(usize),
    /// The multiplications of a convolution, from MegDNN's nine features.
    Convolution,
}

/// A variant takes `2^(gain · output) · work / rate` milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Output {
    name: String,
    gain: f32,
    rate: f32,
    /// Its typical error on cases that it did not learn from. `None` if it was never trained.
    spread: Option<f32>,
    /// The least and the most octaves of each feature in its training data, if those are known.
    ranges: Vec<[f32; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Layer {
    /// A row for each input.
    weights: Vec<f32>,
    biases: Vec<f32>,
}

/// What a [`Network`] says of one variant.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// Positive and finite.
    pub seconds: f64,
    /// The likely error, as a natural logarithm: 0.1 is about 10%. It grows with the distance from
    /// the variant's training data, and is infinite if there was none.
    pub spread: f64,
}

impl Estimate {
    /// For what another predictor says. `None` unless `seconds` is positive and finite, and
    /// `spread` is not negative.
    #[doc(hidden)]
    pub fn new(seconds: f64, spread: f64) -> Option<Self> {
        (seconds > 0.0 && seconds.is_finite() && spread >= 0.0).then_some(Self { seconds, spread })
    }

    /// Whether it is too far from the training data to go by.
    pub fn is_far(&self) -> bool {
        self.spread >= 1.0
    }
}

impl Network {
    /// What it was trained for.
    #[doc(hidden)]
    pub fn key(&self) -> &NetworkKey {
        &self.key
    }

    /// The names of the values that it takes, in order.
    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.features.iter().map(|feature| feature.name.as_str())
    }

    /// The names of the variants that it predicts, in order.
    pub fn variants(&self) -> impl Iterator<Item = &str> {
        self.variants.iter().map(|variant| variant.name.as_str())
    }

    /// An estimate for each variant, whether or not that applies.
    ///
    /// `None` unless there is one finite value for each feature, and the work is positive.
    pub fn predict(&self, values: &[f64]) -> Option<Vec<Estimate>> {
        if values.len() != self.features.len() || !values.iter().all(|value| value.is_finite()) {
            return None;
        }
        let work = self.work.of(values);
        let (mut octaves, mut inputs) = ([0.0; MOST_FEATURES], [0.0; MOST_WIDTH]);
        for ((octaves, feature), &value) in octaves.iter_mut().zip(&self.features).zip(values) {
            *octaves = feature.octaves(value);
        }
        for (slot, input) in inputs.iter_mut().zip(&self.inputs) {
            *slot = input.of(values, &octaves);
        }
        let [mut sums, mut least, mut most] =
            [0.0, f32::INFINITY, f32::NEG_INFINITY].map(|start| [start; MOST_VARIANTS]);
        let mut scratch = [[0.0; MOST_WIDTH]; 2];
        for member in &self.members {
            let outputs = run(member, &inputs[..self.inputs.len()], &mut scratch);
            for (variant, &output) in outputs.iter().enumerate() {
                sums[variant] += output;
                least[variant] = least[variant].min(output);
                most[variant] = most[variant].max(output);
            }
        }
        let mut estimates = Vec::with_capacity(self.variants.len());
        for (index, variant) in self.variants.iter().enumerate() {
            let exponent = variant.gain * (sums[index] / self.members.len() as f32);
            let seconds = maths::exp2(exponent.into()) * work / f64::from(variant.rate) * 1e-3;
            let disagreement = 0.25 * LN_2 * variant.gain * (most[index] - least[index]);
            let distance = SPREAD_AT_REACH * self.distance(variant, &octaves);
            let spread = (variant.spread).map_or(f32::INFINITY, |typical| {
                (typical + disagreement + distance).min(MOST_SPREAD)
            });
            estimates.push(Estimate::new(seconds, spread.into())?);
        }
        Some(estimates)
    }

    /// The fastest of the trained variants that are `usable`. Of equals, the first.
    pub fn choose(&self, values: &[f64], usable: impl Fn(&str) -> bool) -> Option<&str> {
        let all = self.variants().zip(self.predict(values)?);
        let open = all.filter(|(name, estimate)| estimate.spread.is_finite() && usable(name));
        Some(open.min_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?.0)
    }

    /// Differs between networks that were trained differently.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u64 {
        let rates = self.variants.iter().map(|variant| variant.rate);
        let bytes: Vec<_> = self
            .parameters()
            .chain(rates)
            .flat_map(f32::to_le_bytes)
            .collect();
        crate::identity::hash(&bytes)
    }

    /// For each member and layer, the weights and then the biases.
    fn parameters(&self) -> impl Iterator<Item = f32> {
        let layers = self.members.iter().flatten();
        layers.flat_map(|l| l.weights.iter().chain(&l.biases).copied())
    }

    /// How far the farthest feature is outside the variant's training data, in reaches.
    fn distance(&self, variant: &Output, octaves: &[f32]) -> f32 {
        let mut farthest = 0.0f32;
        for (([least, most], feature), at) in variant.ranges.iter().zip(&self.features).zip(octaves)
        {
            if at < least || at > most {
                farthest = farthest.max((least - at).max(at - most) / feature.reach);
            }
        }
        farthest
    }
}

/// One member's outputs. All its layers but the last are rectified.
fn run<'s>(layers: &[Layer], inputs: &[f32], scratch: &'s mut [[f32; MOST_WIDTH]; 2]) -> &'s [f32] {
    let [x, y] = scratch;
    let mut width = inputs.len();
    x[..width].copy_from_slice(inputs);
    for layer in layers {
        let y = &mut y[..layer.biases.len()];
        y.copy_from_slice(&layer.biases);
        dense::add_row_product(&x[..width], &layer.weights, y);
        width = y.len();
        (x.iter_mut().zip(y)).for_each(|(x, y)| *x = if *y > 0.0 { *y } else { 0.0 });
    }
    &y[..width]
}

impl Work {
    fn of(self, values: &[f64]) -> f64 {
        match (self, values) {
            (Self::Feature(index), _) => values[index],
            (Self::Convolution, &[n, c, h, w, k, r, s, pad_h, pad_w]) => {
                let (rows, columns) = (h + 2.0 * pad_h - r + 1.0, w + 2.0 * pad_w - s + 1.0);
                let factors = [n, c, k, rows, columns, r, s];
                factors.iter().map(|factor| factor.max(0.0)).product()
            }
            _ => 1.0,
        }
    }
}

impl fmt::Display for NetworkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operation, library, device) = (&self.operation, &self.library, &self.device);
        write!(f, "{operation:?} of {library:?} on {device:?}")
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Network({})", self.key)
    }
}
