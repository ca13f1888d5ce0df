//! The native side of `anabranch.numpy`: the class of lazy arrays, and the one context that they share.
//!
//! Each entry takes the regular cases. It gives anything irregular or wrong to NumPy, which does it or
//! raises its own error, so no message of NumPy's is imitated here.
//!
//! The context is locked while a statement is recorded or runs. A thread waits for that lock without the
//! interpreter, so the holder may give the interpreter up and take it again.

mod class;
mod deferred;
mod dtypes;
mod fallback;
mod functions;
mod index;
mod interrupts;
mod jit;
mod loops;
mod methods;
mod object;
mod operand;
mod products;
mod sharing;
mod shortcut;
mod ufunc;

use std::cell::{Cell, RefCell};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError, TryLockError};

use anabranch_array::Error;
use anabranch_array::untyped::{Context, Host, finish_compiling};
use anabranch_engine::{Line, Runtime};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::IntoPyDict;

use crate::flow::lines::{self, Caller};
use crate::{runtime, signals};
use deferred::Raised;

static CONTEXT: LazyLock<Mutex<Context>> =
    LazyLock::new(|| Context::new(Box::new(Interpreter)).into());

thread_local! {
    static IS_HOLDER: Cell<bool> = const { Cell::new(false) };
    /// A child of `fork` must not find the context locked by a thread that it lacks.
    static HELD_FOR_FORK: RefCell<Option<Held>> = const { RefCell::new(None) };
}

struct Interpreter;

impl Host for Interpreter {
    fn line(&self) -> Line {
        line(object::attached())
    }

    fn runtime(&self) -> Result<Runtime, Error> {
        runtime::shared(object::attached()).map_err(|error| Error::other(Raised::new(error)))
    }

    fn unlocked(&self, work: &mut (dyn FnMut() + Send)) {
        object::attached().detach(work);
    }

    fn calling_back(&self, work: &mut dyn FnMut()) {
        interrupts::hold_during(object::attached(), work);
    }
}

/// At the interpreter's exit there is no frame.
fn line(py: Python<'_>) -> Line {
    static NOWHERE: LazyLock<Line> = LazyLock::new(|| Line::foreign("<exit>", 0));
    lines::current(py, Caller::Unknown).unwrap_or_else(|_| *NOWHERE)
}

struct Held(MutexGuard<'static, Context>);

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        IS_HOLDER.set(false);
    }
}

#[inline]
fn hold(py: Python<'_>) -> PyResult<Held> {
    if IS_HOLDER.get() {
        let why = "lazy arrays cannot be used by a finalizer or a signal's handler that interrupts their work";
        return Err(PyRuntimeError::new_err(why));
    }
    let guard = match CONTEXT.try_lock() {
        Ok(guard) => guard,
        Err(TryLockError::WouldBlock) if object::is_finalizing() => {
            return Err(PyRuntimeError::new_err(
                "lazy arrays are in use by a thread that Python's exit has stopped",
            ));
        }
        Err(poisoned_or_held) => {
            drop(poisoned_or_held);
            CONTEXT
                .lock_py_attached(py)
                .unwrap_or_else(PoisonError::into_inner)
        }
    };
    IS_HOLDER.set(true);
    Ok(Held(guard))
}

/// Gives `None` if the context finds the call invalid, which is then for NumPy to explain.
#[inline]
fn attempt<T>(
    py: Python<'_>,
    work: impl FnOnce(&mut Context) -> Result<T, Error>,
) -> PyResult<Option<T>> {
    let ended = work(&mut hold(py)?.0);
    match ended {
        Ok(value) => Ok(Some(value)),
        Err(Error::Invalid(_)) => Ok(None),
        Err(error) => Err(exception(py, &error)),
    }
}

#[inline]
fn with_context<T>(
    py: Python<'_>,
    work: impl FnOnce(&mut Context) -> Result<T, Error>,
) -> PyResult<T> {
    let ended = work(&mut hold(py)?.0);
    ended.map_err(|error| exception(py, &error))
}

#[cold]
fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let (line, cause) = match error {
        Error::At { line, cause } => (Some(&line[..]), &**cause),
        _ => (None, error),
    };
    match cause {
        Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
        Error::Other(other) => match other.downcast_ref::<Raised>() {
            Some(raised) => raised.again(py, line),
            None => PyRuntimeError::new_err(error.to_string()),
        },
        _ => PyValueError::new_err(error.to_string()),
    }
}

#[pyfunction]
fn before_fork(py: Python<'_>) {
    HELD_FOR_FORK.set(hold(py).ok());
}

#[pyfunction]
fn after_fork() {
    HELD_FOR_FORK.take();
}

#[pyfunction]
fn at_exit(py: Python<'_>) -> PyResult<()> {
    // After an uncaught exception or Ctrl-C, the user wants the prompt back.
    let sys = py.import("sys")?;
    let has_failed = sys.hasattr("last_value")? && !sys.hasattr("ps1")?;
    if !has_failed && let Err(error) = with_context(py, Context::finish) {
        error.display(py);
        object::fail_at_the_end();
    }
    signals::detach(py, || finish_compiling(!has_failed))
}

/// Called once, by `anabranch.numpy`.
fn watch_process(py: Python<'_>) -> PyResult<()> {
    let (before, after) = (
        wrap_pyfunction!(before_fork, py)?,
        wrap_pyfunction!(after_fork, py)?,
    );
    let hooks = [
        ("before", &before),
        ("after_in_parent", &after),
        ("after_in_child", &after),
    ];
    (py.import("os")?).call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?))?;
    let at_exit = wrap_pyfunction!(at_exit, py)?;
    py.import("atexit")?
        .call_method1("register", (at_exit,))
        .map(drop)
}

/// Adds the classes and the functions to the native module.
pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("ndarray", class::create(module.py())?)?;
    module.add_class::<ufunc::Ufunc>()?;
    module.add_class::<shortcut::Shortcut>()?;
    jit::export(module)?;
    functions::export(module)
}
