//! What a codelet tells its network, and what it can ask of it.

use std::borrow::Cow;
use std::sync::Arc;

use anabranch_core::Predictor;

use super::Codelet;
use crate::{Access, Runtime};

impl<A: Access, P> Codelet<A, P> {
    /// Names the numbers that a call's time depends on, such as lengths and strides. Give them as
    /// they are, without logarithms. Calls that differ in any are timed apart, and a network can
    /// learn from them which variant to run without trying the others: see [`Self::tuner`].
    pub fn features<const N: usize>(
        mut self,
        names: [&str; N],
        values: impl Fn(&A, &P) -> [f64; N] + Send + Sync + 'static,
    ) -> Self {
        self.core.set_features(names.map(str::to_owned).into());
        self.features = Some(Arc::new(move |a, p| values(a, p).into()));
        self
    }

    /// The library that has the variants, with its version. A network that was tuned for another is
    /// not used, so change it when their speeds change.
    pub fn library(mut self, version: impl Into<Cow<'static, str>>) -> Self {
        self.core.guide.library = version.into().into_owned();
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
        self.core.guide.default = Some(Arc::new(Predictor::compiled(features, variants, predict)));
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
        self.core.choose(&runtime.0, values, usable)
    }
}
