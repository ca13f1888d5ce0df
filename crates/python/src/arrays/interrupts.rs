//! Holds Ctrl-C back while recorded calls of Python code run.
//!
//! Its exception would spoil their arrays, although the program has long gone past those statements. So they
//! get a moment to finish, and only one that goes on is stopped.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

use pyo3::ffi::{Py_AddPendingCall, PyErr_SetInterrupt};
use pyo3::prelude::*;

use super::object::{Any, attached};
use crate::signals;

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
        None => interrupt_again(py),
    }
}

/// Has the next look for signals run the handler of Ctrl-C.
fn interrupt_again(py: Python<'_>) -> PyResult<()> {
    // An event loop has been told of it once already.
    let module = py.import("_signal")?;
    let listener = module.call_method1("set_wakeup_fd", (-1,))?;
    // SAFETY: it only sets a flag.
    unsafe { PyErr_SetInterrupt() };
    module.call_method1("set_wakeup_fd", (listener,)).map(drop)
}

/// Raises `error` in the main thread's next Python code, as a signal's handler would.
fn raise_soon(error: PyErr) {
    extern "C" fn raise(error: *mut c_void) -> c_int {
        // SAFETY: it is called once, with the box below.
        unsafe { Box::<PyErr>::from_raw(error.cast()) }.restore(attached());
        -1
    }
    // SAFETY: the function takes this argument.
    unsafe { Py_AddPendingCall(Some(raise), Box::into_raw(Box::new(error)).cast()) };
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
        let is_main = signals::is_main();
        signals::take()?;
        if !handler.is_callable() || !is_main {
            return Ok(None);
        }
        HELD.set(Held {
            handler: Some(handler.clone().unbind()),
            since: None,
        });
        swap(wrap_pyfunction!(postpone, py)?.as_any()).map(|()| Some(handler))
    };
    // Setting a handler first runs those of any signals that have come, and fails if one of them raises.
    let (handler, mut raised) = match start() {
        Ok(handler) => (handler, None),
        Err(error) => (None, Some(error)),
    };
    work();
    while let Some(Err(error)) = handler.as_ref().map(swap) {
        raised.get_or_insert(error);
    }
    let held = HELD.take().since.map(|_| interrupt_again(py));
    if let Some(error) = raised.or(held.and_then(Result::err)) {
        raise_soon(error);
    }
}
