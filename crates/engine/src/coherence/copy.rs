//! Moves a box of elements between strided arrays, in as few calls to a device as it takes.
//!
//! Ownership: only the box's own elements are read or written on the host. What lies between them
//! may belong to another thread.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_base::bounds::lengths;
use anabranch_base::strided::{Axis, StridedCopy};
use smallvec::SmallVec;

use super::ledger::RootBox;
use crate::data::{Bounds, Region, volume};
use crate::device::{Allocation, Device, Rows, Side};
use crate::failure::Failure;

/// Drivers copy rows one by one, so shorter ones are packed on the host first.
const SHORTEST_ROW: usize = 64;
/// A copy can be repeated, and a device may recover.
const ATTEMPTS: usize = 3;

pub(super) type Strides = SmallVec<[isize; 3]>;

/// The axes from the fastest to the slowest, by the host's `strides`.
fn axes_by_speed(strides: &[isize]) -> SmallVec<[usize; 3]> {
    let mut axes: SmallVec<[usize; 3]> = (0..strides.len()).rev().collect();
    // An axis that repeats its elements goes last.
    axes.sort_by_key(|&axis| strides[axis].unsigned_abs().wrapping_sub(1));
    axes
}

/// The strides of an array of `shape` on a device, in elements. It has no gaps, and its axes are in
/// the order that they have on the host.
pub fn packed_strides(shape: &[usize], host_strides: &[isize]) -> Strides {
    let (mut strides, mut step) = (Strides::from_elem(0, shape.len()), 1);
    for axis in axes_by_speed(host_strides) {
        strides[axis] = step;
        step = step.saturating_mul(shape[axis].max(1) as isize);
    }
    strides
}

/// Where a box lies in one array, in bytes.
struct BoxLayout {
    offset: isize,
    strides: Strides,
}

/// The copy of a box from one array to another.
struct Walk {
    runs: StridedCopy,
    /// The offset of the box's first element in the source, in bytes.
    from: isize,
    /// The same in the target.
    to: isize,
}

impl Walk {
    /// Whether a driver can take it as it is, in one call.
    fn is_one_call(&self) -> bool {
        let width = self.runs.run_bytes();
        match self.runs.axes() {
            [] => true,
            [axis] => width >= SHORTEST_ROW && axis.from.min(axis.to) >= width as isize,
            _ => false,
        }
    }

    /// Calls `copy` with the offsets of each set of rows, and the rows as if those were zero.
    fn each_rows(
        &self,
        copy: impl Fn(isize, isize, Rows) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (mut rows, mut slower) = (Rows::contiguous(self.runs.run_bytes()), self.runs.axes());
        // In a shared replica, rows can go backwards or overlap.
        let has_pitch = |axis: &Axis| axis.from.min(axis.to) >= rows.width as isize;
        if slower.first().is_some_and(has_pitch)
            && let Some(axis) = slower.split_off_first()
        {
            rows.count = axis.length;
            (rows.from.pitch, rows.to.pitch) = (axis.from as usize, axis.to as usize);
        }
        (0..slower.iter().map(|axis| axis.length).product()).try_for_each(|mut index: usize| {
            let (mut from, mut to) = (self.from, self.to);
            for axis in slower {
                let steps = (index % axis.length) as isize;
                (from, to) = (from + steps * axis.from, to + steps * axis.to);
                index /= axis.length;
            }
            retry(|| copy(from, to, rows))
        })
    }

    /// # Safety
    /// The box can be read in the array at `from`, and written in the one at `to`.
    unsafe fn copy_on_host(&self, from: *const u8, to: *mut u8) {
        // SAFETY: the offsets lead to the box, for which the caller vouches.
        unsafe { (self.runs).copy(from.offset(self.from), to.offset(self.to)) };
    }
}

pub(super) fn retry<T>(call: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
    (1..ATTEMPTS).fold(call(), |result, _| result.or_else(|_| call()))
}

fn at(offset: isize, side: Side) -> Side {
    let offset = offset as usize;
    Side { offset, ..side }
}

/// A box of one array, on its way to, from or within a device.
pub(super) struct BoxTransfer<'a> {
    pub(super) device: &'a dyn Device,
    pub(super) whole: &'a Region,
    /// It has elements.
    pub(super) part: &'a Bounds,
}

/// A replica on the device, whose box holds the part.
pub(super) struct End {
    pub(super) memory: usize,
    pub(super) allocation: Arc<Allocation>,
    pub(super) of: RootBox,
}

impl BoxTransfer<'_> {
    pub(super) fn bytes(&self) -> usize {
        volume(self.part) * self.whole.element_bytes()
    }

    /// # Safety
    /// The host's elements are alive, and nothing writes them.
    pub(super) unsafe fn upload(&self, replica: &End) -> Result<(), Failure> {
        let (host, there) = (self.on_host(), self.within(&replica.of));
        let (mut walk, mut from, mut packed) = (self.walk(&host, &there), self.host()?, Vec::new());
        if !walk.is_one_call() && replica.of.shared_from.is_none() {
            packed = self.buffer()?;
            let here = self.packed();
            // SAFETY: the caller vouches for the elements, and the buffer has room for them.
            unsafe { (self.walk(&host, &here)).copy_on_host(from, packed.as_mut_ptr()) };
            (walk, from) = (self.walk(&here, &there), packed.as_mut_ptr());
        }
        let (device, allocation) = (self.device, &*replica.allocation);
        let uploaded = walk.each_rows(|source, target, rows| {
            let to = at(target, rows.to);
            // SAFETY: the rows are the part's elements, on the host and in the replica.
            unsafe { device.upload(from.offset(source), allocation, Rows { to, ..rows }) }
        });
        drop(packed);
        uploaded
    }

    /// # Safety
    /// The host's elements are alive and writable, and nothing else uses them.
    pub(super) unsafe fn download(&self, replica: &End) -> Result<(), Failure> {
        let (device, allocation) = (self.device, &*replica.allocation);
        let receive = |walk: Walk, to: *mut u8| {
            walk.each_rows(|source, target, rows| {
                let from = at(source, rows.from);
                // SAFETY: the rows are the part's elements, in the replica and at `to`.
                unsafe { device.download(allocation, to.offset(target), Rows { from, ..rows }) }
            })
        };
        let (host, there) = (self.on_host(), self.within(&replica.of));
        let (walk, to) = (self.walk(&there, &host), self.host()?);
        // A shared replica is laid out as the host is, so packing would save no call.
        if walk.is_one_call() || replica.of.shared_from.is_some() {
            return receive(walk, to);
        }
        let (mut packed, here) = (self.buffer()?, self.packed());
        // `Device` is a safe trait, so a download may leave bytes unwritten.
        packed.resize(self.bytes(), 0);
        receive(self.walk(&there, &here), packed.as_mut_ptr())?;
        // SAFETY: the buffer has been filled, and the caller vouches for the elements.
        unsafe { self.walk(&here, &host).copy_on_host(packed.as_ptr(), to) };
        Ok(())
    }

    /// Between two replicas on the device.
    pub(super) fn copy(&self, from: &End, to: &End) -> Result<(), Failure> {
        let walk = self.walk(&self.within(&from.of), &self.within(&to.of));
        walk.each_rows(|source, target, mut rows| {
            (rows.from, rows.to) = (at(source, rows.from), at(target, rows.to));
            // SAFETY: the rows are the part's elements in two replicas that hold it.
            unsafe { self.device.copy(&*from.allocation, &*to.allocation, rows) }
        })
    }

    /// From a replica on `peer`.
    pub(super) fn copy_from(&self, peer: &dyn Device, from: &End, to: &End) -> Result<(), Failure> {
        let walk = self.walk(&self.within(&from.of), &self.within(&to.of));
        walk.each_rows(|source, target, mut rows| {
            (rows.from, rows.to) = (at(source, rows.from), at(target, rows.to));
            // SAFETY: the rows are the part's elements in two replicas that hold it.
            unsafe { (self.device).copy_from((peer, &*from.allocation), &*to.allocation, rows) }
        })
    }

    fn on_host(&self) -> BoxLayout {
        let starts = self.part.iter().map(|range| range.start);
        self.layout(starts, self.whole.strides())
    }

    fn within(&self, replica: &RootBox) -> BoxLayout {
        let starts = (self.part.iter().zip(&replica.bounds)).map(|(p, r)| p.start - r.start);
        let mut layout = self.layout(starts, &replica.strides);
        layout.offset += replica.shared_from.unwrap_or(0) as isize;
        layout
    }

    /// In a buffer that holds only the part.
    fn packed(&self) -> BoxLayout {
        let strides = packed_strides(&lengths(self.part), self.whole.strides());
        self.layout(std::iter::empty(), &strides)
    }

    fn layout(&self, starts: impl Iterator<Item = usize>, strides: &[isize]) -> BoxLayout {
        let size = self.whole.element_bytes() as isize;
        let strides: Strides = strides.iter().map(|stride| stride * size).collect();
        let offset = starts.zip(&strides).map(|(i, s)| i as isize * s).sum();
        BoxLayout { offset, strides }
    }

    fn walk(&self, from: &BoxLayout, to: &BoxLayout) -> Walk {
        let (mut source, mut target) = (from.offset, to.offset);
        let axes = self.part.iter().enumerate().map(|(axis, range)| {
            let (mut length, mut from, mut to) =
                (range.len(), from.strides[axis], to.strides[axis]);
            if (from, to) == (0, 0) {
                length = 1;
            } else if from < 0 && to < 0 {
                // From its other end, it goes forwards on both sides.
                let steps = length as isize - 1;
                (source, target) = (source + steps * from, target + steps * to);
                (from, to) = (-from, -to);
            }
            Axis { length, from, to }
        });
        Walk {
            runs: StridedCopy::new(self.whole.element_bytes(), axes),
            from: source,
            to: target,
        }
    }

    fn host(&self) -> Result<*mut u8, Failure> {
        self.whole.address().map_err(|_| self.no_memory())
    }

    /// Empty, with room for the part.
    fn buffer(&self) -> Result<Vec<u8>, Failure> {
        let mut buffer = Vec::new();
        let reserved = buffer.try_reserve_exact(self.bytes());
        reserved.map(|()| buffer).map_err(|_| self.no_memory())
    }

    fn no_memory(&self) -> Failure {
        let (bytes, device) = (self.bytes(), self.device.info());
        Failure::out_of_memory(format!(
            "the host has no memory for a copy of {bytes} bytes to or from {device}"
        ))
    }
}
