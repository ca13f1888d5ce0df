//! A vendor's shared library, loaded at run time.
//!
//! # Ownership
//!
//! A library is never unloaded, since they register exit handlers and start threads. So the
//! addresses of its functions stay valid.
#![allow(unsafe_code)]

use std::error::Error;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

#[cfg(unix)]
use libloading::os::unix as native;
#[cfg(windows)]
use libloading::os::windows as native;

pub(crate) struct Library {
    library: ManuallyDrop<libloading::Library>,
    /// As it was given to `open`.
    pub path: PathBuf,
    identity: usize,
}

impl Library {
    /// A bare name is left to the loader. The error is the loader's.
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the user installed or named this library, and so trusts its initialisers.
        let library = unsafe { native::Library::new(path) };
        let library = library.map_err(|error| error.source().unwrap_or(&error).to_string())?;
        let handle = library.into_raw();
        Ok(Self {
            // SAFETY: the handle has just come from `into_raw`.
            library: ManuallyDrop::new(unsafe { native::Library::from_raw(handle) }.into()),
            path: path.to_owned(),
            identity: handle as usize,
        })
    }

    /// The same for every opening of one copy.
    pub fn identity(&self) -> usize {
        self.identity
    }

    /// # Safety
    /// `F` is the type of the function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller gives the type, and the library outlives every copy of the pointer.
        match unsafe { self.library.get::<F>(name.as_bytes()) } {
            Ok(symbol) => Ok(*symbol),
            Err(_) => Err(format!(
                "the library has no function {name}: it is too old, or is another library"
            )),
        }
    }
}

/// The files that the process has mapped, which include every library that it has loaded. Only
/// Linux tells.
pub(crate) fn loaded_paths() -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let mut paths: Vec<_> = (String::from_utf8_lossy(&maps).lines())
        .filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])))
        .collect();
    paths.dedup();
    // Later mappings have lower addresses.
    paths.reverse();
    paths
}
