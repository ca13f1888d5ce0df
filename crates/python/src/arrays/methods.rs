//! The methods of a lazy array that loops over small arrays call too often for Python.
#![allow(unsafe_code)]

use anabranch_array::untyped::{Layout, Shape, View, in_order};
use pyo3::exceptions::{PyAttributeError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use super::object::{Any, Object};
use super::operand::numpy;
use super::sharing::Phantom;
use super::{attempt, fallback, with_context};

/// The arguments of a method.
pub struct Call<'a, 'py> {
    /// The positional ones, and then the values of the keywords.
    all: SmallVec<[Borrowed<'a, 'py, PyAny>; 6]>,
    names: Option<Borrowed<'a, 'py, PyTuple>>,
}

impl<'a, 'py> Call<'a, 'py> {
    /// # Safety
    ///
    /// They are those of a call with `METH_FASTCALL` and `METH_KEYWORDS`, which outlasts this.
    #[inline]
    pub unsafe fn new(
        py: Python<'py>,
        arguments: *const *mut ffi::PyObject,
        count: isize,
        names: *mut ffi::PyObject,
    ) -> Self {
        // SAFETY: the caller promises it.
        unsafe {
            let names =
                Borrowed::from_ptr_or_opt(py, names).map(|names| names.cast_unchecked::<PyTuple>());
            let count = count as usize + names.map_or(0, |names| names.len());
            let all = (0..count)
                .map(|at| Borrowed::from_ptr(py, *arguments.add(at)))
                .collect();
            Self { all, names }
        }
    }

    #[inline]
    pub fn positional(&self) -> SmallVec<[&Any<'py>; 6]> {
        let count = self.all.len() - self.names.map_or(0, |names| names.len());
        self.all[..count].iter().map(|it| &**it).collect()
    }

    #[inline]
    pub fn keywords(&self) -> Vec<(Any<'py>, Any<'py>)> {
        let Some(names) = self.names else {
            return Vec::new();
        };
        let values = self.all[self.all.len() - names.len()..]
            .iter()
            .map(|&it| it.to_owned());
        names.iter().zip(values).collect()
    }

    /// Makes the same call of NumPy's own method.
    fn fall_back(&self, array: &Any<'py>, name: &str) -> PyResult<Any<'py>> {
        let py = array.py();
        let arguments = PyTuple::new(
            py,
            Vec::from_iter([array].into_iter().chain(self.positional())),
        )?;
        let (method, keywords) = (
            numpy(py, "ndarray")?.getattr(name)?,
            self.keywords().into_py_dict(py)?,
        );
        fallback::call(
            Some(&PyString::new(py, &format!("ndarray.{name}"))),
            &method,
            &arguments,
            Some(&keywords),
        )
    }
}

/// The axes from the slowest to the fastest, for NumPy's `order` of a copy of `layout`.
pub fn order_of(order: &str, layout: &Layout) -> Option<Shape> {
    let (axes, is_f) = (0..layout.shape.len(), || {
        layout.is_column_major() && !layout.is_row_major()
    });
    match order {
        "C" => Some(in_order(axes.len())),
        "F" => Some(axes.rev().collect()),
        "A" | "K" if is_f() => order_of("F", layout),
        "K" if !layout.is_row_major() => Some(layout.order()),
        "A" | "K" => order_of("C", layout),
        _ => None,
    }
}

pub fn transposed(view: &View) -> View {
    let order: Shape = (0..view.layout().shape.len()).rev().collect();
    view.with(view.layout().permuted(&order))
        .expect("it has the same elements")
}

pub fn copy<'py>(array: &Any<'py>, this: &Object, call: &Call<'_, 'py>) -> PyResult<Any<'py>> {
    let (py, view, keywords) = (array.py(), this.view(), call.keywords());
    let order = match (&call.positional()[..], &keywords[..]) {
        ([], []) => Some("C"),
        (&[order], []) => order.extract().ok(),
        ([], [(name, order)]) if name.eq("order")? => order.extract().ok(),
        _ => None,
    };
    match order.and_then(|order| order_of(order, view.layout())) {
        Some(order) => Object::owner(
            py,
            with_context(py, |it| it.copy(&view, view.layout().element, &order))?,
        ),
        None => call.fall_back(array, "copy"),
    }
}

/// The shape that `given` asks for, with any -1 worked out from `size`.
fn shape_of(given: &[&Any<'_>], size: usize) -> Option<Shape> {
    let length = |it: &Any| {
        it.extract::<isize>()
            .ok()
            .filter(|&length| length >= -1 && !it.is_instance_of::<PyBool>())
    };
    let lengths: SmallVec<[isize; 4]> = match given {
        [] => return None,
        [all] if all.is_exact_instance_of::<PyTuple>() || all.is_exact_instance_of::<PyList>() => {
            all.try_iter()
                .ok()?
                .map(|it| length(&it.ok()?))
                .collect::<Option<_>>()?
        }
        _ => given.iter().map(|it| length(it)).collect::<Option<_>>()?,
    };
    let known = lengths
        .iter()
        .filter(|&&it| it >= 0)
        .try_fold(1_usize, |all, &it| all.checked_mul(it as usize))?;
    let unknown = match lengths.iter().filter(|&&it| it < 0).count() {
        0 => 0,
        1 => size.checked_div(known)?,
        _ => return None,
    };
    (lengths.len() <= 64).then(|| {
        lengths
            .iter()
            .map(|&it| usize::try_from(it).unwrap_or(unknown))
            .collect()
    })
}

/// The view of that shape, if there is one.
#[inline]
pub fn reshaped(view: &View, given: &[&Any<'_>]) -> Option<View> {
    let (size, shape) = (view.layout().size(), shape_of(given, view.layout().size())?);
    let fits = size > 0
        && shape
            .iter()
            .try_fold(1_usize, |all, &it| all.checked_mul(it))
            == Some(size);
    view.with(fits.then(|| view.layout().reshaped(&shape))??)
}

pub fn reshape<'py>(array: &Any<'py>, this: &Object, call: &Call<'_, 'py>) -> PyResult<Any<'py>> {
    let (py, view) = (array.py(), this.view());
    if let Some(made) = call
        .names
        .is_none()
        .then(|| reshaped(&view, &call.positional()))
        .flatten()
    {
        return this.share(py, made);
    }
    let (mut shape, mut is_f, mut copies) = (
        shape_of(&call.positional(), view.layout().size()),
        false,
        None,
    );
    for (name, value) in call.keywords() {
        match (name.extract()?, value.extract()) {
            ("order", Ok("C")) => {}
            ("order", Ok("F")) => is_f = true,
            ("order", Ok("A")) => {
                is_f = view.layout().is_column_major() && !view.layout().is_row_major()
            }
            ("order" | "copy", _) if value.is_none() => {}
            ("copy", _) if value.is_instance_of::<PyBool>() => copies = Some(value.is_truthy()?),
            _ => shape = None,
        }
    }
    let made = shape.map(|mut shape| {
        attempt(py, |context| {
            let mut source = if is_f {
                transposed(&view)
            } else {
                view.clone()
            };
            if is_f {
                shape.reverse();
            }
            if copies == Some(true) {
                source = context.copy(
                    &source,
                    source.layout().element,
                    &Shape::from_iter(0..source.layout().shape.len()),
                )?;
            }
            context
                .reshape(&source, &shape)
                .map(|it| if is_f { transposed(&it) } else { it })
        })
    });
    match made.transpose()?.flatten() {
        Some(made) if made.shares_with(&view) => this.share(py, made),
        Some(made) if copies != Some(false) => Object::owner(py, made),
        _ => call.fall_back(array, "reshape"),
    }
}

/// Sets the shape or the dtype. NumPy works out the strides, or says why there are none.
pub fn set_layout(array: &Any<'_>, this: &Object, name: &str, value: &Any<'_>) -> PyResult<()> {
    let phantom = Phantom::for_buffer_of(array.py(), &this.view())?;
    let stand_in = phantom.array(this)?;
    stand_in.setattr(name, value)?;
    let changed = phantom.map_back(stand_in.cast()?, this)?;
    let view = changed
        .as_ref()
        .and_then(Object::of)
        .map(|it| it.view().clone());
    this.replace(view.ok_or_else(|| {
        PyAttributeError::new_err(format!("a lazy array cannot have this {name}"))
    })?)
}

/// Takes over the buffer and the layout of another array. The second argument says whether to refuse if it has views.
pub fn replace<'py>(array: &Any<'py>, this: &Object, call: &Call<'_, 'py>) -> PyResult<Any<'py>> {
    let (py, &[other, checks]) = (array.py(), &call.positional()[..]) else {
        return Err(PyTypeError::new_err("it takes two arguments"));
    };
    let view = Object::of(other).map(|it| it.view().clone());
    let is_reshaped = view.as_ref().is_some_and(|it| it.shares_with(&this.view()));
    if !is_reshaped && this.base(py).is_some() {
        return Err(PyValueError::new_err(
            "cannot resize this array: it does not own its data",
        ));
    } else if checks.is_truthy()? && this.view().has_other_holders() {
        return Err(PyValueError::new_err(
            "cannot resize an array that has views: use np.resize, or refcheck=False",
        ));
    }
    this.replace(view.ok_or_else(|| PyTypeError::new_err("it takes a lazy array"))?)?;
    Ok(py.None().into_bound(py))
}
