//! Holds Ctrl-C back while recorded calls of Python code run.
//!
//! Its exception would spoil their arrays, although the program has long gone past those statements. So they
//! get a moment to finish, and only one that goes on is stopped.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::time::{Duration, Instant};

use pyo3::ffi::PyErr_SetInterrupt;
use pyo3::prelude::*;

use super::object::Any;

const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Held {
    /// The program's own.
    handler: Option<Py<PyAny>>,
    since: Option<Instant>,
}

thread_local!(static HELD: RefCell<Held> = RefCell::default());

#[pyfunction]
fn postpone(signal: Any<'_>, frame: Any<'_>) -> PyResult<()> {
    let py = signal.py();
    let overdue = HELD.with_borrow_mut(|held| {
        held.since.get_or_insert_with(Instant::now);
        held.since
            .take_if(|since| since.elapsed() >= GRACE)
            .and(held.handler.as_ref())
            .map(|it| it.clone_ref(py))
    });
    match overdue {
        Some(handler) => handler.call1(py, (signal, frame)).map(drop),
        None => {
            // SAFETY: it only sets a flag, so that the next look for signals comes back here.
            unsafe { PyErr_SetInterrupt() };
            Ok(())
        }
    }
}

/// Only the main thread has handlers, so any other just does the `work`.
pub fn hold_during(py: Python<'_>, work: &mut dyn FnMut()) {
    // The module `signal` has Python code, in which the old handler could still run.
    let swap = |handler: &Any| -> PyResult<()> {
        let module = py.import("_signal")?;
        module
            .call_method1("signal", (module.getattr("SIGINT")?, handler))
            .map(drop)
    };
    let start = || -> PyResult<Option<Any>> {
        let module = py.import("_signal")?;
        let handler = module.call_method1("getsignal", (module.getattr("SIGINT")?,))?;
        if !handler.is_callable() {
            return Ok(None);
        }
        HELD.set(Held {
            handler: Some(handler.clone().unbind()),
            since: None,
        });
        swap(wrap_pyfunction!(postpone, py)?.as_any()).map(|()| Some(handler))
    };
    let started = start();
    let was_raised = |ended: Option<&PyErr>| {
        ended.is_some_and(|it| it.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py))
    };
    let mut is_due = was_raised(started.as_ref().err());
    work();
    if let Ok(Some(handler)) = started {
        // Setting a handler looks for signals, before or after.
        while was_raised(swap(&handler).as_ref().err()) {
            is_due = true;
        }
    }
    if HELD.take().since.is_some() || is_due {
        // SAFETY: as above.
        unsafe { PyErr_SetInterrupt() };
    }
}
