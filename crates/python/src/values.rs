//! Reads Python's numbers and NumPy's arrays.
//!
//! Ownership: an [`Array`] is only an address and a layout. Whoever uses one keeps its NumPy array
//! alive.
#![allow(unsafe_code)]

use std::ops::Range;

use anabranch_kernel::ElementType;
use anabranch_kernel::launch::Layout;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes};
use numpy::{PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};
use smallvec::{SmallVec, smallvec};

use crate::errors::bad_argument;
use crate::language::types::Number;

/// A number, with its bits as a kernel takes them.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub number: Number,
    pub bits: [u64; 2],
}

/// An array of plain, aligned numbers with any number of axes.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    pub element: ElementType,
    pub first: *mut u8,
    pub shape: &'a [usize],
    /// In bytes. Those of axes longer than 1 are multiples of the element's size.
    strides: &'a [isize],
    pub writable: bool,
}

/// What a kernel can be given.
#[derive(Clone, Copy)]
pub enum Given<A> {
    Scalar(Scalar),
    Array(A),
}

impl<'a> Given<Array<'a>> {
    /// `None` if `object` is neither a number nor a NumPy array of numbers. One with no axes counts as
    /// its element. The error continues "it is".
    #[inline]
    pub fn of(object: &'a Bound<'_, PyAny>) -> Result<Option<Self>, String> {
        let Ok(array) = object.cast::<PyUntypedArray>() else {
            return Ok(Scalar::of(object)?.map(Self::Scalar));
        };
        Ok(
            Array::of_numbers(array)?.map(|array| match array.shape.is_empty() {
                true => Self::Scalar(array.only_element()),
                false => Self::Array(array),
            }),
        )
    }
}

impl Scalar {
    fn of(object: &Bound<'_, PyAny>) -> Result<Option<Self>, String> {
        if !object.is_exact_instance_of::<PyFloat>()
            && let Some(array) = numpy_scalar(object)
        {
            return Ok(Array::of_numbers(&array)?.map(|array| array.only_element()));
        }
        let (number, bits) = if let Ok(float) = object.cast::<PyFloat>() {
            (Number::FLOAT, [float.value().to_bits(), 0])
        } else if let Ok(truth) = object.cast::<PyBool>() {
            (Number::BOOL, [truth.is_true().into(), 0])
        } else if object.is_instance_of::<PyInt>() {
            match (object.extract::<i64>().map(i64::cast_unsigned)).map_err(|_| object.extract()) {
                Ok(bits) => (Number::INT, [bits, 0]),
                Err(Ok(bits)) => (Number::numpy(ElementType::U64), [bits, 0]),
                Err(Err(_)) => return Err("an integer of more than 64 bits".into()),
            }
        } else if let Ok(complex) = object.cast::<PyComplex>() {
            let parts = [complex.real(), complex.imag()];
            (Number::COMPLEX, parts.map(f64::to_bits))
        } else {
            return Ok(None);
        };
        Ok(Some(Self { number, bits }))
    }
}

/// One of NumPy's scalars, as an array with no axes.
fn numpy_scalar<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyUntypedArray>> {
    let (py, object) = (object.py(), object.as_ptr());
    // SAFETY: the conversion is given one of NumPy's scalars, and returns a new array or null.
    unsafe {
        let generic = npyffi::get_type_object(py, NpyTypes::PyGenericArrType_Type);
        if pyo3::ffi::PyObject_TypeCheck(object, generic) == 0 {
            return None;
        }
        let array = PY_ARRAY_API.PyArray_FromScalar(py, object, std::ptr::null_mut());
        let array = Bound::from_owned_ptr_or_err(py, array).ok()?;
        Some(array.cast_into_unchecked())
    }
}

pub fn element_of(dtype: &Bound<'_, PyArrayDescr>) -> Result<ElementType, String> {
    let element = match (dtype.kind(), dtype.itemsize()) {
        (b'b', 1) => ElementType::Bool,
        (b'i', 1) => ElementType::I8,
        (b'i', 2) => ElementType::I16,
        (b'i', 4) => ElementType::I32,
        (b'i', 8) => ElementType::I64,
        (b'u', 1) => ElementType::U8,
        (b'u', 2) => ElementType::U16,
        (b'u', 4) => ElementType::U32,
        (b'u', 8) => ElementType::U64,
        (b'f', 2) => ElementType::F16,
        (b'f', 4) => ElementType::F32,
        (b'f', 8) => ElementType::F64,
        (b'c', 8) => ElementType::Complex32,
        (b'c', 16) => ElementType::Complex64,
        _ => {
            return Err(format!(
                "of dtype {dtype}: use bool, an integer, a float of up to 64 bits, complex64 or complex128"
            ));
        }
    };
    if dtype.is_native_byteorder() == Some(false) {
        return Err(format!(
            "of dtype {dtype}, in the wrong byte order: use `a.astype(a.dtype.newbyteorder('='))`"
        ));
    }
    Ok(element)
}

/// Its first element, and whether it is writable.
#[inline]
pub fn fields(array: &Bound<'_, PyUntypedArray>) -> (*mut u8, bool) {
    // SAFETY: it is an array, whose fields we may read while we hold the interpreter.
    let fields = unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
    (fields.data.cast(), fields.flags & NPY_ARRAY_WRITEABLE != 0)
}

impl<'a> Array<'a> {
    /// The error continues "it is".
    #[inline]
    pub fn of(array: &'a Bound<'_, PyUntypedArray>) -> Result<Self, String> {
        let (element, (first, writable)) = (element_of(&array.dtype())?, fields(array));
        let is_plain = array.is_exact_instance_of::<PyUntypedArray>();
        if !is_plain && array.hasattr("mask").unwrap_or(false) {
            return Err(
                "masked, and its mask would be ignored: pass `.data` or `.filled()`".into(),
            );
        }
        let (shape, strides, size) = (array.shape(), array.strides(), element.size() as isize);
        let is_whole = |(&length, &stride)| length <= 1 || stride & (size - 1) == 0_isize;
        if !(array.is_aligned() && shape.iter().zip(strides).all(is_whole)) {
            return Err("not aligned to whole elements: pass a copy".into());
        }
        Ok(Self {
            element,
            first,
            shape,
            strides,
            writable,
        })
    }

    /// `None` for records, which the package takes apart.
    #[inline]
    fn of_numbers(array: &'a Bound<'_, PyUntypedArray>) -> Result<Option<Self>, String> {
        match Self::of(array) {
            Err(_) if array.dtype().has_fields() => Ok(None),
            other => other.map(Some),
        }
    }

    /// It has no axes, and its NumPy array is still borrowed.
    fn only_element(&self) -> Scalar {
        let (mut bits, size) = ([0; 2], self.element.real().size());
        for (part, bits) in bits.iter_mut().take(self.element.parts()).enumerate() {
            // SAFETY: the element is aligned, and has this part.
            *bits = unsafe {
                let at = self.first.add(part * size);
                match size {
                    1 if self.element == ElementType::Bool => (at.read() != 0).into(),
                    1 => at.read().into(),
                    2 => at.cast::<u16>().read().into(),
                    4 => at.cast::<u32>().read().into(),
                    _ => at.cast::<u64>().read(),
                }
            };
        }
        let number = Number::numpy(self.element);
        Scalar { number, bits }
    }

    /// In elements.
    pub fn strides(&self) -> impl Iterator<Item = isize> {
        let shift = self.element.size().ilog2();
        self.strides.iter().map(move |stride| stride >> shift)
    }

    /// As a kernel takes it, with at least one axis.
    #[inline]
    pub fn layout(&self) -> Layout {
        let (shape, strides) = match self.shape {
            [] => (smallvec![1], smallvec![1]),
            shape => (SmallVec::from_slice(shape), self.strides().collect()),
        };
        Layout { shape, strides }
    }

    /// The addresses from its lowest byte to its highest.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        let (mut low, mut high) = (self.first.addr(), self.first.addr() + self.element.size());
        for (&length, &stride) in self.shape.iter().zip(self.strides) {
            let Some(steps) = length.checked_sub(1) else {
                return 0..0;
            };
            low = low.wrapping_add_signed(stride.min(0).wrapping_mul(steps as isize));
            high = high.wrapping_add_signed(stride.max(0).wrapping_mul(steps as isize));
        }
        low..high
    }

    /// Whether each index has the same element in both.
    #[inline]
    pub fn is_same_view(&self, other: &Self) -> bool {
        (self.first, self.element) == (other.first, other.element)
            && (self.shape, self.strides) == (other.shape, other.strides)
    }

    pub fn may_repeat(&self) -> bool {
        may_repeat(self.shape, self.strides)
    }
}

/// Whether two indices may have one element, as after `broadcast_to`. That cannot be if each axis
/// steps over all of those with shorter steps.
pub fn may_repeat(shape: &[usize], strides: &[isize]) -> bool {
    let long = || (0..shape.len()).filter(|&axis| shape[axis] > 1);
    let step = |axis: usize| (strides[axis].unsigned_abs(), axis);
    !shape.contains(&0)
        && long().any(|axis| {
            let inner = long().filter(|&other| step(other) < step(axis));
            step(axis).0 <= inner.map(|a| step(a).0 * (shape[a] - 1)).sum()
        })
}

impl FromPyObject<'_, '_> for Scalar {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let found = Self::of(&object).and_then(|found| found.ok_or("no number".into()));
        found.map_err(|why| bad_argument(format!("a constant is {why}")))
    }
}

/// One of Python's own types, or else a dtype.
impl FromPyObject<'_, '_> for Number {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let own = [
            py.get_type::<PyBool>(),
            py.get_type::<PyInt>(),
            py.get_type::<PyFloat>(),
            py.get_type::<PyComplex>(),
        ];
        let element = element_of(&PyArrayDescr::new(py, object)?)
            .map_err(|why| bad_argument(format!("a kernel has no numbers {why}")))?;
        let weak = own.iter().any(|ty| ty.is(object));
        Ok(Self { element, weak })
    }
}
