//! Files that appear whole or not at all, with errors that name them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anabranch_base::draft::{self, Reach};

use crate::error::{Error, Fault};

/// Calls `write` to fill a draft, which then replaces `path`.
///
/// The writer is buffered. A symbolic link is followed, an existing file keeps its permissions, and
/// a new one gets the usual ones. A pipe or device is written directly, as it cannot be replaced.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("report.txt");
/// anabranch_formats::write_atomically(&path, |out| writeln!(out, "done"))?;
/// assert_eq!(std::fs::read_to_string(&path)?, "done\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If `write` or the file system fails. An existing file is then untouched, and no draft is left.
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let path = path.as_ref();
    draft::write(path, write).map_err(|error| cannot_write(path, &error))
}

/// Checks that [`write_atomically`] could write `path` now, and leaves nothing behind.
///
/// # Errors
///
/// If `path` is a folder or a read-only file, or its folder is missing or read-only.
pub fn check_writable(path: impl AsRef<Path>) -> Result<(), Error> {
    let path = path.as_ref();
    draft::check_writable(path).map_err(|error| cannot_write(path, &error))
}

/// A draft for output that is written out of order or by several processes. It is removed when
/// dropped, unless it has been committed.
#[derive(Debug)]
pub struct Draft {
    draft: draft::Draft,
    name: PathBuf,
}

impl Draft {
    /// Makes an empty one. Links and permissions are treated as by [`write_atomically`].
    ///
    /// # Errors
    ///
    /// As for [`check_writable`], or if `path` is a pipe or a device.
    pub fn beside(path: impl AsRef<Path>, reach: Reach) -> Result<Self, Error> {
        let name = path.as_ref().to_owned();
        let not_regular = || io::Error::other("it has to be a regular file");
        let draft = draft::Draft::of(&name, reach).and_then(|draft| draft.ok_or_else(not_regular));
        let draft = draft.map_err(|error| cannot_write(&name, &error))?;
        Ok(Self { draft, name })
    }

    /// Where to write.
    pub fn path(&self) -> &Path {
        self.draft.path()
    }

    /// Puts it at its path. Syncing what they wrote is left to its writers.
    ///
    /// # Errors
    ///
    /// If the file system fails.
    pub fn commit(self) -> Result<(), Error> {
        (self.draft.commit()).map_err(|error| cannot_write(&self.name, &error))
    }
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Fault::new(format!("cannot write: {error}")).in_file(path)
}
