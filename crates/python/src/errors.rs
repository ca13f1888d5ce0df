//! From the runtime's errors to the package's exceptions, which `anabranch._errors` defines.

use std::error::Error as _;
use std::fmt::{self, Display};

use anabranch::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::{current, language};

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

    pub fn exception(&self, py: Python<'_>) -> PyErr {
        self.exception.clone_ref(py)
    }
}

impl Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Raised {}

/// An exception of the package's class with this name.
pub fn exception(py: Python<'_>, class: &str, message: impl Display) -> PyErr {
    let made = (py.import("anabranch._errors"))
        .and_then(|errors| errors.call_method1("make", (class, message.to_string())));
    made.map_or_else(|error| error, PyErr::from_value)
}

pub fn bad_argument(py: Python<'_>, message: impl Display) -> PyErr {
    exception(py, "ArgumentError", message)
}

pub fn of_language(py: Python<'_>, error: language::Error) -> PyErr {
    exception(py, "CompileError", error)
}

pub fn of_ranks(py: Python<'_>, error: &anabranch_comm::Error) -> PyErr {
    use anabranch_comm::ErrorKind::*;
    match error.kind() {
        InvalidArgument | InvalidSetting => exception(py, "CommArgumentError", error),
        _ => exception(py, "CommError", error),
    }
}

pub fn of_runtime(py: Python<'_>, error: Error) -> PyErr {
    use ErrorKind::*;
    let class = match error.kind() {
        Compile => "CompileError",
        KernelFault | InvalidLaunch | Hazard => "KernelError",
        RankMismatch | RankFailed | TimedOut => "CommError",
        _ if error.task_name().is_some() => "TaskError",
        InvalidArgument | InvalidSetting | InvalidHandle => "ArgumentError",
        _ => "Error",
    };
    let made = exception(py, class, &error);
    let raised = error.source().and_then(|e| e.downcast_ref::<Raised>());
    let nested = error.source().and_then(|e| e.downcast_ref::<Error>());
    let nested = nested.filter(|nested| nested.kind() == TaskFailed);
    let cause = raised.map(|raised| raised.exception(py));
    made.set_cause(py, cause.or_else(|| Some(of_runtime(py, nested?.clone()))));
    if matches!(error.kind(), TaskFailed | Cancelled) {
        let failure = (made.clone_ref(py), error);
        current::with_task(|task| task.nested_failure.replace(failure));
    }
    made
}
