//! Loads a compiled kernel and calls it.
//!
//! A library is loaded from a private copy of bytes that were just compiled or checked, never from
//! the cache's own file, which may change afterwards. Its entry is called only while it is loaded.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use anabranch_kernel::emit::lanes::STOPPED;
use anabranch_kernel::ir::SiteId;
use anabranch_kernel::launch::{Fault, REPORTED_AXES};

use crate::{Outcome, private, stop};

type Entry =
    unsafe extern "C" fn(*const u64, u64, u64, u64, *mut u64, extern "C" fn() -> bool) -> u32;

#[derive(Debug)]
pub(super) struct Library {
    entry: Entry,
    _loaded: libloading::Library,
}

impl Library {
    /// Loads `binary` by way of a file under `parent`.
    ///
    /// # Safety
    ///
    /// `binary` is the emitter's source for this CPU, compiled.
    pub unsafe fn load(binary: &[u8], entry_name: &str, parent: &Path) -> io::Result<Self> {
        // The loader takes a path that it has seen before for the library that it found there.
        static LOADS: AtomicU64 = AtomicU64::new(0);
        let folder = private::folder_in(parent)?;
        let name = format!("{entry_name}.{}.so", LOADS.fetch_add(1, Ordering::Relaxed));
        let path = folder.path().join(name);
        private::write(&path, binary)?;
        // SAFETY: the emitter's source has no initialisers, and its entry has this type.
        unsafe {
            let loaded = libloading::Library::new(&path).map_err(io::Error::other)?;
            let entry = *loaded.get(entry_name).map_err(io::Error::other)?;
            Ok(Self {
                entry,
                _loaded: loaded,
            })
        }
    }

    /// # Safety
    ///
    /// The arguments are as the kernel's `Plan` describes, and its arrays are valid.
    pub unsafe fn call(
        &self,
        words: &[u64],
        units: Range<u64>,
        scratch: *mut u8,
        is_stopped: extern "C" fn() -> bool,
    ) -> Outcome {
        let mut report = [0; 1 + REPORTED_AXES];
        let scratch = scratch.expose_provenance() as u64;
        // SAFETY: the library is loaded, and the caller vouches for the rest.
        let status = unsafe {
            (self.entry)(
                words.as_ptr(),
                units.start,
                units.end,
                scratch,
                report.as_mut_ptr(),
                is_stopped,
            )
        };
        let [site, index @ ..] = report;
        let site = SiteId(site as u32);
        match status {
            0 => Ok(Ok(())),
            STOPPED => Err(stop::failure()),
            _ => Ok(Err(Fault { site, index })),
        }
    }
}
