//! Puts a task's variants, their cost models and the runtime's devices together, as its candidates.

mod costs;
mod footprint;
mod guide;
mod places;

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anabranch_engine::place::{Candidate, Candidates};
use anabranch_engine::policy::HOST;
use anabranch_engine::{Name, Runtime};
use anabranch_model::{Entry, Key, NetworkKey, Origin, Store, program_code};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

pub use footprint::{Footprint, short_type_name};
pub use guide::{Guide, Predictor};
pub use places::{Kinds, memory_of};
pub(crate) use places::{Places, device_set, kind_of, wants_host};

/// A program whose shapes never repeat must not fill the memory with their candidates.
const MOST_KEPT: usize = 4096;
/// A runtime that is never dropped saves what it has learned as flows end, but only this often.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);

/// One variant that applies to a call, and where it may run.
pub(crate) struct Eligible {
    pub(crate) name: Name,
    /// Identifies its code. Timings of other code do not count, unless it `shares_model`.
    pub(crate) code: u64,
    pub(crate) shares_model: bool,
    pub(crate) places: Places,
    /// The seconds in each of `places`, if the program gives them.
    pub(crate) stated: SmallVec<[f64; 2]>,
}

/// Whose models a task goes by.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) name: &'a str,
    /// For a codelet with features.
    pub(crate) guide: Option<&'a Guide>,
    /// How many may share the task on the host.
    pub(crate) threads: usize,
}

/// What a runtime keeps of its tasks' costs.
pub struct Catalog {
    /// The cost models and networks on disk.
    pub store: Store,
    interpreted: Arc<costs::Interpreted>,
    /// The times of `interpreted`, which say nothing of a process that has a compiler.
    unsaved: Store,
    known: Mutex<FxHashMap<Box<[u64]>, Arc<Candidates>>>,
    /// Locked after `known`.
    tuned: Mutex<FxHashMap<NetworkKey, Option<Arc<Predictor>>>>,
    saved: Mutex<Instant>,
}

impl Catalog {
    /// It is opened at its first use.
    pub fn of(runtime: &Runtime) -> &Self {
        runtime.extension(|| Self {
            store: Store::open(runtime.cache_folder()),
            interpreted: Arc::default(),
            unsaved: Store::in_memory(),
            known: Mutex::default(),
            tuned: Mutex::default(),
            saved: Mutex::new(Instant::now()),
        })
    }

    /// Keeps the times of the kernel with this `code` out of the CPU's models.
    #[cold]
    pub(crate) fn note_interpreted(&self, code: u64) {
        if self.interpreted.add(code) {
            (self.known.lock().unwrap_or_else(PoisonError::into_inner)).clear();
        }
    }

    /// For calls like this one. Its variants are the positions in `variants`.
    pub(crate) fn candidates(
        runtime: &Runtime,
        subject: Subject<'_>,
        variants: &[Eligible],
        footprint: &Footprint,
    ) -> Arc<Candidates> {
        let mut key = SmallVec::<[u64; 32]>::new();
        key.push(variants.len() as u64);
        key.push(FxBuildHasher.hash_one(subject.name));
        key.push((subject.guide).map_or(0, |guide| guide.identity() ^ subject.threads as u64));
        for each in variants {
            let name = FxBuildHasher.hash_one(each.name.as_str());
            key.extend_from_slice(&[
                each.places.0,
                each.stated.len() as u64,
                name,
                each.code,
                each.shares_model.into(),
            ]);
            key.extend(each.stated.iter().map(|seconds| seconds.to_bits()));
        }
        footprint.add_to_key(&mut key);

        let catalog = Self::of(runtime);
        let mut known = catalog.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(candidates) = known.get(&key[..]) {
            return candidates.clone();
        } else if known.len() >= MOST_KEPT {
            known.clear();
        }
        let candidates = Arc::new(catalog.compose(runtime, subject, variants, footprint));
        known.insert(key[..].into(), candidates.clone());
        candidates
    }

    #[cold]
    fn compose(
        &self,
        runtime: &Runtime,
        subject: Subject<'_>,
        variants: &[Eligible],
        footprint: &Footprint,
    ) -> Candidates {
        let candidate = |variant: usize, memory, costs| Candidate {
            memory,
            variant,
            name: variants[variant].name.clone(),
            code: variants[variant].code,
            costs,
        };
        let mut candidates = Vec::new();
        for (variant, each) in variants.iter().enumerate() {
            for (memory, &seconds) in each.places.memories().zip(&each.stated) {
                candidates.push(candidate(variant, memory, Arc::new(costs::Stated(seconds))));
            }
        }
        let learned = || (0..variants.len()).filter(|&variant| variants[variant].stated.is_empty());
        let places = learned().fold(0, |set, variant| set | variants[variant].places.0);
        for memory in Places(places).memories() {
            let here =
                || learned().filter(|&variant| variants[variant].places.0 >> memory & 1 == 1);
            let rivals = here().map(|variant| &variants[variant]);
            let entries = self.entries(runtime, subject, memory, rivals, footprint);
            for (variant, learned) in here().zip(entries) {
                candidates.push(candidate(variant, memory, Arc::new(learned)));
            }
        }
        candidates.sort_by_key(|candidate| (candidate.variant, candidate.memory));
        Candidates::new(candidates)
    }

    /// Of the variants that compete in one memory.
    fn entries<'w>(
        &self,
        runtime: &Runtime,
        subject: Subject<'_>,
        memory: usize,
        variants: impl Iterator<Item = &'w Eligible>,
        footprint: &Footprint,
    ) -> Vec<costs::Learned> {
        let info = (memory != HOST).then(|| device_set(runtime).info(memory));
        let (name, threads) = (subject.name, subject.threads);
        let device = match subject.guide {
            None => costs::device_key(info),
            Some(guide) => guide.key(name, info, threads).device,
        };
        let forecast = (subject.guide)
            .and_then(|guide| guide.forecast(runtime, name, info, threads, &footprint.values()));
        let (network, origin) = (forecast.as_ref()).map_or((0, Origin::Tuned), |forecast| {
            (forecast.predictor.identity, forecast.predictor.origin)
        });
        let types = footprint.types();
        let variant = |each: &Eligible| {
            let code = if each.shares_model {
                program_code()
            } else {
                each.code
            };
            let is_interpreted = memory == HOST && self.interpreted.has(each.code);
            let store = if is_interpreted {
                &self.unsaved
            } else {
                &self.store
            };
            let model = store.model(Key {
                name,
                // The sizes of one element type say nothing of another's.
                variant: &format!("{}{types}", each.name.as_str()),
                device: &device,
                code: code ^ network,
            });
            let estimate = forecast.as_ref().and_then(|f| f.of(each.name.as_str()));
            let on_cpu = (memory == HOST && !is_interpreted).then(|| costs::OnCpu {
                code: each.code,
                interpreted: self.interpreted.clone(),
            });
            ((model, estimate.filter(|_| !is_interpreted)), on_cpu)
        };
        let text = footprint.with_features(subject.guide.map_or(&[], |guide| &guide.features));
        let (variants, on_cpu): (Vec<_>, Vec<_>) = variants.map(variant).unzip();
        let entries = Entry::guided(&variants, &text, footprint.size(), origin);
        let learned = |(entry, on_cpu)| costs::Learned { entry, on_cpu };
        entries.into_iter().zip(on_cpu).map(learned).collect()
    }

    pub(crate) fn save_if_due(&self) {
        if let Ok(mut saved) = self.saved.try_lock()
            && saved.elapsed() >= SAVE_INTERVAL
        {
            self.store.save();
            *saved = Instant::now();
        }
    }
}
