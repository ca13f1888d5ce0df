//! Lazy arrays. Their statements are recorded, fused into kernels, and run on every core when a value is needed.
//!
//! ```
//! use anabranch::Runtime;
//! use anabranch::ndarray::s;
//! use anabranch_array::Arrays;
//!
//! let arrays = Arrays::new(&Runtime::new()?);
//! let u = arrays.full(&[1000], 0.0);
//! u.slice(s![500]).assign(64.0)?;
//! for _ in 0..3 {
//!     u.slice(s![1..-1]).assign(0.5 * (u.slice(s![..-2]) + u.slice(s![2..])))?;
//! }
//! assert_eq!((u.sum()?, u.max()?), (64.0, 24.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// A statement goes this way: `context` puts it in the `record`, `plan` optimises that into launches of a
// `formula` and calls of `routines`, and `run` runs those.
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
mod typed;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Error, Result};
pub use typed::{Array, Arrays, Numeric, Operand, Real};

/// The arrays with types known only at run time, for the Python package. This is not a stable interface.
#[doc(hidden)]
pub mod untyped {
    pub use crate::buffer::{Buffer, Claim, Loan, View};
    pub use crate::context::{Argument, Choice, Compile, Context, Host, Tuning, finish_compiling};
    pub use crate::formula::{Lowering, Parts};
    pub use crate::layout::{Layout, Shape, in_order};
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

/// The programs in the manual are tests too.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/numpy.md")]
mod manual {}
