//! Files that appear whole or not at all.
//!
//! A file is written as a draft in its folder. Where it can, the draft has no name, so that even a
//! process that is killed leaves nothing. Otherwise it is [`Hidden`].

mod hidden;
mod unnamed;

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use hidden::Hidden;
use rustix::process::{Resource, getrlimit};

/// Calls `fill` with a buffered writer, and puts the result at `path` once it is on the disk.
///
/// A symbolic link is followed, an existing file keeps its permissions, and a new one gets the
/// usual ones. A pipe or a device is written directly, as it cannot be replaced.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let Some(mut draft) = Draft::of(path, Reach::Machine)? else {
        return buffered(File::options().write(true).open(path)?, fill);
    };
    buffered(&mut draft, fill)?;
    // Otherwise a crash could leave the new name with none of the data.
    draft.file.sync_all()?;
    draft.commit()
}

/// As [`write()`], for an entry of a cache. It replaces whatever has its name, is for this user
/// alone, and does not wait for the disk.
pub fn write_entry(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut draft = Draft::create(path.to_owned(), 0o600, Reach::Machine)?;
    buffered(&mut draft, fill)?;
    draft.commit()
}

/// Fails if [`write()`] could not start. It leaves nothing behind.
pub fn check_writable(path: &Path) -> io::Result<()> {
    Draft::of(path, Reach::Machine).map(drop)
}

/// Fails if `ulimit -f` forbids a file of this size. Trying would end the process by a signal.
pub fn check_size(bytes: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if bytes > limit => Err(rustix::io::Errno::FBIG.into()),
        _ => Ok(()),
    }
}

/// The name that writing to `path` replaces. Unlike [`fs::canonicalize`], this follows a link to a
/// file that does not exist yet.
pub fn destination(path: &Path) -> PathBuf {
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

/// From where a draft can be opened by its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// From this process, and usually from this user's others on the machine.
    Machine,
    /// From wherever its folder can, which takes a name.
    FileSystem,
}

/// A file that is being written. Unless it is committed, dropping it leaves nothing.
#[derive(Debug)]
pub struct Draft {
    file: File,
    place: Place,
    target: PathBuf,
    written: u64,
}

#[derive(Debug)]
enum Place {
    Unnamed(PathBuf),
    Hidden(Hidden),
}

impl Draft {
    /// An empty one that is to replace `path` as [`write()`] does. None for a pipe or a device.
    pub fn of(path: &Path, reach: Reach) -> io::Result<Option<Self>> {
        let last = path.to_string_lossy().chars().next_back();
        if last.is_none_or(std::path::is_separator) {
            let cause = "the path names no file";
            return Err(io::Error::new(ErrorKind::InvalidInput, cause));
        }
        let permissions = match fs::metadata(path) {
            Ok(existing) if existing.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(existing) if !existing.is_file() => return Ok(None),
            Ok(existing) => {
                // Renaming alone would replace a file that its owner has protected.
                File::options().write(true).open(path)?;
                Some(existing.permissions())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let draft = Self::create(destination(path), 0o666, reach)?;
        if let Some(permissions) = permissions {
            draft.file.set_permissions(permissions)?;
        }
        Ok(Some(draft))
    }

    fn create(target: PathBuf, mode: u32, reach: Reach) -> io::Result<Self> {
        let folder = folder_of(&target);
        if !folder.try_exists()? {
            let cause = format!("the folder {} does not exist", folder.display());
            return Err(io::Error::new(ErrorKind::NotFound, cause));
        }
        let unnamed = (reach == Reach::Machine).then(|| unnamed::create(folder, mode));
        let (file, place) = match unnamed.flatten() {
            Some((file, path)) => (file, Place::Unnamed(path)),
            None => {
                let mut options = File::options();
                let options = options.write(true).create_new(true).mode(mode);
                let (file, hidden) = Hidden::make(folder, |path| options.open(path))?;
                (file, Place::Hidden(hidden))
            }
        };
        Ok(Self {
            file,
            place,
            target,
            written: 0,
        })
    }

    /// Where other writers can open it.
    pub fn path(&self) -> &Path {
        match &self.place {
            Place::Unnamed(path) => path,
            Place::Hidden(hidden) => hidden.path(),
        }
    }

    /// Puts it in its place, without waiting for the disk.
    pub fn commit(self) -> io::Result<()> {
        let hidden = match self.place {
            Place::Hidden(hidden) => hidden,
            Place::Unnamed(path) => match unnamed::link(&path, &self.target) {
                // Only a rename can replace a file.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    Hidden::make(folder_of(&self.target), |name| unnamed::link(&path, name))?.1
                }
                linked => return linked,
            },
        };
        fs::rename(hidden.path(), &self.target)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        check_size(self.written + bytes.len() as u64)?;
        (self.file.write(bytes)).inspect(|&count| self.written += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."))
}

fn buffered(
    out: impl Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    fill(&mut out)?;
    out.flush()
}
