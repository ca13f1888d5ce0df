//! The maths functions, written in the kernel language, so that they vectorise and give the same
//! bits on every back end.
//!
//! Multiplications and additions here are fused only where `mul_add` says so, which the arithmetic
//! on pairs depends on. A choice between values computes both and then selects one: lanes would run
//! both sides of a branch anyway. Only rare, slow work is inside an `if` or a `while`.

#![allow(
    clippy::duplicate_mod,
    clippy::unnecessary_cast,
    reason = "one source serves both precisions"
)]
#![allow(
    dead_code,
    reason = "kernels use the trees, and only tests call most functions"
)]

pub(crate) mod double;
mod polynomial;
pub(crate) mod single;
#[cfg(test)]
mod tests;

use crate::{Type, syntax};

/// The function that Rust calls `name`, for a float type. `%` is called `fmod`.
pub(crate) fn lookup(name: &str, ty: Type) -> Option<syntax::Function> {
    match ty {
        Type::F32 => single::functions::lookup(name),
        Type::F64 => double::functions::lookup(name),
        _ => None,
    }
}
