//! hiprtc, which crashes on an architecture that it does not know. So comgr, the library that
//! compiles for it, is asked first.
//!
//! # Ownership
//!
//! The one object that comgr makes for us is destroyed at once.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::path::PathBuf;

use crate::shared::Library;
use crate::{Failure, Result, rtc, search};

#[repr(C)]
struct Metadata(u64);

type Describe = unsafe extern "C" fn(*const c_char, *mut Metadata) -> c_int;
type Destroy = unsafe extern "C" fn(Metadata) -> c_int;

/// Both libraries.
pub(super) struct Hiprtc {
    pub path: String,
    compiler: rtc::Compiler,
    describe: Describe,
    destroy: Destroy,
}

impl Hiprtc {
    /// comgr is looked for beside `library`, and then on the loader's path.
    pub fn new(library: Library) -> Result<Self, String> {
        let path = library.path.clone();
        let compiler = rtc::Compiler::new(library, "hiprtc")?;
        let beside = search::beside(&path, "libamd_comgr.so");
        let names = ["libamd_comgr.so.3", "libamd_comgr.so.2"].map(PathBuf::from);
        // SAFETY: the types are the header's.
        let functions = beside.into_iter().chain(names).find_map(|path| unsafe {
            let comgr = Library::open(&path).ok()?;
            let describe = comgr.function("amd_comgr_get_isa_metadata").ok()?;
            let destroy = comgr.function("amd_comgr_destroy_metadata").ok()?;
            Some((describe, destroy))
        });
        let (describe, destroy) = functions.ok_or("hiprtc needs libamd_comgr.so")?;
        Ok(Self {
            path: path.display().to_string(),
            compiler,
            describe,
            destroy,
        })
    }

    /// HIP to a code object. The options name the architecture too.
    pub fn compile(&self, source: &str, architecture: &str, options: &[&str]) -> Result<Vec<u8>> {
        if !self.knows(architecture) {
            return Err(Failure::not_compiled(format!(
                "the installed hiprtc does not know the architecture {architecture}"
            )));
        }
        self.compiler.compile(source, options)?.bytes("Code")
    }

    fn knows(&self, architecture: &str) -> bool {
        let mut metadata = Metadata(0);
        // SAFETY: the name ends in NUL, and the metadata is destroyed only if it was made.
        CString::new(format!("amdgcn-amd-amdhsa--{architecture}")).is_ok_and(|name| unsafe {
            (self.describe)(name.as_ptr(), &mut metadata) == 0 && (self.destroy)(metadata) == 0
        })
    }
}
