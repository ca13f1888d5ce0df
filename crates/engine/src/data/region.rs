//! Where the elements of an array, or of a part of one, lie in its storage.
#![allow(unsafe_code)]

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Bounds, Storage, pages};
use crate::error::Fault;

/// The plain numbers that arrays hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "named after the types")]
pub enum ElementType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    Complex32,
    Complex64,
}

impl ElementType {
    /// In bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Complex32 => 8,
            Self::Complex64 => 16,
        }
    }
}

/// A strided array in a [`Storage`]. It has no address until it is asked for one.
pub struct Region {
    storage: Arc<Storage>,
    element: ElementType,
    /// Of the first element, in bytes.
    offset: isize,
    shape: SmallVec<[usize; 3]>,
    strides: SmallVec<[isize; 3]>,
}

impl Region {
    /// An array whose first element is at the start of `storage`. `strides` count elements.
    pub fn new(
        storage: Arc<Storage>,
        element: ElementType,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        Self {
            storage,
            element,
            offset: 0,
            shape: shape.into(),
            strides: strides.into(),
        }
    }

    /// `bounds` lie within this region.
    pub(crate) fn part(&self, bounds: &Bounds) -> Self {
        let steps = bounds.iter().zip(&self.strides);
        let first: isize = match super::grid::is_empty(bounds) {
            true => 0,
            false => steps.map(|(range, step)| range.start as isize * step).sum(),
        };
        Self {
            storage: self.storage.clone(),
            element: self.element,
            offset: self.offset + first * self.element.size() as isize,
            shape: bounds.iter().map(ExactSizeIterator::len).collect(),
            strides: self.strides.clone(),
        }
    }

    /// Gives the system back the pages that hold nothing but these elements, whose values are lost.
    ///
    /// # Safety
    /// The caller may write the elements.
    pub(crate) unsafe fn discard(&self) {
        // A page of a file would come back with that file's bytes.
        if self.element == ElementType::Bool || !self.storage.is_allocated() {
            return;
        }
        let (mut axes, mut run) = (Vec::from_iter(self.strides.iter().zip(&self.shape)), 1);
        axes.retain(|&(_, &length)| length != 1);
        axes.sort_unstable_by_key(|&(stride, _)| std::cmp::Reverse(stride.unsigned_abs()));
        while let Some((_, length)) = axes.pop_if(|(stride, _)| **stride == run as isize) {
            run *= length;
        }
        let (size, bytes) = (self.element.size(), run * self.element.size());
        let Some(first) = self.address().ok().filter(|_| bytes >= pages::size()) else {
            return;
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
    }

    /// The first element. This allocates storage that is still lazy.
    #[inline]
    pub fn address(&self) -> Result<*mut u8, Fault> {
        Ok(self
            .storage
            .address()?
            .as_ptr()
            .wrapping_offset(self.offset))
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
