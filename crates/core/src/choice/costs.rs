//! The cost models, as the engine asks for them.

use std::sync::Arc;

use anabranch_engine::device::{Device, DeviceInfo};
use anabranch_engine::place::Costs;
use anabranch_engine::{Attachment, LinkCosts};
use anabranch_model::{Entry, Store, TransferModel, host_identity, should_try};

pub(super) struct Learned(pub(super) Arc<Entry>);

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

pub(super) fn attach(device: Arc<dyn Device>, store: &Store) -> Attachment {
    let (here, there) = (device_key(None), device_key(Some(device.info())));
    Attachment {
        device,
        upload: Arc::new(LearnedLink(store.link(&here, &there))),
        download: Arc::new(LearnedLink(store.link(&there, &here))),
    }
}

impl Costs for Learned {
    fn predict(&self) -> Option<f64> {
        self.0.predict().map(|prediction| prediction.seconds)
    }

    fn should_try(&self, best: Option<f64>) -> bool {
        should_try(&self.0, best)
    }

    fn trying(&self) {
        self.0.trying();
    }

    fn passed_over(&self, best: f64) {
        self.0.passed_over(best);
    }

    fn record(&self, seconds: f64) {
        self.0.record(seconds);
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
