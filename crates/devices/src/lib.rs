//! Compiles, caches, loads and launches Anabranch kernels. Programs use the `anabranch` crate
//! instead: only what that re-exports is a stable interface.

pub mod cache;
pub mod cpu;
pub mod cuda;
pub mod driver;
mod gpu;
pub mod hip;
pub mod interpreter;
pub mod launch;
pub mod opencl;
mod private;
mod rtc;
mod search;
mod shared;

use std::io::Write;

use anabranch_kernel::launch::{Fault, Layout};

pub use driver::{Discovery, Raw, Resident, discover};

/// One argument of a launch, of the type that the kernel's signature has for it.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// The bits of a number and of its imaginary part, each as in a `Constant`.
    Scalar([u64; 2]),
    /// An array on the host: the address of its first element, and where the others lie.
    Array(*mut u8, Layout),
}

/// What a compiler made of a kernel.
#[derive(Clone, Debug)]
pub struct Artifact {
    /// The name of the function to launch.
    pub entry_name: String,
    /// C in the target's dialect.
    pub source: String,
    /// The target's assembly language, or PTX.
    pub assembly: String,
    /// A shared library, a cubin, a code object or an OpenCL program binary.
    pub binary: Vec<u8>,
}

/// Why a kernel was not built, or did not run to its end.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A compiler, a library or a device is missing. The text says which, and how to get it.
    #[error("{0}")]
    Unavailable(String),
    /// A compiler refused the kernel. The text holds its log.
    #[error("{0}")]
    Build(String),
    /// The device cannot run a launch of this shape.
    #[error("{0}")]
    Launch(String),
    /// A call to a driver failed before the kernel started.
    #[error("{0}")]
    Device(String),
    /// There was no memory to start the kernel.
    #[error("{0}")]
    OutOfMemory(String),
    /// A call to a driver failed, and written arrays may be partly changed.
    #[error("{0}")]
    Interrupted(String),
    /// An item failed a check.
    #[error("an item failed check {}", .0.site.index())]
    Fault(Fault),
    /// The checking interpreter found a data race or a read of unset shared memory. The text names
    /// the array, the index and the lines.
    #[error("{0}")]
    Hazard(String),
}

fn warn(text: impl std::fmt::Display) {
    // A closed standard error is no reason to fail a launch.
    let _ = std::io::stderr().write_all(format!("warning: {text}\n").as_bytes());
}
