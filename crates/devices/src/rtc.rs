//! NVRTC and hiprtc, loaded at run time. Their interfaces differ only in the prefix of each name.
//!
//! # Ownership
//!
//! A [`Program`] owns its handle and stays on one thread; the libraries allow different programs to
//! be compiled at once.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;

use crate::shared::Library;
use crate::{Failure, Result};

type Handle = *mut c_void;
type Texts = *const *const c_char;
type Create =
    unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
type Compile = unsafe extern "C" fn(Handle, c_int, Texts) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Handle) -> c_int;
type GetPair = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
type GetNumbers = unsafe extern "C" fn(*mut c_int) -> c_int;
type GetSize = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Handle, *mut u8) -> c_int;

/// One of the two libraries.
pub(crate) struct Compiler {
    library: Library,
    prefix: &'static str,
}

/// A source that has been compiled.
pub(crate) struct Program<'a> {
    compiler: &'a Compiler,
    handle: Handle,
    destroy: Destroy,
}

impl Compiler {
    /// Checks that the functions of `library` start with `prefix`.
    pub fn new(library: Library, prefix: &'static str) -> Result<Self, String> {
        let compiler = Self { library, prefix };
        // SAFETY: the type is the header's.
        unsafe { compiler.function::<Create>("CreateProgram") }.map_err(|e| e.to_string())?;
        Ok(compiler)
    }

    /// # Safety
    ///
    /// `F` is the type of the function.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller promises the same.
        unsafe { self.library.function(&format!("{}{name}", self.prefix)) }
            .map_err(Failure::unavailable)
    }

    /// Its major and minor version.
    pub fn version(&self) -> Result<[c_int; 2]> {
        let [mut major, mut minor] = [0; 2];
        // SAFETY: the type is the header's.
        let status = unsafe { self.function::<GetPair>("Version")?(&mut major, &mut minor) };
        self.check(status, "Version").map(|()| [major, minor])
    }

    /// The compute capabilities that NVRTC knows, such as 90.
    pub fn capabilities(&self) -> Result<Vec<c_int>> {
        let fill = |name, numbers: &mut [c_int]| {
            // SAFETY: the type is the header's. The first call writes a count, and the second as many.
            let status = unsafe { self.function::<GetNumbers>(name)?(numbers.as_mut_ptr()) };
            self.check(status, name)
        };
        let mut count = [0];
        fill("GetNumSupportedArchs", &mut count)?;
        let mut all = vec![0; count[0].unsigned_abs() as usize];
        fill("GetSupportedArchs", &mut all).map(|()| all)
    }

    /// Compiles `source`. A refusal holds the compiler's log.
    pub fn compile(&self, source: &str, options: &[&str]) -> Result<Program<'_>> {
        let text = |text: &str| CString::new(text).map_err(Failure::not_compiled);
        let source = text(source)?;
        let options = options.iter().map(|option| text(option));
        let options = options.collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the types are the header's.
        let (create, compile, destroy) = unsafe {
            (
                self.function::<Create>("CreateProgram")?,
                self.function::<Compile>("CompileProgram")?,
                self.function::<Destroy>("DestroyProgram")?,
            )
        };

        let (mut handle, name, none) = (ptr::null_mut(), c"kernel".as_ptr(), ptr::null());
        // SAFETY: both strings end in NUL, and there are no headers.
        let status = unsafe { create(&mut handle, source.as_ptr(), name, 0, none, none) };
        self.check(status, "CreateProgram")?;
        let program = Program {
            compiler: self,
            handle,
            destroy,
        };
        // SAFETY: the handle is live, and the count is that of the options, which end in NUL.
        match unsafe { compile(handle, options.len() as c_int, options.as_ptr()) } {
            0 => Ok(program),
            status => Err(Failure::not_compiled(format!(
                "{} failed with status {status}:\n{}",
                self.prefix,
                program.text("ProgramLog").unwrap_or_default().trim_end()
            ))),
        }
    }

    fn check(&self, status: c_int, name: &str) -> Result {
        match status {
            0 => Ok(()),
            _ => Err(Failure::not_compiled(format!(
                "{}{name} failed with status {status}",
                self.prefix
            ))),
        }
    }
}

impl Program<'_> {
    /// What the pair of functions `Get{output}Size` and `Get{output}` give.
    pub fn bytes(&self, output: &'static str) -> Result<Vec<u8>> {
        let (compiler, name) = (self.compiler, format!("Get{output}"));
        let mut size = 0;
        // SAFETY: every such pair has these types, the handle is live, and the second function
        // writes as many bytes as the first reports.
        unsafe {
            let get_size = compiler.function::<GetSize>(&format!("{name}Size"))?;
            let get_bytes = compiler.function::<GetBytes>(&name)?;
            compiler.check(get_size(self.handle, &mut size), &name)?;
            // Some versions of hiprtc do not count the NUL that ends a text.
            let mut bytes = vec![0; size + 1];
            compiler.check(get_bytes(self.handle, bytes.as_mut_ptr()), &name)?;
            bytes.truncate(size);
            Ok(bytes)
        }
    }

    /// An output that is text.
    pub fn text(&self, output: &'static str) -> Result<String> {
        let bytes = self.bytes(output)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.trim_end_matches('\0').to_owned())
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.destroy)(&mut self.handle) };
    }
}
