//! Lets a kernel or a compiler on the host be stopped before its end.
//!
//! Work that may last asks [`is_requested`] now and then, on its own thread. Compiled code does so
//! in its loops, so even one item that never ends can be stopped.

use std::sync::OnceLock;

use anabranch_engine::{ErrorKind, Failure, Stage, is_flow_interrupted};

static IS_INTERRUPTED: OnceLock<fn() -> bool> = OnceLock::new();

scoped_tls::scoped_thread_local! {
    /// Where the threads that share this thread's launch leave its first failure.
    pub(crate) static SHARED_FAILURE: OnceLock<Failure>
}

/// Has launches and compilers that last call `is_interrupted`, many times a second and on each of
/// their threads. If that says so, they fail. Only the first call of this counts.
pub fn interrupt_with(is_interrupted: fn() -> bool) {
    IS_INTERRUPTED.get_or_init(|| is_interrupted);
}

/// Whether a thread that only waits for a launch has to keep asking.
pub(crate) fn can_be_interrupted() -> bool {
    IS_INTERRUPTED.get().is_some()
}

/// Whether this thread should give up what it is running.
pub(crate) extern "C" fn is_requested() -> bool {
    (SHARED_FAILURE.is_set() && SHARED_FAILURE.with(|failure| failure.get().is_some()))
        || is_flow_interrupted()
        || IS_INTERRUPTED.get().is_some_and(|ask| ask())
}

/// The failure of a launch that was stopped.
pub(crate) fn failure() -> Failure {
    Failure::new(ErrorKind::Cancelled, Stage::Faulted, "it was interrupted")
}
