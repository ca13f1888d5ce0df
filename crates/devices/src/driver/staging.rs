//! Lays a host array out for a device, and moves its elements to and from that layout.
//!
//! # Ownership
//!
//! Only the array's own elements are ever read or written. What lies between them may belong to
//! another thread.
#![allow(unsafe_code)]

use std::{ptr, slice};

use anabranch_kernel::launch::{Layout, MAX_AXES};

/// A host array, and its copy in a buffer with no gaps.
///
/// The copy keeps the order and the direction of the host's axes, so the host's memory can serve
/// as the buffer whenever it has no gaps either.
pub(super) struct Staging {
    /// The host's element that comes first in the buffer.
    lowest: *mut u8,
    element_bytes: usize,
    /// The length and the host's stride in bytes of each axis that moves, the fastest first.
    axes: Vec<(usize, usize)>,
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
            element_bytes,
            axes: Vec::new(),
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
        let mut elements: usize = 1;
        for axis in order {
            let (length, packed) = (shape[axis], elements);
            let step = strides[axis].unsigned_abs() * element_bytes;
            elements = elements.checked_mul(length)?;
            staging.axes.push((length, step));
            staging.strides[axis] = isize::try_from(packed).ok()? * strides[axis].signum();
            if strides[axis] < 0 {
                staging.origin += (length - 1) * packed;
                staging.lowest = staging.lowest.wrapping_sub((length - 1) * step);
            }
        }
        staging.bytes = elements.checked_mul(element_bytes)?;
        Some(staging)
    }

    /// How many bytes lie together on the host, and the axes along which such runs follow.
    fn runs(&self) -> (usize, &[(usize, usize)]) {
        let (mut run, mut axes) = (self.element_bytes, &self.axes[..]);
        while let [(length, step), rest @ ..] = axes
            && *step == run
        {
            (run, axes) = (run * length, rest);
        }
        (run, axes)
    }

    /// Calls `visit` with the host's address of each run, in the buffer's order.
    fn for_each_run(start: *mut u8, axes: &[(usize, usize)], visit: &mut impl FnMut(*mut u8)) {
        match axes {
            [] => visit(start),
            [faster @ .., (length, step)] => {
                for index in 0..*length {
                    Self::for_each_run(start.wrapping_add(index * step), faster, visit);
                }
            }
        }
    }

    /// Calls `send` with the buffer's contents. The array must not be empty.
    ///
    /// # Safety
    ///
    /// The array's elements can be read, and nothing writes them meanwhile.
    pub unsafe fn gather<R>(&self, send: impl FnOnce(&[u8]) -> R) -> Option<R> {
        // SAFETY: it is used only on runs of the array's own elements.
        let view = |start, bytes| unsafe { slice::from_raw_parts(start, bytes) };
        let (run, axes) = self.runs();
        if axes.is_empty() {
            return Some(send(view(self.lowest, run)));
        }
        let mut packed = self.scratch()?;
        Self::for_each_run(self.lowest, axes, &mut |start| {
            packed.extend_from_slice(view(start, run));
        });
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
        let (run, axes) = self.runs();
        if axes.is_empty() {
            // SAFETY: the one run is all of the array's elements.
            return Some(receive(unsafe {
                slice::from_raw_parts_mut(self.lowest, run)
            }));
        }
        let mut packed = self.scratch()?;
        packed.resize(self.bytes, 0);
        Some(receive(&mut packed).map(|()| {
            let mut runs = packed.chunks_exact(run);
            Self::for_each_run(self.lowest, axes, &mut |start| {
                let from = runs.next().expect("the buffer holds every run");
                // SAFETY: `start` begins a run of the array's own elements.
                unsafe { ptr::copy_nonoverlapping(from.as_ptr(), start, run) };
            });
        }))
    }

    fn scratch(&self) -> Option<Vec<u8>> {
        let mut scratch = Vec::new();
        scratch.try_reserve_exact(self.bytes).ok()?;
        Some(scratch)
    }
}
