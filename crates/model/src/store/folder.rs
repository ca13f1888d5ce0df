//! The files of a store. Each appears whole, so only writers take the folder's lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anabranch_base::draft;

use super::document::{Document, VERSION};
use super::networks::{NETWORK, SAMPLES};
use crate::identity::hash;

/// A process that was stopped while it saved must not hang the others.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
/// Several times what the bounds on models and entries allow.
const MOST_BYTES: u64 = 1 << 28;
const EXTENSION: &str = "json";
const SET_ASIDE: &str = "damaged";

/// Why cost models could not be read or kept.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum StoreError {
    #[error("there is no folder for cost models: set ANABRANCH_CACHE to one")]
    NoFolder,
    #[error("cannot {action} the cost models in {}: {source}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error("the cost models in {} are damaged: {why}", path.display())]
    Damaged { path: PathBuf, why: String },
    #[error(
        "the cost models in {} have version {version}, and this Anabranch reads version {VERSION}",
        path.display()
    )]
    Newer { path: PathBuf, version: u64 },
}

fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Io {
        action,
        path: path.to_owned(),
        source,
    }
}

pub(super) fn damaged(path: &Path, why: impl ToString) -> StoreError {
    let (path, why) = (path.to_owned(), why.to_string());
    StoreError::Damaged { path, why }
}

/// What a file is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The models of this name.
    Codelet(String),
    /// All transfers.
    Links,
}

impl Subject {
    /// A name is any text, so only its hash and some harmless characters reach the path.
    pub(super) fn file_name(&self) -> String {
        let Self::Codelet(name) = self else {
            return format!("links.{EXTENSION}");
        };
        let harmless = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let hint: String = name.chars().take(40).map(harmless).collect();
        format!("{hint}-{:016x}.{EXTENSION}", hash(name.as_bytes()))
    }
}

/// Where cost models are kept.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

/// A folder that no other process writes.
pub(super) struct Locked<'a> {
    folder: &'a Folder,
    lock: File,
}

impl Folder {
    /// `models` within `cache_folder`, or else within `ANABRANCH_CACHE`, or else within `anabranch`
    /// in the user's cache folder. Touches no file.
    pub fn new(cache_folder: Option<&Path>) -> Result<Self, StoreError> {
        let named = std::env::var_os("ANABRANCH_CACHE").filter(|name| !name.is_empty());
        let cache = (cache_folder.map(Path::to_owned))
            .or(named.map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("anabranch")));
        let path = cache.ok_or(StoreError::NoFolder)?.join("models");
        // The program may change its directory before it saves.
        Ok(Self(std::path::absolute(&path).unwrap_or(path)))
    }

    /// It need not exist.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The file about `subject`, if there is one.
    pub fn read(&self, subject: &Subject) -> Result<Option<Document>, StoreError> {
        read(&self.0.join(subject.file_name()))
    }

    /// Every file, or why it cannot be read.
    pub fn read_all(&self) -> Result<Vec<Result<Document, StoreError>>, StoreError> {
        let files = self.files(EXTENSION)?;
        Ok(files.iter().filter_map(|p| read(p).transpose()).collect())
    }

    /// Removes the files about `subject`, even damaged or newer ones. Returns their number.
    pub fn remove(&self, subject: &Subject) -> Result<usize, StoreError> {
        let own = self.0.join(subject.file_name());
        self.remove_if(|path| subject_in(path) == subject_in(&own))
    }

    /// Removes every file, and returns the number of those that had not been set aside.
    pub fn remove_all(&self) -> Result<usize, StoreError> {
        self.remove_if(|_| true)
    }

    /// A file that cannot be removed does not spare the others.
    fn remove_if(&self, chosen: impl Fn(&Path) -> bool) -> Result<usize, StoreError> {
        let mut paths = self.files(EXTENSION)?;
        paths.extend(self.files(NETWORK)?.into_iter().chain(self.files(SAMPLES)?));
        paths.retain(|path| chosen(path));
        let count = paths.len();
        paths.extend(self.files(SET_ASIDE)?.into_iter().filter(|p| chosen(p)));
        let _locked = (!paths.is_empty()).then(|| self.lock()).transpose()?;
        let mut outcome = Ok(count);
        for path in &paths {
            if let Err(error) = fs::remove_file(path)
                && error.kind() != ErrorKind::NotFound
            {
                outcome = outcome.and(Err(cannot("remove", path)(error)));
            }
        }
        outcome
    }

    /// Only those that a store could have named: others are not ours to read or remove.
    pub(super) fn files(&self, extension: &str) -> Result<Vec<PathBuf>, StoreError> {
        let list = || -> io::Result<Vec<_>> {
            fs::read_dir(&self.0)?
                .map(|file| Ok(file?.path()))
                .collect()
        };
        let mut paths = match list() {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(cannot("list", &self.0))?,
        };
        let is_hash = |text: &str| text.len() == 16 && u64::from_str_radix(text, 16).is_ok();
        let is_ours =
            |stem: &str| stem == "links" || stem.rsplit_once('-').is_some_and(|s| is_hash(s.1));
        paths.retain(|path| {
            path.extension().is_some_and(|own| own == extension)
                && subject_in(path).is_some_and(is_ours)
        });
        paths.sort();
        Ok(paths)
    }

    pub(super) fn lock(&self) -> Result<Locked<'_>, StoreError> {
        let lock = self.wait_for_lock().map_err(cannot("write", &self.0))?;
        Ok(Locked { folder: self, lock })
    }

    pub(super) fn create(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.0)
    }

    fn wait_for_lock(&self) -> io::Result<File> {
        self.create()?;
        let mut options = File::options();
        let options = options.read(true).append(true).create(true);
        let file = options.open(self.0.join("lock"))?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                // Some clusters' file systems have no locks. There, processes that save at the
                // same moment can lose each other's timings, but a file still appears whole.
                Ok(()) | Err(TryLockError::Error(_)) => return Ok(file),
                Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_PATIENCE => {
                    return Err(io::Error::other("another process keeps them locked"));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

impl Locked<'_> {
    /// Adds `news` to its file. A damaged file is reported, set aside and replaced.
    pub fn merge(
        &self,
        subject: &Subject,
        news: Document,
        report: impl FnOnce(&StoreError),
    ) -> Result<(), StoreError> {
        let path = self.folder.0.join(subject.file_name());
        let stored = match read(&path) {
            Err(damage @ StoreError::Damaged { .. }) => {
                report(&damage);
                let aside = path.with_extension(SET_ASIDE);
                fs::rename(&path, aside).map_err(cannot("replace", &path))?;
                None
            }
            stored => stored?,
        };
        let mut document = stored.unwrap_or_else(|| Document::new(subject));
        document.merge(news);
        let written = draft::write_entry(&path, |out| {
            serde_json::to_writer(&mut *out, &document)?;
            writeln!(out)
        });
        written.map_err(cannot("write", &path))
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Closing is not enough while a forked child shares the descriptor.
        let _ = self.lock.unlock();
    }
}

/// The part of a file's name that all files about one subject share.
fn subject_in(path: &Path) -> Option<&str> {
    let stem = path.file_stem()?;
    match path.extension().and_then(|own| own.to_str()) {
        Some(NETWORK | SAMPLES) => Path::new(stem).file_stem()?.to_str(),
        _ => stem.to_str(),
    }
}

fn read(path: &Path) -> Result<Option<Document>, StoreError> {
    let bytes = match fs::metadata(path) {
        // Opening a pipe would block, and a folder is not ours to set aside.
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a file")),
        Ok(metadata) if metadata.len() > MOST_BYTES => {
            return Err(damaged(path, "it is too large"));
        }
        metadata => metadata.and_then(|_| fs::read(path)),
    };
    match bytes {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Document::parse(&bytes.map_err(cannot("read", path))?, path).map(Some),
    }
}
