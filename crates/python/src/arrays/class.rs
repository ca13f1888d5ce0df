//! The slots of the class of lazy arrays. Each only names the function that does its work.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use anabranch_array::untyped::Op;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyAttributeError, PyIndexError, PyTypeError, PyValueError};
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use super::methods::{self, Call};
use super::object::{Any, CLASS, Object, attached, enter};
use super::{dtypes, fallback, index, products, sharing, ufunc, with_context};

type Raw = *mut PyObject;

unsafe extern "C" {
    /// Python 3.10 has it, though not yet in its stable ABI.
    fn PyObject_GetBuffer(object: Raw, view: *mut c_void, flags: c_int) -> c_int;
}

fn this<'a>(object: &'a Any<'_>) -> &'a Object {
    Object::of(object).expect("the slot is its class's")
}

/// A slot that takes objects and gives one. Any `$extra` parameters are not used.
macro_rules! slot {
    ([$($name:ident),*] $(, $extra:ty)* => $body:expr) => {{
        unsafe extern "C" fn slot($($name: Raw,)* $(_: $extra),*) -> Raw {
            // SAFETY: it is a slot.
            unsafe { enter([$($name),*], null_mut(), |[$($name),*]| Ok($body?.into_ptr())) }
        }
        slot
    }};
}

macro_rules! operators {
    ($($slot:ident $in_place:ident $op:ident $name:literal,)*) => {[$(
        (ffi::$slot, slot!([a, b] => ufunc::operator(Op::$op, $name, &[a, b], None)) as *mut c_void),
        (ffi::$in_place, slot!([a, b] => ufunc::operator(Op::$op, concat!("__i", $name, "__"), &[a, b], Some(a))) as _),
    )*]};
}

unsafe extern "C" fn power<const IS_IN_PLACE: bool>(a: Raw, b: Raw, modulus: Raw) -> Raw {
    let name = if IS_IN_PLACE { "ipow" } else { "pow" };
    // SAFETY: it is a slot.
    unsafe {
        enter(
            [a, b, modulus],
            null_mut(),
            |[a, b, modulus]| match modulus.is_none() {
                true => Ok(
                    ufunc::operator(Op::Power, name, &[a, b], IS_IN_PLACE.then_some(a))?.into_ptr(),
                ),
                false => Ok(a.py().NotImplemented().into_ptr()),
            },
        )
    }
}

unsafe extern "C" fn compare(a: Raw, b: Raw, which: c_int) -> Raw {
    use Op::*;
    let all = [
        (Less, "lt"),
        (LessEqual, "le"),
        (Equal, "eq"),
        (NotEqual, "ne"),
        (Greater, "gt"),
        (GreaterEqual, "ge"),
    ];
    let (op, name) = all[which as usize];
    // SAFETY: it is a slot.
    unsafe {
        enter([a, b], null_mut(), |[a, b]| {
            Ok(ufunc::operator(op, name, &[a, b], None)?.into_ptr())
        })
    }
}

unsafe extern "C" fn length(array: Raw) -> isize {
    let first = |array: &Any| {
        this(array)
            .view()
            .layout()
            .shape
            .first()
            .map(|&length| length as isize)
    };
    // SAFETY: it is a slot.
    unsafe {
        enter([array], -1, |[it]| {
            first(it).ok_or_else(|| PyTypeError::new_err("len() of unsized object"))
        })
    }
}

/// Iterators end at its `IndexError`, which must not wait for anything.
unsafe extern "C" fn item(array: Raw, position: isize) -> Raw {
    let get = |[array]: [&Any<'static>; 1]| {
        let length = this(array).view().layout().shape.first().copied();
        match length.is_some_and(|length| (position as usize) < length) {
            true => Ok(
                index::get(array, this(array), &position.into_bound_py_any(array.py())?)?
                    .into_ptr(),
            ),
            false => Err(PyIndexError::new_err("the index is out of bounds")),
        }
    };
    // SAFETY: it is a slot.
    unsafe { enter([array], null_mut(), get) }
}

fn iterate<'py>(array: &Any<'py>) -> PyResult<Any<'py>> {
    match this(array).view().layout().shape.is_empty() {
        true => Err(PyTypeError::new_err("iteration over a 0-d array")),
        // SAFETY: it gives a new reference, or null.
        false => unsafe {
            Bound::from_owned_ptr_or_err(array.py(), ffi::PySeqIter_New(array.as_ptr()))
        },
    }
}

unsafe extern "C" fn assign(array: Raw, key: Raw, value: Raw) -> c_int {
    if value.is_null() {
        PyValueError::new_err("cannot delete array elements").restore(attached());
        return -1;
    }
    // SAFETY: it is a slot.
    unsafe {
        enter([array, key, value], -1, |[array, key, value]| {
            index::set(array, this(array), key, value).map(|()| 0)
        })
    }
}

/// The buffer is that of a loan, which NumPy keeps for as long as the buffer lasts.
unsafe extern "C" fn get_buffer(array: Raw, view: *mut c_void, flags: c_int) -> c_int {
    // SAFETY: it is a slot, and passes its own arguments on.
    unsafe {
        enter([array], -1, |[array]| {
            let loan = sharing::lend_for_buffer(array, this(array), flags);
            Ok(PyObject_GetBuffer(loan?.as_ptr(), view, flags))
        })
    }
}

/// It is never called. Without it, `numpy.frombuffer` would take the memory to last as long as the array.
extern "C" fn release_buffer(_: Raw, _: *mut c_void) {}

macro_rules! attribute {
    ($name:literal, |$array:ident| $get:expr) => {
        attribute!($name, |$array| $get, None)
    };
    ($name:literal, |$array:ident| $get:expr, |$value:ident| $set:expr) => {{
        unsafe extern "C" fn set($array: Raw, $value: Raw, _: *mut c_void) -> c_int {
            if $value.is_null() {
                PyAttributeError::new_err("an array's attribute cannot be deleted").restore(attached());
                return -1;
            }
            // SAFETY: it is a slot.
            unsafe { enter([$array, $value], -1, |[$array, $value]| $set.map(|()| 0)) }
        }
        attribute!($name, |$array| $get, Some(set))
    }};
    ($name:literal, |$array:ident| $get:expr, $set:expr) => {
        ffi::PyGetSetDef {
            name: $name.as_ptr(),
            get: Some(slot!([$array], *mut c_void => $get.into_bound_py_any($array.py()))),
            set: $set,
            ..Default::default()
        }
    };
}

fn attributes() -> Vec<ffi::PyGetSetDef> {
    vec![
        attribute!(
            c"shape",
            |it| PyTuple::new(it.py(), &this(it).view().layout().shape)?,
            |shape| methods::set_layout(it, this(it), "shape", shape)
        ),
        attribute!(c"strides", |it| PyTuple::new(
            it.py(),
            &this(it).view().layout().strides
        )?),
        attribute!(c"ndim", |it| this(it).view().layout().shape.len()),
        attribute!(c"size", |it| this(it).view().layout().size()),
        attribute!(
            c"dtype",
            |it| dtypes::dtype(it.py(), this(it).view().layout().element),
            |dtype| methods::set_layout(it, this(it), "dtype", dtype)
        ),
        attribute!(c"itemsize", |it| this(it).view().layout().element.size()),
        attribute!(c"nbytes", |it| this(it).view().layout().bytes()),
        attribute!(c"T", |it| this(it)
            .share(it.py(), methods::transposed(&this(it).view()))?),
        attribute!(c"__array_struct__", |it| sharing::lend_as_struct(
            it,
            this(it)
        )?),
        attribute!(c"base", |it| this(it).base(it.py())),
        attribute!(c"_writeable", |it| this(it).is_writeable(), |value| this(
            it
        )
        .set_writeable(it.py(), value.is_truthy()?)),
        attribute!(c"_is_small", |it| with_context(it.py(), |context| Ok(
            context.is_small(&this(it).view())
        ))?),
        attribute!(c"_is_formula", |it| with_context(it.py(), |context| Ok(
            context.is_formula(&this(it).view())
        ))?),
        Default::default(),
    ]
}

macro_rules! method {
    ($name:literal, $function:path) => {{
        unsafe extern "C" fn method(array: Raw, arguments: *const Raw, count: isize, names: Raw) -> Raw {
            // SAFETY: it is a slot, whose other arguments follow the convention that its flags name.
            unsafe {
                enter([array], null_mut(), |[array]| {
                    let call = Call::new(array.py(), arguments, count, names);
                    Ok($function(array, this(array), &call)?.into_ptr())
                })
            }
        }
        ffi::PyMethodDef {
            ml_name: $name.as_ptr(),
            ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: method },
            ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
            ml_doc: std::ptr::null(),
        }
    }};
}

/// The package adds the methods that need no speed.
pub fn create(py: Python<'_>) -> PyResult<Any<'_>> {
    const DOC: &CStr =
        c"An array with NumPy's interface, whose statements run when a value is needed.";
    let methods = vec![
        method!(c"__array_ufunc__", ufunc::from_numpy),
        method!(c"copy", methods::copy),
        method!(c"reshape", methods::reshape),
        method!(c"_become", methods::replace),
        ffi::PyMethodDef::zeroed(),
    ];
    let weak_references = ffi::PyMemberDef {
        name: c"__weaklistoffset__".as_ptr(),
        type_code: ffi::Py_T_PYSSIZET,
        offset: offset_of!(Object, weak_references) as isize,
        flags: ffi::Py_READONLY,
        ..Default::default()
    };
    let operators = operators! {
        Py_nb_add Py_nb_inplace_add Add "add",
        Py_nb_subtract Py_nb_inplace_subtract Subtract "sub",
        Py_nb_multiply Py_nb_inplace_multiply Multiply "mul",
        Py_nb_true_divide Py_nb_inplace_true_divide Divide "truediv",
        Py_nb_floor_divide Py_nb_inplace_floor_divide FloorDivide "floordiv",
        Py_nb_remainder Py_nb_inplace_remainder Remainder "mod",
        Py_nb_lshift Py_nb_inplace_lshift LeftShift "lshift",
        Py_nb_rshift Py_nb_inplace_rshift RightShift "rshift",
        Py_nb_and Py_nb_inplace_and BitwiseAnd "and",
        Py_nb_or Py_nb_inplace_or BitwiseOr "or",
        Py_nb_xor Py_nb_inplace_xor BitwiseXor "xor",
    };
    let others: [(c_int, *mut c_void); 25] = [
        (ffi::Py_nb_power, power::<false> as _),
        (ffi::Py_nb_inplace_power, power::<true> as _),
        (
            ffi::Py_nb_negative,
            slot!([a] => ufunc::operator(Op::Negative, "neg", &[a], None)) as _,
        ),
        (
            ffi::Py_nb_positive,
            slot!([a] => ufunc::operator(Op::Positive, "pos", &[a], None)) as _,
        ),
        (
            ffi::Py_nb_absolute,
            slot!([a] => ufunc::operator(Op::Absolute, "abs", &[a], None)) as _,
        ),
        (
            ffi::Py_nb_invert,
            slot!([a] => ufunc::operator(Op::Invert, "invert", &[a], None)) as _,
        ),
        (ffi::Py_nb_divmod, slot!([a, b] => ufunc::divmod(a, b)) as _),
        (
            ffi::Py_nb_matrix_multiply,
            slot!([a, b] => products::matmul(a, b)) as _,
        ),
        (
            ffi::Py_nb_inplace_matrix_multiply,
            slot!([a, b] => fallback::operator("matmul", "imatmul", &[a, b])) as _,
        ),
        (ffi::Py_tp_richcompare, compare as _),
        (ffi::Py_tp_hash, ffi::PyObject_HashNotImplemented as _),
        (ffi::Py_tp_iter, slot!([a] => iterate(a)) as _),
        (ffi::Py_mp_length, length as _),
        (ffi::Py_sq_length, length as _),
        (ffi::Py_sq_item, item as _),
        (
            ffi::Py_mp_subscript,
            slot!([a, key] => index::get(a, this(a), key)) as _,
        ),
        (ffi::Py_mp_ass_subscript, assign as _),
        (ffi::Py_bf_getbuffer, get_buffer as _),
        (ffi::Py_bf_releasebuffer, release_buffer as _),
        (ffi::Py_tp_dealloc, Object::free as _),
        (ffi::Py_tp_doc, DOC.as_ptr().cast_mut().cast()),
        // The class keeps these three for good.
        (ffi::Py_tp_getset, attributes().leak().as_mut_ptr().cast()),
        (ffi::Py_tp_methods, methods.leak().as_mut_ptr().cast()),
        (
            ffi::Py_tp_members,
            vec![weak_references, Default::default()]
                .leak()
                .as_mut_ptr()
                .cast(),
        ),
        (0, null_mut()),
    ];
    let slots = operators.into_iter().chain(others);
    let mut slots = Vec::from_iter(slots.map(|(slot, pfunc)| ffi::PyType_Slot { slot, pfunc }));
    let mut spec = ffi::PyType_Spec {
        name: c"anabranch.numpy.ndarray".as_ptr(),
        basicsize: size_of::<Object>() as c_int,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION) as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: each function has its slot's type, and each list ends with zeros.
    let class = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpec(&mut spec)) }?;
    CLASS.store(class.clone().into_ptr().cast(), Relaxed);
    Ok(class)
}

/// Python 3.10 cannot make a class of the C API with a metaclass, so it gets one afterwards.
pub fn set_metaclass(metaclass: Bound<'_, PyType>) -> PyResult<()> {
    let size = |class: &Bound<'_, PyType>| class.getattr("__basicsize__")?.extract::<usize>();
    if !metaclass.is_subclass_of::<PyType>()?
        || size(&metaclass)? != size(&metaclass.py().get_type::<PyType>())?
    {
        return Err(PyTypeError::new_err(
            "the metaclass must derive from `type`, and add no field",
        ));
    }
    // SAFETY: its instances have the layout of any class, and it is kept for good.
    unsafe { (*CLASS.load(Relaxed).cast::<PyObject>()).ob_type = metaclass.into_ptr().cast() };
    Ok(())
}
