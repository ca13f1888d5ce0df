//! Compiles, caches, loads and launches Anabranch kernels. Programs use the `anabranch` crate
//! instead: only what that re-exports is a stable interface.
//!
//! The layers above use [`launch`]. Below it are the back ends: [`cpu`], [`interpreter`], and
//! [`driver`] for the devices that have a memory of their own.

mod argument;
pub mod blas;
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
mod probe;
mod rtc;
mod search;
mod shared;
mod stop;
mod subprocess;
pub mod tiered;

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anabranch_engine::Failure;
use anabranch_kernel::emit::Source;
use anabranch_kernel::launch::Fault;

pub use driver::discover;
pub use gpu::pinned::can_pin;
pub use search::search_python_path;
pub use stop::interrupt_with;

type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// How a run on a back end ended. The inner error is a check that an item failed, which only the
/// kernel's IR can put into words.
pub type Outcome<T = ()> = Result<Result<T, Fault>, Failure>;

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

impl Artifact {
    fn new(source: Source, assembly: String, binary: Vec<u8>) -> Self {
        Self {
            entry_name: source.entry_name,
            source: source.text,
            assembly,
            binary,
        }
    }
}

/// No lock of this crate guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Says, once in a process, why there is no compiled code.
fn warn_of_interpreter(why: &Failure) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    let text = format!("kernels run in the interpreter, which is several times slower: {why}");
    WARNED.call_once(|| warn(text));
}

fn warn(text: impl std::fmt::Display) {
    // A closed standard error is no reason to fail a launch.
    let _ = std::io::stderr().write_all(format!("warning: {text}\n").as_bytes());
}
