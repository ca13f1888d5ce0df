//! Boxes of indices.

use std::ops::Range;

use smallvec::SmallVec;

/// A box of indices: one range for each axis. A box without axes has one element.
pub type Bounds = SmallVec<[Range<usize>; 3]>;

/// Every index of an array of `shape`.
#[inline]
pub fn whole(shape: &[usize]) -> Bounds {
    shape.iter().map(|&length| 0..length).collect()
}

/// The shape of a box.
#[inline]
pub fn lengths(bounds: &[Range<usize>]) -> SmallVec<[usize; 3]> {
    bounds.iter().map(ExactSizeIterator::len).collect()
}

/// The number of elements in a box of an array.
#[inline]
pub fn volume(bounds: &[Range<usize>]) -> usize {
    bounds.iter().map(ExactSizeIterator::len).product()
}

/// Whether a box has no elements.
#[inline]
pub fn is_empty(bounds: &[Range<usize>]) -> bool {
    bounds.iter().any(Range::is_empty)
}

/// The indices in both boxes, unless there are none.
pub fn intersection(a: &[Range<usize>], b: &[Range<usize>]) -> Option<Bounds> {
    let ranges = (a.iter().zip(b)).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
    (ranges.clone().all(|range| !range.is_empty())).then(|| ranges.collect())
}

/// `inner`, counted from the corner of `outer`, which contains it.
pub fn relative(inner: &[Range<usize>], outer: &[Range<usize>]) -> Bounds {
    let ranges = inner.iter().zip(outer);
    (ranges.map(|(inner, outer)| inner.start - outer.start..inner.end - outer.start)).collect()
}
