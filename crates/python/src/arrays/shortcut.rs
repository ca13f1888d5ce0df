//! The commonest calls of the commonest functions, without the cost of a frame of Python.

use anabranch_array::untyped::{
    Argument, Context, Fold, Layout, Number, Shape, Tuning, View, in_order,
};
use anabranch_base::{Class, ElementType};
use numpy::PyArrayDescr;
use pyo3::exceptions::PyValueError;
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyTuple};
use smallvec::SmallVec;

use super::object::{Any, Object};
use super::operand::{self, is_strict};
use super::{attempt, dtypes, methods, products, sharing, ufunc};

#[derive(Clone, Copy)]
enum Kind {
    Reduce(Fold),
    /// `all` or `any`.
    Truth(Fold),
    /// With the number that fills it, if any does.
    Create(Option<i128>),
    /// Likewise, after another array.
    CreateLike(Option<i128>),
    Array,
    AsArray,
    AsType,
    Dot,
    Flip,
    Ravel,
    Transpose,
    Reshape,
    Where,
}

const KINDS: [(&str, Kind); 21] = [
    ("sum", Kind::Reduce(Fold::Sum)),
    ("prod", Kind::Reduce(Fold::Product)),
    ("min", Kind::Reduce(Fold::Min)),
    ("max", Kind::Reduce(Fold::Max)),
    ("all", Kind::Truth(Fold::Min)),
    ("any", Kind::Truth(Fold::Max)),
    ("empty", Kind::Create(None)),
    ("zeros", Kind::Create(Some(0))),
    ("ones", Kind::Create(Some(1))),
    ("empty_like", Kind::CreateLike(None)),
    ("zeros_like", Kind::CreateLike(Some(0))),
    ("ones_like", Kind::CreateLike(Some(1))),
    ("array", Kind::Array),
    ("asarray", Kind::AsArray),
    ("astype", Kind::AsType),
    ("dot", Kind::Dot),
    ("flip", Kind::Flip),
    ("ravel", Kind::Ravel),
    ("reshape", Kind::Reshape),
    ("transpose", Kind::Transpose),
    ("where", Kind::Where),
];

/// A function or a method that gives any call which it does not take itself to `otherwise`.
#[pyclass(frozen, dict, weakref, module = "anabranch.numpy")]
pub struct Shortcut {
    kind: Kind,
    otherwise: Py<PyAny>,
}

/// The arguments of a call that has `N` parameters at most.
type Given<'py, const N: usize> = [Option<Any<'py>>; N];

/// By position, of which there may be this many at `most`, or else by name.
fn bind<'py, const N: usize>(
    names: [&str; N],
    most: usize,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> Option<Given<'py, N>> {
    let mut given = [const { None }; N];
    if arguments.len() > most {
        return None;
    }
    (given.iter_mut().zip(arguments)).for_each(|(slot, argument)| *slot = Some(argument));
    for (name, value) in keywords.into_iter().flatten() {
        let name: &str = name.extract().ok()?;
        let slot = &mut given[names.iter().position(|&known| known == name)?];
        slot.replace(value).is_none().then_some(())?;
    }
    Some(given)
}

/// From one of Python's integers, or a tuple of them.
fn integers(given: &Any<'_>) -> Option<SmallVec<[isize; 4]>> {
    let one = |it: &Any| it.cast_exact::<PyInt>().ok()?.extract().ok();
    match given.cast_exact::<PyTuple>() {
        Ok(all) if all.len() <= 64 => all.iter_borrowed().map(|it| one(&it)).collect(),
        _ => one(given).map(|it| SmallVec::from_elem(it, 1)),
    }
}

/// Distinct axes, counted from the front.
fn axes(given: Option<&Any<'_>>, rank: usize) -> Option<Shape> {
    let Some(given) = given.filter(|it| !it.is_none()) else {
        return Some(in_order(rank));
    };
    let mut axes = Shape::new();
    for axis in integers(given)? {
        let axis = if axis < 0 { axis + rank as isize } else { axis } as usize;
        axes.push(Some(axis).filter(|axis| *axis < rank && !axes.contains(axis))?);
    }
    Some(axes)
}

/// `None` if the context declines.
pub fn reduce<'py>(
    py: Python<'py>,
    fold: Fold,
    view: &View,
    axes: &[usize],
    keeps_axes: bool,
    element: ElementType,
) -> PyResult<Option<Any<'py>>> {
    let rank = view.layout().shape.len();
    if is_strict(py)? {
        return Ok(None);
    } else if (axes.len() == rank && !keeps_axes && element == view.layout().element)
        && let Some(number) = Context::small_reduction(fold, view)
    {
        return dtypes::scalar(py, number).map(Some);
    }
    let kept: Shape = (0..rank)
        .filter(|axis| keeps_axes || !axes.contains(axis))
        .collect();
    let reduced = attempt(py, |context| context.reduce(fold, view, axes, element))?;
    let reduced = reduced.and_then(|it| it.with(it.layout().permuted(&kept)));
    reduced.map(|it| operand::result(py, it)).transpose()
}

/// What `None` means differs from function to function.
fn element_of(dtype: &Any<'_>) -> Option<ElementType> {
    dtypes::element(&PyArrayDescr::new(dtype.py(), Some(dtype).filter(|it| !it.is_none())?).ok()?)
}

fn create<'py>(
    py: Python<'py>,
    element: ElementType,
    shape: &[usize],
    order: &[usize],
    value: Option<i128>,
) -> Option<PyResult<Any<'py>>> {
    let made = attempt(py, |context| {
        let (view, number) = (
            context.empty(element, shape, order)?,
            value.and_then(|it| Number::whole(element, it)),
        );
        number
            .map_or(Ok(()), |it| context.store(&view, Argument::Number(it)))
            .map(|()| view)
    });
    Some(made.transpose()?.and_then(|view| Object::owner(py, view)))
}

/// `numpy.array` of a short list of numbers.
fn of_numbers<'py>(
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> Option<PyResult<Any<'py>>> {
    static ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let list = arguments
        .get_item(0)
        .ok()?
        .cast_into_exact::<PyList>()
        .ok()?;
    let is_number = |it: Any| it.is_instance_of::<PyFloat>() || it.is_instance_of::<PyInt>();
    let array = ARRAY
        .import(arguments.py(), "numpy", "array")
        .ok()
        .filter(|_| list.len() <= Tuning::USUAL.small && list.iter().all(is_number))?;
    Some(array.call(arguments, keywords).and_then(sharing::wrap))
}

impl Kind {
    fn call<'py>(
        self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> Option<PyResult<Any<'py>>> {
        let py = arguments.py();
        match self {
            Self::Reduce(fold) => {
                let [array, axis, keeps] = bind(["", "axis", "keepdims"], 2, arguments, keywords)?;
                let view = Object::of(array.as_ref()?)?.view();
                let keeps = keeps.map_or(Some(false), |it| {
                    Some(it.cast_exact::<PyBool>().ok()?.is_true())
                })?;
                let element = match (fold, view.layout().element) {
                    (Fold::Min | Fold::Max, own) => own,
                    (_, own) if own.class() > Class::Integer => own,
                    (_, own) if own.is_signed() || own == ElementType::Bool => ElementType::I64,
                    _ => ElementType::U64,
                };
                reduce(
                    py,
                    fold,
                    &view,
                    &axes(axis.as_ref(), view.layout().shape.len())?,
                    keeps,
                    element,
                )
                .transpose()
            }
            Self::Truth(fold) => {
                let [array] = bind([""], 1, arguments, keywords)?;
                let view = Object::of(array.as_ref()?)?.view();
                let truths = Some(&*view).filter(|it| it.layout().element == ElementType::Bool)?;
                Some(dtypes::scalar(py, Context::small_reduction(fold, truths)?))
            }
            Self::Create(value) => {
                let [shape, dtype] = bind(["shape", "dtype"], 2, arguments, keywords)?;
                let shape: Shape = integers(&shape?)?
                    .into_iter()
                    .map(|it| it.try_into().ok())
                    .collect::<Option<_>>()?;
                let element = dtype.as_ref().map_or(Some(ElementType::F64), element_of)?;
                create(py, element, &shape, &in_order(shape.len()), value)
            }
            Self::CreateLike(value) => {
                let [like] = bind([""], 1, arguments, keywords)?;
                let layout = Object::of(like.as_ref()?)?.view().layout().clone();
                create(
                    py,
                    layout.element,
                    &layout.shape,
                    &methods::order_of("K", &layout)?,
                    value,
                )
            }
            Self::Array | Self::AsArray | Self::AsType => {
                let [given, dtype] = bind(["", "dtype"], 2, arguments, keywords)?;
                let Some(view) = Object::of(given.as_ref()?).map(Object::view) else {
                    return of_numbers(arguments, keywords)
                        .filter(|_| !matches!(self, Self::AsType));
                };
                let own = view.layout().element;
                let element = match dtype {
                    Some(dtype) => {
                        element_of(&dtype).filter(|it| it.is_complex() || !own.is_complex())?
                    }
                    None => Some(own).filter(|_| !matches!(self, Self::AsType))?,
                };
                if matches!(self, Self::AsArray) && element == own {
                    return given.clone().map(Ok);
                }
                let order = methods::order_of("K", view.layout())?;
                Some(
                    attempt(py, |context| context.copy(&view, element, &order))
                        .transpose()?
                        .and_then(|it| Object::owner(py, it)),
                )
            }
            Self::Ravel | Self::Transpose => {
                let [array] = bind([""], 1, arguments, keywords)?;
                let this = Object::of(array.as_ref()?)?;
                let (view, size) = (this.view(), this.view().layout().size());
                Some(
                    this.share(
                        py,
                        match self {
                            Self::Transpose => methods::transposed(&view),
                            _ => view.with(
                                view.layout()
                                    .is_row_major()
                                    .then(|| view.layout().reshaped(&[size]))??,
                            )?,
                        },
                    ),
                )
            }
            Self::Dot => {
                let [a, b] = bind([""; 2], 2, arguments, keywords)?;
                products::small_product(&a?, &b?).transpose()
            }
            Self::Flip => {
                let [array, axis] = bind(["", "axis"], 2, arguments, keywords)?;
                let this = Object::of(array.as_ref()?)?;
                let mut layout: Layout = Some(this.view().layout().clone())
                    .filter(|it| it.size() > 0 && !it.shape.is_empty())?;
                for axis in axes(axis.as_ref(), layout.shape.len())? {
                    layout.offset += (layout.shape[axis] - 1) as isize * layout.strides[axis];
                    layout.strides[axis] *= -1;
                }
                Some(this.share(py, this.view().with(layout)?))
            }
            Self::Reshape => {
                let [array, shape] = bind(["", ""], 2, arguments, keywords)?;
                let this = Object::of(array.as_ref()?)?;
                Some(this.share(py, methods::reshaped(&this.view(), &[&shape?])?))
            }
            Self::Where => {
                let [condition, a, b] = bind([""; 3], 3, arguments, keywords)?;
                ufunc::select([&condition?, &a?, &b?]).transpose()
            }
        }
    }
}

#[pymethods]
impl Shortcut {
    #[classattr]
    #[pyo3(name = "NAMES")]
    fn names() -> [&'static str; KINDS.len()] {
        KINDS.map(|known| known.0)
    }

    #[new]
    fn new(name: &str, otherwise: Py<PyAny>) -> PyResult<Self> {
        let found = KINDS.into_iter().find(|known| known.0 == name);
        let (_, kind) =
            found.ok_or_else(|| PyValueError::new_err(format!("{name} has no shortcut")))?;
        Ok(Self { kind, otherwise })
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        (self.kind.call(arguments, keywords)).unwrap_or_else(|| {
            self.otherwise
                .bind(arguments.py())
                .call(arguments, keywords)
        })
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Any<'py>,
        _class: Any<'py>,
    ) -> PyResult<Any<'py>> {
        static METHOD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        match instance.is_none() {
            true => Ok(this.into_any()),
            false => METHOD
                .import(this.py(), "types", "MethodType")?
                .call1((this, instance)),
        }
    }

    /// It is pickled by name, as a function is.
    fn __reduce__(this: Bound<'_, Self>) -> PyResult<Any<'_>> {
        this.getattr(intern!(this.py(), "__qualname__"))
    }

    fn __repr__(this: Bound<'_, Self>) -> PyResult<String> {
        Ok(format!("<function {}>", Self::__reduce__(this)?))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.otherwise)
    }
}
