//! The three binary interfaces of MPI.
//!
//! They differ in the type of handles, in constants and in the layout of a status. No status is ever
//! asked for, since a letter states its own sender and length.
//!
//! Ownership: a library is never unloaded, so its functions and objects live for ever.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;

use libloading::os::unix::{Library as Loaded, RTLD_GLOBAL, RTLD_NOW};

use crate::{Error, ErrorKind, Result};

/// A handle of any kind: an `int` or a pointer.
pub(super) trait Handle: Copy + Default + Send + 'static {}

impl Handle for c_int {}
impl Handle for usize {}

/// What MPI calls when a communicator with an attribute is duplicated, and when it is freed.
type CopyAttribute<H> = extern "C" fn(H, c_int, usize, usize, usize, &mut c_int) -> c_int;
type DeleteAttribute<H> = extern "C" fn(H, c_int, usize, usize) -> c_int;

/// Sets whether a call that finds nothing to do yields the core, and returns the earlier setting.
pub(super) type YieldSwitch = extern "C" fn(bool) -> bool;

pub(super) struct Constants<H> {
    pub world: H,
    /// `MPI_COMM_SELF`.
    pub alone: H,
    pub byte: H,
    pub errors_return: H,
    pub any_source: c_int,
    /// `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
    pub no_status: usize,
    pub thread_serialized: c_int,
}

const MPICH: Constants<c_int> = Constants {
    world: 0x4400_0000,
    alone: 0x4400_0001,
    byte: 0x4c00_010d,
    errors_return: 0x5400_0001,
    any_source: -2,
    no_status: 1,
    thread_serialized: 2,
};

const STANDARD: Constants<usize> = Constants {
    world: 0x101,
    alone: 0x102,
    byte: 0x247,
    errors_return: 0x143,
    any_source: -1,
    no_status: 0,
    thread_serialized: 2048,
};

/// Words in the version texts of libraries with MPICH's interface.
const MPICH_FAMILY: &[&str] = &["MPICH", "MVAPICH", "Intel(R) MPI", "ParaStation"];

/// The longest text that any of the interfaces writes.
const TEXT_BYTES: usize = 8192;

pub(super) enum Abi {
    Mpich(Constants<c_int>),
    /// Open MPI's, or that of the MPI-5 standard.
    Pointers(Constants<usize>),
}

pub(super) struct Library {
    loaded: ManuallyDrop<Loaded>,
    /// Its path and version, for messages.
    pub name: String,
    /// How it describes itself.
    pub version: String,
}

impl Library {
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the user or the launcher chose this library. Its plug-ins need its symbols global.
        let loaded = unsafe { Loaded::open(Some(path), RTLD_NOW | RTLD_GLOBAL) };
        let loaded = loaded.map_err(|error| match std::error::Error::source(&error) {
            Some(source) => source.to_string(),
            None => error.to_string(),
        })?;
        Ok(Self {
            loaded: ManuallyDrop::new(loaded),
            name: path.display().to_string(),
            version: String::new(),
        })
    }

    /// # Safety
    /// `T` must be the symbol's type.
    unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T> {
        // SAFETY: the caller vouches for the type.
        let symbol = unsafe { self.loaded.get::<T>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| {
            let message = format!("{} is not an MPI-3 library: it lacks {name}", self.name);
            Error::new(ErrorKind::Unavailable, message)
        })
    }

    /// Only Open MPI has one.
    pub fn yield_switch(&self) -> Option<YieldSwitch> {
        // SAFETY: this is its signature in every release with our interface.
        unsafe { self.symbol("opal_progress_set_yield_when_idle") }.ok()
    }

    /// Asks only what may be asked before MPI is initialised.
    pub fn identify(&mut self) -> Result<Abi> {
        type Text = unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        // SAFETY: this is the standard's signature.
        let describe = unsafe { self.symbol::<Text>("MPI_Get_library_version") }?;
        // SAFETY: the buffer is as long as any library needs.
        let version = text(|buffer, len| unsafe { describe(buffer, len) });
        let title = version.split(['\n', ',']).next().unwrap_or_default();
        let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        self.name = format!("{} ({title})", self.name);
        self.version.clone_from(&version);

        let (mut major, mut minor) = (-1, -1);
        // SAFETY: this is the standard's signature. Without the standard ABI it reports -1.
        unsafe {
            self.symbol::<Version>("MPI_Abi_get_version")
                .map(|get| get(&mut major, &mut minor))
        }
        .ok();
        // SAFETY: the address of an object is all that is taken.
        let address = |name| unsafe { self.symbol::<*mut c_void>(name) }.map(|at| at as usize);
        if major == 1 {
            Ok(Abi::Pointers(STANDARD))
        } else if let Ok(world) = address("ompi_mpi_comm_world") {
            Ok(Abi::Pointers(Constants {
                world,
                alone: address("ompi_mpi_comm_self")?,
                byte: address("ompi_mpi_byte")?,
                errors_return: address("ompi_mpi_errors_return")?,
                any_source: -1,
                no_status: 0,
                thread_serialized: 2,
            }))
        } else if MPICH_FAMILY.iter().any(|word| version.contains(word)) {
            Ok(Abi::Mpich(MPICH))
        } else {
            let known = "the binary interface of Open MPI, MPICH or MPI-5";
            let message = format!("{} does not have {known}", self.name);
            Err(Error::new(ErrorKind::Unavailable, message))
        }
    }
}

/// What a function writes into a buffer and a length.
pub(super) fn text(write: impl FnOnce(*mut c_char, *mut c_int) -> c_int) -> String {
    let (mut buffer, mut len) = (vec![0_u8; TEXT_BYTES + 1], 0);
    write(buffer.as_mut_ptr().cast(), &mut len);
    let text = CStr::from_bytes_until_nul(&buffer).unwrap_or_default();
    text.to_string_lossy().into_owned()
}

macro_rules! functions {
    ($($field:ident = $name:literal ($($argument:ty),*);)*) => {
        /// A `usize` is a pointer that we never follow.
        pub(super) struct Functions<H> {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl<H: Handle> Functions<H> {
            /// # Safety
            /// `H` must be the library's type of handle.
            pub unsafe fn load(library: &Library) -> Result<Self> {
                // SAFETY: these are the standard's signatures.
                unsafe { Ok(Self { $($field: library.symbol($name)?,)* }) }
            }
        }
    };
}

functions! {
    initialized = "MPI_Initialized" (*mut c_int);
    finalized = "MPI_Finalized" (*mut c_int);
    init_thread = "MPI_Init_thread" (*mut c_void, *mut c_void, c_int, *mut c_int);
    query_thread = "MPI_Query_thread" (*mut c_int);
    is_thread_main = "MPI_Is_thread_main" (*mut c_int);
    finalize = "MPI_Finalize" ();
    abort = "MPI_Abort" (H, c_int);
    error_string = "MPI_Error_string" (c_int, *mut c_char, *mut c_int);
    comm_idup = "MPI_Comm_idup" (H, *mut H, *mut H);
    comm_free = "MPI_Comm_free" (*mut H);
    comm_rank = "MPI_Comm_rank" (H, *mut c_int);
    comm_size = "MPI_Comm_size" (H, *mut c_int);
    create_keyval = "MPI_Comm_create_keyval" (CopyAttribute<H>, DeleteAttribute<H>, *mut c_int, usize);
    set_attr = "MPI_Comm_set_attr" (H, c_int, usize);
    set_errhandler = "MPI_Comm_set_errhandler" (H, H);
    isend = "MPI_Isend" (*const u8, c_int, H, c_int, c_int, H, *mut H);
    issend = "MPI_Issend" (*const u8, c_int, H, c_int, c_int, H, *mut H);
    irecv = "MPI_Irecv" (*mut u8, c_int, H, c_int, c_int, H, *mut H);
    improbe = "MPI_Improbe" (c_int, c_int, H, *mut c_int, *mut H, usize);
    imrecv = "MPI_Imrecv" (*mut u8, c_int, H, *mut H, *mut H);
    ibarrier = "MPI_Ibarrier" (H, *mut H);
    test = "MPI_Test" (*mut H, *mut c_int, usize);
    testsome = "MPI_Testsome" (c_int, *mut H, *mut c_int, *mut c_int, usize);
    cancel = "MPI_Cancel" (*mut H);
    wait = "MPI_Wait" (*mut H, usize);
}
