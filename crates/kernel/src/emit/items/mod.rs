//! OpenCL C, CUDA C and HIP, in which each thread runs one item.
//!
//! A launcher calls the entry function once for each of the [`dispatches`] that cover its grid, and
//! then reads the [`Report`]. The function takes:
//!
//! - a pointer to a table of reports, which may be null if the guards are 0;
//! - a pointer to each array's first element, or in OpenCL to the start of its buffer;
//! - its [`words`]. In OpenCL they are one struct, since each argument costs a call and a copy.

mod atomics;
mod dialects;
mod dispatch;
mod interface;
mod lockstep;
mod memory;
mod reports;
mod walker;

pub use dispatch::{Dispatch, dispatches};
pub use interface::{Report, Word, words};

use super::Source;
use crate::ir::Kernel;
use crate::passes::{expand_maths, lower_shuffles};

/// A dialect of C for GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    /// OpenCL C 1.2. If `ROUND_THROUGH_F64` is defined, `f32` division and square root are
    /// computed in `f64`, for a device that does not round them correctly. PoCL needs `OPAQUE`
    /// defined as `volatile`.
    OpenCl,
    /// CUDA C++, which must be compiled with `--fmad=false`.
    Cuda,
    /// HIP for Clang, with no header and no device library.
    Hip,
}

/// Whether an item may claim a [`Report`]. Otherwise a launch without guards needs none.
pub fn can_fault(kernel: &Kernel) -> bool {
    let kernel = &*expand_maths(kernel);
    [kernel, &lower_shuffles(kernel)]
        .iter()
        .any(|printed| crate::ir::any(&printed.body, lockstep::can_fault))
}

/// Prints `kernel` in `language`.
pub fn emit(kernel: &Kernel, language: Language) -> Source {
    let dialect = match language {
        Language::OpenCl => &dialects::OPENCL,
        Language::Cuda => &dialects::CUDA,
        Language::Hip => &dialects::HIP,
    };
    let kernel = &*expand_maths(kernel);
    match dialect.shuffle {
        Some(_) if kernel.whole_runs => walker::print(kernel, language, dialect),
        _ => walker::print(&lower_shuffles(kernel), language, dialect),
    }
}
