//! Write a numerical program as if it were sequential, and run it on every core.
//!
//! A program submits tasks to a [`Flow`] and says how each uses its data. The result is that of
//! running them one by one in that order. Tasks that do not conflict run in parallel.
//!
//! ```
//! let mut x = vec![1.0; 1000];
//! let mut total = 0.0;
//! anabranch::Runtime::new()?.flow(|f| {
//!     let (x, total) = (f.borrow_mut(&mut x[..]), f.borrow_mut(&mut total));
//!     for block in f.split(x, 4)? {
//!         f.task(block.update(), |block| block.iter_mut().for_each(|x| *x *= 2.0));
//!     }
//!     f.task((x.read(), total.write()), |(x, total)| *total = x.iter().sum());
//!     Ok(())
//! })?;
//! assert_eq!(total, 2000.0);
//! # Ok::<(), anabranch::Error>(())
//! ```
//!
//! | to | see |
//! |---|---|
//! | start threads | [`Runtime`] |
//! | give a flow any value, or an array of numbers | [`Data`], [`Array`], [`Buffer`] |
//! | cut data into parts | [`Flow::split`], [`Flow::tiles`], [`Flow::halo`] |
//! | say how a task uses data | [`Access`] |
//! | set a task's options | [`With`] |
//! | reuse a task body with several variants | [`Codelet`], [`Registry`] |
//! | learn which variant is fastest, without trying them all | [`Codelet::features`], [`Tuner`] |
//! | write a parallel loop | [`Flow::for_each`], [`Flow::map_reduce`] |
//! | write a kernel once, for the CPU and GPUs | [`kernel`], [`Kernel`], [`Runtime::launch`], [`Flow::launch`] |
//! | keep an array on a GPU between flows | [`DeviceArray`] |
//! | call a GPU's library from a task | [`Codelet::library_variant`] |
//! | use many processes, with MPI | [`ranks`] |
//! | run one flow on many processes | [`Runtime::distributed_flow`], [`ranks`] |
//! | see what ran where | [`Trace`] |

mod access;
mod array;
mod buffer;
mod codelet;
#[cfg(doctest)]
mod compile_fail;
mod data;
mod distributed;
mod element;
mod flow;
mod fold;
mod handle;
pub mod kernel;
mod library;
mod loops;
pub mod ranks;
mod registry;
mod runtime;
mod sizes;
mod split;
mod tags;
mod with;

pub use anabranch_core::operator::{Add, And, Max, Min, Mul, Operator, Or};
pub use anabranch_devices::launch::Device;
pub use anabranch_engine::policy::Scheduler;
pub use anabranch_engine::{
    BoxError, Canceller, DeviceKind, Error, ErrorKind, Notifier, Team, Trace, current_worker,
};
pub use anabranch_model::{Estimate, ModelError, Network};
pub use {half, ndarray, num_complex};

pub use access::{Access, Commute, Read, Reduce, Scratch, Update, Whole, Write};
pub use array::{Array, DeviceArray, IntoArray, ReadOnlyArray};
pub use buffer::Buffer;
pub use codelet::{Codelet, Tuner};
pub use data::{Data, ReadOnlyData};
pub use element::{Axes, Element};
pub use flow::{Flow, Task};
pub use fold::Fold;
pub use handle::{Handle, HandleMut};
pub use kernel::arguments::{Arguments, In, InOut};
pub use kernel::compile::{Compiled, Parameters, Target};
pub use kernel::definition::{Kernel, Launch};
pub use kernel::operands::{Partials, TaskArguments};
pub use library::{DeviceAccess, DeviceStream, DeviceView, DeviceViewMut};
pub use loops::Blockwise;
pub use registry::{AnyAccess, Registry};
pub use runtime::{Runtime, RuntimeBuilder};
pub use split::Split;
pub use with::With;

/// The result of most things here.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Public in name only, so that no other crate can implement or call what needs it.
mod sealed {
    pub trait Sealed {}
}

/// The programs in the manual are tests too.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/tasks.md")]
#[doc = include_str!("../../../docs/devices.md")]
#[doc = include_str!("../../../docs/distributed.md")]
#[doc = include_str!("../../../docs/kernel-language.md")]
#[doc = include_str!("../../../docs/kernel-passes.md")]
#[doc = include_str!("../../../docs/kernels.md")]
#[doc = include_str!("../../../docs/library-variants.md")]
#[doc = include_str!("../../../docs/networks.md")]
#[doc = include_str!("../../../docs/ranks.md")]
mod manual {}
