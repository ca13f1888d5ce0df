//! Files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Fault};

/// Calls `write` to fill a temporary file beside `path`, then renames that over `path`.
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
/// If `write` or the file system fails. An existing file is then untouched, and the temporary file
/// is removed.
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let path = path.as_ref();
    let written = Draft::prepare(path).and_then(|draft| {
        let Some(Draft { file, target, .. }) = draft else {
            return fill(&File::options().write(true).open(path)?, write);
        };
        fill(file.as_file(), write)?;
        // Otherwise a crash could leave the new name with none of the data.
        file.as_file().sync_all()?;
        file.persist(target)?;
        Ok(())
    });
    written.map_err(|error| cannot_write(path, &error))
}

/// Checks that [`write_atomically`] could write `path` now, and leaves nothing behind.
///
/// # Errors
///
/// If `path` is a folder or a read-only file, or its folder is missing or read-only.
pub fn check_writable(path: impl AsRef<Path>) -> Result<(), Error> {
    let path = path.as_ref();
    Draft::prepare(path)
        .map(drop)
        .map_err(|error| cannot_write(path, &error))
}

/// A hidden file beside a path, for output that is written out of order or by several processes.
/// It is removed when dropped, unless it has been committed.
#[derive(Debug)]
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
    name: PathBuf,
}

impl Draft {
    /// Makes an empty one. Links and permissions are treated as by [`write_atomically`].
    ///
    /// # Errors
    ///
    /// As for [`check_writable`], or if `path` is a pipe or a device.
    pub fn beside(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref();
        let not_regular = || io::Error::other("it has to be a regular file");
        let prepared = Self::prepare(name).and_then(|draft| draft.ok_or_else(not_regular));
        prepared.map_err(|error| cannot_write(name, &error))
    }

    /// Where to write.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Renames it over the path. Syncing what they wrote is left to its writers.
    ///
    /// # Errors
    ///
    /// If the file system fails.
    pub fn commit(self) -> Result<(), Error> {
        let renamed = self.file.persist(self.target).map(drop);
        renamed.map_err(|failure| cannot_write(&self.name, &failure.error))
    }

    /// None for a pipe or a device.
    fn prepare(path: &Path) -> io::Result<Option<Self>> {
        let last = path.to_string_lossy().chars().next_back();
        if last.is_none_or(std::path::is_separator) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the path names no file",
            ));
        }
        let permissions = match fs::metadata(path) {
            Ok(existing) if existing.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(existing) if !existing.is_file() => return Ok(None),
            Ok(existing) => {
                // Renaming alone would replace a file that its owner has protected.
                File::options().write(true).open(path)?;
                Some(existing.permissions())
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let target = follow_links(path);
        let file = create_draft(folder_of(&target), permissions)?;
        let name = path.to_owned();
        Ok(Some(Self { file, target, name }))
    }
}

/// Unlike [`fs::canonicalize`], follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    const LONGEST_CHAIN: usize = 64;
    let mut target = path.to_owned();
    for _ in 0..LONGEST_CHAIN {
        let Ok(next) = fs::read_link(&target) else {
            break;
        };
        target = folder_of(&target).join(next);
    }
    target
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."))
}

fn create_draft(folder: &Path, permissions: Option<Permissions>) -> io::Result<NamedTempFile> {
    if !folder.try_exists()? {
        let cause = format!("the folder {} does not exist", folder.display());
        return Err(io::Error::new(io::ErrorKind::NotFound, cause));
    }
    // Opening it ourselves leaves the mode to the umask; `tempfile` would make it private.
    let draft = tempfile::Builder::new()
        .prefix(".anabranch-")
        .make_in(folder, |path| File::create_new(path))?;
    if let Some(permissions) = permissions {
        draft.as_file().set_permissions(permissions)?;
    }
    Ok(draft)
}

fn fill(file: &File, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(1 << 16, file);
    write(&mut buffered)?;
    buffered.flush()
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Fault::new(format!("cannot write: {error}")).in_file(path)
}
