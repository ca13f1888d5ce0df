//! Lends lazy arrays to NumPy, and takes NumPy's arrays in, both without a copy.
//!
//! Ownership: a NumPy array on our memory has a [`Lent`] as its base, which keeps the address. A buffer on
//! NumPy's memory holds that array, and is as good as our own once nothing else does.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::{NonNull, null_mut};
use std::sync::Mutex;

use anabranch_array::untyped::{Foreign, Layout, Loan, Memory, Shape, View};
use numpy::npyffi::{self, NPY_ARRAY_OWNDATA, NPY_ARRAY_WRITEABLE, NpyTypes};
use numpy::{PY_ARRAY_API, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use pyo3::{ffi, intern};

use super::object::{Any, Object, attached};
use super::{dtypes, with_context};
use crate::lock;
use crate::values::{fields, may_repeat};

pub type Plain<'py> = Bound<'py, PyUntypedArray>;

/// The base of a NumPy array on a lazy array's memory.
#[pyclass(frozen, module = "anabranch.numpy")]
struct Lent {
    array: Py<PyAny>,
    view: View,
    _loan: Loan,
}

/// # Safety
///
/// The elements are valid for as long as the result is used, which `base` may see to.
pub unsafe fn plain_at<'py>(
    py: Python<'py>,
    first: *mut u8,
    layout: &Layout,
    is_writeable: bool,
    base: Option<Any<'py>>,
) -> PyResult<Any<'py>> {
    // SAFETY: NumPy copies the shape and the strides, and takes over the references to the dtype and the base.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtypes::dtype(py, layout.element).clone().into_ptr().cast(),
            layout.shape.len() as _,
            layout.shape.as_ptr().cast_mut().cast(),
            layout.strides.as_ptr().cast_mut(),
            first.cast(),
            if is_writeable { NPY_ARRAY_WRITEABLE } else { 0 },
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match base.map(|base| {
            PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr())
        }) {
            Some(..0) => Err(PyErr::fetch(py)),
            _ => Ok(array),
        }
    }
}

/// A NumPy array on the memory of `array`, which is `this`.
pub fn lend<'py>(array: &Any<'py>, this: &Object, why: &str) -> PyResult<Any<'py>> {
    lend_with(array, this, why, |_| ())
}

/// The same, for a borrower that may keep the address longer, which `extend` sees to.
pub fn lend_with<'py>(
    array: &Any<'py>,
    this: &Object,
    why: &str,
    extend: fn(&Loan),
) -> PyResult<Any<'py>> {
    let (py, view) = (array.py(), this.view());
    let loan = with_context(py, |context| context.lend(&view, why))?;
    extend(&loan);
    let lent = Bound::new(
        py,
        Lent {
            array: array.clone().unbind(),
            view: view.clone(),
            _loan: loan,
        },
    )?;
    // SAFETY: the loan keeps the elements where they are.
    unsafe {
        plain_at(
            py,
            view.address(),
            view.layout(),
            this.is_writeable(),
            Some(lent.into_any()),
        )
    }
}

thread_local! {
    /// Why the last request for a buffer failed, and the address of its array.
    static REFUSED: Cell<Option<(usize, PyErr)>> = const { Cell::new(None) };
}

/// For the buffer protocol. `numpy.asarray` takes any error here for a lack of that, and goes on to ask for
/// `__array_struct__`, which has to raise it again.
pub fn lend_for_buffer<'py>(array: &Any<'py>, this: &Object, flags: c_int) -> PyResult<Any<'py>> {
    // `numpy.ndarray(buffer=x)` asks so, releases the buffer at once, and keeps the address.
    const ANY_CONTIGUOUS: c_int = 0x98;
    const WRITABLE: c_int = 1;
    let extend = if flags & !WRITABLE == ANY_CONTIGUOUS {
        Loan::extend_for_good
    } else {
        |_: &Loan| ()
    };
    let loan = lend_with(array, this, "the array's memory was asked for", extend);
    REFUSED.set(
        loan.as_ref()
            .err()
            .map(|error| (array.as_ptr().addr(), error.clone_ref(array.py()))),
    );
    loan
}

/// `__array_struct__`.
pub fn lend_as_struct<'py>(array: &Any<'py>, this: &Object) -> PyResult<Any<'py>> {
    match REFUSED
        .take()
        .filter(|refused| refused.0 == array.as_ptr().addr())
    {
        Some((_, error)) => Err(error),
        None => lend(array, this, "the array's memory was asked for")?.getattr("__array_struct__"),
    }
}

/// With an offset of 0. `None` if no lazy array can be like it.
#[inline]
pub fn layout_of(array: &Plain<'_>) -> Option<Layout> {
    let element = dtypes::element(&array.dtype())?;
    let layout = Layout {
        element,
        offset: 0,
        shape: Shape::from_slice(array.shape()),
        strides: array.strides().into(),
    };
    let is_whole =
        |(length, stride): (usize, isize)| length <= 1 || stride % element.size() as isize == 0;
    (array.is_aligned() && layout.axes().all(is_whole)).then_some(layout)
}

fn base_of<'a, 'py>(array: Borrowed<'a, 'py, PyAny>) -> Option<Borrowed<'a, 'py, PyAny>> {
    let plain = array.cast::<PyUntypedArray>().ok()?;
    // SAFETY: it is an array, which holds a reference to any base.
    unsafe {
        Borrowed::from_ptr_or_opt(
            array.py(),
            (*npyffi::_PyArray_GET_ITEM_DATA(plain.as_array_ptr())).base,
        )
    }
}

/// `array`, its base, and so on.
fn bases<'a, 'py>(array: &'a Any<'py>) -> impl Iterator<Item = Borrowed<'a, 'py, PyAny>> {
    std::iter::successors(Some(array.as_borrowed()), |&array| base_of(array))
}

/// The last array among those.
pub fn root_of<'py>(array: &Plain<'py>) -> Plain<'py> {
    let arrays = bases(array.as_any()).filter_map(|it| it.to_owned().cast_into().ok());
    arrays.last().expect("it is one itself")
}

pub fn owns(array: &Plain<'_>) -> bool {
    // SAFETY: it is an array.
    unsafe {
        (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags & NPY_ARRAY_OWNDATA != 0
    }
}

struct Holder(Option<Py<PyAny>>);

impl Foreign for Holder {
    fn is_visible(&self) -> bool {
        let array = self
            .0
            .as_ref()
            .expect("it is there until the drop")
            .bind(attached());
        let is_ours = |root: Borrowed<PyAny>| match root.cast::<PyUntypedArray>() {
            Ok(root) => owns(&root),
            // Our own libraries' results have this for a base.
            Err(_) => root
                .get_type()
                .name()
                .is_ok_and(|name| name == "PySliceContainer"),
        };
        // SAFETY: each is an object.
        let is_shared = bases(array).any(|it| unsafe { ffi::Py_REFCNT(it.as_ptr()) } > 1);
        is_shared
            || !array.cast().is_ok_and(|array| fields(array).1)
            || !bases(array).last().is_some_and(is_ours)
    }
}

impl Drop for Holder {
    /// PyO3 would free it only at some later call, and it may be large.
    fn drop(&mut self) {
        Python::try_attach(|py| self.0.take().map(|array| array.drop_ref(py)));
    }
}

/// A view of `array`'s memory, and the lazy array that has lent that if one has.
pub fn view_of<'py>(array: &Plain<'py>) -> Option<(View, Option<Any<'py>>)> {
    let (py, mut layout, first) = (array.py(), layout_of(array)?, fields(array).0);
    let mut root = bases(array.as_any()).last()?.to_owned();
    if root.is_exact_instance_of::<PyMemoryView>() {
        root = bases(&root.getattr(intern!(py, "obj")).ok()?)
            .last()?
            .to_owned();
    }
    if let Ok(lent) = root.cast_exact::<Lent>().map(Bound::get) {
        layout.offset = first.addr().wrapping_sub(lent.view.buffer().start().addr()) as isize;
        return Some((lent.view.with(layout)?, Some(lent.array.bind(py).clone())));
    }
    let span = layout.span();
    layout.offset = -span.start;
    let (start, holder) = (
        NonNull::new(first.wrapping_offset(span.start))?,
        Holder(Some(array.clone().into_any().unbind())),
    );
    // SAFETY: the array keeps its elements, and NumPy refuses to resize one that others hold.
    let memory = unsafe { Memory::foreign(start, Box::new(holder)) };
    Some((View::foreign(memory, span.len(), layout)?, None))
}

pub fn like<'py>(array: &Plain<'py>, view: View, parent: Option<&Object>) -> PyResult<Any<'py>> {
    let flags = [fields(array).1, may_repeat(array.shape(), array.strides())];
    Object::create(array.py(), view, parent, flags)
}

/// A plain array as a lazy one. Anything else stays what it is.
pub fn wrap<'py>(object: Any<'py>) -> PyResult<Any<'py>> {
    match object
        .cast_exact()
        .ok()
        .and_then(|array| Some((array, view_of(array)?)))
    {
        Some((array, (view, parent))) => like(array, view, parent.as_ref().and_then(Object::of)),
        None => Ok(object),
    }
}

/// Wraps the results of one call. Views of one array, as `nonzero` gives, get one buffer, or each would keep
/// that array visible for the others.
#[derive(Default)]
pub struct Siblings<'py>(Option<(Any<'py>, Any<'py>)>);

impl<'py> Siblings<'py> {
    pub fn wrap(&mut self, object: Any<'py>) -> PyResult<Any<'py>> {
        let Some(base) = base_of(object.as_borrowed()).map(Borrowed::to_owned) else {
            return wrap(object);
        };
        if !self.0.as_ref().is_some_and(|known| known.0.is(&base)) {
            self.0 = Some((base.clone(), wrap(base)?));
        }
        let parent = self.0.as_ref().and_then(|known| Object::of(&known.1));
        let shared = parent.zip(object.cast().ok()).and_then(|(parent, array)| {
            let offset = fields(array)
                .0
                .addr()
                .wrapping_sub(parent.view().buffer().start().addr())
                as isize;
            Some(like(
                array,
                parent.view().with(Layout {
                    offset,
                    ..layout_of(array)?
                })?,
                Some(parent),
            ))
        });
        shared.unwrap_or_else(|| wrap(object))
    }
}

/// Memory that nothing writes, on which NumPy can work out views. Untouched pages cost nothing.
pub struct Phantom<'py>(Plain<'py>);

impl<'py> Phantom<'py> {
    pub fn for_buffer_of(py: Python<'py>, view: &View) -> PyResult<Self> {
        static LARGEST: Mutex<Option<Py<PyUntypedArray>>> = Mutex::new(None);
        let known = lock(&LARGEST).as_ref().map(|block| block.bind(py).clone());
        let words = view.buffer().bytes() / size_of::<f64>() + 2;
        if let Some(block) = known.filter(|block| block.len() >= words) {
            return Ok(Self(block));
        }
        let block: Plain = py
            .import("numpy")?
            .call_method1("zeros", (words,))?
            .cast_into()?;
        let smaller = lock(&LARGEST).replace(block.clone().unbind());
        drop(smaller.map(|smaller| smaller.into_bound(py)));
        Ok(Self(block))
    }

    /// A NumPy array that lies here as `this` does in its buffer.
    pub fn array(&self, this: &Object) -> PyResult<Any<'py>> {
        let (view, base) = (this.view(), Some(self.0.clone().into_any()));
        let first = fields(&self.0).0.wrapping_offset(view.layout().offset);
        // SAFETY: the block is as large as the buffer, and is its base.
        unsafe { plain_at(self.0.py(), first, view.layout(), this.is_writeable(), base) }
    }

    /// The view of `this`'s buffer that lies as `array` does here.
    pub fn map_back(&self, array: &Plain<'py>, this: &Object) -> PyResult<Option<Any<'py>>> {
        let offset = fields(array)
            .0
            .addr()
            .wrapping_sub(fields(&self.0).0.addr()) as isize;
        let layout =
            layout_of(array).filter(|_| bases(array.as_any()).any(|base| base.is(&self.0)));
        let view = layout.and_then(|layout| this.view().with(Layout { offset, ..layout }));
        view.map(|view| like(array, view, Some(this))).transpose()
    }
}
