//! Linux's files without a name, which go with their process however it ends.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};

/// A new file in `folder`, and a path that reaches it while it is open. None where the file system
/// has no such files, as NFS has not.
pub(super) fn create(folder: &Path, mode: u32) -> Option<(File, PathBuf)> {
    #[cfg(target_os = "linux")]
    let flag = Some(rustix::fs::OFlags::TMPFILE.bits() as i32);
    #[cfg(not(target_os = "linux"))]
    let flag = None;
    let mut options = File::options();
    let options = options.write(true).mode(mode).custom_flags(flag?);
    let file = options.open(folder).ok()?;
    let descriptors = fs::canonicalize("/proc/self/fd").ok()?;
    let path = descriptors.join(file.as_raw_fd().to_string());
    Some((file, path))
}

/// Gives the file at `path` a name that is not taken.
pub(super) fn link(path: &Path, name: &Path) -> io::Result<()> {
    Ok(linkat(CWD, path, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}
