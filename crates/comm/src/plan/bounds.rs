//! Boxes of indices, and ways to cut an axis.

use std::ops::Range;

use crate::{Error, Result};

/// A box of indices: one range for each axis.
pub type Bounds = Vec<Range<usize>>;

/// The index of `axis` among `axes`, where -1 is the last.
pub(crate) fn resolve_axis(axis: isize, axes: usize) -> Result<usize> {
    let index = usize::try_from(axis).ok().or(axes.checked_add_signed(axis));
    let refused = || Error::invalid(format!("a {axes}-D array has no axis {axis}"));
    index.filter(|&index| index < axes).ok_or_else(refused)
}

pub(crate) fn whole(shape: &[usize]) -> Bounds {
    shape.iter().map(|&len| 0..len).collect()
}

pub(crate) fn lengths(bounds: &[Range<usize>]) -> Vec<usize> {
    bounds.iter().map(ExactSizeIterator::len).collect()
}

/// The indices in both boxes, unless there are none.
pub(crate) fn intersection(a: &[Range<usize>], b: &[Range<usize>]) -> Option<Bounds> {
    let ranges = (a.iter().zip(b)).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
    (ranges.clone().all(|range| !range.is_empty())).then(|| ranges.collect())
}

/// `inner`, counted from the corner of `outer`, which contains it.
pub(crate) fn relative(inner: &[Range<usize>], outer: &[Range<usize>]) -> Bounds {
    let ranges = inner.iter().zip(outer);
    (ranges.map(|(inner, outer)| inner.start - outer.start..inner.end - outer.start)).collect()
}

/// Part `index` of `0..len` in `parts`, where the first parts take the remainder.
pub(crate) fn balanced(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

/// Part `index` of `0..len` in equal `parts`, without the padding at the end.
pub(crate) fn padded(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| len.min(index.saturating_mul(len.div_ceil(parts)));
    start(index)..start(index + 1)
}
