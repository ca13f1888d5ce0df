//! The Python object of a lazy array, and the way into Rust from a slot of its class.
//!
//! The class is made with the C API, since the stable ABI of Python 3.10 lets PyO3 offer no buffer protocol.
//!
//! Ownership: an object's fields are used only by the thread that has the interpreter. It refers to no
//! object but its base, which has none itself, so it can be in no cycle.
#![allow(unsafe_code)]

use std::cell::{Cell, Ref, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use anabranch_array::untyped::View;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::ffi;
use pyo3::panic::PanicException;
use pyo3::prelude::*;

pub type Any<'py> = Bound<'py, PyAny>;

pub static CLASS: AtomicPtr<ffi::PyTypeObject> = AtomicPtr::new(null_mut());

#[repr(C)]
pub struct Object {
    head: ffi::PyObject,
    pub weak_references: Cell<*mut ffi::PyObject>,
    /// The array that it is a view of, or null.
    base: Cell<*mut ffi::PyObject>,
    is_writeable: Cell<bool>,
    /// Its memory is another library's, which had it read-only.
    is_sealed: bool,
    /// It has an element at several indices, so stores to it are left to NumPy.
    may_repeat: Cell<bool>,
    view: RefCell<View>,
}

/// For code that only the holder of the interpreter reaches: slots, and what the context calls back.
#[inline]
pub fn attached<'py>() -> Python<'py> {
    // SAFETY: see above.
    unsafe { Python::assume_attached() }
}

/// Whether Python is exiting, so that its other threads will never run again.
pub fn is_finalizing() -> bool {
    // SAFETY: it only reads a flag.
    unsafe { ffi::Py_IsInitialized() == 0 }
}

/// Has the process end with a status of 1 once Python has finalised, which `atexit` cannot do.
pub fn fail_at_the_end() {
    extern "C" fn fail() {
        std::process::exit(1);
    }
    // SAFETY: the function uses nothing of Python's.
    unsafe { ffi::Py_AtExit(Some(fail)) };
}

impl Object {
    /// `object`, if it is a lazy array.
    #[inline]
    pub fn of<'a>(object: &'a Any<'_>) -> Option<&'a Self> {
        // SAFETY: every instance of the class is one of these, and the class has no subclass.
        (object.get_type_ptr() == CLASS.load(Relaxed)).then(|| unsafe { &*object.as_ptr().cast() })
    }

    /// A new array that owns its buffer.
    #[inline]
    pub fn owner(py: Python<'_>, view: View) -> PyResult<Any<'_>> {
        Self::create(py, view, None, [true, false])
    }

    /// Another view of its buffer, which may be written as it may.
    #[inline]
    pub fn share<'py>(&self, py: Python<'py>, view: View) -> PyResult<Any<'py>> {
        Self::create(
            py,
            view,
            Some(self),
            [self.is_writeable.get(), self.may_repeat.get()],
        )
    }

    #[inline]
    pub fn create<'py>(
        py: Python<'py>,
        view: View,
        parent: Option<&Self>,
        [is_writeable, may_repeat]: [bool; 2],
    ) -> PyResult<Any<'py>> {
        let base = parent.map_or(null_mut(), |parent| match parent.base.get() {
            base if base.is_null() => std::ptr::from_ref(parent).cast_mut().cast(),
            base => base,
        });
        // SAFETY: the memory has the class's size, and each field is written before the object is used.
        unsafe {
            let object = ffi::PyObject_Malloc(size_of::<Self>()).cast::<Self>();
            if object.is_null() {
                return Err(PyMemoryError::new_err(()));
            }
            ffi::Py_XINCREF(base);
            (&raw mut (*object).weak_references).write(null_mut::<ffi::PyObject>().into());
            (&raw mut (*object).base).write(base.into());
            (&raw mut (*object).is_writeable).write(is_writeable.into());
            (&raw mut (*object).is_sealed).write(parent.is_none() && !is_writeable);
            (&raw mut (*object).may_repeat).write(may_repeat.into());
            (&raw mut (*object).view).write(view.into());
            Ok(Bound::from_owned_ptr(
                py,
                ffi::PyObject_Init(object.cast(), CLASS.load(Relaxed)),
            ))
        }
    }

    /// # Safety
    ///
    /// `object` is one of these, and its last reference has gone.
    pub unsafe extern "C" fn free(object: *mut ffi::PyObject) {
        let this = object.cast::<Self>();
        // SAFETY: it undoes `create`.
        unsafe {
            if !(*this).weak_references.get().is_null() {
                ffi::PyObject_ClearWeakRefs(object);
            }
            (&raw mut (*this).view).drop_in_place();
            ffi::Py_XDECREF((*this).base.get());
            ffi::PyObject_Free(object.cast());
            ffi::Py_DECREF(CLASS.load(Relaxed).cast());
        }
    }

    #[inline]
    pub fn view(&self) -> Ref<'_, View> {
        self.view.borrow()
    }

    #[inline]
    pub fn is_writeable(&self) -> bool {
        self.is_writeable.get()
    }

    pub fn set_writeable(&self, py: Python<'_>, is_writeable: bool) -> PyResult<()> {
        let base_refuses = || {
            self.base(py)
                .is_some_and(|base| !Self::of(&base).is_some_and(Self::is_writeable))
        };
        if is_writeable && (self.is_sealed || base_refuses()) {
            return Err(PyValueError::new_err(
                "cannot set WRITEABLE flag to True of this array",
            ));
        }
        self.is_writeable.set(is_writeable);
        Ok(())
    }

    /// Whether our own statements may write it.
    #[inline]
    pub fn takes_stores(&self) -> bool {
        self.is_writeable.get() && !self.may_repeat.get()
    }

    pub fn base<'py>(&self, py: Python<'py>) -> Option<Any<'py>> {
        // SAFETY: it holds a reference to any base.
        unsafe { Bound::from_borrowed_ptr_or_opt(py, self.base.get()) }
    }

    pub fn replace(&self, view: View) -> PyResult<()> {
        let busy = |_| {
            PyRuntimeError::new_err("an array cannot change its shape while another thread uses it")
        };
        let old = std::mem::replace(&mut *self.view.try_borrow_mut().map_err(busy)?, view);
        drop(old);
        Ok(())
    }
}

/// Runs the body of a slot on its `arguments`. An error is raised, and gives `failed`.
///
/// # Safety
///
/// The interpreter has called the slot, and each argument is an object.
#[inline(always)]
pub unsafe fn enter<const N: usize, R>(
    arguments: [*mut ffi::PyObject; N],
    failed: R,
    body: impl FnOnce([&Any<'static>; N]) -> PyResult<R>,
) -> R {
    let py = attached();
    // SAFETY: the caller promises it, and holds them for as long as the slot runs.
    let arguments = arguments.map(|argument| unsafe { Borrowed::from_ptr(py, argument) });
    let ended = catch_unwind(AssertUnwindSafe(|| {
        body(arguments.each_ref().map(|it| &**it))
    }));
    let ended = ended.unwrap_or_else(|_| {
        Err(PanicException::new_err(
            "lazy arrays have met a fault of their own",
        ))
    });
    ended.unwrap_or_else(|error| {
        error.restore(py);
        failed
    })
}
