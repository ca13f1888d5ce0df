//! Cutting slices and arrays into parts.

use std::ops::Range;

use anabranch_engine::{self as engine, Bounds, Fault, MAX_BLOCKS};
use ndarray::{Dimension, IntoDimension};

use crate::element::axes_from;
use crate::{Axes, ErrorKind, Flow, Handle, Result};

/// A handle that can be cut into parts: an [`Array`](crate::Array), or the [`Data`](crate::Data) of
/// a slice.
///
/// Nothing is copied. The whole, its parts, their parts and the parts of other cuts can be used in
/// any order, and two tasks conflict just when their elements overlap.
pub trait Split: Handle {
    /// `Ix1` for a slice.
    type Axes: Axes;

    /// The handle's indices in the whole.
    #[doc(hidden)]
    fn bounds(&self) -> Bounds;

    #[doc(hidden)]
    #[track_caller]
    fn cut(self, core: &mut engine::Flow, boxes: &[Bounds]) -> Result<Vec<Self>>;
}

impl Flow<'_> {
    /// Cuts the first axis into `parts` nearly equal parts, the longer ones first: 10 in 4 gives 3,
    /// 3, 2 and 2. With more parts than items, the last ones are empty.
    #[track_caller]
    pub fn split<H: Split>(&mut self, data: H, parts: usize) -> Result<Vec<H>> {
        self.split_along(data, 0, parts)
    }

    /// As [`Flow::split`], along any axis.
    #[track_caller]
    pub fn split_along<H: Split>(&mut self, data: H, axis: usize, parts: usize) -> Result<Vec<H>> {
        let length = axis_of(&data.bounds(), axis)?.len();
        if !(1..=MAX_BLOCKS).contains(&parts) {
            return invalid(format!(
                "cannot split into {parts} parts, only 1 to {MAX_BLOCKS}"
            ));
        }
        self.split_sizes(data, axis, &even_sizes(length, parts).collect::<Vec<_>>())
    }

    /// Cuts `axis` into parts of the given `sizes`, which must add up to its length.
    #[track_caller]
    pub fn split_sizes<H: Split>(
        &mut self,
        data: H,
        axis: usize,
        sizes: &[usize],
    ) -> Result<Vec<H>> {
        let bounds = data.bounds();
        let range = axis_of(&bounds, axis)?;
        let (total, length) = (
            sizes.iter().map(|&size| size as u128).sum::<u128>(),
            range.len(),
        );
        if total != length as u128 {
            return invalid(format!(
                "the sizes add up to {total}, but axis {axis} has {length}"
            ));
        }
        let boxes = sizes.iter().scan(range.start, |start, size| {
            let mut part = bounds.clone();
            part[axis] = *start..*start + size;
            *start += size;
            Some(part)
        });
        data.cut(&mut self.core, &boxes.collect::<Vec<_>>())
    }

    /// Cuts data into a grid of tiles of `shape`, smaller at the far edges. For a slice, the shape
    /// is one length.
    #[track_caller]
    pub fn tiles<H: Split>(
        &mut self,
        data: H,
        shape: impl IntoDimension<Dim = H::Axes>,
    ) -> Result<ndarray::Array<H, H::Axes>> {
        let (bounds, shape) = (data.bounds(), shape.into_dimension());
        let shape = shape.slice();
        if shape.contains(&0) {
            return invalid(format!(
                "cannot cut tiles of shape {shape:?}, which hold nothing"
            ));
        }
        let axes = || bounds.iter().zip(shape);
        let grid: H::Axes = axes_from(axes().map(|(range, &size)| range.len().div_ceil(size)));
        if grid.size() > MAX_BLOCKS {
            return invalid(format!(
                "tiles of shape {shape:?} would be more than {MAX_BLOCKS}"
            ));
        }
        let boxes = ndarray::indices(grid).into_iter().map(|index| -> Bounds {
            let index = index.into_dimension();
            let tile = axes().zip(index.slice()).map(|((range, &size), &index)| {
                let start = range.start + index * size;
                start..range.end.min(start.saturating_add(size))
            });
            tile.collect()
        });
        let tiles = data.cut(&mut self.core, &boxes.collect::<Vec<_>>())?;
        Ok(ndarray::Array::from_shape_vec(grid, tiles).expect("one tile for each index"))
    }

    /// The part of `data` that starts at `offset` within it and has `shape`.
    #[track_caller]
    pub fn part<H: Split>(
        &mut self,
        data: H,
        offset: impl IntoDimension<Dim = H::Axes>,
        shape: impl IntoDimension<Dim = H::Axes>,
    ) -> Result<H> {
        let (outer, offset, shape) = (
            data.bounds(),
            offset.into_dimension(),
            shape.into_dimension(),
        );
        let (offset, shape) = (offset.slice(), shape.slice());
        let part = outer
            .iter()
            .zip(offset)
            .zip(shape)
            .map(|((outer, &offset), &size)| {
                let end = offset.checked_add(size).filter(|&end| end <= outer.len())?;
                Some(outer.start + offset..outer.start + end)
            });
        let Some(part) = part.collect() else {
            let whole: Vec<_> = outer.iter().map(ExactSizeIterator::len).collect();
            return invalid(format!(
                "a part of shape {shape:?} at {offset:?} exceeds {whole:?}"
            ));
        };
        Ok(data.cut(&mut self.core, &[part])?[0])
    }
}

pub(crate) fn even_sizes(length: usize, parts: usize) -> impl Iterator<Item = usize> {
    (0..parts).map(move |part| length / parts + usize::from(part < length % parts))
}

#[track_caller]
fn axis_of(bounds: &Bounds, axis: usize) -> Result<Range<usize>> {
    match bounds.get(axis) {
        Some(range) => Ok(range.clone()),
        None => invalid(format!(
            "cannot split axis {axis} of data with {} axes",
            bounds.len()
        )),
    }
}

#[track_caller]
pub(crate) fn invalid<T>(message: String) -> Result<T> {
    Err(Fault::new(ErrorKind::InvalidArgument, message).at_caller())
}
