//! The store's tuned networks, and the samples that they were trained on.

use std::path::PathBuf;

use super::{Folder, Store, StoreError, Subject};
use crate::identity::hash;
use crate::network::{ModelError, Network, NetworkKey, Samples};

pub(super) const NETWORK: &str = "network";
pub(super) const SAMPLES: &str = "samples";

impl Folder {
    /// Every tuned network, or why its file cannot be read.
    pub fn networks(&self) -> Result<Vec<Result<Network, ModelError>>, StoreError> {
        let read = |path| Ok(Network::read_all(path)?.swap_remove(0));
        Ok(self.files(NETWORK)?.into_iter().map(read).collect())
    }

    /// It starts as the name of the operation's other file does, so that a reset finds it.
    fn tuned_file(&self, key: &NetworkKey, extension: &str) -> PathBuf {
        let name = Subject::Codelet(key.operation.clone()).file_name();
        let rest = hash(format!("{}\n{}", key.library, key.device).as_bytes());
        (self.path().join(name)).with_extension(format!("{rest:016x}.{extension}"))
    }
}

impl Store {
    /// The tuned network for `key`, if there is one that can be read.
    pub fn network(&self, key: &NetworkKey) -> Option<Network> {
        let path = self.existing(key, NETWORK)?;
        let found = Network::read_all(&path).and_then(|networks| {
            let own = networks.into_iter().find(|network| network.key() == key);
            own.ok_or_else(|| ModelError::in_file(&path, "the key inside is not that of the file"))
        });
        let warn = |error| self.warn_once(format_args!("{error}; the network is not used"));
        found.map_err(warn).ok()
    }

    /// The stored samples for `key`, if there are any that can be read.
    pub fn samples(&self, key: &NetworkKey) -> Option<Samples> {
        let found = Samples::read(&self.existing(key, SAMPLES)?);
        let warn = |error| self.warn_once(format_args!("{error}; tuning starts afresh"));
        (found.map_err(warn).ok()).filter(|samples| samples.key() == key)
    }

    /// Replaces the tuned network of its key.
    pub fn save_network(&self, network: &Network) -> Result<(), ModelError> {
        network.save(self.writable(network.key(), NETWORK)?)
    }

    /// Replaces the stored samples of their key.
    pub fn save_samples(&self, samples: &Samples) -> Result<(), ModelError> {
        samples.save(&self.writable(samples.key(), SAMPLES)?)
    }

    /// Not a pipe, which would block.
    fn existing(&self, key: &NetworkKey, extension: &str) -> Option<PathBuf> {
        let folder = self.folder.as_ref()?.as_ref().ok()?;
        Some(folder.tuned_file(key, extension)).filter(|path| path.is_file())
    }

    fn writable(&self, key: &NetworkKey, extension: &str) -> Result<PathBuf, ModelError> {
        let Some(Ok(folder)) = &self.folder else {
            return Err(ModelError::new(StoreError::NoFolder));
        };
        let cannot =
            |error| ModelError::in_file(folder.path(), format_args!("cannot write: {error}"));
        folder.create().map_err(cannot)?;
        Ok(folder.tuned_file(key, extension))
    }
}
