//! Lazy arrays.

mod buffer;
mod context;
mod error;
mod formula;
mod layout;
mod memory;
mod number;
mod op;
mod overlap;
mod plan;
mod record;
mod routines;
mod run;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Error, Result};

/// The arrays with types known only at run time, for the Python package. This is not a stable interface.
#[doc(hidden)]
pub mod untyped {
    pub use crate::buffer::{Buffer, Loan, View};
    pub use crate::context::{Argument, Choice, Compile, Context, Host, Tuning};
    pub use crate::layout::{Layout, Shape, Strides, broadcast_with, bytes_of};
    pub use crate::memory::{Foreign, Memory};
    pub use crate::number::Number;
    pub use crate::op::{Fold, Op};
    pub use crate::routines::{Raw, Routine};
    pub use crate::run::workers::Workers;
}

/// No lock of this crate guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
