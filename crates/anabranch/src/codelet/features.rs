//! What a codelet tells its network, and what it can ask of it.

use std::borrow::Cow;
use std::sync::Arc;

use super::Codelet;
use crate::choice::Predictor;
use crate::{Access, Runtime};

impl<A: Access, P> Codelet<A, P> {
    /// Names the numbers that a call's time depends on, such as lengths and strides. Give them as
    /// they are, without logarithms. Calls that differ in any are timed apart, and a network can
    /// learn from them which variant to run without trying the others: see [`Self::tuner`].
    pub fn features<const N: usize>(
        self,
        names: [&str; N],
        values: impl Fn(&A, &P) -> [f64; N] + Send + Sync + 'static,
    ) -> Self {
        let names = names.map(str::to_owned).into();
        self.untyped_features(names, move |a, p| values(a, p).into())
    }

    /// As [`Self::features`]. `values` gives one for each name.
    pub(crate) fn untyped_features(
        mut self,
        names: Vec<String>,
        values: impl Fn(&A, &P) -> Vec<f64> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.guide).features = names;
        self.features = Some(Arc::new(values));
        self
    }

    /// The library that has the variants, with its version. A network that was tuned for another is
    /// not used, so change it when their speeds change.
    pub fn library(mut self, version: impl Into<Cow<'static, str>>) -> Self {
        Arc::make_mut(&mut self.guide).library = version.into().into_owned();
        self
    }

    /// A network that serves on any CPU until one is tuned there: the `features`, `variants` and
    /// `predict` of a model from `anabranch model export`. They are matched to the codelet's by name.
    ///
    /// A deterministic runtime goes by this network alone.
    pub fn default_network(
        mut self,
        features: &[&str],
        variants: &[&str],
        predict: impl Fn(&[f64], &mut [f64], &mut [f64]) -> bool + Send + Sync + 'static,
    ) -> Self {
        let predictor = Predictor::compiled(features, variants, predict);
        Arc::make_mut(&mut self.guide).default = Some(Arc::new(predictor));
        self
    }

    /// The `usable` variant that the network expects to be fastest on `runtime`'s CPU, before any
    /// timing corrects it. `values` are the features in order, and then any work. Nothing runs.
    ///
    /// `None` without a network, or if the values are far from what it was trained on.
    pub fn choose(
        &self,
        runtime: &Runtime,
        values: &[f64],
        usable: impl Fn(&str) -> bool,
    ) -> Option<&str> {
        if values.len() != self.guide.features.len() + usize::from(self.work.is_some()) {
            return None;
        }
        let target = (self.subject(), runtime.threads());
        let forecast = self.guide.forecast(&runtime.0, target, values)?;
        let must_repeat = runtime.0.is_deterministic();
        let allowed = (self.variants.iter()).filter(|v| !must_repeat || self.repeats_exactly(v));
        let names: Vec<_> = allowed
            .map(|v| v.name.as_str())
            .filter(|v| usable(v))
            .collect();
        Some(names[forecast.fastest(names.iter().copied())?])
    }
}
