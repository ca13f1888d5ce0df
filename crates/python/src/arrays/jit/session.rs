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

use anabranch_array::untyped::{Claim, Layout, View};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use rustc_hash::FxHashMap;

use super::super::fallback::map_nested;
use super::super::object::Object;
use super::super::sharing::{self, Plain};
use super::super::{dtypes, with_context};
use super::Any;
use crate::values::fields;

const WHY: &str = "code outside a decorated function could look at the values";

/// Of twins and of buffers. Each is looked for among the others, and claimed again after each call.
const MOST_ARRAYS: usize = 128;
/// In elements. A smaller array gains nothing from being lazy, once its statements cannot wait.
const LEAST_WORTH_ADOPTING: usize = 4096;

#[derive(Default)]
pub struct Session {
    /// Some functions and what is called in their place, by the addresses of the caller's table and of the function.
    pub callees: FxHashMap<(usize, usize), [Py<PyAny>; 2]>,
    buffers: Vec<Adopted>,
    /// NumPy's arrays and the lazy ones that stand for them.
    twins: Vec<Twins>,
    /// Whether the program has lazy arrays of its own, so that new ones stay lazy.
    gives_lazy: bool,
    has_given_up: bool,
}

struct Twins {
    plain: Py<PyAny>,
    lazy: Py<PyAny>,
    /// Whether the first is a loan of the second, and so holds it too.
    is_lent: bool,
    was_writeable: bool,
}

fn is_writeable(lazy: &Any<'_>) -> bool {
    Object::of(lazy).is_some_and(Object::is_writeable)
}

struct Adopted {
    view: View,
    /// NumPy's array that has the memory, unless that is a lazy array's own.
    root: Option<Py<PyAny>>,
    claim: Option<Claim>,
}

thread_local!(static SESSION: RefCell<Option<Box<Session>>> = const { RefCell::new(None) });

/// The session is out of its place meanwhile, so that a finalizer finds none.
pub fn with_session<T>(work: impl FnOnce(&mut Session) -> T) -> Option<T> {
    let mut session = SESSION.take()?;
    let result = work(&mut session);
    SESSION.set(Some(session));
    Some(result)
}

pub fn replace(session: Option<Box<Session>>) -> Option<Box<Session>> {
    SESSION.replace(session)
}

fn bytes_of(view: &View) -> Range<usize> {
    let start = view.buffer().start().addr();
    start..start + view.buffer().bytes()
}

pub fn references(object: &Py<PyAny>) -> isize {
    // SAFETY: it is an object.
    unsafe { pyo3::ffi::Py_REFCNT(object.as_ptr()) }
}

impl Session {
    pub fn new(gives_lazy: bool) -> Box<Self> {
        Box::new(Self {
            gives_lazy,
            ..Self::default()
        })
    }

    /// Runs the statements on the arrays that others can see.
    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        if self.has_given_up {
            return Ok(());
        }
        let pending = self.buffers.iter().filter(|it| !it.view.is_writable());
        let ended =
            pending.map(|it| with_context(py, |context| context.wait_to_write(&it.view, WHY)));
        // One that fails must not keep the others from getting their values.
        Vec::from_iter(ended).into_iter().collect()
    }

    pub fn release(&mut self, py: Python<'_>) -> PyResult<()> {
        let ended = self.settle(py);
        self.buffers.iter_mut().for_each(|it| it.claim = None);
        ended.and_then(|()| self.copy_flags(py))
    }

    /// Gives NumPy's arrays the flags that the function has set.
    fn copy_flags(&mut self, py: Python<'_>) -> PyResult<()> {
        for twins in &mut self.twins {
            let now = is_writeable(twins.lazy.bind(py));
            if std::mem::replace(&mut twins.was_writeable, now) != now {
                twins.plain.call_method1(py, "setflags", (now,))?;
            }
        }
        Ok(())
    }

    pub fn reclaim(&mut self) {
        for adopted in self.buffers.iter_mut().filter(|_| !self.has_given_up) {
            adopted.claim = Some(adopted.view.claim());
        }
    }

    fn give_up(&mut self, py: Python<'_>) -> PyResult<()> {
        let ended = self.release(py);
        self.has_given_up = true;
        ended
    }

    /// Lets go of what the function no longer has, and says whether there is room for another array.
    fn make_room(&mut self, py: Python<'_>) -> PyResult<bool> {
        self.copy_flags(py)?;
        (self.twins).retain(|it| references(&it.lazy) > 1 + isize::from(it.is_lent));
        (self.buffers).retain(|it| it.view.holders() > 1 + usize::from(it.claim.is_some()));
        let has_room = self.twins.len().max(self.buffers.len()) < MOST_ARRAYS;
        if !has_room {
            self.give_up(py)?;
        }
        Ok(has_room)
    }

    fn adopt<'py>(&mut self, plain: &Plain<'py>) -> PyResult<Any<'py>> {
        let py = plain.py();
        if let Some(known) = self.twins.iter().find(|known| known.plain.is(plain)) {
            return Ok(known.lazy.bind(py).clone());
        }
        if self.has_given_up && plain.len() < LEAST_WORTH_ADOPTING || !self.make_room(py)? {
            return Ok(plain.clone().into_any());
        }
        let Some((view, parent)) = self.view_of(plain)? else {
            return self.give_up(py).map(|()| plain.clone().into_any());
        };
        let lazy = sharing::like(plain, view, parent.as_ref().and_then(Object::of))?;
        self.pair(plain, &lazy, false);
        Ok(lazy)
    }

    fn pair(&mut self, plain: &Any<'_>, lazy: &Any<'_>, is_lent: bool) {
        self.twins.push(Twins {
            plain: plain.clone().unbind(),
            lazy: lazy.clone().unbind(),
            is_lent,
            was_writeable: is_writeable(lazy),
        });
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
    pub fn hand_out<'py>(&mut self, lazy: &Any<'py>) -> PyResult<Option<Any<'py>>> {
        let (py, Some(this)) = (lazy.py(), Object::of(lazy)) else {
            return Ok(None);
        };
        if let Some(known) = self.twins.iter().find(|known| known.lazy.is(lazy)) {
            return Ok(Some(known.plain.bind(py).clone()));
        }
        self.make_room(py)?;
        let view = this.view().clone();
        let adopted = self.buffers.iter().find(|it| it.view.shares_with(&view));
        let root = adopted
            .and_then(|it| it.root.as_ref())
            .map(|root| root.bind(py).clone());
        let (is_new, is_lent) = (adopted.is_none(), root.is_none());
        let plain = match root {
            // SAFETY: the root has the elements.
            Some(_) => unsafe {
                sharing::plain_at(py, view.address(), view.layout(), this.is_writeable(), root)
            }?,
            None if self.gives_lazy && is_new => return Ok(None),
            None => sharing::lend(lazy, this, WHY)?,
        };
        // It has to be the same object the next time.
        if self.twins.len() < MOST_ARRAYS {
            self.pair(&plain, lazy, is_lent);
        }
        if is_new && !self.has_given_up {
            let claim = (!view.buffer().is_foreign()).then(|| view.claim());
            self.buffers.push(Adopted {
                view,
                root: None,
                claim,
            });
        }
        Ok(Some(plain))
    }

    /// What goes into a list or a dict has left already, so only tuples are looked into.
    pub fn leave<'py>(&mut self, object: &Any<'py>) -> PyResult<Any<'py>> {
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

/// Before NumPy reads a list or a tuple, which may hold arrays whose statements are waiting.
pub fn settle_items(sequence: &Any<'_>) -> PyResult<()> {
    let is_running = SESSION.with_borrow(Option::is_some);
    if is_running && !sequence.try_iter()?.flatten().all(|item| is_simple(&item)) {
        settle(sequence.py())?;
    }
    Ok(())
}

/// Whether it is a number, a string or `None`.
#[inline]
pub fn is_simple(object: &Any<'_>) -> bool {
    object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_none()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyString>()
        || dtypes::number(object).is_some()
}

/// Whether an object of this class runs no code of its own unless one of its methods is called.
fn is_inert(object: &Any<'_>) -> PyResult<bool> {
    static KNOWN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let known = KNOWN.import(object.py(), "anabranch._jit.calls", "INERT")?;
    known.get_item(object.get_type())?.is_truthy()
}

/// A value that the function has got from outside.
#[pyfunction]
pub fn jit_enter(object: Any<'_>) -> PyResult<Any<'_>> {
    let py = object.py();
    if is_simple(&object) || object.is_exact_instance_of::<PyList>() {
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
    match SESSION.with_borrow(Option::is_some) {
        true => Ok(object),
        false => jit_leave(object),
    }
}

/// Runs the statements on NumPy's arrays, unless `object` can hold none of those. It gives that back.
#[pyfunction]
fn jit_settle(object: Any<'_>) -> PyResult<Any<'_>> {
    if !is_simple(&object) && Object::of(&object).is_none() {
        settle(object.py())?;
    }
    Ok(object)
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
    // One of NumPy's own is here only if no statement waits.
    match Object::of(&object).is_some()
        || object.is_exact_instance_of::<PyUntypedArray>()
            && object.cast::<PyUntypedArray>()?.dtype().kind() != b'O'
    {
        true => Ok(object),
        false => jit_owner(object),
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
            let found = session.twins.iter().find(|known| known.lazy.is(object));
            found.map(|known| known.plain.clone_ref(name.py()))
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
    add!(
        jit_enter, jit_leave, jit_give, jit_settle, jit_target, jit_owner, jit_view
    );
    Ok(())
}
