//! DLPack's structures and capsules, in version 1 and in the legacy form.
//!
//! Ownership: a capsule owns its tensor until a consumer renames it. Whoever owns a tensor calls its
//! deleter once, and may do so on any thread.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::with_exception_aside;
use crate::errors::bad_argument;

const VERSION: [u32; 2] = [1, 0];
/// NumPy's limit.
const MOST_AXES: usize = 64;

/// `DLTensor`.
#[repr(C)]
struct RawTensor {
    data: usize,
    device: [i32; 2],
    axes: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    tensor: RawTensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`. The fields before `flags` are the same in every version.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: RawTensor,
}

/// What the two forms have in common.
trait Managed: Sized {
    const NAME: &CStr;
    const USED_NAME: &CStr;

    /// One that is the start of a [`Given`].
    fn given(tensor: RawTensor, flags: u64) -> Self;

    /// # Safety
    /// The caller owns it, and gives it up.
    unsafe fn delete(this: *mut c_void);
}

impl Managed for Legacy {
    const NAME: &CStr = c"dltensor";
    const USED_NAME: &CStr = c"used_dltensor";

    fn given(tensor: RawTensor, _: u64) -> Self {
        Self {
            tensor,
            context: ptr::null_mut(),
            deleter: Some(delete_given),
        }
    }

    unsafe fn delete(this: *mut c_void) {
        // SAFETY: the caller promises that it is live, and is deleted once.
        unsafe { (*this.cast::<Self>()).deleter.map(|it| it(this.cast())) };
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED_NAME: &CStr = c"used_dltensor_versioned";

    fn given(tensor: RawTensor, flags: u64) -> Self {
        Self {
            version: VERSION,
            context: ptr::null_mut(),
            deleter: Some(delete_given),
            flags,
            tensor,
        }
    }

    unsafe fn delete(this: *mut c_void) {
        // SAFETY: the caller promises that it is live, and is deleted once.
        unsafe { (*this.cast::<Self>()).deleter.map(|it| it(this.cast())) };
    }
}

/// What a tensor says: `anabranch._protocols.Description`.
#[derive(FromPyObject, IntoPyObject)]
pub struct Description(
    /// The address of its first element.
    usize,
    /// The type and the number of its device.
    (i32, i32),
    /// The code, the bits and the lanes of its elements.
    (u8, u8, u16),
    /// Its shape.
    Vec<i64>,
    /// Its strides in elements. Without them it is in row-major order.
    Option<Vec<i64>>,
    /// Its flags.
    u64,
);

/// Another library's tensor, which is deleted with this.
#[pyclass(frozen, module = "anabranch._native")]
pub struct Tensor {
    managed: usize,
    is_versioned: bool,
}

#[pymethods]
impl Tensor {
    /// Consumes a capsule.
    #[new]
    fn new(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        let wrong = || bad_argument(format!("`__dlpack__` gave {capsule:?}, not a new tensor"));
        let capsule = capsule.cast::<PyCapsule>().map_err(|_| wrong())?;
        let is_versioned = capsule.is_valid_checked(Some(Versioned::NAME));
        let (name, used) = match is_versioned {
            true => (Versioned::NAME, Versioned::USED_NAME),
            false => (Legacy::NAME, Legacy::USED_NAME),
        };
        let managed = capsule.pointer_checked(Some(name)).map_err(|_| wrong())?;
        // SAFETY: it is a valid capsule, so this cannot fail, and the name is static.
        unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr()) };
        Ok(Self {
            managed: managed.as_ptr().expose_provenance(),
            is_versioned,
        })
    }

    fn describe(&self) -> PyResult<Description> {
        let managed = ptr::with_exposed_provenance::<c_void>(self.managed);
        // SAFETY: the capsule's name gave the type, and the version is read before what it decides.
        let (tensor, flags) = unsafe {
            let versioned = managed.cast::<Versioned>();
            match self.is_versioned.then(|| (*versioned).version[0]) {
                None => (&(*managed.cast::<Legacy>()).tensor, 0),
                Some(major) if major == VERSION[0] => (&(*versioned).tensor, (*versioned).flags),
                Some(major) => {
                    return Err(bad_argument(format!(
                        "its DLPack is version {major}, not 1"
                    )));
                }
            }
        };
        let malformed = || bad_argument(format!("it has no shape of up to {MOST_AXES} axes"));
        let axes = usize::try_from(tensor.axes).ok();
        let axes = axes.filter(|&n| n <= MOST_AXES).ok_or_else(malformed)?;
        let read = |numbers: *const i64| match axes {
            0 => Some(Vec::new()),
            _ if numbers.is_null() => None,
            // SAFETY: DLPack has one number for each axis there.
            _ => Some(unsafe { std::slice::from_raw_parts(numbers, axes) }.to_vec()),
        };
        Ok(Description(
            tensor.data.wrapping_add(tensor.byte_offset as usize),
            tensor.device.into(),
            (tensor.code, tensor.bits, tensor.lanes),
            read(tensor.shape).ok_or_else(malformed)?,
            read(tensor.strides),
            flags,
        ))
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        let managed = ptr::with_exposed_provenance_mut(self.managed);
        let delete = match self.is_versioned {
            true => Versioned::delete,
            false => Legacy::delete,
        };
        // SAFETY: we have owned it since its capsule was renamed.
        Python::try_attach(|py| with_exception_aside(py, || unsafe { delete(managed) }));
    }
}

/// A tensor of ours, with all that it points to.
#[repr(C)]
struct Given<M> {
    managed: M,
    _numbers: [Vec<i64>; 2],
    _owner: Py<PyAny>,
}

/// A capsule of the array that `description` tells of, which keeps its `owner` alive.
#[pyfunction]
pub fn dlpack_capsule<'py>(
    owner: Bound<'py, PyAny>,
    description: Description,
    is_versioned: bool,
) -> PyResult<Bound<'py, PyCapsule>> {
    match is_versioned {
        true => give::<Versioned>(owner, description),
        false => give::<Legacy>(owner, description),
    }
}

fn give<'py, M: Managed>(
    owner: Bound<'py, PyAny>,
    Description(data, device, (code, bits, lanes), shape, strides, flags): Description,
) -> PyResult<Bound<'py, PyCapsule>> {
    let strides = strides.filter(|strides| strides.len() == shape.len());
    let strides = strides.ok_or_else(|| bad_argument("expected a stride for each axis"))?;
    let tensor = RawTensor {
        data,
        device: device.into(),
        axes: shape.len() as i32,
        code,
        bits,
        lanes,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let py = owner.py();
    let given = NonNull::from(Box::leak(Box::new(Given {
        managed: M::given(tensor, flags),
        _numbers: [shape, strides],
        _owner: owner.unbind(),
    })));
    // SAFETY: it lasts until its deleter is called, by the capsule or by its consumer.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, given.cast(), M::NAME, Some(discard::<M>))
            .inspect_err(|_| delete_given::<M>(given.as_ptr().cast()))
    }
}

/// A capsule's destructor.
unsafe extern "C" fn discard<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its name owns its tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0 {
            M::delete(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()));
        }
    }
}

/// Once the interpreter has ended, the tensor is left as it is.
unsafe extern "C" fn delete_given<M>(managed: *mut M) {
    // SAFETY: it is the start of a box that `give` made, and this is called once.
    let delete = || drop(unsafe { Box::from_raw(managed.cast::<Given<M>>()) });
    Python::try_attach(|py| with_exception_aside(py, delete));
}
