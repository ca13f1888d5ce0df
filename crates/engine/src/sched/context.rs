//! Which flow's task the current thread is running, and as which worker.
//!
//! Ownership: the thread-local points to an `Arc` that a call to [`enter`] has borrowed, and that
//! call puts the earlier pointer back before it returns or unwinds.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;

use super::Arena;
use crate::sync::thread_local;

#[derive(Clone, Copy, Default)]
struct Current {
    arena: Option<NonNull<Arc<Arena>>>,
    worker: Option<usize>,
}

thread_local! {
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no `const`")]
    static CURRENT: Cell<Current> = Cell::new(Current::default());
}

/// The index of the worker that is running the current task: 0 for the thread that opened the
/// outermost flow, and `None` outside a task.
#[inline]
pub fn current_worker() -> Option<usize> {
    CURRENT.with(Cell::get).worker
}

/// Calls `code` as `worker`, on behalf of the flow that has `arena`.
#[inline(always)]
pub(crate) fn enter<R>(
    arena: Option<&Arc<Arena>>,
    worker: Option<usize>,
    code: impl FnOnce() -> R,
) -> R {
    struct Restore(Current);
    impl Drop for Restore {
        #[inline(always)]
        fn drop(&mut self) {
            CURRENT.with(|current| current.set(self.0));
        }
    }
    let arena = arena.map(NonNull::from);
    let _restore = Restore(CURRENT.with(|current| current.replace(Current { arena, worker })));
    code()
}

pub(super) fn with_arena<R>(look: impl FnOnce(&Arc<Arena>) -> R) -> Option<R> {
    // SAFETY: the call that borrowed it is further down this thread's stack.
    (CURRENT.with(Cell::get).arena).map(|arena| look(unsafe { arena.as_ref() }))
}

/// Where a thread is, for comparing with where it was. The default is outside any task.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub(super) flow: Option<u64>,
    pub(super) worker: Option<usize>,
}

impl Position {
    pub(crate) fn current() -> Self {
        Self {
            flow: with_arena(|arena| arena.id),
            worker: current_worker(),
        }
    }

    /// Whether the thread does the runtime's work without being one of any flow's workers.
    pub(crate) fn is_outside_flows(self) -> bool {
        self.flow.is_none() && self.worker.is_some()
    }

    pub(crate) fn is_in_task(self) -> bool {
        self != Self::default()
    }
}
