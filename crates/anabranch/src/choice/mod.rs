//! Puts a task's ways to run, their cost models and the runtime's devices together in a menu.

mod costs;
mod footprint;
mod guide;

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anabranch_engine::place::{Candidate, Fleet, Menu};
use anabranch_engine::policy::HOST;
use anabranch_engine::{Name, Runtime};
use anabranch_model::{Entry, Key, NetworkKey, Origin, Store, program_code};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

pub use footprint::Footprint;
pub(crate) use guide::{Guide, Predictor};

use crate::{Device, DeviceKind};

/// A program whose shapes never repeat must not fill the memory with menus.
const MOST_MENUS: usize = 4096;
/// A runtime that is never dropped saves what it has learned as flows end, but only this often.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);

/// A set of [`DeviceKind`]s.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Kinds(u8);

/// A set of the engine's memories.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Places(u64);

/// One variant that applies to a call, and where it may run.
pub(crate) struct Way {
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
pub(crate) struct Catalog {
    store: Store,
    menus: Mutex<FxHashMap<Box<[u64]>, Arc<Menu>>>,
    /// Locked after `menus`.
    tuned: Mutex<FxHashMap<NetworkKey, Option<Arc<Predictor>>>>,
    saved: Mutex<Instant>,
}

impl Kinds {
    pub(crate) const ALL: Self = Self(u8::MAX);
    pub(crate) const CPU: Self = Self::of(&[DeviceKind::Cpu]);

    pub(crate) const fn of(kinds: &[DeviceKind]) -> Self {
        match kinds {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
        }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub(crate) fn has(self, kind: DeviceKind) -> bool {
        self.0 >> kind as u8 & 1 == 1
    }

    /// The memories of these kinds. Asking for a device starts the runtime's devices.
    pub(crate) fn places(self, runtime: &Runtime) -> Places {
        let host = u64::from(self.has(DeviceKind::Cpu));
        if self.0 & !Self::CPU.0 == 0 {
            return Places(host);
        }
        let devices = fleet(runtime).devices().filter(|(_, d)| self.has(d.kind));
        Places(devices.fold(host, |set, (memory, _)| set | 1 << memory))
    }
}

impl std::fmt::Display for Kinds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let all = [DeviceKind::Cpu].iter().chain(DeviceKind::DEVICES);
        f.debug_list()
            .entries(all.filter(|&&k| self.has(k)))
            .finish()
    }
}

impl Places {
    pub(crate) const HOST: Self = Self(1 << HOST);
    pub(crate) const NONE: Self = Self(0);

    /// The memory in which `device` runs, if the runtime has it.
    pub(crate) fn of(device: Device, runtime: &Runtime) -> Self {
        if device.kind() == DeviceKind::Cpu {
            return Self::HOST;
        }
        let found = (fleet(runtime).devices()).find(|(_, info)| Device::of(info) == device);
        found.map_or(Self::NONE, |(memory, _)| Self(1 << memory))
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn devices(self) -> Self {
        Self(self.0 & !Self::HOST.0)
    }

    pub(crate) fn first(self) -> Self {
        Self(self.0 & self.0.wrapping_neg())
    }

    pub(crate) fn memories(self) -> impl Iterator<Item = usize> {
        let end = (u64::BITS - self.0.leading_zeros()) as usize;
        (0..end).filter(move |memory| self.0 >> memory & 1 == 1)
    }
}

/// Whether `ANABRANCH_DEVICES` lets the host run what a device could.
pub(crate) fn wants_host(runtime: &Runtime) -> bool {
    (runtime.device_kinds()).is_none_or(|kinds| kinds.contains(&DeviceKind::Cpu))
}

pub(crate) fn kind_of(memory: usize, runtime: &Runtime) -> DeviceKind {
    match memory {
        HOST => DeviceKind::Cpu,
        _ => fleet(runtime).info(memory).kind,
    }
}

pub(crate) fn fleet(runtime: &Runtime) -> &Fleet {
    runtime.fleet(|| {
        let attach = |device| costs::attach(device, &Catalog::of(runtime).store);
        let found = anabranch_devices::discover(runtime).devices;
        found.into_iter().map(attach).collect()
    })
}

impl Catalog {
    pub(crate) fn of(runtime: &Runtime) -> &Self {
        runtime.extension(|| Self {
            store: Store::open(runtime.cache_folder()),
            menus: Mutex::default(),
            tuned: Mutex::default(),
            saved: Mutex::new(Instant::now()),
        })
    }

    /// For calls like this one. Its variants are the positions in `ways`.
    pub(crate) fn menu(
        runtime: &Runtime,
        subject: Subject<'_>,
        ways: &[Way],
        footprint: &Footprint,
    ) -> Arc<Menu> {
        let mut key = SmallVec::<[u64; 32]>::new();
        key.extend([ways.len() as u64, FxBuildHasher.hash_one(subject.name)]);
        key.push((subject.guide).map_or(0, |guide| guide.identity() ^ subject.threads as u64));
        for way in ways {
            let name = FxBuildHasher.hash_one(way.name.as_str());
            key.extend([
                way.places.0,
                way.stated.len() as u64,
                name,
                way.code,
                way.shares_model.into(),
            ]);
            key.extend(way.stated.iter().map(|seconds| seconds.to_bits()));
        }
        key.extend(footprint.words());

        let catalog = Self::of(runtime);
        let mut menus = catalog.menus.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(menu) = menus.get(&key[..]) {
            return menu.clone();
        } else if menus.len() >= MOST_MENUS {
            menus.clear();
        }
        let menu = Arc::new(catalog.compose(runtime, subject, ways, footprint));
        menus.insert(key[..].into(), menu.clone());
        menu
    }

    #[cold]
    fn compose(
        &self,
        runtime: &Runtime,
        subject: Subject<'_>,
        ways: &[Way],
        footprint: &Footprint,
    ) -> Menu {
        let candidate = |variant: usize, memory, costs| Candidate {
            memory,
            variant,
            name: ways[variant].name.clone(),
            code: ways[variant].code,
            costs,
        };
        let mut candidates = Vec::new();
        for (variant, way) in ways.iter().enumerate() {
            for (memory, &seconds) in way.places.memories().zip(&way.stated) {
                candidates.push(candidate(variant, memory, Arc::new(costs::Stated(seconds))));
            }
        }
        let learned = || (0..ways.len()).filter(|&variant| ways[variant].stated.is_empty());
        let places = learned().fold(0, |set, variant| set | ways[variant].places.0);
        for memory in Places(places).memories() {
            let here = || learned().filter(|&variant| ways[variant].places.0 >> memory & 1 == 1);
            let rivals = here().map(|variant| &ways[variant]);
            let entries = self.entries(runtime, (subject, memory), rivals, footprint);
            for (variant, entry) in here().zip(entries) {
                candidates.push(candidate(variant, memory, Arc::new(costs::Learned(entry))));
            }
        }
        candidates.sort_by_key(|candidate| (candidate.variant, candidate.memory));
        Menu::new(candidates)
    }

    /// Of the ways that compete in one memory.
    fn entries<'w>(
        &self,
        runtime: &Runtime,
        (subject, memory): (Subject<'_>, usize),
        ways: impl Iterator<Item = &'w Way>,
        footprint: &Footprint,
    ) -> Vec<Arc<Entry>> {
        let info = (memory != HOST).then(|| fleet(runtime).info(memory));
        let (device, forecast) = match subject.guide {
            None => (costs::device_key(info), None),
            Some(guide) if memory == HOST => {
                let target = (subject.name, subject.threads);
                let forecast = guide.forecast(runtime, target, &footprint.values());
                (guide.key(target.0, target.1).device, forecast)
            }
            Some(guide) => {
                let key = guide.key_on(subject.name, costs::device_key(info));
                (
                    key.device.clone(),
                    guide.tuned_forecast(self, key, &footprint.values()),
                )
            }
        };
        let (network, origin) = (forecast.as_ref()).map_or((0, Origin::Tuned), |forecast| {
            (forecast.predictor.identity, forecast.predictor.origin)
        });
        let types = footprint.types();
        let variant = |way: &Way| {
            let code = if way.shares_model {
                program_code()
            } else {
                way.code
            };
            let model = self.store.model(Key {
                name: subject.name,
                // The sizes of one element type say nothing of another's.
                variant: &format!("{}{types}", way.name.as_str()),
                device: &device,
                code: code ^ network,
            });
            (
                model,
                forecast.as_ref().and_then(|f| f.of(way.name.as_str())),
            )
        };
        let text = footprint.with_features(subject.guide.map_or(&[], |guide| &guide.features));
        let variants: Vec<_> = ways.map(variant).collect();
        Entry::guided(&variants, (&text, footprint.size()), origin)
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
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
