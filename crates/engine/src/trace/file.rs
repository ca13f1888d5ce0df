//! Writes a file so that it appears whole or not at all.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Fault};

pub(super) fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    match Destination::open(path)? {
        Destination::Stream => write(&File::create(path)?),
        Destination::Replacing(draft, target) => {
            write(draft.as_file())?;
            draft.persist(target).map(drop).map_err(|e| e.error)
        }
    }
}

/// Fails if [`replace`] could not start. It changes nothing.
pub(super) fn check_writable(path: &Path) -> io::Result<()> {
    Destination::open(path).map(drop)
}

enum Destination {
    /// A pipe or a device, which must not be replaced.
    Stream,
    Replacing(tempfile::NamedTempFile, PathBuf),
}

impl Destination {
    fn open(path: &Path) -> io::Result<Self> {
        match path.metadata() {
            Ok(existing) if existing.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(existing) if !existing.is_file() => return Ok(Self::Stream),
            _ => {}
        }
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().ok_or(io::ErrorKind::NotFound)?;
        // Created like any other file: `tempfile`'s own way would make it private.
        let draft = tempfile::Builder::new().make_in(folder, |p| File::create_new(p))?;
        Ok(Self::Replacing(draft, target))
    }
}

pub(super) fn unwritable(what: &str, path: &Path, error: io::Error) -> Error {
    let message = format!("cannot write {what} {path:?}: {}", error.kind());
    Fault::new(ErrorKind::System, message)
        .caused_by(error)
        .into()
}
