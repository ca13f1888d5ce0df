//! Fitting a network to samples.

mod encoding;
mod learner;
mod lesson;
mod loss;
mod random;

use std::f64::consts::LN_2;

use super::error::require;
use super::maths::{exp2, log2};
use super::regret::quantile;
use super::samples::{Case, Timing};
use super::{Layer, MOST_WIDTH, ModelError, Network, Output, Samples, WORK, Work, run};
use lesson::{Example, Lesson, MEMBERS, is_held_out};
use loss::Target;
use random::Random;

const LEAST_CASES: usize = 8;
/// A variant's own errors give its spread if there are this many, and else those of all variants.
const LEAST_ERRORS: usize = 10;
/// No timing repeats better than this.
const LEAST_SPREAD: f64 = 0.02;

impl Samples {
    /// Fits a network, on a few threads. The same samples and seed give the same bits anywhere.
    ///
    /// # Errors
    /// If there are fewer than 8 cases.
    pub fn train(&self, seed: u64) -> Result<Network, ModelError> {
        let cases = self.cases();
        require!(
            cases >= LEAST_CASES,
            "too few timings: a model needs {LEAST_CASES} cases with different features, \
             and these have {cases}"
        );
        let (features, octaves) = encoding::features(self);
        let inputs = encoding::inputs(self, &octaves);
        let work = self.features.iter().position(|name| name == WORK);
        let work = work.map_or(Work::One, Work::Feature);
        let mut variants: Vec<_> = (0..self.variants.len())
            .map(|variant| self.output(variant, work, &octaves))
            .collect();
        let example = |(case, octaves): (&Case, &Vec<f32>)| Example {
            inputs: inputs.iter().map(|i| i.of(&case.values, octaves)).collect(),
            targets: targets(case, work, &variants),
        };
        let mut examples: Vec<_> = self.cases.iter().zip(&octaves).map(example).collect();
        let mut random = Random(seed);
        random.shuffle(&mut examples);

        let lesson = Lesson {
            examples: &examples,
            jitters: &inputs.iter().map(encoding::jitter).collect::<Vec<_>>(),
            outputs: variants.len(),
        };
        let members = lesson.fit_all([(); MEMBERS].map(|()| random.next()));
        set_spreads(&mut variants, &members, &examples);
        Ok(Network {
            key: self.key.clone(),
            features,
            work,
            inputs,
            variants,
            members,
        })
    }

    /// Its rate is the geometric mean, so that the layers learn only the departure from that.
    fn output(&self, variant: usize, work: Work, octaves: &[Vec<f32>]) -> Output {
        let (mut log_rates, mut seen) = (0.0, Vec::new());
        for (case, octaves) in self.cases.iter().zip(octaves) {
            if let Some(timing) = case.timings.iter().find(|t| t.variant == variant) {
                log_rates += log2(work.of(&case.values) / (1e3 * timing.seconds));
                seen.push(octaves);
            }
        }
        let range = |feature| encoding::range(seen.iter().map(|octaves| octaves[feature]));
        Output {
            name: self.variants[variant].clone(),
            gain: 1.0,
            rate: exp2((log_rates / seen.len() as f64).clamp(-120.0, 120.0)) as f32,
            spread: None,
            ranges: (0..self.features.len()).map(range).collect(),
        }
    }
}

fn targets(case: &Case, work: Work, variants: &[Output]) -> Vec<Target> {
    let best = (case.timings.iter()).fold(f64::INFINITY, |best, t| best.min(t.seconds));
    let target = |timing: &Timing| {
        let typical = 1e-3 * work.of(&case.values) / f64::from(variants[timing.variant].rate);
        Target {
            variant: timing.variant,
            output: log2(timing.seconds / typical) as f32,
            offset: log2(typical / best) as f32,
            cut_short: timing.cut_short,
        }
    };
    case.timings.iter().map(target).collect()
}

fn set_spreads(variants: &mut [Output], members: &[Vec<Layer>], examples: &[Example]) {
    let mut errors = vec![Vec::new(); variants.len()];
    let mut scratch = [[0.0; MOST_WIDTH]; 2];
    for (member, layers) in members.iter().enumerate() {
        for index in (0..examples.len()).filter(|&index| is_held_out(index, member)) {
            let outputs = run(layers, &examples[index].inputs, &mut scratch);
            for target in examples[index].targets.iter().filter(|t| !t.cut_short) {
                let error = f64::from(outputs[target.variant] - target.output);
                errors[target.variant].push(LN_2 * error.abs());
            }
        }
    }
    let mut all = errors.concat();
    for (variant, own) in variants.iter_mut().zip(&mut errors) {
        let errors = if own.len() < LEAST_ERRORS {
            &mut all
        } else {
            own
        };
        let spread = match errors.is_empty() {
            true => 1.0,
            false => quantile(errors, 0.5).max(LEAST_SPREAD),
        };
        variant.spread = Some(spread as f32);
    }
}
