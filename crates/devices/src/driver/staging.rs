//! Lays a host array out for a device, and moves its elements to and from that layout.
//!
//! # Ownership
//!
//! Only the array's own elements are ever read or written. What lies between them may belong to
//! another thread.
#![allow(unsafe_code)]

use std::slice;

use anabranch_base::strided::{Axis, StridedCopy};
use anabranch_kernel::launch::{Layout, MAX_AXES};

/// A host array, and its copy in a buffer with no gaps.
///
/// The copy keeps the order and the direction of the host's axes, so the host's memory can serve
/// as the buffer whenever it has no gaps either.
pub(super) struct Staging {
    /// The host's element that comes first in the buffer.
    lowest: *mut u8,
    /// From `lowest` to the buffer.
    packing: StridedCopy,
    /// The size of the buffer.
    pub bytes: usize,
    /// Where the array's first element lies in the buffer, in elements.
    pub origin: usize,
    pub shape: [usize; MAX_AXES],
    /// The strides in the buffer, in elements.
    pub strides: [isize; MAX_AXES],
}

impl Staging {
    /// The axis `unit_stride` gets a stride of 1. `None` if the size overflows.
    pub fn new(
        first: *mut u8,
        Layout { shape, strides }: Layout,
        element_bytes: usize,
        unit_stride: Option<usize>,
    ) -> Option<Self> {
        let mut staging = Self {
            lowest: first,
            packing: StridedCopy::new(0, []),
            bytes: 0,
            origin: 0,
            shape,
            strides: [0; MAX_AXES],
        };
        if shape.contains(&0) {
            return Some(staging);
        }
        let moves = |&axis: &usize| shape[axis] > 1 && strides[axis] != 0;
        let mut order: Vec<usize> = (0..MAX_AXES).filter(moves).collect();
        order.sort_by_key(|&axis| (Some(axis) != unit_stride, strides[axis].unsigned_abs()));
        let (mut elements, mut axes) = (1_usize, Vec::new());
        for axis in order {
            let (length, packed) = (shape[axis], elements);
            let step = strides[axis].unsigned_abs() * element_bytes;
            elements = elements.checked_mul(length)?;
            axes.push(Axis {
                length,
                from: step as isize,
                to: packed.checked_mul(element_bytes)?.try_into().ok()?,
            });
            staging.strides[axis] = isize::try_from(packed).ok()? * strides[axis].signum();
            if strides[axis] < 0 {
                staging.origin += (length - 1) * packed;
                staging.lowest = staging.lowest.wrapping_sub((length - 1) * step);
            }
        }
        staging.bytes = elements.checked_mul(element_bytes)?;
        staging.packing = StridedCopy::new(element_bytes, axes);
        Some(staging)
    }

    /// Calls `send` with the buffer's contents. The array must not be empty.
    ///
    /// # Safety
    ///
    /// The array's elements can be read, and nothing writes them meanwhile.
    pub unsafe fn gather<R>(&self, send: impl FnOnce(&[u8]) -> R) -> Option<R> {
        if self.packing.axes().is_empty() {
            // SAFETY: the one run is all of the array's elements.
            return Some(send(unsafe {
                slice::from_raw_parts(self.lowest, self.bytes)
            }));
        }
        let mut packed = self.scratch()?;
        // SAFETY: the caller vouches for the elements, and they fill the room that was reserved.
        unsafe {
            self.packing.copy(self.lowest, packed.as_mut_ptr());
            packed.set_len(self.bytes);
        }
        Some(send(&packed))
    }

    /// Has `receive` fill in the buffer's contents, and stores them in the array, which must not
    /// be empty. Like [`gather`](Self::gather), it gives `None` if the host is out of memory.
    ///
    /// # Safety
    ///
    /// The array's elements can be written, and nothing else uses them meanwhile.
    pub unsafe fn scatter<E>(
        &self,
        receive: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        if self.packing.axes().is_empty() {
            // SAFETY: the one run is all of the array's elements.
            return Some(receive(unsafe {
                slice::from_raw_parts_mut(self.lowest, self.bytes)
            }));
        }
        let mut packed = self.scratch()?;
        packed.resize(self.bytes, 0);
        Some(receive(&mut packed).map(|()| {
            // SAFETY: the buffer holds every element, and the caller vouches for the array's.
            unsafe { self.packing.reversed().copy(packed.as_ptr(), self.lowest) };
        }))
    }

    fn scratch(&self) -> Option<Vec<u8>> {
        let mut scratch = Vec::new();
        scratch.try_reserve_exact(self.bytes).ok()?;
        Some(scratch)
    }
}
