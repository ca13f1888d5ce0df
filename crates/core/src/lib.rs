//! What Anabranch's Rust and Python interfaces have in common, with types known only at run time.
//! Programs use the `anabranch` crate instead: only what that re-exports is a stable interface.
//!
//! A *front end* submits a task in two steps. It first declares the task's accesses and reductions to
//! a [`Flow`]. It then gives the [`Options`] and the work, which is a function, a [`Launch`], or a
//! [`Call`] of a [`Codelet`]. The core chooses among variants and devices, and adds the tasks that
//! merge reductions.

pub mod array;
mod callbacks;
mod choice;
mod codelet;
mod flow;
mod launch;
pub mod network;
pub mod operator;
mod options;
pub mod parts;
mod private;
mod reduce;

use anabranch_engine::{Error, ErrorKind, Fault};

pub use callbacks::{Callbacks, FrontEnd};
pub use choice::{Catalog, Footprint, Guide, Kinds, Predictor, memory_of, short_type_name};
pub use codelet::{Call, Codelet, Variant};
pub use flow::Flow;
pub use launch::{Argument, Launch};
pub use options::{Demands, Options};
pub use private::{Private, Scratch};
pub use reduce::{Contribution, Partial, Reducer};

type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Blames the caller's line for a fault. A closure given to `map_err` would not know that line.
#[track_caller]
pub fn at_caller<T>(result: Result<T, Fault>) -> Result<T> {
    match result {
        Ok(value) => Ok(value),
        Err(fault) => Err(fault.at_caller()),
    }
}

/// Refuses an argument, and blames the caller's line.
#[track_caller]
pub fn invalid<T>(message: String) -> Result<T> {
    Err(Fault::new(ErrorKind::InvalidArgument, message).at_caller())
}
