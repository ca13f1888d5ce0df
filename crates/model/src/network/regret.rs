//! How much slower a network's choices are than the best.

use super::error::require;
use super::{ModelError, Network, Samples};

/// The chosen variant's time over the best one's, less 1, summed up over cases.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Regret {
    /// How many were judged.
    pub cases: usize,
    /// 0.05 is 5% slower on average.
    pub mean: f64,
    /// The 95th percentile, interpolated between cases.
    pub p95: f64,
    /// The worst.
    pub max: f64,
    /// The share of cases in which a best variant was chosen.
    pub share_best: f64,
    /// The regret of all cases' times together.
    pub total: f64,
    /// The median of the predicted times' relative errors.
    pub time_error: f64,
}

impl Network {
    /// Lets it choose among the variants that each case has a time for. A time that was cut short
    /// counts as it stands, but is not the best unless all were. If the network knows none of a
    /// case's variants, it gets the slowest.
    ///
    /// # Errors
    /// If `samples` is empty, has other features, or shares no variant with the network.
    #[doc(hidden)]
    pub fn regret(&self, samples: &Samples) -> Result<Regret, ModelError> {
        let (own, given) = (self.features().collect::<Vec<_>>(), &samples.features);
        require!(
            own == *given,
            "the model has the features {own:?}, and the timings {given:?}"
        );
        require!(samples.cases() > 0, "there are no timings");
        let outputs: Vec<_> = (samples.variants.iter())
            .map(|name| self.variants().position(|own| own == name))
            .collect();
        let (mut regrets, mut errors, mut totals) = (Vec::new(), Vec::new(), [0.0; 2]);
        for case in &samples.cases {
            let estimates = self.predict(&case.values).unwrap_or_default();
            let mut known = Vec::new();
            for timing in &case.timings {
                if let Some(output) = outputs[timing.variant]
                    && let Some(estimate) = estimates.get(output).filter(|e| e.spread.is_finite())
                {
                    known.push((estimate.seconds, output, timing.seconds));
                    let error = (estimate.seconds / timing.seconds - 1.0).abs();
                    errors.extend((!timing.cut_short).then_some(error));
                }
            }
            let choice = (known.iter()).min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            let slowest = case.timings.iter().map(|t| t.seconds).fold(0.0, f64::max);
            let chosen = choice.map_or(slowest, |choice| choice.2);
            let whole = case.timings.iter().filter(|timing| !timing.cut_short);
            let best = whole.map(|timing| timing.seconds).fold(chosen, f64::min);
            regrets.push(chosen / best - 1.0);
            totals = [totals[0] + chosen, totals[1] + best];
        }
        require!(
            !errors.is_empty(),
            "the model predicts none of these timings: it has the variants {:?}, and they have {:?}",
            self.variants().collect::<Vec<_>>(),
            samples.variants
        );
        let cases = regrets.len() as f64;
        Ok(Regret {
            cases: regrets.len(),
            mean: regrets.iter().sum::<f64>() / cases,
            p95: quantile(&mut regrets, 0.95),
            max: quantile(&mut regrets, 1.0),
            share_best: regrets.iter().filter(|&&regret| regret == 0.0).count() as f64 / cases,
            total: totals[0] / totals[1] - 1.0,
            time_error: quantile(&mut errors, 0.5),
        })
    }
}

/// There is at least one value.
pub(crate) fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let position = share * (values.len() - 1) as f64;
    let (below, above) = (values[position as usize], values[position.ceil() as usize]);
    below + (above - below) * position.fract()
}
