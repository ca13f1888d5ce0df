//! The models of a process, and their way to and from disk.

mod document;
mod folder;
mod merge;
mod networks;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

pub use document::{Document, StoredEntry, StoredLink, StoredModel};
pub use folder::{Folder, StoreError, Subject};

use crate::atomic::lock;
use crate::model::Model;
use crate::transfer::TransferModel;

/// Names a [`Model`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    /// The codelet's name, or that of a model which codelets share. Any text.
    pub name: &'a str,
    /// Which of its implementations.
    pub variant: &'a str,
    /// What it runs on, such as `cuda:0 NVIDIA H100, driver 550`.
    pub device: &'a str,
    /// A hash of the code. Timings of other code do not count.
    pub code: u64,
}

/// All cost models. It never fails: trouble with its files gives one warning on standard error.
#[derive(Debug)]
pub struct Store {
    /// `None` keeps nothing.
    folder: Option<Result<Folder, StoreError>>,
    files: Mutex<HashMap<Subject, InUse>>,
    warning: OnceLock<String>,
}

/// One file as it was read, and the models made from it.
#[derive(Debug)]
struct InUse {
    stored: Document,
    /// By variant, device and code.
    models: Vec<((String, String, u64), Arc<Model>)>,
    /// By source and destination.
    links: Vec<((String, String), Arc<TransferModel>)>,
}

impl Store {
    /// Keeps its files where [`Folder::new`] says. Each is read when it is first needed.
    pub fn open(cache_folder: Option<&Path>) -> Self {
        Self::with(Some(Folder::new(cache_folder)))
    }

    /// Starts empty and keeps nothing.
    pub fn in_memory() -> Self {
        Self::with(None)
    }

    fn with(folder: Option<Result<Folder, StoreError>>) -> Self {
        Self {
            folder,
            files: Mutex::default(),
            warning: OnceLock::new(),
        }
    }

    /// The model for `key`, with what earlier processes learned.
    pub fn model(&self, key: Key<'_>) -> Arc<Model> {
        self.with_file(Subject::Codelet(key.name.to_owned()), |file| {
            let id = (key.variant.to_owned(), key.device.to_owned(), key.code);
            get_or_add(&mut file.models, id, || {
                let wanted = (key.variant, key.device, key.code);
                let stored = file.stored.models.iter().find(|m| m.id() == wanted);
                stored.map_or_else(Model::default, |m| Model::restore(&m.entries, m.credit))
            })
        })
    }

    /// The model of transfers from the memory named `from` to that named `to`.
    pub fn link(&self, from: &str, to: &str) -> Arc<TransferModel> {
        self.with_file(Subject::Links, |file| {
            get_or_add(&mut file.links, (from.to_owned(), to.to_owned()), || {
                let stored = file.stored.links.iter().find(|l| l.id() == (from, to));
                TransferModel::new(Model::restore(stored.map_or(&[], |l| &l.entries), 0.0))
            })
        })
    }

    /// Adds what this process has learned since it last saved to the files. Without news it
    /// touches no file. Dropping the store saves too.
    pub fn save(&self) {
        let Some(Ok(folder)) = &self.folder else {
            return;
        };
        let news: Vec<_> = (lock(&self.files).iter())
            .filter_map(|(subject, file)| Some((subject.clone(), file.take_news(subject)?)))
            .collect();
        if news.is_empty() {
            return;
        }
        let folder = match folder.lock() {
            Ok(folder) => folder,
            Err(error) => return self.warn(&error),
        };
        for (subject, news) in news {
            if let Err(error) = folder.merge(&subject, news, |damage| self.warn(damage)) {
                self.warn(&error);
            }
        }
    }

    /// The warning that was printed, if any.
    pub fn warning(&self) -> Option<&str> {
        self.warning.get().map(String::as_str)
    }

    fn warn(&self, error: &StoreError) {
        let consequence = match error {
            StoreError::Damaged { .. } => "these costs are learned anew",
            StoreError::Newer { .. } => {
                "costs are learned for this run only, until `anabranch model reset`"
            }
            _ => "costs are learned for this run only",
        };
        self.warn_once(format_args!("{error}; {consequence}"));
    }

    /// Prints `warning`, unless the store has printed one already.
    pub fn warn_once(&self, warning: impl std::fmt::Display) {
        use std::io::Write;
        self.warning.get_or_init(|| {
            let warning = warning.to_string();
            // `eprintln!` would panic on a closed pipe.
            let _ = std::io::stderr().write_all(format!("warning: {warning}\n").as_bytes());
            warning
        });
    }

    fn with_file<T>(&self, subject: Subject, use_it: impl FnOnce(&mut InUse) -> T) -> T {
        let mut files = lock(&self.files);
        use_it(files.entry(subject).or_insert_with_key(|subject| InUse {
            stored: self.read(subject).unwrap_or_else(|| Document::new(subject)),
            models: Vec::new(),
            links: Vec::new(),
        }))
    }

    fn read(&self, subject: &Subject) -> Option<Document> {
        let folder = self.folder.as_ref()?.as_ref();
        let read = folder.inspect_err(|e| self.warn(e)).ok()?.read(subject);
        read.inspect_err(|error| self.warn(error)).ok()?
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.save();
    }
}

impl InUse {
    fn take_news(&self, subject: &Subject) -> Option<Document> {
        let models = self.models.iter().filter_map(|(id, model)| {
            Some(StoredModel {
                entries: model.take_news()?,
                variant: id.0.clone(),
                device: id.1.clone(),
                code: id.2,
                credit: model.credit.get(),
            })
        });
        let links = self.links.iter().filter_map(|(id, link)| {
            Some(StoredLink {
                entries: link.model.take_news()?,
                from: id.0.clone(),
                to: id.1.clone(),
            })
        });
        let (models, links): (Vec<_>, Vec<_>) = (models.collect(), links.collect());
        (!models.is_empty() || !links.is_empty()).then(|| Document {
            models,
            links,
            ..Document::new(subject)
        })
    }
}

fn get_or_add<K: PartialEq, V>(
    known: &mut Vec<(K, Arc<V>)>,
    key: K,
    make: impl FnOnce() -> V,
) -> Arc<V> {
    let index = known.iter().position(|(other, _)| *other == key);
    let index = index.unwrap_or_else(|| {
        known.push((key, Arc::new(make())));
        known.len() - 1
    });
    known[index].1.clone()
}
