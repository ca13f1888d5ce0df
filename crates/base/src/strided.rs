//! Copies elements between arrays with any strides.
//!
//! Ownership: only the elements themselves are read and written. What lies between them may belong
//! to another thread. No alignment is assumed.
#![allow(unsafe_code)]

use std::ptr;

use smallvec::SmallVec;

/// One axis of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of indices.
    pub length: usize,
    /// The source's stride, in bytes.
    pub from: isize,
    /// The target's stride, in bytes.
    pub to: isize,
}

/// A copy as *runs* of bytes that are contiguous on both sides, along as few axes as possible.
#[derive(Clone, Debug)]
pub struct StridedCopy {
    run: usize,
    axes: SmallVec<[Axis; 3]>,
}

impl StridedCopy {
    /// Plans to visit the elements in the order that they have in the target.
    pub fn new(element_bytes: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut moving: SmallVec<[Axis; 4]> = axes.into_iter().filter(|a| a.length != 1).collect();
        moving.sort_by_key(|axis| axis.to.unsigned_abs());
        let (mut run, mut axes) = (element_bytes, SmallVec::<[Axis; 3]>::new());
        if moving.iter().any(|axis| axis.length == 0) {
            return Self { run: 0, axes };
        }
        for axis in moving {
            match axes.last_mut() {
                None if [axis.from, axis.to] == [run as isize; 2] => run *= axis.length,
                Some(last) if last.is_continued_by(axis) => last.length *= axis.length,
                _ => axes.push(axis),
            }
        }
        Self { run, axes }
    }

    /// The copy that goes the other way.
    pub fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        for axis in &mut reversed.axes {
            (axis.from, axis.to) = (axis.to, axis.from);
        }
        reversed
    }

    /// The length of a run, in bytes.
    pub fn run_bytes(&self) -> usize {
        self.run
    }

    /// The axes along which runs follow, the fastest first. A single run has none.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// Copies the elements. `from` and `to` are those whose indices are all zero.
    ///
    /// # Safety
    /// Every element of the source can be read and every element of the target written, and no
    /// other thread writes the first or uses the second meanwhile.
    pub unsafe fn copy(&self, from: *const u8, to: *mut u8) {
        if self.run > 0 {
            // SAFETY: the runs are exactly the elements, for which the caller vouches.
            unsafe { copy_runs(from, to, &self.axes, self.run) };
        }
    }
}

impl Axis {
    /// Whether one step along `slower` leads just past the end of this axis, on both sides.
    fn is_continued_by(self, slower: Self) -> bool {
        let past = |stride: isize| stride.checked_mul(self.length as isize);
        past(self.from) == Some(slower.from) && past(self.to) == Some(slower.to)
    }
}

/// # Safety
/// Each pair of addresses that `axes` lead to is valid for `run` bytes.
unsafe fn copy_runs(from: *const u8, to: *mut u8, axes: &[Axis], run: usize) {
    // SAFETY: every offset is one that the caller vouches for.
    unsafe {
        match (axes, run) {
            ([], _) => ptr::copy(from, to, run),
            // With a constant length, each run is one load and one store instead of a call.
            (&[axis], 1) => copy_along(from, to, axis, 1),
            (&[axis], 2) => copy_along(from, to, axis, 2),
            (&[axis], 4) => copy_along(from, to, axis, 4),
            (&[axis], 8) => copy_along(from, to, axis, 8),
            (&[axis], 16) => copy_along(from, to, axis, 16),
            (&[axis], _) => copy_along(from, to, axis, run),
            ([faster @ .., axis], _) => {
                for i in 0..axis.length as isize {
                    let (from, to) = (from.offset(i * axis.from), to.offset(i * axis.to));
                    copy_runs(from, to, faster, run);
                }
            }
        }
    }
}

/// # Safety
/// As for [`copy_runs`].
#[inline(always)]
unsafe fn copy_along(from: *const u8, to: *mut u8, axis: Axis, run: usize) {
    for i in 0..axis.length as isize {
        // SAFETY: the caller vouches for these addresses.
        unsafe { ptr::copy(from.offset(i * axis.from), to.offset(i * axis.to), run) };
    }
}
