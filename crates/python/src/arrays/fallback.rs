//! Leaves a call to NumPy: it gets loans of the lazy arrays, and its results become lazy arrays.

use std::time::Instant;

use anabranch_array::untyped::Context;
use anabranch_engine::{Note, NoteKind};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use super::object::{Any, Object};
use super::sharing::{self, Phantom, Siblings};
use super::{jit, line, with_context};
use crate::runtime;

/// NumPy's arrays have no more axes, and a list that holds itself has to end somewhere.
pub const DEEPEST: usize = 66;
/// A call on larger arrays may well allocate much.
const LARGE_BYTES: usize = 1 << 20;

/// The calls of each function that have been left to NumPy.
pub fn counts(py: Python<'_>) -> &Bound<'_, PyDict> {
    static COUNTS: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    COUNTS.get_or_init(py, || PyDict::new(py).unbind()).bind(py)
}

/// `object` with what `change` gives for it, or else for the items of its lists, tuples and dicts.
/// It gives `None` if nothing changes. It does not look into an object that `change` gives back as it is.
pub fn map_nested<'py>(
    object: &Any<'py>,
    depth: usize,
    change: &mut dyn FnMut(&Any<'py>) -> PyResult<Option<Any<'py>>>,
) -> PyResult<Option<Any<'py>>> {
    let py = object.py();
    if let Some(changed) = change(object)? {
        return Ok(Some(changed).filter(|changed| !changed.is(object)));
    } else if depth == DEEPEST {
        return Ok(None);
    } else if let Ok(dict) = object.cast_exact::<PyDict>() {
        let mut copy = None;
        for (key, value) in dict.copy()? {
            if let Some(changed) = map_nested(&value, depth + 1, change)? {
                copy.get_or_insert(dict.copy()?).set_item(key, changed)?;
            }
        }
        return Ok(copy.map(Bound::into_any));
    }
    let is_list = object.is_exact_instance_of::<PyList>();
    if !is_list && !object.is_instance_of::<PyTuple>() {
        return Ok(None);
    }
    let (mut items, mut has_changed) = (SmallVec::<[Any; 4]>::new(), false);
    let is_number =
        |it: Any| it.is_exact_instance_of::<PyFloat>() || it.is_exact_instance_of::<PyInt>();
    if object
        .cast_exact::<PyList>()
        .is_ok_and(|list| list.iter().all(is_number))
    {
        return Ok(None);
    }
    for item in object.try_iter()? {
        let (changed, item) =
            item.and_then(|item| Ok((map_nested(&item, depth + 1, change)?, item)))?;
        has_changed |= changed.is_some();
        items.push(changed.unwrap_or(item));
    }
    Ok(match object.is_exact_instance_of::<PyTuple>() {
        _ if !has_changed => None,
        _ if is_list => Some(PyList::new(py, items)?.into_any()),
        false if object.hasattr("_make")? => {
            Some(object.call_method1("_make", (PyList::new(py, items)?,))?)
        }
        _ => Some(PyTuple::new(py, items)?.into_any()),
    })
}

/// With a `name`, the call is counted, and noted in a trace.
pub fn call<'py>(
    name: Option<&Bound<'py, PyString>>,
    function: &Any<'py>,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let py = function.py();
    let runtime = name
        .map(|_| runtime::shared(py))
        .transpose()?
        .filter(|it| it.is_traced());
    let why = name
        .filter(|_| runtime.is_some())
        .map(|name| format!("{name} was left to NumPy"));
    // What NumPy is given, and what to give back if it returns that.
    let (mut given, mut is_large) = (SmallVec::<[(Any, Any); 4]>::new(), false);
    let mut lend = |object: &Any<'py>| {
        let Some(this) = Object::of(object) else {
            let is_plain = object.is_instance_of::<PyUntypedArray>();
            return if is_plain {
                jit::settle(py).map(|()| None)
            } else {
                Ok(None)
            };
        };
        is_large |= this.view().layout().bytes() > LARGE_BYTES;
        // NumPy may compare its arguments by identity.
        if let Some((loan, _)) = given.iter().take(8).find(|known| known.1.is(object)) {
            return Ok(Some(loan.clone()));
        }
        let loan = sharing::lend(
            object,
            this,
            why.as_deref()
                .unwrap_or("NumPy's own code needed the values"),
        )?;
        given.push((loan.clone(), object.clone()));
        Ok(Some(loan))
    };
    let lent = map_nested(arguments, 0, &mut lend)?
        .map(Bound::cast_into)
        .transpose()?;
    let keywords = keywords.filter(|keywords| !keywords.is_empty());
    let lent_keywords = keywords
        .map(|it| map_nested(it, 0, &mut lend))
        .transpose()?
        .flatten();
    let lent_keywords = lent_keywords.map(Bound::cast_into).transpose()?;
    if is_large || name.is_some() {
        with_context(py, Context::make_room)?;
    }

    let started = runtime.as_ref().map(|_| Instant::now());
    let result = function.call(
        lent.as_ref().unwrap_or(arguments),
        lent_keywords.as_ref().or(keywords),
    )?;
    if let Some(name) = name {
        let before = counts(py)
            .get_item(name)?
            .map_or(Ok(0), |count| count.extract::<u64>())?;
        counts(py).set_item(name, before + 1)?;
        if let Some((runtime, started)) = runtime.zip(started) {
            let (what, lines, time) = (name.to_string().into(), vec![line(py)], started.elapsed());
            runtime.note(Note {
                kind: NoteKind::Fallback,
                what,
                lines,
                time,
            });
        }
    }

    let out = keywords
        .map(|keywords| keywords.get_item("out"))
        .transpose()?
        .flatten();
    let is_out = |object: &Any<'py>| {
        out.as_ref().is_some_and(|out| match out.cast::<PyTuple>() {
            Ok(all) => all.iter().any(|it| it.is(object)),
            Err(_) => out.is(object),
        })
    };
    let mut siblings = Siblings::default();
    let wrapped = map_nested(
        &result,
        0,
        &mut |object| match given.iter().find(|it| it.0.is(object)) {
            Some((_, original)) => Ok(Some(original.clone())),
            None if object.is_exact_instance_of::<PyUntypedArray>() && !is_out(object) => {
                match object.is(&result) {
                    true => sharing::wrap(object.clone()).map(Some),
                    false => siblings.wrap(object.clone()).map(Some),
                }
            }
            None => Ok(None),
        },
    )?;
    Ok(wrapped.unwrap_or(result))
}

/// Has NumPy do what the module `operator` calls `function`, and counts that as `name`.
pub fn operator<'py>(name: &str, function: &str, operands: &[&Any<'py>]) -> PyResult<Any<'py>> {
    let py = operands[0].py();
    let module = py.import(if function == "divmod" {
        "builtins"
    } else {
        "operator"
    })?;
    let function = module
        .getattr(function)
        .or_else(|_| module.getattr(format!("__{function}__")))?;
    call(
        Some(&PyString::new(py, name)),
        &function,
        &PyTuple::new(py, operands)?,
        None,
    )
}

/// For a `function` that gives views of its first argument, and looks at no element. It does not wait.
pub fn call_on_layout<'py>(
    function: &Any<'py>,
    array: &Any<'py>,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let py = function.py();
    let after = |first: &Any<'py>| {
        PyTuple::new(
            py,
            Vec::from_iter([first.clone()].into_iter().chain(arguments)),
        )
    };
    let Some(this) = Object::of(array) else {
        return call(None, function, &after(array)?, keywords);
    };
    let phantom = Phantom::for_buffer_of(py, &this.view())?;
    let (stand_in, mut is_view) = (phantom.array(this)?, true);
    let result = function.call(after(&stand_in)?, keywords)?;
    let mapped = map_nested(&result, 0, &mut |object| {
        if object.is(&stand_in) {
            return Ok(Some(array.clone()));
        } else if object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>() {
            return Ok(None);
        }
        let view = object
            .cast_exact()
            .ok()
            .map(|it| phantom.map_back(it, this))
            .transpose()?
            .flatten();
        is_view &= view.is_some();
        Ok(view)
    })?;
    match is_view {
        true => Ok(mapped.unwrap_or(result)),
        // Such as an element, or a view of a dtype that lazy arrays lack.
        false => call(None, function, &after(array)?, keywords),
    }
}
