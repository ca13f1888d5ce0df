//! Writes a file so that it appears whole or not at all.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, ErrorKind, Fault};

pub(super) fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let Some((draft, target)) = draft_of(path)? else {
        return write(&File::create(path)?);
    };
    write(draft.as_file())?;
    draft.persist(target).map(drop).map_err(|e| e.error)
}

/// Fails if [`replace`] could not start. It changes nothing.
pub(super) fn check_writable(path: &Path) -> io::Result<()> {
    draft_of(path).map(drop)
}

/// A new file, and the path that it is to replace. A pipe or a device must not be, and gets none.
fn draft_of(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    match path.metadata() {
        Ok(existing) if existing.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(existing) if !existing.is_file() => return Ok(None),
        _ => {}
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().ok_or(io::ErrorKind::NotFound)?;
    // Created like any other file: `tempfile`'s own way would make it private.
    let draft = tempfile::Builder::new().make_in(folder, |p| File::create_new(p))?;
    Ok(Some((draft, target)))
}

pub(super) fn unwritable(what: &str, path: &Path, error: io::Error) -> Error {
    let message = format!("cannot write {what} {path:?}: {}", error.kind());
    Error::from(Fault::new(ErrorKind::System, message).caused_by(error))
}
