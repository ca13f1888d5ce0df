//! What Python's objects are as operands, and what the results of statements are as objects.
#![allow(unsafe_code)]

use std::cell::Ref;

use anabranch_array::Error;
use anabranch_array::untyped::{Argument, Context, Number, View};
use anabranch_base::{Class, ElementType};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyTuple};

use super::object::{Any, Object};
use super::{dtypes, jit, sharing, with_context};

/// A plain array of at most this size is copied, so that the statement need not finish before it returns.
const MOST_COPIED_BYTES: usize = 256 << 10;

pub enum Operand<'a> {
    Lazy(Ref<'a, View>),
    /// On the memory of one of NumPy's arrays.
    Plain(Box<View>),
    Number(Number),
    /// Python's own numbers take the width of what they meet.
    Integer(i128),
    Inexact(Class, [f64; 2]),
}

impl<'a> Operand<'a> {
    /// The number of [kinds](Self::kind).
    pub const KINDS: usize = ElementType::ALL.len() + 4;

    /// `None` for anything that NumPy might treat in a way of its own.
    #[inline]
    pub fn of(object: &'a Any<'_>) -> Option<Self> {
        Self::of_common(object).or_else(|| Self::of_rare(object))
    }

    /// The same, of lazy arrays and real numbers alone.
    #[inline(always)]
    pub fn of_common(object: &'a Any<'_>) -> Option<Self> {
        if let Some(array) = Object::of(object) {
            Some(Self::Lazy(array.view()))
        } else if let Ok(float) = object.cast_exact::<PyFloat>() {
            Some(Self::Inexact(Class::Float, [float.value(), 0.0]))
        } else if let Some(number) = dtypes::number(object) {
            Some(Self::Number(number))
        } else if object.is_exact_instance_of::<PyInt>() {
            let small = object.extract::<i64>().map(i128::from);
            small
                .or_else(|_| object.extract::<u64>().map(i128::from))
                .ok()
                .map(Self::Integer)
        } else {
            None
        }
    }

    fn of_rare(object: &Any<'_>) -> Option<Self> {
        if let Ok(truth) = object.cast_exact::<PyBool>() {
            Number::whole(ElementType::Bool, truth.is_true().into()).map(Self::Number)
        } else if let Ok(complex) = object.cast_exact::<PyComplex>() {
            Some(Self::Inexact(
                Class::Complex,
                [complex.real(), complex.imag()],
            ))
        } else if object.is_exact_instance_of::<PyList>()
            || object.is_exact_instance_of::<PyTuple>()
        {
            jit::settle_items(object).ok()?;
            Self::of_rare(&numpy(object.py(), "asarray").ok()?.call1((object,)).ok()?)
        } else {
            Some(Self::Plain(
                sharing::view_of(object.cast_exact::<PyUntypedArray>().ok()?)?
                    .0
                    .into(),
            ))
        }
    }

    #[inline]
    pub fn view(&self) -> Option<&View> {
        match self {
            Self::Lazy(view) => Some(view),
            Self::Plain(view) => Some(view),
            _ => None,
        }
    }

    /// Its type, or else the class of a number of Python's own.
    #[inline]
    pub fn element(&self) -> Result<ElementType, Class> {
        match self {
            Self::Lazy(view) => Ok(view.layout().element),
            Self::Plain(view) => Ok(view.layout().element),
            Self::Number(number) => Ok(number.element),
            Self::Integer(_) => Err(Class::Integer),
            Self::Inexact(class, _) => Err(*class),
        }
    }

    /// That as a small number.
    #[inline]
    pub fn kind(&self) -> usize {
        self.element().map_or_else(
            |class| ElementType::ALL.len() + class as usize,
            |it| it as usize,
        )
    }

    /// For an operation in `element`. `None` if it is a number of Python's own which that cannot hold.
    #[inline(always)]
    pub fn argument(&self, element: ElementType) -> Option<Argument<'_>> {
        Some(Argument::Number(match *self {
            Self::Lazy(_) | Self::Plain(_) => return self.view().map(Argument::View),
            // The optimiser can then see exponents and divisors, and kernels need no conversion.
            Self::Number(number) if number.element != element && element == ElementType::F64 => {
                number
                    .real()
                    .map_or(number, |real| Number::inexact(element, real, 0.0))
            }
            Self::Number(number) => number,
            Self::Integer(value) => Number::whole(element, value)?,
            Self::Inexact(class, [real, imaginary])
                if class <= element.class() || element == ElementType::Bool =>
            {
                Number::inexact(element, real, imaginary)
            }
            Self::Inexact(..) => return None,
        }))
    }

    /// Copies the small plain arrays among `operands`, if a statement on them would be recorded.
    #[inline]
    pub fn detach_all(
        operands: &mut [Self],
        target: Option<&View>,
        context: &mut Context,
    ) -> Result<(), Error> {
        if !operands
            .iter()
            .any(|operand| matches!(operand, Self::Plain(_)))
            || operands
                .iter()
                .filter_map(Self::view)
                .chain(target)
                .all(|view| context.is_small(view))
        {
            return Ok(());
        }
        for operand in operands {
            if let Self::Plain(view) = operand
                && view.layout().bytes() <= MOST_COPIED_BYTES
                && !view.layout().is_broadcast()
            {
                **view = context.copy(view, view.layout().element, &view.layout().order())?;
            }
        }
        Ok(())
    }
}

pub fn numpy<'py>(py: Python<'py>, name: &str) -> PyResult<Any<'py>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    NUMPY
        .get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?
        .bind(py)
        .getattr(name)
}

/// A new array, or NumPy's scalar if it has no axes.
#[inline]
pub fn result(py: Python<'_>, view: View) -> PyResult<Any<'_>> {
    match view.layout().shape.is_empty() {
        true => element(
            py,
            &view,
            view.layout().offset,
            "a reduction's result is a number",
        ),
        false => Object::owner(py, view),
    }
}

/// The element at `offset` in `view`'s buffer, which has to be one of the view's.
#[inline]
pub fn element<'py>(py: Python<'py>, view: &View, offset: isize, why: &str) -> PyResult<Any<'py>> {
    if !view.is_readable() {
        with_context(py, |context| context.wait_to_read(view, why))?;
    }
    // SAFETY: it is readable, and no statement can be recorded while we have the interpreter.
    unsafe {
        dtypes::scalar_at(
            py,
            view.layout().element,
            view.buffer().start().offset(offset),
        )
    }
}

/// Whether `numpy.errstate` asks for more than a warning, which only NumPy's own loops can give.
#[inline]
pub fn is_strict(py: Python<'_>) -> PyResult<bool> {
    use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
    static GET: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    /// The last state that asked for nothing. It is kept alive, so that no other has its address.
    static LENIENT: AtomicPtr<pyo3::ffi::PyObject> = AtomicPtr::new(std::ptr::null_mut());
    let get = GET.get_or_try_init(py, || {
        let variable = py
            .import("numpy._core.umath")?
            .getattr("_extobj_contextvar")?;
        variable.getattr("get").map(Bound::unbind)
    })?;
    let state = get.bind(py).call0()?;
    if state.as_ptr() == LENIENT.load(Relaxed) {
        return Ok(false);
    }
    for mode in numpy(py, "geterr")?
        .call0()?
        .call_method0("values")?
        .try_iter()?
    {
        if !matches!(mode?.extract()?, "ignore" | "warn") {
            return Ok(true);
        }
    }
    // SAFETY: it holds a reference to the last state, or null.
    unsafe { pyo3::ffi::Py_XDECREF(LENIENT.swap(state.into_ptr(), Relaxed)) };
    Ok(false)
}
