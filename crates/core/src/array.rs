//! Making arrays, and finding their elements when a task runs.
//!
//! Ownership: a task keeps a pointer to the engine's description of its part, which lives until
//! the array is released and its last task is done. A view covers the part's elements and nothing
//! between them: no slice is ever formed over a strided tile.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use anabranch_base::ElementType;
use anabranch_devices::launch::Array;
use anabranch_engine::{ErrorKind, Fault, Handle, Region, Storage};
use ndarray::{
    ArrayBase, Axis, Dimension, RawArrayView, RawArrayViewMut, RawData, ShapeBuilder, StrideShape,
};
use smallvec::{SmallVec, smallvec};

use crate::Flow;

/// The length of each axis.
pub type Shape = SmallVec<[usize; 3]>;

/// The size of a dense array, if `ndarray` can index it. That rules out an empty array whose other
/// axes are too long, too.
pub fn bytes_of(element: ElementType, shape: &[usize]) -> Result<usize, Fault> {
    let mut lengths = shape.iter().map(|&length| length.max(1));
    match lengths.try_fold(element.size(), usize::checked_mul) {
        Some(bytes) if isize::try_from(bytes).is_ok() => {
            Ok(bytes * usize::from(!shape.contains(&0)))
        }
        _ => {
            let message = format!("cannot allocate an array of shape {shape:?}");
            Err(Fault::new(ErrorKind::OutOfMemory, message))
        }
    }
}

/// The strides of an array in row-major order, in elements.
pub fn row_major(shape: &[usize]) -> SmallVec<[isize; 3]> {
    let mut strides: SmallVec<[isize; 3]> = smallvec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1) as isize);
    }
    strides
}

/// A kernel takes an array with no axes as one of a single element.
pub(crate) fn for_kernel<M>(
    memory: M,
    element: ElementType,
    shape: &[usize],
    strides: &[isize],
    writable: bool,
) -> Array<M> {
    match shape {
        [] => Array::new(memory, element, &[1], &[1], writable),
        _ => Array::new(memory, element, shape, strides, writable),
    }
}

/// An array of zeros in row-major order, in the `storage` that is made for its bytes.
pub fn allocate(
    element: ElementType,
    shape: &[usize],
    storage: impl FnOnce(usize) -> Storage,
) -> Result<Region, Fault> {
    let storage = storage(bytes_of(element, shape)?).into();
    // SAFETY: nothing else has the storage, and each element has an address of its own.
    Ok(unsafe { Region::new(storage, element, shape, &row_major(shape)) })
}

/// The elements of `region` as `ndarray` describes them. `D` has its number of axes.
///
/// # Safety
/// They are values of `E`.
#[inline]
pub unsafe fn raw_view<E, D: Dimension>(region: &Region) -> Result<RawArrayViewMut<E, D>, Fault> {
    // SAFETY: the elements of a region lie within its storage.
    describe(region, |shape, lowest| unsafe {
        RawArrayViewMut::from_shape_ptr(shape, lowest)
    })
}

/// As [`raw_view`], for reading. Elements may then share an address, as in a broadcast array.
///
/// # Safety
/// They are values of `E`.
#[inline]
pub unsafe fn shared_raw_view<E, D: Dimension>(
    region: &Region,
) -> Result<RawArrayView<E, D>, Fault> {
    // SAFETY: the elements of a region lie within its storage.
    describe(region, |shape, lowest: *mut E| unsafe {
        RawArrayView::from_shape_ptr(shape, lowest)
    })
}

#[inline]
fn describe<S: RawData, D: Dimension>(
    region: &Region,
    view_at: impl FnOnce(StrideShape<D>, *mut S::Elem) -> ArrayBase<S, D>,
) -> Result<ArrayBase<S, D>, Fault> {
    let axes = D::NDIM.unwrap_or(region.shape().len());
    let (mut shape, mut strides, mut lowest) = (D::zeros(axes), D::zeros(axes), 0);
    let (lengths, steps) = (&region.shape()[..axes], &region.strides()[..axes]);
    shape.slice_mut().copy_from_slice(lengths);
    if shape.size() == 0 {
        // There are no elements, and `ndarray` then makes all strides zero.
        return Ok(view_at(shape.into(), NonNull::dangling().as_ptr()));
    }
    // `ndarray` wants the lowest address, and strides without their signs.
    for axis in 0..axes {
        strides[axis] = steps[axis].unsigned_abs();
        lowest += (lengths[axis] as isize - 1) * steps[axis].min(0);
    }
    let lowest = region.address()?.cast::<S::Elem>().wrapping_offset(lowest);
    let mut view = view_at(shape.strides(strides), lowest);
    for axis in (0..axes).filter(|&axis| steps[axis] < 0) {
        view.invert_axis(Axis(axis));
    }
    Ok(view)
}

/// Where a task will find an array. It is empty for an invalid handle, whose task never runs.
#[derive(Clone, Copy)]
pub struct RegionPtr(Option<NonNull<Region>>);

// SAFETY: a `Region` is `Sync`, and the module's rules keep it alive.
unsafe impl Send for RegionPtr {}

impl RegionPtr {
    /// # Safety
    /// The engine must have granted the region's data to the caller for `'t`.
    #[inline]
    pub unsafe fn get<'t>(&self) -> &'t Region {
        // SAFETY: data that is granted has not been freed.
        unsafe { self.0.expect("the engine checked the handle").as_ref() }
    }
}

impl Flow {
    /// Where a task that declares `array` will find it.
    #[inline]
    pub fn locate(&self, array: Handle) -> RegionPtr {
        RegionPtr(self.engine.region(array).map(NonNull::from))
    }
}
