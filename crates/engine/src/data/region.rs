//! Where the elements of an array, or of a part of one, lie in its storage.
//!
//! Ownership: every element of a region lies within its storage, which is checked when it is made.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_base::bounds::{is_empty, lengths};
use smallvec::SmallVec;

use super::{Bounds, Storage, pages};
use crate::error::Fault;

/// A strided array in a [`Storage`]. It has no address until it is asked for one.
pub struct Region {
    storage: Arc<Storage>,
    element: ElementType,
    /// Of the first element, in bytes.
    offset: isize,
    shape: SmallVec<[usize; 3]>,
    strides: SmallVec<[isize; 3]>,
    /// Keeps foreign elements alive.
    owner: Option<Arc<dyn Send + Sync>>,
}

/// The bytes from an array's lowest element to the end of its highest.
#[derive(Clone, Copy, Default)]
struct Span {
    /// How many of them come before the first element, because of negative strides.
    before_first: usize,
    bytes: usize,
}

impl Span {
    #[inline]
    fn of(element: ElementType, shape: &[usize], strides: &[isize]) -> Self {
        assert_eq!(shape.len(), strides.len(), "one stride for each axis");
        if shape.contains(&0) {
            return Self::default();
        }
        // The sums saturate, and then fit no storage.
        let (mut before_first, mut bytes) = (0_usize, element.size());
        for (length, &stride) in shape.iter().zip(strides) {
            let step = stride.unsigned_abs().saturating_mul(element.size());
            let reach = step.saturating_mul(length - 1);
            bytes = bytes.saturating_add(reach);
            if stride < 0 {
                before_first = before_first.saturating_add(reach);
            }
        }
        Self {
            before_first,
            bytes,
        }
    }
}

impl Region {
    /// An array whose lowest element is at the start of `storage`. `strides` count elements.
    ///
    /// # Panics
    /// If an element would lie outside the storage, or there is not one stride for each axis.
    ///
    /// # Safety
    /// The elements are left to the flow that is given this region, as for [`Region::foreign`].
    pub unsafe fn new(
        storage: Arc<Storage>,
        element: ElementType,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        let span = Span::of(element, shape, strides);
        let fits = span.bytes <= storage.bytes();
        assert!(fits, "the array does not fit its storage");
        Self {
            storage,
            element,
            offset: span.before_first as isize,
            shape: SmallVec::from_slice(shape),
            strides: SmallVec::from_slice(strides),
            owner: None,
        }
    }

    /// Somebody else's array, whose first element is at `first`. `strides` count elements.
    ///
    /// # Safety
    /// The elements lie in one allocation and are aligned. They stay alive, and are left to the flow
    /// that is given this region, until its last task on them is done. Unless they are registered
    /// as read-only, they can be written, and each has an address of its own. With a
    /// [`Residence`](crate::Residence) the region [holds](Region::hold) their owner, and the host
    /// uses them outside a flow only after it has brought them home.
    pub unsafe fn foreign(
        first: *const u8,
        element: ElementType,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        let span = Span::of(element, shape, strides);
        let lowest = first.cast_mut().wrapping_sub(span.before_first);
        let lowest = NonNull::new(lowest).unwrap_or(NonNull::dangling());
        // SAFETY: the storage serves this region alone, for whose elements the caller vouches.
        let storage = Arc::new(unsafe { Storage::foreign(lowest, span.bytes) });
        // SAFETY: the caller promises the same.
        unsafe { Self::new(storage, element, shape, strides) }
    }

    /// Keeps `owner` for as long as the engine can reach the elements, which may be after any flow.
    pub fn hold(&mut self, owner: Arc<dyn Send + Sync>) {
        self.owner = Some(owner);
    }

    /// Whether both have the same elements at the same addresses.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let start = |region: &Self| region.storage.is_allocated().then(|| region.address().ok());
        let is_same_start = match Arc::ptr_eq(&self.storage, &other.storage) {
            true => self.offset == other.offset,
            false => start(self).is_some() && start(self) == start(other),
        };
        is_same_start
            && (self.element, &self.shape, &self.strides)
                == (other.element, &other.shape, &other.strides)
    }

    /// It panics unless `bounds` lie within this region.
    pub(crate) fn part(&self, bounds: &Bounds) -> Self {
        let shape = &self.shape;
        let is_within = bounds.len() == shape.len()
            && (bounds.iter().zip(shape)).all(|(range, &length)| range.end <= length);
        assert!(is_within, "{bounds:?} is outside an array of {shape:?}");
        let steps = bounds.iter().zip(&self.strides);
        let first: isize = match is_empty(bounds) {
            true => 0,
            false => steps.map(|(range, step)| range.start as isize * step).sum(),
        };
        Self {
            storage: self.storage.clone(),
            element: self.element,
            offset: self.offset + first * self.element.size() as isize,
            shape: lengths(bounds),
            strides: self.strides.clone(),
            owner: self.owner.clone(),
        }
    }

    /// Gives the system back the pages that hold nothing but these elements, whose values are lost.
    /// Returns false if there can be no such page.
    ///
    /// # Safety
    /// The caller may write the elements.
    pub(crate) unsafe fn discard(&self) -> bool {
        // A page of a file would come back with that file's bytes.
        if self.element == ElementType::Bool || !self.storage.is_allocated() {
            return false;
        }
        let (mut axes, mut run) = (Vec::from_iter(self.strides.iter().zip(&self.shape)), 1);
        axes.retain(|&(_, &length)| length != 1);
        axes.sort_unstable_by_key(|&(stride, _)| std::cmp::Reverse(stride.unsigned_abs()));
        while let Some((_, length)) = axes.pop_if(|(stride, _)| **stride == run as isize) {
            run *= length;
        }
        let (size, bytes) = (self.element.size(), run * self.element.size());
        let Some(first) = self.address().ok().filter(|_| bytes >= pages::size()) else {
            return false;
        };
        for mut index in 0..axes.iter().map(|&(_, &length)| length).product() {
            let mut offset = 0;
            for &(stride, length) in &axes {
                offset += (index % length) as isize * stride;
                index /= length;
            }
            // SAFETY: these bytes are a run of the elements.
            unsafe { pages::release(first.wrapping_offset(offset * size as isize), bytes) };
        }
        true
    }

    /// The first element. This allocates storage that is still lazy.
    #[inline]
    pub fn address(&self) -> Result<*mut u8, Fault> {
        let start = self.storage.address()?;
        Ok(start.as_ptr().wrapping_offset(self.offset))
    }

    /// The size of its storage, if that is the runtime's own, or kept alive by it, and all in use.
    pub(crate) fn own_bytes(&self) -> Option<usize> {
        let (bytes, elements) = (self.storage.bytes(), self.shape.iter().product::<usize>());
        let is_own = self.storage.is_own_and_dense() || self.owner.is_some();
        (is_own && elements.checked_mul(self.element.size()) == Some(bytes)).then_some(bytes)
    }

    /// The start of its storage.
    pub(crate) fn lowest(&self) -> Result<*mut u8, Fault> {
        Ok(self.storage.address()?.as_ptr())
    }

    /// Whether it has an address already.
    pub(crate) fn is_allocated(&self) -> bool {
        self.storage.is_allocated()
    }

    /// What its elements are.
    #[inline]
    pub fn element(&self) -> ElementType {
        self.element
    }

    pub(crate) fn element_bytes(&self) -> usize {
        self.element.size()
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn region(bytes: usize, shape: &[usize], strides: &[isize]) -> Option<Region> {
        let storage = || Storage::lazy(bytes).into();
        // SAFETY: no flow is given it.
        let make = || unsafe { Region::new(storage(), ElementType::F32, shape, strides) };
        std::panic::catch_unwind(make).ok()
    }

    #[test]
    fn a_region_must_fit_its_storage() {
        for strides in [[3, 1], [-3, 1], [1, -2]] {
            assert!(region(24, &[2, 3], &strides).is_some());
            assert!(region(23, &[2, 3], &strides).is_none());
        }
        assert!(region(0, &[0, 3], &[isize::MAX, 1]).is_some());
        assert!(region(4, &[1, 9], &[isize::MIN, 0]).is_some());
        assert!(region(24, &[2, 2], &[isize::MIN, isize::MIN]).is_none());
        assert!(region(24, &[2, 3], &[3]).is_none());
    }

    #[test]
    fn negative_strides_count_back_from_the_first_element() {
        let region = region(24, &[2, 3], &[-3, 1]).unwrap();
        let start = region.storage.address().unwrap().as_ptr();
        assert_eq!(region.address().unwrap(), start.wrapping_add(12));
    }
}
