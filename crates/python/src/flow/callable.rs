//! Calls Python from the runtime's threads.
//!
//! Ownership: a thread that calls Python keeps its thread state, because making one costs more than
//! a small task. It needs the interpreter to end, so whoever joins it must not hold that.
#![allow(unsafe_code)]

use anabranch_engine::{BoxError, Runtime};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;

use crate::current;

unsafe extern "C-unwind" {
    /// It unwinds if the interpreter exits while this thread is inside.
    fn PyObject_CallObject(f: *mut ffi::PyObject, args: *mut ffi::PyObject) -> *mut ffi::PyObject;
}

/// Parks a thread that the interpreter's exit is unwinding, which would otherwise abort the process.
struct Parachute;

impl Drop for Parachute {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// One more claim on this thread's state, until the thread ends.
struct Claim(ffi::PyGILState_STATE);

impl Drop for Claim {
    fn drop(&mut self) {
        // SAFETY: this thread made the claim, and is attached by another that outlasts it.
        Python::try_attach(|_| unsafe { ffi::PyGILState_Release(self.0) });
    }
}

fn keep_thread_state(_: Python<'_>) {
    fn claim() -> Claim {
        // SAFETY: the thread is attached, so this only counts.
        Claim(unsafe { ffi::PyGILState_Ensure() })
    }
    thread_local!(static CLAIM: Claim = claim());
    CLAIM.with(|_| ());
}

/// Calls the function that `prepare` gives with its arguments, and drops all of that while it has the
/// interpreter. What it opens or launches goes to `runtime`.
pub fn call(
    runtime: Option<Runtime>,
    prepare: impl for<'py> FnOnce(Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)>,
) -> Result<(), BoxError> {
    let called = Python::try_attach(move |py| {
        keep_thread_state(py);
        current::within(py, runtime, || {
            let (function, arguments) = prepare(py)?;
            let parachute = Parachute;
            // SAFETY: the thread is attached, and both objects are alive.
            let result = unsafe { PyObject_CallObject(function.as_ptr(), arguments.as_ptr()) };
            std::mem::forget(parachute);
            // SAFETY: a call returns a new reference, or null with an exception set.
            let result = unsafe { Bound::from_owned_ptr_or_err(py, result) }?;
            require_done(&function, Some(&arguments), result)
        })
    });
    called.ok_or("Python is exiting")?
}

/// Nobody gets a task's or a callback's `result`, so this fails if the work was left in that.
pub fn require_done<'py>(
    function: &Bound<'py, PyAny>,
    arguments: Option<&Bound<'py, PyTuple>>,
    result: Bound<'py, PyAny>,
) -> PyResult<()> {
    static CHECK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if result.is_none() || arguments.is_some_and(|all| all.iter().any(|one| one.is(&result))) {
        return Ok(());
    }
    let check = CHECK.import(function.py(), "anabranch._results", "require_done")?;
    check.call1((function, arguments, result)).map(drop)
}
