//! Lets a signal's handler end a wait that Python's own thread spends in Rust.

use std::cell::Cell;

use pyo3::prelude::*;

thread_local! {
    /// What a handler raised, until the wait has returned.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs the handlers of signals that have arrived, if this is the main thread.
pub fn is_interrupted() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}

/// Runs `wait` without the interpreter, and fails if it was [interrupted](is_interrupted).
pub fn detach<R: Send>(py: Python<'_>, wait: impl FnOnce() -> R + Send) -> PyResult<R> {
    let result = py.detach(wait);
    take().map(|()| result)
}

/// Fails with what a handler has raised on this thread since the last call.
pub fn take() -> PyResult<()> {
    RAISED.take().map_or(Ok(()), Err)
}
