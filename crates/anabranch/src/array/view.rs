//! From an array's handle to an `ndarray` view.
//!
//! Ownership: a task keeps a pointer to the engine's description of its part, which lives until
//! the array is released and its last task is done. A view covers the part's elements and nothing
//! between them: no slice is ever formed over a strided tile.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use anabranch_engine::{self as engine, Fault, Region};
use ndarray::{ArrayView, ArrayViewMut, Axis, RawArrayView, RawArrayViewMut, ShapeBuilder};

use super::Array;
use crate::choice::Footprint;
use crate::element::axes_from;
use crate::{Axes, Element, Handle};

/// `None` for an invalid handle, whose task never runs.
pub struct RegionPtr(Option<NonNull<Region>>);

// SAFETY: a `Region` is `Sync`, and the module's rules keep it alive.
unsafe impl Send for RegionPtr {}

impl RegionPtr {
    pub(crate) fn new(region: &Region) -> Self {
        Self(Some(region.into()))
    }

    /// # Safety
    /// The engine must have granted the region's data to the caller for `'t`.
    #[inline]
    pub(crate) unsafe fn get<'t>(&self) -> &'t Region {
        // SAFETY: data that is granted has not been freed.
        unsafe { self.0.expect("the engine checked the handle").as_ref() }
    }
}

/// The lowest address of a region with elements, and its strides without their signs, which is how
/// `ndarray` wants them.
#[inline]
fn unsigned_layout<E, D: Axes>(region: &Region) -> Result<(*mut E, D), Fault> {
    let axes = region.shape().iter().zip(region.strides());
    let lowest: isize = axes
        .map(|(&length, &step)| (length as isize - 1) * step.min(0))
        .sum();
    let strides = axes_from(region.strides().iter().map(|step| step.unsigned_abs()));
    Ok((
        region.address()?.cast::<E>().wrapping_offset(lowest),
        strides,
    ))
}

fn reversed_axes(region: &Region) -> impl Iterator<Item = Axis> {
    let strides = region.strides().iter().enumerate();
    strides.filter_map(|(axis, &step)| (step < 0).then_some(Axis(axis)))
}

const EMPTY_FITS: &str = "an empty part of a valid array is a valid shape";

impl<E: Element, D: Axes, const MUT: bool> Handle for Array<E, D, MUT> {
    type Ref<'t> = ArrayView<'t, E, D>;
    type Mut<'t> = ArrayViewMut<'t, E, D>;
    type Place = RegionPtr;

    #[inline]
    fn id(&self) -> engine::Handle {
        self.id
    }

    fn measure(&self, footprint: &mut Footprint) {
        footprint.add_array::<E>(self.shape());
    }

    #[inline]
    fn place(&self, core: &engine::Flow) -> RegionPtr {
        RegionPtr(core.region(self.id).map(NonNull::from))
    }

    #[inline]
    unsafe fn open<'t>(place: &RegionPtr) -> Result<Self::Ref<'t>, Fault> {
        // SAFETY: the caller has been granted the data.
        let region = unsafe { place.get() };
        let shape: D = axes_from(region.shape().iter().copied());
        if shape.size() == 0 {
            return Ok(ArrayView::from_shape(shape, &[]).expect(EMPTY_FITS));
        }
        let (lowest, strides) = unsigned_layout::<E, D>(region)?;
        // SAFETY: the region is part of a valid array of `E`, and nobody writes it during `'t`.
        let mut view = unsafe {
            RawArrayView::from_shape_ptr(shape.strides(strides), lowest).deref_into_view()
        };
        reversed_axes(region).for_each(|axis| view.invert_axis(axis));
        Ok(view)
    }

    #[inline]
    unsafe fn open_mut<'t>(place: &RegionPtr) -> Result<Self::Mut<'t>, Fault> {
        // SAFETY: the caller has been granted the data.
        let region = unsafe { place.get() };
        let shape: D = axes_from(region.shape().iter().copied());
        if shape.size() == 0 {
            return Ok(ArrayViewMut::from_shape(shape, &mut []).expect(EMPTY_FITS));
        }
        let (lowest, strides) = unsigned_layout::<E, D>(region)?;
        // SAFETY: the region is part of a valid, writable array of `E`, and only ours during `'t`.
        let mut view = unsafe {
            RawArrayViewMut::from_shape_ptr(shape.strides(strides), lowest).deref_into_view_mut()
        };
        reversed_axes(region).for_each(|axis| view.invert_axis(axis));
        Ok(view)
    }
}
