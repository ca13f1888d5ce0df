//! The call of a decorated function, and the calls that its twin makes.

use std::sync::OnceLock;

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyFunction, PyList, PyModule, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit, intern};

use super::super::fallback::{DEEPEST, map_nested};
use super::super::object::Object;
use super::super::sharing::{self, Plain};
use super::Any;
use super::session::{self, Session, is_simple, jit_enter, references};

type Keywords<'py> = Option<Bound<'py, PyDict>>;

/// How far into a result's lists and dicts lazy arrays are looked for.
const RESULT_DEPTH: usize = 4;
const MOST_CALLEES: usize = 256;

/// A decorated function. The subclass has `_twin()`, which may [start](Self::_start) it, and `__wrapped__`.
#[pyclass(frozen, subclass, name = "Jitted", module = "anabranch._native")]
#[derive(Default)]
pub struct Jitted(OnceLock<(Py<PyAny>, bool)>);

#[pymethods]
impl Jitted {
    #[new]
    #[pyo3(signature = (*_arguments))]
    fn new(_arguments: Bound<'_, PyTuple>) -> Self {
        Self::default()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.0.get().map(|started| &started.0))
    }

    fn _start(&self, twin: Py<PyAny>, gives_lazy: bool) {
        self.0.get_or_init(|| (twin, gives_lazy));
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        arguments: Bound<'py, PyTuple>,
        keywords: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        if slf.get().0.get().is_none() {
            slf.call_method0("_twin")?;
        }
        match slf.get().0.get() {
            Some((twin, gives_lazy)) => run(twin.bind(slf.py()), arguments, keywords, *gives_lazy),
            None => slf
                .getattr("__wrapped__")?
                .call(arguments, keywords.as_ref()),
        }
    }
}

/// Calls `function` in a session of its own.
fn run<'py>(
    function: &Any<'py>,
    arguments: Bound<'py, PyTuple>,
    keywords: Keywords<'py>,
    gives_lazy: bool,
) -> PyResult<Any<'py>> {
    let py = function.py();
    let keywords = keywords.filter(|keywords| !keywords.is_empty());
    let mut given = arguments
        .iter()
        .chain(keywords.iter().flat_map(|it| it.values()));
    let gives_lazy = gives_lazy || given.any(|it| Object::of(&it).is_some());
    let settled = session::settle(py);
    let outer = session::replace(Some(Session::new(gives_lazy)));
    let result = settled.and_then(|()| function.call(arguments, keywords.as_ref()));
    let mut session = session::replace(outer).unwrap_or_default();
    let ended = session.release(py);
    let result = result.and_then(|result| ended.map(|()| result))?;
    if is_simple(&result) {
        return Ok(result);
    }
    // A container that the program holds elsewhere has to stay that object.
    let is_held = |it: &Any| references(it.as_unbound()) > 1 + isize::from(!it.is(&result));
    let mut leave =
        |it: &Any<'py>| match it.is_instance_of::<PyList>() || it.is_instance_of::<PyDict>() {
            true => Ok(is_held(it).then(|| it.clone())),
            false => session.hand_out(it),
        };
    Ok(map_nested(&result, DEEPEST - RESULT_DEPTH, &mut leave)?.unwrap_or(result))
}

/// Gives what a twin calls in place of a function. It has what decides that, and the answers that never change.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Callees(Py<PyAny>, Py<PyDict>);

#[pymethods]
impl Callees {
    #[new]
    fn new(decide: Py<PyAny>, lasting: Py<PyDict>) -> Self {
        Self(decide, lasting)
    }

    fn of<'py>(&self, function: Any<'py>) -> PyResult<Any<'py>> {
        let py = function.py();
        let key = (std::ptr::from_ref(self).addr(), function.as_ptr().addr());
        let known = |session: &mut Session| session.callees.get(&key).map(|it| it[1].clone_ref(py));
        match session::with_session(known) {
            None => return Ok(function),
            Some(Some(callee)) => return Ok(callee.into_bound(py)),
            Some(None) => {}
        }
        if let Some((twin, _)) = function
            .cast::<Jitted>()
            .ok()
            .and_then(|it| it.get().0.get())
        {
            return Ok(twin.bind(py).clone());
        } else if function.is_exact_instance_of::<PyCFunction>() {
            let owner = function.getattr(intern!(py, "__self__"))?;
            // A method is a new object at each call.
            if Object::of(&owner).is_some() {
                return Ours(function.unbind()).into_bound_py_any(py);
            } else if !owner.is_none()
                && !owner.is_instance_of::<PyModule>()
                && !owner.is_callable()
            {
                return Other(function.unbind()).into_bound_py_any(py);
            }
        }
        if let Some(callee) = self.1.bind(py).get_item(key.1)? {
            return callee.get_item(1);
        }
        let callee = self.0.bind(py).call1((&function,))?;
        if holds_nothing(&function) {
            let entry = [function.unbind(), callee.clone().unbind()];
            session::with_session(|session| {
                (session.callees.len() < MOST_CALLEES).then(|| session.callees.insert(key, entry))
            });
        }
        Ok(callee)
    }
}

/// Whether it is a function that keeps no object alive, and whose twin cannot become outdated.
fn holds_nothing(function: &Any<'_>) -> bool {
    let py = function.py();
    let names = [
        intern!(py, "__closure__"),
        intern!(py, "__defaults__"),
        intern!(py, "__kwdefaults__"),
    ];
    let is_empty = |name: &&Bound<'_, _>| function.getattr(*name).is_ok_and(|it| it.is_none());
    function.is_exact_instance_of::<PyFunction>() && names.iter().all(is_empty)
}

/// The arguments as `change` makes them.
fn changed<'py>(
    arguments: Bound<'py, PyTuple>,
    keywords: Keywords<'py>,
    mut change: impl FnMut(Any<'py>) -> PyResult<Any<'py>>,
) -> PyResult<(Bound<'py, PyTuple>, Keywords<'py>)> {
    let arguments = match arguments.iter().all(|it| is_simple(&it)) {
        true => arguments,
        false => PyTuple::new(
            arguments.py(),
            arguments
                .iter()
                .map(&mut change)
                .collect::<PyResult<Vec<_>>>()?,
        )?,
    };
    let Some(keywords) = keywords else {
        return Ok((arguments, None));
    };
    let copy = PyDict::new(keywords.py());
    for (name, value) in keywords {
        copy.set_item(name, change(value)?)?;
    }
    Ok((arguments, Some(copy)))
}

/// A function of `anabranch.numpy`, or a method of a lazy array.
#[pyclass(frozen, name = "OurCall", module = "anabranch._native")]
pub struct Ours(Py<PyAny>);

#[pymethods]
impl Ours {
    #[new]
    fn new(function: Py<PyAny>) -> Self {
        Self(function)
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        &self,
        arguments: Bound<'py, PyTuple>,
        keywords: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        let py = arguments.py();
        // NumPy's arrays in a list are read where they lie.
        let mut settle = |it: &Any<'py>| match it.is_instance_of::<PyUntypedArray>() {
            true => session::settle(py).map(|()| None),
            false => Ok(None),
        };
        let enter = |it: Any<'py>| {
            let entered = jit_enter(it)?;
            map_nested(&entered, 0, &mut settle).map(|_| entered)
        };
        let (arguments, keywords) = changed(arguments, keywords, enter)?;
        jit_enter(self.0.bind(py).call(arguments, keywords.as_ref())?)
    }
}

/// Any other code. It gets NumPy's arrays, and runs outside the session.
#[pyclass(frozen, name = "OtherCall", module = "anabranch._native")]
pub struct Other(Py<PyAny>);

#[pymethods]
impl Other {
    #[new]
    fn new(function: Py<PyAny>) -> Self {
        Self(function)
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        &self,
        arguments: Bound<'py, PyTuple>,
        keywords: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        let (py, function) = (arguments.py(), self.0.bind(arguments.py()));
        let Some(mut session) = session::replace(None) else {
            return function.call(arguments, keywords.as_ref());
        };
        let result = changed(arguments, keywords, |it| session.leave(&it)).and_then(
            |(arguments, keywords)| {
                session.release(py)?;
                function.call(arguments, keywords.as_ref())
            },
        );
        session.reclaim();
        session::replace(Some(session));
        let result = result?;
        // A new array is ours alone, and its memory goes when the function lets go of it.
        let is_new =
            |plain: &Plain| references(plain.as_any().as_unbound()) == 1 && sharing::owns(plain);
        if result.cast_exact().is_ok_and(is_new) {
            return jit_enter(sharing::wrap(result)?);
        }
        jit_enter(result)
    }
}
