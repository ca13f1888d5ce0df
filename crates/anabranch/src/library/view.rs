//! An array in a device's memory, while a library variant has it.
//!
//! Ownership: as with `ndarray`, a writable view is the only one of its elements. Every view lies
//! within an array that its variant was given.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::{fmt, ptr};

use anabranch_devices::driver::Driver;
use anabranch_devices::launch::{Array, Pointer};
use ndarray::{IntoDimension, Ix1, Ix2, Ix3};

use crate::element::axes_from;
use crate::{Axes, Element};

/// An array in a device's memory that a [library variant](crate::Codelet::library_variant) reads.
///
/// Its axes are in the same order of speed as on the host, but its strides may differ, and none is
/// negative. The least is 1, unless it is 0 for a broadcast axis. A part of an array may have gaps, which belong to other tasks.
pub struct DeviceView<'t, E, D, const MUT: bool = false> {
    driver: &'static dyn Driver,
    first: Pointer<'t>,
    shape: D,
    strides: D,
    element: PhantomData<E>,
}

/// A [`DeviceView`] that the variant may write.
pub type DeviceViewMut<'t, E, D> = DeviceView<'t, E, D, true>;

impl<'t, E: Element, D: Axes, const MUT: bool> DeviceView<'t, E, D, MUT> {
    pub(super) fn new(driver: &'static dyn Driver, array: &Array<Pointer<'t>>) -> Self {
        let fits = array.element == E::TYPE && array.shape().len() == D::default().ndim().max(1);
        assert!(
            fits && (array.writable || !MUT),
            "the array is not of the access's type"
        );
        Self {
            driver,
            first: array.memory,
            shape: axes_from(array.shape().iter().copied()),
            strides: axes_from(array.strides().iter().map(|stride| stride.unsigned_abs())),
            element: PhantomData,
        }
    }

    /// In CUDA and HIP, the address of its first element on the device. In OpenCL, the `cl_mem` that
    /// holds it.
    pub fn pointer(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.driver.native(self.first).handle)
    }

    /// In OpenCL, how many elements of the `cl_mem` come before its first. Elsewhere it is 0.
    pub fn offset(&self) -> usize {
        self.driver.native(self.first).offset / size_of::<E>()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[usize] {
        self.strides.slice()
    }

    pub(super) fn erased(self) -> Array<Pointer<'t>> {
        let strides = Vec::from_iter(self.strides().iter().map(|stride| stride.cast_signed()));
        Array::new(self.first, E::TYPE, self.shape(), &strides, MUT)
    }

    /// A view that starts `skipped` elements later.
    fn derive<F, G, const M: bool>(
        &self,
        skipped: usize,
        shape: G,
        strides: G,
    ) -> DeviceView<'t, F, G, M> {
        let offset = self.first.offset + skipped * size_of::<E>();
        DeviceView {
            driver: self.driver,
            first: Pointer {
                offset,
                ..self.first
            },
            shape,
            strides,
            element: PhantomData,
        }
    }
}

/// For our own libraries. Each panics if it is asked for elements that the view does not have.
#[doc(hidden)]
impl<'t, E: Element, D: Axes, const MUT: bool> DeviceView<'t, E, D, MUT> {
    pub fn view(&self) -> DeviceView<'_, E, D> {
        self.derive(0, self.shape, self.strides)
    }

    pub fn reborrow(&mut self) -> DeviceView<'_, E, D, MUT> {
        self.derive(0, self.shape, self.strides)
    }

    pub fn split_at(self, axis: usize, index: usize) -> (Self, Self) {
        let (mut before, mut after) = (self.shape, self.shape);
        after[axis] = (after[axis].checked_sub(index)).expect("the index is within the axis");
        before[axis] = index;
        let skipped = index * self.strides[axis];
        (
            self.derive(0, before, self.strides),
            self.derive(skipped, after, self.strides),
        )
    }

    pub fn slice(self, axis: usize, range: std::ops::Range<usize>) -> Self {
        self.split_at(axis, range.end)
            .0
            .split_at(axis, range.start)
            .1
    }

    pub fn swap_axes(mut self, first: usize, second: usize) -> Self {
        self.shape.slice_mut().swap(first, second);
        self.strides.slice_mut().swap(first, second);
        self
    }

    /// The same elements, which are in row-major order without gaps, in another shape.
    pub fn reshape<G: Axes>(self, shape: impl IntoDimension<Dim = G>) -> DeviceView<'t, E, G, MUT> {
        let (shape, packed) = (shape.into_dimension(), row_major(self.shape));
        let agrees = |axis: usize| self.shape[axis] <= 1 || self.strides[axis] == packed[axis];
        assert!((0..packed.ndim()).all(agrees) && shape.size_checked() == Some(self.shape.size()));
        self.derive(0, shape, row_major(shape))
    }
}

#[doc(hidden)]
impl<'t, E: Element> DeviceViewMut<'t, E, Ix2> {
    /// With a third axis for the parts of each element, if those are of type `R`. A real one has one.
    pub fn parts<R: Element>(&mut self) -> Option<DeviceViewMut<'_, R, Ix3>> {
        let parts = E::TYPE.parts();
        let shape = Ix3(self.shape[0], self.shape[1], parts);
        let strides = Ix3(self.strides[0] * parts, self.strides[1] * parts, 1);
        (E::TYPE.real() == R::TYPE).then(|| self.derive(0, shape, strides))
    }
}

impl<'t> DeviceViewMut<'t, u8, Ix1> {
    /// The whole elements of an allocation.
    pub(super) fn cast<E>(self) -> DeviceViewMut<'t, E, Ix1> {
        self.derive(0, Ix1(self.shape[0] / size_of::<E>()), Ix1(1))
    }
}

fn row_major<D: Axes>(shape: D) -> D {
    axes_from((1..=shape.ndim()).map(|next| shape.slice()[next..].iter().product()))
}

impl<E, D: Copy> Copy for DeviceView<'_, E, D> {}

impl<E, D: Copy> Clone for DeviceView<'_, E, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E: Element, D: Axes, const MUT: bool> fmt::Debug for DeviceView<'_, E, D, MUT> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceView<{:?}>{:?}", E::TYPE, self.shape())
    }
}
