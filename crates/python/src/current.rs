//! The Python task that this thread is running, which is what nested flows belong to.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anabranch_engine::{BoxError, Error, Runtime};
use pyo3::prelude::*;

use crate::errors::Raised;

pub struct Task {
    pub id: u64,
    /// That of its flow.
    pub runtime: Option<Runtime>,
    /// How many of the flows that it has opened have not ended.
    pub open_flows: usize,
    /// The last exception that a nested flow gave it, and the error behind that.
    pub nested_failure: Option<(PyErr, Error)>,
}

thread_local!(static TASK: RefCell<Option<Task>> = const { RefCell::new(None) });

/// Calls `visit` on the innermost task, if there is one. No Python may run in `visit`.
pub fn with_task<R>(visit: impl FnOnce(&mut Task) -> R) -> Option<R> {
    TASK.with_borrow_mut(|task| task.as_mut().map(visit))
}

/// Runs `body` as a task. A nested flow's exception that it lets through becomes that flow's error
/// again, so that the engine knows a cancellation, and leaves out the levels of a recursion.
pub fn within(
    py: Python<'_>,
    runtime: Option<Runtime>,
    body: impl FnOnce() -> PyResult<()>,
) -> Result<(), BoxError> {
    static TASKS: AtomicU64 = AtomicU64::new(0);
    let outer = TASK.replace(Some(Task {
        id: TASKS.fetch_add(1, Relaxed),
        runtime,
        open_flows: 0,
        nested_failure: None,
    }));
    let (result, task) = (body(), TASK.replace(outer).expect("it was set above"));
    match (result, task.nested_failure) {
        (Ok(()), _) if task.open_flows == 0 => Ok(()),
        (Ok(()), _) => Err("it left a flow open: write `with anabranch.flow() as f:`".into()),
        (Err(raised), Some((given, error))) if raised.value(py).is(given.value(py)) => {
            Err(error.into())
        }
        (Err(raised), _) => Err(Raised::new(raised).into()),
    }
}
