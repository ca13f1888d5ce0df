//! Cost models: what a task or a transfer will take, learned from those that ran.
//!
//! A [`Store`] holds one [`Model`] for each codelet, variant, device and code. A model holds one
//! [`Entry`] for each footprint, and a regression across them for footprints never measured.
//! [`should_try`] says when a rival of the best choice is worth a measurement.
//! A [`Network`], trained on [`Samples`], predicts footprints from their features before any has run.
//!
//! ```
//! use anabranch_model::{Key, Store, should_try};
//!
//! let store = Store::in_memory();
//! let model = store.model(Key { name: "scale", variant: "rust", device: "cpu", code: 1 });
//! let entry = model.entry("f32[1000]", 4000.0);
//! while should_try(&entry, Some(1e-6)) {
//!     entry.trying();
//!     entry.record(3e-6);
//! }
//! assert_eq!(entry.predict().unwrap().seconds, 3e-6);
//! ```

mod atomic;
mod entry;
mod explore;
mod history;
mod identity;
mod model;
mod network;
mod prior;
mod recent;
mod regression;
mod store;
mod thin;
mod transfer;

pub use entry::{Entry, Prediction};
pub use explore::should_try;
pub use identity::{host_identity, program_code};
pub use model::Model;
pub use network::{Estimate, Language, ModelError, Network, NetworkKey, Regret, Samples, WORK};
pub use prior::Origin;
pub use regression::Curve;
pub use store::{
    Document, Folder, Key, Store, StoreError, StoredEntry, StoredLink, StoredModel, Subject,
};
pub use transfer::TransferModel;
