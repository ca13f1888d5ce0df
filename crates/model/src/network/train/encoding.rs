//! Choosing, from the samples, how each feature is shown to the layers.

use super::super::input::{Feature, Form, Input};
use super::super::{MOST_WIDTH, Samples, WORK};

/// The share of a feature's range that the network reaches beyond it.
const REACH: f32 = 1.0 / 3.0;
/// For a feature that never varied: any other value is far away.
const LEAST_REACH: f32 = 1e-3;
/// With fewer cases, these details would only be learned by heart.
const LEAST_FOR_ALIGNMENT: usize = 100;
const LEAST_FOR_VALUE: usize = 30;
/// In octaves. A feature that is nearly constant must not be magnified.
const LEAST_DEVIATION: f32 = 0.5;

/// The features, and for each case their octaves.
pub(super) fn features(samples: &Samples) -> (Vec<Feature>, Vec<Vec<f32>>) {
    let describe = |(index, name): (usize, &String)| {
        let values = || samples.cases.iter().map(move |case| case.values[index]);
        let sizes = values().map(f64::abs).filter(|&size| size > 0.0);
        let smallest = sizes.reduce(f64::min).unwrap_or(1.0).max(1e-20) as f32;
        let is_positive = values().all(|value| value > 0.0);
        let mut feature = Feature {
            name: name.clone(),
            unit: smallest / if is_positive { 1024.0 } else { 1.0 },
            reach: 0.0,
        };
        let [least, most] = range(values().map(|value| feature.octaves(value)));
        feature.reach = (REACH * (most - least)).max(LEAST_REACH);
        feature
    };
    let features: Vec<_> = samples.features.iter().enumerate().map(describe).collect();
    let octaves = |values: &[f64]| {
        let pairs = features.iter().zip(values);
        pairs.map(|(feature, &v)| feature.octaves(v)).collect()
    };
    let octaves = samples.cases.iter().map(|c| octaves(&c.values)).collect();
    (features, octaves)
}

pub(super) fn range(values: impl Iterator<Item = f32>) -> [f32; 2] {
    let empty = [f32::INFINITY, f32::NEG_INFINITY];
    values.fold(empty, |[least, most], x| [least.min(x), most.max(x)])
}

/// Every feature's size. Fast paths also turn on exact values and on divisibility, which a smooth
/// function of the size cannot tell.
pub(super) fn inputs(samples: &Samples, octaves: &[Vec<f32>]) -> Vec<Input> {
    let (mut sizes, mut details) = (Vec::new(), Vec::new());
    let cases = samples.cases.len();
    for (feature, name) in samples.features.iter().enumerate() {
        let input = |form| standardised(feature, form, samples, octaves);
        sizes.push(input(Form::Octaves));
        let mut values: Vec<_> = samples.cases.iter().map(|c| c.values[feature]).collect();
        values.sort_by(f64::total_cmp);
        let runs: Vec<_> = values.chunk_by(|a, b| a == b).collect();
        if name == WORK || runs.len() <= 2 {
            continue;
        }
        if cases >= LEAST_FOR_ALIGNMENT && values.iter().all(|value| value.fract() == 0.0) {
            details.push(input(Form::Alignment));
        }
        let is_common = |run: &&&[f64]| run.len() >= (cases / 20).max(LEAST_FOR_VALUE);
        let common = runs.iter().filter(is_common);
        details.extend(common.map(|run| input(Form::Equals(run[0] as f32))));
    }
    sizes.append(&mut details);
    sizes.truncate(MOST_WIDTH);
    sizes
}

fn standardised(feature: usize, form: Form, samples: &Samples, octaves: &[Vec<f32>]) -> Input {
    let plain = Input {
        feature,
        form,
        centre: 0.0,
        scale: 1.0,
    };
    let cases = samples.cases.iter().zip(octaves);
    let values: Vec<_> = cases
        .map(|(c, o)| f64::from(plain.of(&c.values, o)))
        .collect();
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / count;
    let deviation = variance.sqrt() as f32;
    let (centre, scale) = match form {
        Form::Equals(_) => (0.0, 1.0),
        _ if deviation < 1e-4 => (0.0, 0.0),
        Form::Alignment => (mean as f32, 0.5 / deviation.max(LEAST_DEVIATION)),
        _ => (mean as f32, 1.0 / deviation.max(LEAST_DEVIATION)),
    };
    Input {
        centre,
        scale,
        ..plain
    }
}

/// Exact values and alignments would let the layers recognise single cases, so training blurs them,
/// though never into their neighbours.
pub(super) fn jitter(input: &Input) -> f32 {
    match input.form {
        Form::Raw | Form::Octaves => 0.0,
        Form::Alignment | Form::Equals(_) => 0.4 * input.scale,
    }
}
