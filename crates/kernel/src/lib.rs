//! The kernel language of Anabranch. Programs use the `anabranch` crate instead: nothing here is a
//! stable interface. This crate does no I/O.
//!
//! A front end builds a [`syntax`] tree. [`check`] infers its types for one [`Signature`] and gives
//! a validated [`ir::Kernel`], which [`interpret`] runs and [`emit`] prints for any target.

pub mod check;
pub mod emit;
pub mod interpret;
pub mod ir;
pub mod launch;
mod maths;
pub mod passes;
pub mod rust;
pub mod syntax;
mod types;

pub use anabranch_base::ElementType;
pub use types::{Constant, Line, ParameterType, PartType, Signature, Type};

// With this, `#[device(crate = anabranch_kernel)]` finds what it would in `anabranch::kernel`.
#[doc(hidden)]
pub use rust as kernel;
