//! The cost models, as the engine asks for them.

use std::sync::{Arc, Mutex, PoisonError};

use anabranch_engine::device::{Device, DeviceInfo};
use anabranch_engine::place::Costs;
use anabranch_engine::{Attachment, LinkCosts};
use anabranch_model::{Entry, Store, TransferModel, host_identity, should_try};
use rustc_hash::FxHashSet;

pub(super) struct Learned {
    pub(super) entry: Arc<Entry>,
    /// For an entry of the CPU's, whose kernel may yet fall back to the interpreter.
    pub(super) on_cpu: Option<OnCpu>,
}

pub(super) struct OnCpu {
    pub(super) code: u64,
    pub(super) interpreted: Arc<Interpreted>,
}

/// The codes of the kernels that the interpreter runs in the CPU's place.
#[derive(Default)]
pub(super) struct Interpreted(Mutex<FxHashSet<u64>>);

impl Interpreted {
    /// Says whether it is new.
    pub(super) fn add(&self, code: u64) -> bool {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).insert(code)
    }

    pub(super) fn has(&self, code: u64) -> bool {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).contains(&code)
    }
}

/// Seconds that the program vouches for.
pub(super) struct Stated(pub(super) f64);

struct LearnedLink(Arc<TransferModel>);

/// What the store calls a device, or else the host.
pub(super) fn device_key(device: Option<&DeviceInfo>) -> String {
    match device {
        None => format!("cpu {}", host_identity()),
        Some(info) => format!("{info} {}, driver {}", info.name, info.driver),
    }
}

pub(super) fn attach(device: Arc<dyn Device>, is_own: bool, store: &Store) -> Attachment {
    let (here, there) = (device_key(None), device_key(Some(device.info())));
    Attachment {
        device,
        is_own,
        upload: Arc::new(LearnedLink(store.link(&here, &there))),
        download: Arc::new(LearnedLink(store.link(&there, &here))),
    }
}

impl Costs for Learned {
    fn predict(&self) -> Option<f64> {
        self.entry.predict().map(|prediction| prediction.seconds)
    }

    fn should_try(&self, best: Option<f64>) -> bool {
        should_try(&self.entry, best)
    }

    fn trying(&self) {
        self.entry.trying();
    }

    fn passed_over(&self, best: f64) {
        self.entry.passed_over(best);
    }

    fn record(&self, seconds: f64) {
        let has_fallen_back = (self.on_cpu.as_ref()).is_some_and(|on| on.interpreted.has(on.code));
        (self.entry).record(if has_fallen_back { f64::NAN } else { seconds });
    }
}

impl Costs for Stated {
    fn predict(&self) -> Option<f64> {
        Some(self.0)
    }
}

impl LinkCosts for LearnedLink {
    fn predict(&self, bytes: usize) -> Option<f64> {
        self.0.predict(bytes)
    }

    fn record(&self, bytes: usize, seconds: f64) {
        self.0.record(bytes, seconds);
    }
}
