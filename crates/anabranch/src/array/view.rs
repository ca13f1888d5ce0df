//! From an array's handle to an `ndarray` view.
//!
//! Ownership: a handle has the type of its array, and is opened only once the engine has granted it.
#![allow(unsafe_code)]

use anabranch_core::array::{RegionPtr, raw_view, shared_raw_view};
use anabranch_core::{self as core, Footprint};
use anabranch_engine::{self as engine, Fault};
use ndarray::{ArrayView, ArrayViewMut};

use super::Array;
use crate::{Axes, Element, Handle};

impl<E: Element, D: Axes, const MUT: bool> Handle for Array<E, D, MUT> {
    type Ref<'t> = ArrayView<'t, E, D>;
    type Mut<'t> = ArrayViewMut<'t, E, D>;
    type Place = RegionPtr;

    #[inline]
    fn id(&self) -> engine::Handle {
        self.id
    }

    fn measure(&self, footprint: &mut Footprint) {
        footprint.add_array(E::TYPE, self.shape());
    }

    #[inline]
    fn place(&self, core: &core::Flow) -> RegionPtr {
        core.locate(self.id)
    }

    #[inline]
    unsafe fn open<'t>(place: &RegionPtr) -> Result<Self::Ref<'t>, Fault> {
        // SAFETY: the region is part of a valid array of `E`, and nobody writes it during `'t`.
        Ok(unsafe { shared_raw_view(place.get())?.deref_into_view() })
    }

    #[inline]
    unsafe fn open_mut<'t>(place: &RegionPtr) -> Result<Self::Mut<'t>, Fault> {
        // SAFETY: the region is part of a valid, writable array of `E`, and only ours during `'t`.
        Ok(unsafe { raw_view(place.get())?.deref_into_view_mut() })
    }
}
