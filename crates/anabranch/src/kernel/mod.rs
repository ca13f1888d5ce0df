//! The kernel language: a function for one item, which runs on the CPU's vector lanes or on a GPU.
//!
//! ```
//! use anabranch::kernel::*;
//!
//! #[kernel]
//! fn saxpy<T: Real>(y: &mut [T], x: &[T], a: T) {
//!     let i = global_id(0);
//!     y[i] += a * x[i];
//! }
//!
//! let (mut y, x) = (vec![1.0_f32; 1000], vec![3.0; 1000]);
//! let runtime = anabranch::Runtime::new()?;
//! runtime.launch(saxpy().forall(1000), (&mut y, &x, 2.0))?;
//! assert_eq!(y, [7.0; 1000]);
//! # Ok::<(), anabranch::Error>(())
//! ```
//!
//! This module holds what a kernel's body can name. The attribute turns the function into one that
//! returns a [`Kernel`](crate::Kernel).

pub(crate) mod arguments;
pub(crate) mod compile;
pub(crate) mod definition;
mod launch;
pub(crate) mod operands;

pub use anabranch_kernel::rust::*;

/// What the attributes' expansions name. It is not part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use anabranch_kernel::rust::__private::*;
    pub use ndarray::{Ix1, Ix2, Ix3, Ix4};

    pub use crate::{In, InOut};
}
