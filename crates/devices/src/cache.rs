//! Compiled kernels on disk, shared between the processes of one user.
//!
//! An entry is code that will be run, so the folder is used only if nobody else can change it. An
//! entry appears whole, and starts with a checksum of its key and contents: a damaged
//! one reads as missing and is replaced. A cache that cannot be used only costs time.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anabranch_base::draft;
use sha2::{Digest, Sha256};

use crate::{private::is_private, search};

/// Changes when entries of an older version must not be read.
const FORMAT: &str = "anabranch kernel cache 1";

/// Names an entry by everything that affects its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key([u8; 32]);

impl Key {
    /// From the source, the flags, the compiler's identity, the target and so on.
    pub fn new(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hash = Sha256::new_with_prefix(FORMAT);
        for part in parts {
            let part = part.as_ref();
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Self(hash.finalize().into())
    }

    /// Its first 64 bits.
    pub(crate) fn short(&self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|byte| self.0[byte]))
    }

    fn file_name(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn checksum(&self, contents: &[u8]) -> [u8; 32] {
        Self::new([&self.0, contents]).0
    }
}

/// A folder of entries.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: Result<PathBuf, String>,
}

impl Cache {
    /// `folder`, or else `ANABRANCH_CACHE`, or else `anabranch` in the user's cache folder.
    pub fn root(folder: Option<&Path>) -> Option<PathBuf> {
        folder
            .map(Path::to_owned)
            .or_else(|| search::variable("ANABRANCH_CACHE"))
            .or_else(|| Some(dirs::cache_dir()?.join("anabranch")))
    }

    /// Opens `kernels` within the [root](Self::root). Creates what is missing.
    pub fn new(folder: Option<&Path>) -> Self {
        let folder = match Self::root(folder) {
            Some(folder) => open(&folder.join("kernels")).map_err(|error| {
                let folder = folder.display();
                format!("compiled kernels are not kept in {folder}: {error}")
            }),
            None => Err("compiled kernels are not kept: set ANABRANCH_CACHE to a folder".into()),
        };
        Self { folder }
    }

    /// Where the entries are, or else a warning that says why none are kept.
    pub fn folder(&self) -> Result<&Path, &str> {
        self.folder.as_deref().map_err(String::as_str)
    }

    /// What was [`put`](Self::put) under `key`, if it is intact.
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.folder().ok()?.join(key.file_name());
        // Opening a pipe would block.
        let metadata = fs::symlink_metadata(&path).ok()?;
        if !metadata.is_file() || !is_private(&metadata) {
            return None;
        }
        let entry = fs::read(path).ok()?;
        let (checksum, contents) = entry.split_first_chunk()?;
        (*checksum == key.checksum(contents)).then(|| contents.to_vec())
    }

    /// What is under `key`, or else what `make` gives, which is then kept.
    pub(crate) fn get_or_put<E>(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        (self.get(key)).map_or_else(|| make().inspect(|contents| self.put(key, contents)), Ok)
    }

    /// Keeps what a compiler has made under `key`, if the folder can be written.
    pub fn put(&self, key: &Key, contents: &[u8]) {
        anabranch_base::Counter::Compiles.add(1);
        if let Ok(folder) = self.folder() {
            // The next process compiles again, which is all that a failure costs.
            let _ = draft::write_entry(&folder.join(key.file_name()), |out| {
                out.write_all(&key.checksum(contents))?;
                out.write_all(contents)
            });
        }
    }
}

fn open(folder: &Path) -> io::Result<PathBuf> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let folder = folder.canonicalize()?;
    if !is_private(&fs::metadata(&folder)?) {
        return Err(io::Error::other(
            "another user owns or can write its folder `kernels`",
        ));
    }
    Ok(folder)
}
