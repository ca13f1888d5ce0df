//! Code that will be run passes only through files that no other user can change.

use std::path::Path;
use std::{fs, io};

use anabranch_base::draft::{self, Hidden};

/// A temporary folder that no other user can enter.
pub(crate) fn folder_in(parent: &Path) -> io::Result<Hidden> {
    Hidden::folder(parent, 0o700)
}

/// Unlike [`fs::write`], it fails past `ulimit -f` without ending the process.
pub(crate) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    draft::check_size(contents.len() as u64)?;
    fs::write(path, contents)
}

/// Whether it is this user's, and nobody else may write it.
#[cfg(unix)]
#[allow(unsafe_code, reason = "std cannot tell who the user is")]
pub(crate) fn is_private(metadata: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: `geteuid` takes nothing and cannot fail.
    metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0
}

/// Elsewhere the user's cache folder is private by its inherited permissions.
#[cfg(not(unix))]
pub(crate) fn is_private(_: &fs::Metadata) -> bool {
    true
}
