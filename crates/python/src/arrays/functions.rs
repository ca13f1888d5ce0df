//! What `anabranch.numpy` builds its functions from. Each gives `NotImplemented` for a call that is NumPy's.

use std::sync::Arc;
use std::time::Instant;

use anabranch_array::Error;
use anabranch_array::untyped::{Choice, Compile, Context, Fold, Loan, Shape, Tuning, View};
use anabranch_base::ElementType;
use anabranch_engine::{Note, NoteKind};
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyString, PyTuple, PyType};

use super::deferred::Deferred;
use super::methods::order_of;
use super::object::{Any, Object};
use super::operand::is_strict;
use super::sharing::{self, Phantom};
use super::{attempt, class, dtypes, fallback, products, shortcut, ufunc, with_context};
use crate::runtime;

type Dtype<'py> = Bound<'py, PyArrayDescr>;
type Keywords<'py> = Option<Bound<'py, PyDict>>;

/// The package's functions that native code calls.
pub struct Hooks {
    pub matmul: Py<PyAny>,
    pub ufunc_method: Py<PyAny>,
}

static HOOKS: PyOnceLock<Hooks> = PyOnceLock::new();

pub fn hooks(py: Python<'_>) -> PyResult<&Hooks> {
    HOOKS
        .get(py)
        .ok_or_else(|| PyRuntimeError::new_err("anabranch.numpy has not been imported"))
}

fn lazy<'a>(array: &'a Any<'_>) -> PyResult<&'a Object> {
    Object::of(array).ok_or_else(|| PyTypeError::new_err("a lazy array is needed here"))
}

fn view(array: &Any<'_>) -> PyResult<View> {
    Ok(lazy(array)?.view().clone())
}

fn or_declined<'py>(py: Python<'py>, result: Option<Any<'py>>) -> Any<'py> {
    result.unwrap_or_else(|| py.NotImplemented().into_bound(py))
}

/// The new array that `make` gives for `dtype`'s element type.
fn made<'py>(
    dtype: &Dtype<'py>,
    make: impl FnOnce(&mut Context, ElementType) -> Result<View, Error>,
) -> PyResult<Any<'py>> {
    let py = dtype.py();
    let view = dtypes::element(dtype).map(|element| attempt(py, |context| make(context, element)));
    Ok(or_declined(
        py,
        view.transpose()?
            .flatten()
            .map(|it| Object::owner(py, it))
            .transpose()?,
    ))
}

/// From "C", "F", or an array with as many `axes` whose order is kept.
fn order(given: &Any<'_>, axes: usize) -> PyResult<Shape> {
    let kept = Object::of(given).and_then(|like| order_of("K", like.view().layout()));
    Ok(match kept.filter(|order| order.len() == axes) {
        Some(order) => order,
        None if given.is_instance_of::<PyString>() && given.eq("F")? => (0..axes).rev().collect(),
        None => (0..axes).collect(),
    })
}

fn fold(name: &str) -> PyResult<Fold> {
    let found = [Fold::Sum, Fold::Product, Fold::Min, Fold::Max]
        .into_iter()
        .find(|it| it.name() == name);
    found.ok_or_else(|| PyTypeError::new_err(format!("there is no reduction {name}")))
}

/// Short, so without an allocation.
fn lengths(given: &Bound<'_, PyTuple>) -> Option<Shape> {
    let length = |it: Borrowed<PyAny>| it.extract().ok().filter(|_| !it.is_instance_of::<PyBool>());
    given.iter_borrowed().map(length).collect()
}

#[pyfunction]
fn array_hooks(
    py: Python<'_>,
    metaclass: Bound<'_, PyType>,
    matmul: Py<PyAny>,
    ufunc_method: Py<PyAny>,
) -> PyResult<()> {
    class::set_metaclass(metaclass)?;
    match HOOKS.set(
        py,
        Hooks {
            matmul,
            ufunc_method,
        },
    ) {
        Ok(()) => super::watch_process(py),
        Err(_) => Ok(()),
    }
}

#[pyfunction]
fn array_numpy<'py>(
    name: Option<Bound<'py, PyString>>,
    function: Any<'py>,
    arguments: Bound<'py, PyTuple>,
    keywords: Keywords<'py>,
) -> PyResult<Any<'py>> {
    fallback::call(name.as_ref(), &function, &arguments, keywords.as_ref())
}

#[pyfunction]
fn array_layout<'py>(
    function: Any<'py>,
    array: Any<'py>,
    arguments: Bound<'py, PyTuple>,
    keywords: Keywords<'py>,
) -> PyResult<Any<'py>> {
    fallback::call_on_layout(&function, &array, &arguments, keywords.as_ref())
}

#[pyfunction]
fn array_phantom<'py>(array: Any<'py>) -> PyResult<Any<'py>> {
    Phantom::for_buffer_of(array.py(), &view(&array)?)?.array(lazy(&array)?)
}

/// What may outlast the loan `keeps` the "address", or else the whole "loan".
#[pyfunction]
#[pyo3(signature = (array, why, keeps=None))]
fn array_lend<'py>(array: Any<'py>, why: &str, keeps: Option<&str>) -> PyResult<Any<'py>> {
    let extend = match keeps {
        None => |_: &Loan| (),
        Some("address") => Loan::anchor,
        Some(_) => Loan::extend_for_good,
    };
    sharing::lend_with(&array, lazy(&array)?, why, extend)
}

#[pyfunction]
fn array_wrap(array: Any<'_>) -> PyResult<Any<'_>> {
    sharing::wrap(array)
}

#[pyfunction]
fn array_empty<'py>(
    shape: Bound<'py, PyTuple>,
    dtype: Dtype<'py>,
    order: Any<'py>,
) -> PyResult<Any<'py>> {
    let Some(shape) = lengths(&shape).filter(|shape| shape.len() <= 64) else {
        return Ok(or_declined(dtype.py(), None));
    };
    let order = self::order(&order, shape.len())?;
    made(&dtype, |context, element| {
        context.empty(element, &shape, &order)
    })
}

#[pyfunction]
fn array_cast<'py>(array: Any<'py>, dtype: Dtype<'py>, order: &str) -> PyResult<Any<'py>> {
    let view = lazy(&array)?.view();
    match order_of(order, view.layout()) {
        Some(order) => made(&dtype, |context, element| {
            context.copy(&view, element, &order)
        }),
        None => Ok(or_declined(dtype.py(), None)),
    }
}

#[pyfunction]
fn array_iota(py: Python<'_>, count: usize) -> PyResult<Any<'_>> {
    Object::owner(py, with_context(py, |context| context.count_up(count))?)
}

#[pyfunction]
fn array_where<'py>(condition: Any<'py>, a: Any<'py>, b: Any<'py>) -> PyResult<Any<'py>> {
    Ok(or_declined(a.py(), ufunc::select([&condition, &a, &b])?))
}

#[pyfunction]
fn array_reduce<'py>(
    op: &str,
    array: Any<'py>,
    axes: Bound<'py, PyTuple>,
    keeps_axes: bool,
    dtype: Dtype<'py>,
) -> PyResult<Any<'py>> {
    let (py, fold, view) = (array.py(), fold(op)?, lazy(&array)?.view());
    let given = lengths(&axes).zip(dtypes::element(&dtype));
    let reduced =
        given.map(|(axes, element)| shortcut::reduce(py, fold, &view, &axes, keeps_axes, element));
    Ok(or_declined(py, reduced.transpose()?.flatten()))
}

#[pyfunction]
fn array_scan<'py>(
    op: &str,
    array: Any<'py>,
    axis: usize,
    dtype: Dtype<'py>,
) -> PyResult<Any<'py>> {
    let (fold, view) = (fold(op)?, lazy(&array)?.view());
    match is_strict(array.py())? {
        true => Ok(or_declined(array.py(), None)),
        false => made(&dtype, |context, element| {
            context.scan(fold, &view, axis, element)
        }),
    }
}

#[pyfunction]
fn array_join<'py>(
    arrays: Vec<Any<'py>>,
    axis: usize,
    dtype: Dtype<'py>,
    order: Any<'py>,
) -> PyResult<Any<'py>> {
    let parts = arrays.iter().map(view).collect::<PyResult<Vec<_>>>()?;
    let order = self::order(
        &order,
        parts.first().map_or(0, |first| first.layout().shape.len()),
    )?;
    made(&dtype, |context, element| {
        context.join(&Vec::from_iter(&parts), axis, element, &order)
    })
}

fn count<'py>(
    numbers: Any<'py>,
    edges: Option<View>,
    weights: Option<Any<'py>>,
    bins: usize,
) -> PyResult<Any<'py>> {
    let (py, numbers, weights) = (
        numbers.py(),
        view(&numbers)?,
        weights.as_ref().map(view).transpose()?,
    );
    let counts = attempt(py, |context| {
        context.count(&numbers, edges.as_ref(), weights.as_ref(), bins)
    })?;
    Ok(or_declined(
        py,
        counts.map(|it| Object::owner(py, it)).transpose()?,
    ))
}

#[pyfunction]
fn array_bincount<'py>(
    numbers: Any<'py>,
    weights: Option<Any<'py>>,
    length: usize,
) -> PyResult<Any<'py>> {
    count(numbers, None, weights, length)
}

#[pyfunction]
fn array_histogram<'py>(
    numbers: Any<'py>,
    edges: Any<'py>,
    weights: Option<Any<'py>>,
) -> PyResult<Any<'py>> {
    let edges = view(&edges)?;
    let bins = edges.layout().size().saturating_sub(1);
    count(numbers, Some(edges), weights, bins)
}

#[pyfunction]
fn array_small_product<'py>(a: Any<'py>, b: Any<'py>) -> PyResult<Any<'py>> {
    Ok(or_declined(a.py(), products::small_product(&a, &b)?))
}

#[pyfunction]
fn array_choose<'py>(
    py: Python<'py>,
    name: &str,
    footprint: &str,
    size: f64,
    variants: Vec<(String, Any<'py>, f64)>,
    is_open: bool,
) -> PyResult<Any<'py>> {
    let described = &Vec::from_iter(variants.iter().map(|(name, _, scale)| (&name[..], *scale)));
    let choice = Choice {
        name,
        footprint,
        size,
        variants: described,
        is_open,
    };
    let runtime = runtime::shared(py)?;
    choice.run(&runtime, |chosen| {
        let (started, (variant, run, _)) = (Instant::now(), &variants[chosen]);
        let result = run.call0()?;
        if runtime.is_traced() {
            let (what, lines) = (format!("{name} by {variant}").into(), vec![super::line(py)]);
            runtime.note(Note {
                kind: NoteKind::Kernel,
                what,
                lines,
                time: started.elapsed(),
            });
        }
        Ok(result)
    })
}

#[pyfunction]
fn array_defer(
    name: String,
    function: Any<'_>,
    arrays: Vec<Any<'_>>,
    written: Vec<bool>,
) -> PyResult<()> {
    let (py, views) = (
        function.py(),
        arrays.iter().map(view).collect::<PyResult<Vec<_>>>()?,
    );
    let arguments = (1..)
        .zip(written.iter().copied())
        .take(views.len())
        .collect();
    let routine = Arc::new(Deferred {
        name,
        function: function.unbind(),
        arguments,
    });
    with_context(py, |context| {
        // Each call has a target, and this one may write nothing.
        let target = context.empty(ElementType::U8, &[0], &[0])?;
        context.call(routine, &target, &Vec::from_iter(&views), &written)
    })
}

#[pyfunction]
fn array_wait(py: Python<'_>) -> PyResult<()> {
    with_context(py, |context| context.wait("the program asked"))
}

#[pyfunction]
fn array_fallbacks(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    fallback::counts(py).copy()
}

#[pyfunction]
#[pyo3(signature = (*, fuse=true, small=Tuning::USUAL.small, tile_bytes=None, compile="hot"))]
fn array_tune(
    py: Python<'_>,
    fuse: bool,
    small: usize,
    tile_bytes: Option<usize>,
    compile: &str,
) -> PyResult<()> {
    let compile = match compile {
        "never" => Compile::Never,
        "always" => Compile::Always,
        _ => Compile::WhenHot,
    };
    let tile_bytes = tile_bytes.unwrap_or(Tuning::USUAL.tile_bytes).max(1);
    with_context(py, |context| {
        context.tune(Tuning {
            fuses: fuse,
            small,
            tile_bytes,
            compile,
        })
    })
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    macro_rules! add {
        ($($function:ident)*) => {$(module.add_function(wrap_pyfunction!($function, module)?)?;)*};
    }
    add!(array_hooks array_numpy array_layout array_phantom array_lend array_wrap array_empty array_cast);
    add!(array_iota array_where array_reduce array_scan array_join array_bincount array_histogram);
    add!(array_small_product array_choose array_defer array_wait array_fallbacks array_tune);
    Ok(())
}
