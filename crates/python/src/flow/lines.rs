//! The line of the Python program that is calling the package.
#![allow(unsafe_code)]

use std::sync::{LazyLock, Mutex};

use anabranch_engine::Line;
use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{ffi, intern};
use rustc_hash::FxHashMap;

use crate::lock;

/// A program that makes code as it runs must not have all of it kept.
const MOST_CALLS: usize = 4096;

#[derive(Default)]
struct Known {
    /// By a code object's address and an instruction, since finding the number scans the code. The
    /// package's own have no line.
    calls: FxHashMap<(usize, isize), (Py<PyAny>, Option<Line>)>,
    lines: FxHashMap<(String, u32), Line>,
}

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

/// Whose code is calling the native module.
#[derive(Clone, Copy)]
pub enum Caller {
    /// The package's, whose frame then needs no look.
    Package,
    Unknown,
}

/// That of the innermost frame outside the package.
pub fn current(py: Python<'_>, caller: Caller) -> PyResult<Line> {
    // SAFETY: it gives a borrowed frame, or null.
    let frame = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) };
    let mut frame = frame.unwrap_or_else(|| py.None().into_bound(py));
    if matches!(caller, Caller::Package) {
        frame = frame.getattr(intern!(py, "f_back"))?;
    }
    loop {
        let code = frame.getattr(intern!(py, "f_code"))?;
        let call = (
            code.as_ptr().addr(),
            frame.getattr(intern!(py, "f_lasti"))?.extract()?,
        );
        let seen = lock(&KNOWN).calls.get(&call).map(|(_, line)| *line);
        if let Some(line) = seen.map_or_else(|| learn(&frame, code, call), Ok)? {
            return Ok(line);
        }
        frame = frame.getattr(intern!(py, "f_back"))?;
    }
}

#[cold]
fn learn(
    frame: &Bound<'_, PyAny>,
    code: Bound<'_, PyAny>,
    call: (usize, isize),
) -> PyResult<Option<Line>> {
    let package = frame
        .getattr("f_globals")?
        .call_method1("get", ("__package__",))?;
    let is_ours = package.eq("anabranch")? || package.eq("anabranch.numpy")?;
    let file = code
        .getattr("co_filename")?
        .cast_into::<PyString>()?
        .to_string_lossy()
        .into_owned();
    let number = frame.getattr("f_lineno")?.extract().unwrap_or(0);
    let mut known = lock(&KNOWN);
    let line = (!is_ours).then(|| {
        *(known.lines.entry((file, number)))
            .or_insert_with_key(|(file, _)| Line::foreign(file, number))
    });
    let forgotten = (known.calls.len() >= MOST_CALLS).then(|| std::mem::take(&mut known.calls));
    let replaced = known.calls.insert(call, (code.unbind(), line));
    drop(known);
    drop((forgotten, replaced));
    Ok(line)
}
