//! The commonest task: a named function, with arguments that are accesses or clearly no data.
//! `anabranch._submission` handles all others, and explains every mistake.

use anabranch::untyped::Accesses;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyString, PyTuple, PyType};

use super::Use;
use crate::kernel::Kernel;

pub fn name<'py>(function: &Bound<'py, PyAny>) -> Option<Bound<'py, PyString>> {
    if !function.is_callable() || function.is_instance_of::<Kernel>() {
        return None;
    }
    let name = function.getattr(intern!(function.py(), "__name__")).ok()?;
    name.cast_into().ok()
}

/// The accesses among `arguments`, and what the function gets.
pub fn open<'py>(
    flow: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Option<(Accesses, Bound<'py, PyTuple>)>> {
    static ACCESS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static HANDLE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = flow.py();
    let access = ACCESS.import(py, "anabranch._handles", "Access")?;
    let handle = HANDLE.import(py, "anabranch._handles", "Handle")?;
    let (mut accesses, mut values) = (Vec::new(), Vec::with_capacity(arguments.len()));
    for argument in arguments {
        if argument.is_exact_instance(access) && argument.getattr(intern!(py, "flow"))?.is(flow) {
            let used = argument.getattr(intern!(py, "_use"))?;
            accesses.push(used.cast::<Use>()?.get().0);
            values.push(argument.getattr(intern!(py, "_view"))?);
            continue;
        }
        let class = innermost(&argument).get_type();
        if class.is(handle) || class.is_subclass(access)? {
            return Ok(None);
        }
        values.push(argument);
    }
    Ok(Some((Accesses(accesses), PyTuple::new(py, values)?)))
}

/// What nested lists and tuples start with, as in `_is_access`. One may hold itself.
fn innermost<'py>(argument: &Bound<'py, PyAny>) -> Bound<'py, PyAny> {
    const MOST_LEVELS: usize = 64;
    let first = |outer: &Bound<'py, PyAny>| match (
        outer.cast_exact::<PyList>(),
        outer.cast_exact::<PyTuple>(),
    ) {
        (Ok(list), _) => list.iter().next(),
        (_, Ok(tuple)) => tuple.iter().next(),
        _ => None,
    };
    let levels = std::iter::successors(first(argument), first).take(MOST_LEVELS);
    levels.last().unwrap_or_else(|| argument.clone())
}
