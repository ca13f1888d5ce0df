//! A call of Python code that is recorded like a statement, such as the launch of a user's kernel.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anabranch_array::Error;
use anabranch_array::untyped::{Raw, Routine, Workers};
use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::sharing::plain_at;

/// An exception that is raised when its statement runs, and again by each use of what that spoiled.
#[derive(Debug)]
pub struct Raised {
    exception: PyErr,
    has_been_seen: AtomicBool,
}

impl Raised {
    pub fn new(exception: PyErr) -> Self {
        Self {
            exception,
            has_been_seen: false.into(),
        }
    }

    pub fn again(&self, py: Python<'_>, line: Option<&str>) -> PyErr {
        let (is_first, exception) = (
            !self.has_been_seen.swap(true, Relaxed),
            self.exception.clone_ref(py),
        );
        let Some(line) = line else { return exception };
        if !is_first && !exception.is_instance_of::<PyException>(py) {
            return PyRuntimeError::new_err(format!(
                "the array has no value, since the statement at {line} was interrupted"
            ));
        } else if is_first {
            // This is what `add_note` does, from Python 3.11 on.
            let _ = exception
                .value(py)
                .setattr("__notes__", vec![format!("It was recorded at {line}.")]);
        }
        exception
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.exception.fmt(f)
    }
}

impl std::error::Error for Raised {}

pub struct Deferred {
    pub name: String,
    pub function: Py<PyAny>,
    /// For each of the function's arguments, its position among the routine's arrays and whether it is written.
    pub arguments: Vec<(usize, bool)>,
}

impl Routine for Deferred {
    fn name(&self) -> &str {
        &self.name
    }

    fn may_fail(&self) -> bool {
        true
    }

    unsafe fn run(&self, arrays: &[Raw], _: &Workers) -> Result<(), Error> {
        Python::attach(|py| {
            let views = self.arguments.iter().map(|&(at, is_written)| {
                // SAFETY: the function keeps none of them, and nor does its exception.
                unsafe { plain_at(py, arrays[at].first(), arrays[at].layout, is_written, None) }
            });
            let ended = views
                .collect::<PyResult<Vec<_>>>()
                .and_then(|it| self.function.call1(py, PyTuple::new(py, it)?));
            ended.map(drop).map_err(|exception| {
                exception.set_traceback(py, None);
                exception.set_cause(py, None);
                exception.set_context(py, None);
                Error::other(Raised::new(exception))
            })
        })
    }
}
