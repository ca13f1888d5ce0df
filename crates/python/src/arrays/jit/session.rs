//! Keeps NumPy's arrays lazy while a decorated function runs.
//!
//! The function's copy passes each value that it gets from outside through [`jit_enter`], and each that it
//! hands out through [`jit_leave`]. So its variables hold lazy arrays, and all else holds NumPy's. All the
//! views of one array get one buffer, which the session *claims*: statements on it may wait, since only
//! the copy can look. They run before any other code does, and a session that meets an object which
//! could look at any time gives up its claims.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::sync::OnceLock;

use anabranch_array::untyped::{Claim, Layout, View};
use numpy::PyUntypedArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::super::fallback::map_nested;
use super::super::object::Object;
use super::super::sharing::{self, Plain};
use super::super::{dtypes, with_context};
use super::Any;
use crate::values::fields;

const WHY: &str = "code outside a decorated function could look at the values";

type Keywords<'py> = Option<Bound<'py, PyDict>>;

#[derive(Default)]
struct Session {
    buffers: Vec<Adopted>,
    /// NumPy's arrays and the lazy ones that stand for them.
    twins: Vec<[Py<PyAny>; 2]>,
    /// Whether the program has lazy arrays of its own, so that new ones stay lazy.
    gives_lazy: bool,
    has_given_up: bool,
}

struct Adopted {
    view: View,
    /// NumPy's array that has the memory, unless that is a lazy array's own.
    root: Option<Py<PyAny>>,
    claim: Option<Claim>,
}

thread_local!(static SESSION: RefCell<Option<Box<Session>>> = const { RefCell::new(None) });

/// The session is out of its place meanwhile, so that a finalizer finds none.
fn with_session<T>(work: impl FnOnce(&mut Session) -> T) -> Option<T> {
    let mut session = SESSION.take()?;
    let result = work(&mut session);
    SESSION.set(Some(session));
    Some(result)
}

fn bytes_of(view: &View) -> Range<usize> {
    let start = view.buffer().start().addr();
    start..start + view.buffer().bytes()
}

fn references(object: &Py<PyAny>) -> isize {
    // SAFETY: it is an object.
    unsafe { pyo3::ffi::Py_REFCNT(object.as_ptr()) }
}

impl Session {
    /// Runs the statements on the arrays that others can see.
    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        let pending = self.buffers.iter().filter(|it| !it.view.is_writable());
        let ended =
            pending.map(|it| with_context(py, |context| context.wait_to_write(&it.view, WHY)));
        // One that fails must not keep the others from getting their values.
        Vec::from_iter(ended).into_iter().collect()
    }

    fn release(&mut self, py: Python<'_>) -> PyResult<()> {
        let ended = self.settle(py);
        self.buffers.iter_mut().for_each(|it| it.claim = None);
        ended
    }

    fn reclaim(&mut self) {
        for adopted in self.buffers.iter_mut().filter(|_| !self.has_given_up) {
            adopted.claim = Some(adopted.view.claim());
        }
    }

    fn give_up(&mut self, py: Python<'_>) -> PyResult<()> {
        self.has_given_up = true;
        self.release(py)
    }

    /// Lets go of what the function no longer has.
    fn prune(&mut self) {
        self.twins.retain(|[_, lazy]| references(lazy) > 1);
        (self.buffers).retain(|it| it.view.holders() > 1 + usize::from(it.claim.is_some()));
    }

    fn adopt<'py>(&mut self, plain: &Plain<'py>) -> PyResult<Any<'py>> {
        let py = plain.py();
        if let Some([_, lazy]) = self.twins.iter().find(|twin| twin[0].is(plain)) {
            return Ok(lazy.bind(py).clone());
        }
        self.prune();
        let Some((view, parent)) = self.view_of(plain)? else {
            return self.give_up(py).map(|()| plain.clone().into_any());
        };
        let lazy = sharing::like(plain, view, parent.as_ref().and_then(Object::of))?;
        self.twins
            .push([plain.clone().into_any().unbind(), lazy.clone().unbind()]);
        Ok(lazy)
    }

    /// As [`sharing::view_of`], on a buffer that is in the table.
    fn view_of<'py>(&mut self, plain: &Plain<'py>) -> PyResult<Option<(View, Option<Any<'py>>)>> {
        let Some(layout) = sharing::layout_of(plain) else {
            return Ok(None);
        };
        let within = |whole: &View| {
            let offset = fields(plain).0.addr().wrapping_sub(bytes_of(whole).start) as isize;
            whole.with(Layout {
                offset,
                ..layout.clone()
            })
        };
        let mut foreign = self.buffers.iter().filter(|it| it.root.is_some());
        if let Some(view) = foreign.find_map(|it| within(&it.view)) {
            return Ok(Some((view, None)));
        }
        let roots = [sharing::root_of(plain), plain.clone()];
        let whole = |root: Plain<'py>| {
            let (whole, parent) = sharing::view_of(&root)?;
            Some((within(&whole)?, parent, root))
        };
        let Some((view, parent, root)) = roots.into_iter().find_map(whole) else {
            return Ok(None);
        };
        if !self.buffers.iter().any(|it| it.view.shares_with(&view)) {
            let own = bytes_of(&view);
            let meets = |its: Range<usize>| own.start.max(its.start) < own.end.min(its.end);
            if self.buffers.iter().any(|it| meets(bytes_of(&it.view))) {
                self.give_up(plain.py())?;
            }
            self.buffers.push(Adopted {
                view: view.clone(),
                root: parent.is_none().then(|| root.into_any().unbind()),
                claim: (!self.has_given_up).then(|| view.claim()),
            });
        }
        Ok(Some((view, parent)))
    }

    /// What the program outside gets for a lazy array, unless that is the array itself.
    fn hand_out<'py>(&mut self, lazy: &Any<'py>) -> PyResult<Option<Any<'py>>> {
        let (py, Some(this)) = (lazy.py(), Object::of(lazy)) else {
            return Ok(None);
        };
        if let Some([plain, _]) = self.twins.iter().find(|twin| twin[1].is(lazy)) {
            return Ok(Some(plain.bind(py).clone()));
        }
        let view = this.view().clone();
        let adopted = self.buffers.iter().find(|it| it.view.shares_with(&view));
        match adopted.and_then(|it| it.root.as_ref()) {
            Some(root) => {
                let base = Some(root.bind(py).clone());
                // SAFETY: the root has the elements.
                unsafe {
                    sharing::plain_at(py, view.address(), view.layout(), this.is_writeable(), base)
                }
                .map(Some)
            }
            None if self.gives_lazy && adopted.is_none() => Ok(None),
            None => sharing::lend(lazy, this, WHY).map(Some),
        }
    }

    /// Lists and dicts never get lazy arrays, so only tuples are looked into.
    fn leave<'py>(&mut self, object: &Any<'py>) -> PyResult<Any<'py>> {
        let mut change =
            |it: &Any<'py>| match it.is_instance_of::<PyList>() || it.is_instance_of::<PyDict>() {
                true => Ok(Some(it.clone())),
                false => self.hand_out(it),
            };
        Ok(map_nested(object, 0, &mut change)?.unwrap_or_else(|| object.clone()))
    }
}

pub fn settle(py: Python<'_>) -> PyResult<()> {
    with_session(|session| session.settle(py)).unwrap_or(Ok(()))
}

#[inline]
fn is_number(object: &Any<'_>) -> bool {
    object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyInt>()
        || dtypes::number(object).is_some()
}

/// Whether an object of this class runs no code of its own unless one of its methods is called.
fn is_inert(object: &Any<'_>) -> PyResult<bool> {
    static KNOWN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let known = KNOWN.import(object.py(), "anabranch._jit.calls", "INERT")?;
    known.get_item(object.get_type())?.is_truthy()
}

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
    let outer = SESSION.take();
    let settled = outer.as_ref().map_or(Ok(()), |outer| outer.settle(py));
    SESSION.set(Some(Box::new(Session {
        gives_lazy,
        ..Session::default()
    })));
    let result = settled.and_then(|()| function.call(arguments, keywords.as_ref()));
    let mut session = SESSION.replace(outer).unwrap_or_default();
    let ended = session.release(py);
    let result = result.and_then(|result| ended.map(|()| result))?;
    if is_number(&result) {
        Ok(result)
    } else {
        session.leave(&result)
    }
}

/// A value that the function has got from outside.
#[pyfunction]
fn jit_enter(object: Any<'_>) -> PyResult<Any<'_>> {
    let py = object.py();
    if is_number(&object) {
        return Ok(object);
    } else if let Ok(plain) = object.cast_exact::<PyUntypedArray>() {
        return with_session(|session| session.adopt(plain)).unwrap_or_else(|| Ok(object.clone()));
    }
    let is_safe = match Object::of(&object) {
        Some(lazy) => !lazy.view().buffer().is_foreign(),
        None => is_inert(&object)?,
    };
    if !is_safe {
        with_session(|session| session.give_up(py)).transpose()?;
    }
    Ok(object)
}

/// A value that the function hands out.
#[pyfunction]
fn jit_leave(object: Any<'_>) -> PyResult<Any<'_>> {
    if Object::of(&object).is_none() && !object.is_instance_of::<PyTuple>() {
        return Ok(object);
    }
    with_session(|session| session.leave(&object))
        .unwrap_or_else(|| Session::default().leave(&object))
}

/// What a nested function returns. Its caller may be the decorated function, or else other code.
#[pyfunction]
fn jit_give(object: Any<'_>) -> PyResult<Any<'_>> {
    if jit_is_running() {
        Ok(object)
    } else {
        jit_leave(object)
    }
}

#[pyfunction]
fn jit_is_running() -> bool {
    SESSION.with_borrow(Option::is_some)
}

/// Runs the statements on NumPy's arrays, and gives `object` back.
#[pyfunction]
fn jit_settle(object: Any<'_>) -> PyResult<Any<'_>> {
    if !is_number(&object) {
        settle(object.py())?;
    }
    Ok(object)
}

/// Calls `function` on what `change` makes of the arguments and their parts.
fn changed<'py>(
    arguments: Bound<'py, PyTuple>,
    keywords: Keywords<'py>,
    change: &mut dyn FnMut(&Any<'py>) -> PyResult<Option<Any<'py>>>,
) -> PyResult<(Bound<'py, PyTuple>, Keywords<'py>)> {
    let new = map_nested(&arguments, 0, change)?
        .map(Bound::cast_into)
        .transpose()?;
    let Some(keywords) = keywords else {
        return Ok((new.unwrap_or(arguments), None));
    };
    let copy = PyDict::new(keywords.py());
    for (name, value) in keywords {
        copy.set_item(name, map_nested(&value, 0, change)?.unwrap_or(value))?;
    }
    Ok((new.unwrap_or(arguments), Some(copy)))
}

/// Calls a function of `anabranch.numpy`, whose arguments may be lists of NumPy's arrays.
#[pyfunction]
#[pyo3(signature = (function, /, *arguments, **keywords))]
fn jit_call_ours<'py>(
    function: Any<'py>,
    arguments: Bound<'py, PyTuple>,
    keywords: Option<Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let mut enter = |it: &Any<'py>| {
        it.is_instance_of::<PyUntypedArray>()
            .then(|| jit_enter(it.clone()))
            .transpose()
    };
    let (arguments, keywords) = changed(arguments, keywords, &mut enter)?;
    jit_enter(function.call(arguments, keywords.as_ref())?)
}

/// Calls other code, with NumPy's arrays and outside the session.
#[pyfunction]
#[pyo3(signature = (function, /, *arguments, **keywords))]
fn jit_call_other<'py>(
    function: Any<'py>,
    arguments: Bound<'py, PyTuple>,
    keywords: Option<Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let py = function.py();
    let Some(mut session) = SESSION.take() else {
        return function.call(arguments, keywords.as_ref());
    };
    let call = || {
        session.release(py)?;
        let mut leave =
            |it: &Any<'py>| match it.is_instance_of::<PyList>() || it.is_instance_of::<PyDict>() {
                true => Ok(Some(it.clone())),
                false => session.hand_out(it),
            };
        let (arguments, keywords) = changed(arguments, keywords, &mut leave)?;
        function.call(arguments, keywords.as_ref())
    };
    let result = { call }();
    session.reclaim();
    SESSION.set(Some(session));
    let result = result?;
    // A new array is ours alone, and its memory goes when the function lets go of it.
    let is_new =
        |plain: &Plain| references(plain.as_any().as_unbound()) == 1 && sharing::owns(plain);
    match result.cast_exact().is_ok_and(is_new) {
        true => sharing::wrap(result),
        false => jit_enter(result),
    }
}

/// The view of `array`'s memory whose first element is at `address`.
#[pyfunction]
fn jit_view<'py>(
    array: Any<'py>,
    address: usize,
    shape: Vec<usize>,
    strides: Vec<isize>,
) -> PyResult<Any<'py>> {
    let whole = sharing::wrap(array.clone())?;
    let beyond = || PyValueError::new_err("the view is not within the array");
    let lazy = Object::of(&whole)
        .filter(|_| shape.len() == strides.len())
        .ok_or_else(beyond)?;
    let layout = Layout {
        element: lazy.view().layout().element,
        offset: address.wrapping_sub(bytes_of(&lazy.view()).start) as isize,
        shape: shape.into(),
        strides: strides.into(),
    };
    let view = lazy.view().with(layout).ok_or_else(beyond)?;
    if whole.is(&array) {
        return lazy.share(array.py(), view);
    }
    // SAFETY: the elements lie between those of `array`, which is its base.
    unsafe {
        sharing::plain_at(
            array.py(),
            view.address(),
            view.layout(),
            lazy.is_writeable(),
            Some(array),
        )
    }
}

/// Stands for an object whose item or attribute is assigned to.
#[pyclass(frozen, module = "anabranch._native")]
struct Target(Py<PyAny>);

#[pyfunction]
fn jit_target(object: Any<'_>) -> PyResult<Any<'_>> {
    match Object::of(&object) {
        Some(_) => Ok(object),
        None => jit_owner(object),
    }
}

#[pyfunction]
fn jit_owner(object: Any<'_>) -> PyResult<Any<'_>> {
    Ok(Bound::new(object.py(), Target(object.unbind()))?.into_any())
}

#[pymethods]
impl Target {
    fn __getitem__<'py>(&self, key: Any<'py>) -> PyResult<Any<'py>> {
        jit_enter(self.0.bind(key.py()).get_item(key)?)
    }

    fn __setitem__(&self, key: Any<'_>, value: Any<'_>) -> PyResult<()> {
        self.0.bind(key.py()).set_item(key, jit_leave(value)?)
    }

    fn __getattribute__<'py>(&self, name: Bound<'py, PyString>) -> PyResult<Any<'py>> {
        jit_enter(self.0.bind(name.py()).getattr(name)?)
    }

    fn __setattr__(&self, name: Bound<'_, PyString>, value: Any<'_>) -> PyResult<()> {
        let object = self.0.bind(name.py());
        if Object::of(object).is_none() {
            return object.setattr(name, jit_leave(value)?);
        }
        object.setattr(&name, &value)?;
        // The caller's array changes its shape too.
        let twin = |session: &mut Session| {
            let found = session.twins.iter().find(|twin| twin[1].is(object));
            found.map(|twin| twin[0].clone_ref(name.py()))
        };
        match with_session(twin)
            .flatten()
            .filter(|_| name == "shape" || name == "dtype")
        {
            Some(plain) => plain.setattr(name.py(), &name, value),
            None => Ok(()),
        }
    }
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    macro_rules! add {
        ($($name:ident),*) => {$(module.add_function(wrap_pyfunction!($name, module)?)?;)*};
    }
    module.add_class::<Jitted>()?;
    add!(jit_enter, jit_leave, jit_give, jit_is_running, jit_settle);
    add!(
        jit_call_ours,
        jit_call_other,
        jit_target,
        jit_owner,
        jit_view
    );
    Ok(())
}
