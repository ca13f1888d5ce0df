//! A vendor's shared library, loaded at run time.
//!
//! # Ownership
//!
//! A library is never unloaded, since they register exit handlers and start threads. So the
//! addresses of its functions stay valid.
#![allow(unsafe_code)]

use std::error::Error;
use std::mem::ManuallyDrop;
use std::path::Path;

pub(crate) struct Library(ManuallyDrop<libloading::Library>);

impl Library {
    /// A bare name is left to the loader. The error is the loader's.
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the user installed or named this library, and so trusts its initialisers.
        let library = unsafe { libloading::Library::new(path) };
        let library = library.map_err(|error| error.source().unwrap_or(&error).to_string())?;
        Ok(Self(ManuallyDrop::new(library)))
    }

    /// # Safety
    /// `F` is the type of the function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller gives the type, and the library outlives every copy of the pointer.
        match unsafe { self.0.get::<F>(name.as_bytes()) } {
            Ok(symbol) => Ok(*symbol),
            Err(_) => Err(format!(
                "the library has no function {name}: it is too old, or is another library"
            )),
        }
    }
}
