//! Gathering a codelet's timings, and training its network on them.

use anabranch_core::{Catalog, at_caller, invalid};
use anabranch_engine::Fault;
use anabranch_model::{ModelError, Network, Samples};

use super::Codelet;
use crate::{Access, ErrorKind, Result, Runtime};

/// Timings of one codelet's variants on one runtime's CPU, from [`Codelet::tuner`].
///
/// A case is given as `values`: the codelet's [features](Codelet::features) in order, and then its
/// [work](Codelet::work) if it has that. A case need not have a time for every variant.
#[derive(Debug)]
pub struct Tuner {
    runtime: Runtime,
    variants: Vec<String>,
    samples: Samples,
}

impl<A: Access, P> Codelet<A, P> {
    /// Starts with the timings that were [saved](Tuner::save) for this codelet, library version,
    /// processor and number of threads.
    ///
    /// # Errors
    /// If the codelet has no [features](Self::features), or two of one name.
    #[track_caller]
    pub fn tuner(&self, runtime: &Runtime) -> Result<Tuner> {
        let Some(empty) = self.core.samples(&runtime.0) else {
            return invalid(format!("{self:?} has no features to learn from"));
        };
        let empty = failing_as(ErrorKind::InvalidArgument, empty)?;
        let stored = Catalog::of(&runtime.0).store.samples(empty.key());
        Ok(Tuner {
            runtime: runtime.clone(),
            variants: self.variants().map(str::to_owned).collect(),
            samples: (stored.filter(|s| s.features() == empty.features())).unwrap_or(empty),
        })
    }
}

impl Tuner {
    /// Adds a measurement. Of several of one variant and case, the least counts.
    ///
    /// # Errors
    /// If the codelet has no such variant, the values do not fit it, or the time is not positive.
    #[track_caller]
    pub fn add(&mut self, values: &[f64], variant: &str, seconds: f64) -> Result {
        self.check(variant)?;
        let added = self.samples.add(values, variant, seconds);
        failing_as(ErrorKind::InvalidArgument, added)
    }

    /// As [`Self::add`], for a variant that was cut short or skipped, and would have taken longer.
    #[track_caller]
    pub fn add_at_least(&mut self, values: &[f64], variant: &str, seconds: f64) -> Result {
        self.check(variant)?;
        let added = self.samples.add_at_least(values, variant, seconds);
        failing_as(ErrorKind::InvalidArgument, added)
    }

    /// How many distinct cases it has.
    pub fn cases(&self) -> usize {
        self.samples.cases()
    }

    /// Forgets its timings. The store keeps its own until the next save.
    pub fn clear(&mut self) {
        self.samples.clear();
    }

    /// Replaces the store's timings with these, whole or not at all.
    #[track_caller]
    pub fn save(&self) -> Result {
        let saved = self.catalog().store.save_samples(&self.samples);
        failing_as(ErrorKind::System, saved)
    }

    /// Its timings as CSV, for `anabranch model train` and `eval`.
    pub fn table(&self) -> String {
        self.samples.table()
    }

    /// Fits a network, within seconds. The same timings and seed give the same bits.
    ///
    /// # Errors
    /// If there are fewer than 8 cases.
    #[track_caller]
    pub fn train(&self, seed: u64) -> Result<Network> {
        failing_as(ErrorKind::InvalidArgument, self.samples.train(seed))
    }

    /// Makes `network` the codelet's, on this runtime and on later ones with the same store.
    ///
    /// # Errors
    /// If it has another key. If the store cannot be written, it serves this runtime all the same.
    #[track_caller]
    pub fn install(&self, network: &Network) -> Result {
        let (own, given) = (self.samples.key(), network.key());
        if own != given {
            return invalid(format!("the network is for {given}, not for {own}"));
        }
        self.catalog().adopt(network);
        let saved = self.catalog().store.save_network(network);
        failing_as(ErrorKind::System, saved)
    }

    fn catalog(&self) -> &Catalog {
        Catalog::of(&self.runtime.0)
    }

    #[track_caller]
    fn check(&self, variant: &str) -> Result {
        match self.variants.iter().any(|name| name == variant) {
            true => Ok(()),
            false => invalid(format!(
                "there is no variant {variant:?} among {:?}",
                self.variants
            )),
        }
    }
}

#[track_caller]
fn failing_as<T>(kind: ErrorKind, result: Result<T, ModelError>) -> Result<T> {
    at_caller(result.map_err(|error| Fault::new(kind, error.to_string())))
}
