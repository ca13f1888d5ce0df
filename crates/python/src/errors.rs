//! From the runtime's errors to the package's exceptions, which `anabranch._errors` defines.
//!
//! Callers have the interpreter already, so attaching here only gives its token.

use std::error::Error as _;
use std::fmt::{self, Display};

use anabranch::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::current;

/// What a task raised. It carries its text, since any thread may print it.
#[derive(Debug)]
pub struct Raised {
    text: String,
    exception: PyErr,
}

impl Raised {
    pub fn new(exception: PyErr) -> Self {
        let text = exception.to_string();
        Self { text, exception }
    }

    /// What was raised, if that is why `error` came about.
    pub fn behind(error: &Error) -> Option<PyErr> {
        let raised = error.source()?.downcast_ref::<Self>()?;
        Some(Python::attach(|py| raised.exception.clone_ref(py)))
    }
}

impl Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Raised {}

/// An exception of the package's class with this name.
pub fn exception(class: &str, message: impl Display) -> PyErr {
    Python::attach(|py| {
        let made = (py.import("anabranch._errors"))
            .and_then(|errors| errors.call_method1("make", (class, message.to_string())));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

pub fn bad_argument(message: impl Display) -> PyErr {
    exception("ArgumentError", message)
}

pub fn of_ranks(error: anabranch_comm::Error) -> PyErr {
    use anabranch_comm::ErrorKind::*;
    match error.kind() {
        InvalidArgument | InvalidSetting => exception("CommArgumentError", error),
        _ => exception("CommError", error),
    }
}

pub fn of_runtime(error: Error) -> PyErr {
    use ErrorKind::*;
    let class = match error.kind() {
        Compile => "CompileError",
        KernelFault | InvalidLaunch | Hazard => "KernelError",
        RankMismatch | RankFailed | TimedOut => "CommError",
        _ if error.task_name().is_some() => "TaskError",
        InvalidArgument | InvalidSetting | InvalidHandle => "ArgumentError",
        _ => "Error",
    };
    let made = exception(class, &error);
    let nested = error.source().and_then(|e| e.downcast_ref::<Error>());
    let nested = nested.filter(|nested| nested.kind() == TaskFailed);
    let cause = Raised::behind(&error).or_else(|| Some(of_runtime(nested?.clone())));
    Python::attach(|py| made.set_cause(py, cause));
    if matches!(error.kind(), TaskFailed | Cancelled) {
        let failure = (Python::attach(|py| made.clone_ref(py)), error);
        current::with_task(|task| task.nested_failure.replace(failure));
    }
    made
}
