//! Ways to name an axis and to cut it.

use std::ops::Range;

use crate::{Error, Result};

/// The index of `axis` among `axes`, where -1 is the last.
pub(crate) fn resolve_axis(axis: isize, axes: usize) -> Result<usize> {
    let index = usize::try_from(axis).ok().or(axes.checked_add_signed(axis));
    let refused = || Error::invalid(format!("a {axes}-D array has no axis {axis}"));
    index.filter(|&index| index < axes).ok_or_else(refused)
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
