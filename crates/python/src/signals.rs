//! Lets a signal's handler end a wait that Python's own thread spends in Rust.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

/// Looking for signals takes the interpreter, which another thread may be slow to give up.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
enum Look {
    /// The thread is not in [`detach`], so nobody would raise the exception, or it is not the main one.
    Never,
    /// Most work ends before it asks, and so never reads the clock.
    Later,
    At(Instant),
}

thread_local! {
    /// What a handler raised, until the wait has returned.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    static NEXT_LOOK: Cell<Look> = const { Cell::new(Look::Never) };
    /// Only the main thread runs handlers, so the others need not wait for the interpreter to ask.
    static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Runs the handlers of signals that have arrived, if this is the main thread.
pub fn is_interrupted() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}

/// As [`is_interrupted`], for work that asks too often to have the interpreter each time.
pub fn was_interrupted() -> bool {
    let now = match NEXT_LOOK.get() {
        Look::Never => return false,
        _ if RAISED.with_borrow(Option::is_some) => return true,
        _ => Instant::now(),
    };
    let is_due = match NEXT_LOOK.get() {
        Look::At(due) if now < due => return false,
        look => matches!(look, Look::At(_)),
    };
    let is_interrupted = is_due && is_interrupted();
    NEXT_LOOK.set(Look::At(Instant::now() + SIGNAL_INTERVAL));
    is_interrupted
}

/// Runs `wait` without the interpreter, and fails if it was [interrupted](is_interrupted).
#[inline]
pub fn detach<R: Send>(py: Python<'_>, wait: impl FnOnce() -> R + Send) -> PyResult<R> {
    let result = watch(|| py.detach(wait));
    take().map(|()| result)
}

/// Lets [`was_interrupted`] see signals during `work`. The caller then has to [`take`].
#[inline]
pub fn watch<R>(work: impl FnOnce() -> R) -> R {
    let outer = NEXT_LOOK.replace(if is_main() { Look::Later } else { Look::Never });
    let result = work();
    NEXT_LOOK.set(outer);
    result
}

/// Whether this is the thread that runs handlers.
#[inline]
pub fn is_main() -> bool {
    IS_MAIN.get().unwrap_or_else(identify_thread)
}

#[cold]
fn identify_thread() -> bool {
    let is_main = |py: Python<'_>| {
        let threading = py.import("threading")?;
        let main = threading.call_method0("main_thread")?.getattr("ident")?;
        main.eq(threading.call_method0("get_ident")?)
    };
    // A signal's handler may raise in that Python code.
    match Python::attach(is_main) {
        Ok(is_main) => IS_MAIN.set(Some(is_main)),
        Err(raised) => RAISED.set(Some(raised)),
    }
    IS_MAIN.get().unwrap_or(true)
}

/// For the thread that is left in the child of a `fork`.
pub fn become_main_thread() {
    IS_MAIN.set(Some(true));
}

/// Fails with what a handler has raised on this thread since the last call.
#[inline]
pub fn take() -> PyResult<()> {
    RAISED.take().map_or(Ok(()), Err)
}
