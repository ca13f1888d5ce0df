//! Hidden files and folders, and the list by which a dying command removes them.

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Only the command keeps it, so that no other program can fork while it is locked.
static LIST: OnceLock<Mutex<Vec<PathBuf>>> = OnceLock::new();

fn list() -> Option<MutexGuard<'static, Vec<PathBuf>>> {
    Some(LIST.get()?.lock().unwrap_or_else(PoisonError::into_inner))
}

/// A file or a folder with a random name, which is removed when dropped.
#[derive(Debug)]
pub struct Hidden(PathBuf);

impl Hidden {
    /// Makes a folder in `parent`, with as much of `mode` as the umask allows.
    pub fn folder(parent: &Path, mode: u32) -> io::Result<Self> {
        let create = |path: &Path| fs::DirBuilder::new().mode(mode).create(path);
        Ok(Self::make(parent, create)?.1)
    }

    /// `create` has to fail if its path exists.
    pub(super) fn make<T>(
        parent: &Path,
        create: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(T, Self)> {
        let mut list = list();
        let made = (tempfile::Builder::new().prefix(".anabranch-")).make_in(parent, create)?;
        let (made, path) = made.keep().map_err(|failure| failure.error)?;
        list.iter_mut().for_each(|list| list.push(path.clone()));
        Ok((made, Self(path)))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Starts the list that [`remove_all`](Self::remove_all) goes by.
    pub fn keep_list() {
        LIST.get_or_init(Mutex::default);
    }

    /// Removes all that are listed, and calls `then` before any other can be made.
    pub fn remove_all(then: impl FnOnce()) {
        let list = list();
        (list.iter().flat_map(|list| list.iter())).for_each(|path| remove(path));
        then();
    }

    /// Makes [`remove_all`](Self::remove_all) wait for `work`, which must neither make nor drop one.
    pub fn protect<T>(work: impl FnOnce() -> T) -> T {
        let _list = list();
        work()
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        let mut list = list();
        remove(&self.0);
        (list.iter_mut()).for_each(|list| list.retain(|path| *path != self.0));
    }
}

fn remove(path: &Path) {
    // Other threads and ranks may still be adding files to a folder.
    const ATTEMPTS: usize = 100;
    let has_grown = |error: io::Error| error.kind() == io::ErrorKind::DirectoryNotEmpty;
    if fs::remove_file(path).is_err() {
        (0..ATTEMPTS).all(|_| fs::remove_dir_all(path).is_err_and(has_grown));
    }
}
