//! What a scheduler needs to know of a kernel before it is compiled.

use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;

use crate::cache::Key;

/// Facts about a kernel for one signature, which hold on every back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// Changes with the kernel and the functions that it calls, but not with their lines or paths.
    pub code: u64,
    /// Whether the order of its atomics can change its bits.
    pub order_dependent: bool,
}

impl Fingerprint {
    pub(super) fn of(kernel: &Kernel) -> Self {
        Self {
            // Any target's source would do: it holds all of the code, and no line.
            code: Key::new([items::emit(kernel, Language::Cuda).text]).short(),
            order_dependent: kernel.is_order_dependent(),
        }
    }
}
