//! Launching, for front ends in any language: from a [`Kernel`], an [`Extent`] and [`Argument`]s
//! that are known only at run time, to a finished run or a [`Failure`](anabranch_engine::Failure) that names the kernel.
//!
//! `kernel` validates a launch and finds its code, which `definition` and `executable` make the
//! first time. `run` then runs it: directly, as a task on the host, or on a device.

mod chain;
mod checked;
mod combiner;
mod definition;
mod device;
mod executable;
mod extent;
mod kernel;
mod library;
mod lifted;
mod reduction;
mod run;
mod spread;
mod target;
mod variants;
mod watch;

pub use crate::interpreter::Replaced;
pub use chain::Chain;
pub use combiner::{Combiner, Copies, Step};
pub use device::{Device, devices};
pub use extent::Extent;
pub use kernel::Kernel;
pub use library::{Function, LentStream};
pub use lifted::{Ending, Lifted, Stop};
pub use reduction::Slots;
pub use run::Queued;
pub use target::Target;

pub use crate::argument::{Argument, Array, Parameter, Pointer};
