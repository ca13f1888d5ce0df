//! Finding a codelet's network, and asking it about a call.

use std::hash::BuildHasher;
use std::sync::{Arc, PoisonError};

use anabranch_engine::{Runtime, device::DeviceInfo};
use anabranch_model::{Estimate, Network, NetworkKey, Origin, WORK, program_code};
use rustc_hash::FxBuildHasher;

use super::{Catalog, costs};

type Predict = dyn Fn(&[f64]) -> Option<Vec<Estimate>> + Send + Sync;

/// What a codelet with features says of its network.
#[derive(Clone, Default)]
pub struct Guide {
    pub(crate) features: Vec<String>,
    /// The one that has the variants. A network that was tuned for another is not used.
    pub library: String,
    /// It serves on any CPU until one is tuned there.
    pub default: Option<Arc<Predictor>>,
}

/// A network, from the store or compiled into the program.
pub struct Predictor {
    features: Vec<String>,
    variants: Vec<String>,
    predict: Box<Predict>,
    pub(super) origin: Origin,
    /// Timings correct only the network whose predictions they were compared with.
    pub(super) identity: u64,
}

/// What a network says of one call.
pub(crate) struct Forecast {
    pub(super) predictor: Arc<Predictor>,
    estimates: Vec<Estimate>,
}

impl Guide {
    /// The names of a call's values. Those without work have one fewer.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.features.iter().map(String::as_str).chain([WORK])
    }

    /// For a `device`, or else for the host, whose variants' times depend on how many threads can help.
    pub(crate) fn key(
        &self,
        operation: &str,
        device: Option<&DeviceInfo>,
        threads: usize,
    ) -> NetworkKey {
        let mut name = costs::device_key(device);
        if device.is_none() {
            let plural = if threads == 1 { "" } else { "s" };
            name += &format!(", {threads} thread{plural}");
        }
        NetworkKey {
            library: self.library.clone(),
            device: name,
            operation: operation.to_owned(),
        }
    }

    pub(super) fn identity(&self) -> u64 {
        let default = self.default.as_ref().map(|default| default.identity);
        FxBuildHasher.hash_one((&self.features, &self.library, default))
    }

    /// On the host, a deterministic runtime ignores the store, which another run may change. The
    /// default network knows nothing of a `device`.
    pub(crate) fn forecast(
        &self,
        runtime: &Runtime,
        operation: &str,
        device: Option<&DeviceInfo>,
        threads: usize,
        values: &[f64],
    ) -> Option<Forecast> {
        let (catalog, on_host) = (Catalog::of(runtime), device.is_none());
        let tuned = match on_host && runtime.is_deterministic() {
            true => None,
            false => catalog.tuned(self.key(operation, device, threads)),
        };
        let mut predictors = tuned.iter().chain(self.default.iter().filter(|_| on_host));
        let predictor = predictors.find(|p| catalog.accepts(p, self, operation, values.len()))?;
        predictor.forecast(self, values)
    }
}

impl Predictor {
    /// From the parts of an exported model.
    pub fn compiled(
        features: &[&str],
        variants: &[&str],
        predict: impl Fn(&[f64], &mut [f64], &mut [f64]) -> bool + Send + Sync + 'static,
    ) -> Self {
        let count = variants.len();
        let estimate = move |values: &[f64]| {
            let mut numbers = vec![0.0; 2 * count];
            let (seconds, spreads) = numbers.split_at_mut(count);
            predict(values, seconds, spreads).then_some(())?;
            let pairs = seconds.iter().zip(spreads);
            pairs
                .map(|(&seconds, spread)| Estimate::new(seconds, *spread))
                .collect()
        };
        Self {
            features: features.iter().map(|&name| name.to_owned()).collect(),
            variants: variants.iter().map(|&name| name.to_owned()).collect(),
            predict: Box::new(estimate),
            origin: Origin::Borrowed,
            identity: FxBuildHasher.hash_one((program_code(), features, variants)),
        }
    }

    fn tuned(network: Network) -> Self {
        Self {
            features: network.features().map(str::to_owned).collect(),
            variants: network.variants().map(str::to_owned).collect(),
            origin: Origin::Tuned,
            identity: network.fingerprint(),
            predict: Box::new(move |values| network.predict(values)),
        }
    }

    /// Where each of its features is among `count` values, or else the name of one that is not.
    fn positions<'p>(
        &'p self,
        guide: &'p Guide,
        count: usize,
    ) -> impl Iterator<Item = Result<usize, &'p str>> {
        (self.features.iter().enumerate()).map(move |(own, name)| {
            if own < count && guide.features.get(own) == Some(name) {
                return Ok(own);
            }
            let position = guide.names().take(count).position(|given| given == name);
            position.ok_or(name.as_str())
        })
    }

    fn forecast(self: &Arc<Self>, guide: &Guide, values: &[f64]) -> Option<Forecast> {
        let positions = self.positions(guide, values.len());
        let values: Option<Vec<_>> = positions.map(|p| Some(values[p.ok()?])).collect();
        Some(Forecast {
            estimates: (self.predict)(&values?)?,
            predictor: self.clone(),
        })
    }
}

impl Forecast {
    pub(super) fn of(&self, variant: &str) -> Option<Estimate> {
        let position = self.predictor.variants.iter().position(|v| v == variant)?;
        Some(self.estimates[position])
    }

    /// The position of the fastest of those that it can judge. Of equals, the first.
    pub(crate) fn fastest<'v>(&self, variants: impl Iterator<Item = &'v str>) -> Option<usize> {
        let estimates = (variants.enumerate()).filter_map(|(index, v)| Some((index, self.of(v)?)));
        let near = estimates.filter(|(_, estimate)| !estimate.is_far());
        Some(near.min_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?.0)
    }
}

impl Catalog {
    /// The store is asked once for each key.
    fn tuned(&self, key: NetworkKey) -> Option<Arc<Predictor>> {
        let mut tuned = self.tuned.lock().unwrap_or_else(PoisonError::into_inner);
        let read = |key: &_| Some(Arc::new(Predictor::tuned(self.store.network(key)?)));
        tuned.entry(key).or_insert_with_key(read).clone()
    }

    /// Whether the codelet supplies the network's features. If not, that is worth a warning.
    fn accepts(&self, predictor: &Predictor, guide: &Guide, name: &str, count: usize) -> bool {
        let missing = predictor.positions(guide, count).find_map(Result::err);
        // A call may have no work, such as one on empty arrays.
        if let Some(feature) = missing.filter(|&feature| feature != WORK) {
            self.store.warn_once(format_args!(
                "a network for {name:?} is not used, since the codelet has no feature {feature:?}"
            ));
        }
        missing.is_none()
    }

    /// Later calls go by `network`, in place of any other with its key.
    pub fn adopt(&self, network: &Network) {
        let predictor = Some(Arc::new(Predictor::tuned(network.clone())));
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let mut tuned = self.tuned.lock().unwrap_or_else(PoisonError::into_inner);
        tuned.insert(network.key().clone(), predictor);
        known.clear();
    }
}
