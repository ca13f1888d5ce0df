//! Cutting slices and arrays into parts.

use anabranch_core::parts;
use anabranch_engine::{self as engine, Bounds};
use ndarray::{Dimension, IntoDimension};

use crate::element::axes_from;
use crate::{Axes, Flow, Handle, Result};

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
    fn cut(self, engine: &mut engine::Flow, boxes: &[Bounds]) -> Result<Vec<Self>>;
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
        data.cut(
            &mut self.core.engine,
            &parts::even(&data.bounds(), axis, parts)?,
        )
    }

    /// Cuts `axis` into parts of the given `sizes`, which must add up to its length.
    #[track_caller]
    pub fn split_sizes<H: Split>(
        &mut self,
        data: H,
        axis: usize,
        sizes: &[usize],
    ) -> Result<Vec<H>> {
        data.cut(
            &mut self.core.engine,
            &parts::by_sizes(&data.bounds(), axis, sizes)?,
        )
    }

    /// Cuts data into a grid of tiles of `shape`, smaller at the far edges. For a slice, the shape
    /// is one length.
    #[track_caller]
    pub fn tiles<H: Split>(
        &mut self,
        data: H,
        shape: impl IntoDimension<Dim = H::Axes>,
    ) -> Result<ndarray::Array<H, H::Axes>> {
        let tiles = parts::tiles(&data.bounds(), shape.into_dimension().slice())?;
        let grid: H::Axes = axes_from(tiles.grid);
        let tiles = data.cut(&mut self.core.engine, &tiles.boxes)?;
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
        let (offset, shape) = (offset.into_dimension(), shape.into_dimension());
        let part = parts::within(&data.bounds(), offset.slice(), shape.slice())?;
        Ok(data.cut(&mut self.core.engine, &[part])?[0])
    }
}
