//! Grids that are cut into boxes.

use std::ops::Range;

use anabranch_comm::{Output, Parts};
use ndarray::{Array, ArrayRef, Dimension};

use super::untyped::{self, at_caller, input, place, received};
use super::{Communicator, Layout};
use crate::{Element, Result};

impl Layout {
    fn parts(&self) -> Parts {
        Parts::Layout(self.0.clone())
    }
}

impl Communicator {
    /// The layout in which each rank has the `bounds` that it passes.
    #[track_caller]
    pub fn layout(&self, bounds: &[Range<usize>]) -> Result<Layout> {
        at_caller(self.turn().layout(bounds.into()).wait()).map(Layout)
    }

    /// Gives each rank a balanced slab, along the first axis, of the `grid` of `root`. The others pass
    /// `None`, and need not know its shape.
    #[track_caller]
    pub fn scatter<E: Element, D: Dimension>(
        &self,
        grid: Option<&ArrayRef<E, D>>,
        root: usize,
    ) -> Result<Array<E, D>> {
        let output = untyped::new::<E, D>();
        received(
            self.turn()
                .scatter(grid.map(input), root, Parts::Slabs, output),
        )
    }

    /// Gives each rank its box of the `grid` of `root`. The boxes may overlap and leave gaps.
    #[track_caller]
    pub fn scatter_by<E: Element, D: Dimension>(
        &self,
        grid: Option<&ArrayRef<E, D>>,
        root: usize,
        layout: &Layout,
    ) -> Result<Array<E, D>> {
        let output = untyped::new::<E, D>();
        received(
            self.turn()
                .scatter(grid.map(input), root, layout.parts(), output),
        )
    }

    /// As [`scatter_by`](Self::scatter_by), but overwrites `part`.
    #[track_caller]
    pub fn scatter_into<E: Element, D: Dimension>(
        &self,
        grid: Option<&ArrayRef<E, D>>,
        root: usize,
        layout: &Layout,
        part: &mut ArrayRef<E, D>,
    ) -> Result {
        let output = Output::Into(place(part));
        let operation = self
            .turn()
            .scatter(grid.map(input), root, layout.parts(), output);
        at_caller(operation.wait()).map(drop)
    }

    /// Gives `root` the ranks' slabs, one after the other along the first axis, and the others `None`.
    #[track_caller]
    pub fn gather<E: Element, D: Dimension>(
        &self,
        slab: &ArrayRef<E, D>,
        root: usize,
    ) -> Result<Option<Array<E, D>>> {
        self.gather_parts(slab, root, Parts::Slabs)
    }

    /// Gives `root` the grid that the ranks' boxes cover exactly once, and the others `None`.
    #[track_caller]
    pub fn gather_by<E: Element, D: Dimension>(
        &self,
        part: &ArrayRef<E, D>,
        root: usize,
        layout: &Layout,
    ) -> Result<Option<Array<E, D>>> {
        self.gather_parts(part, root, layout.parts())
    }

    #[track_caller]
    fn gather_parts<E: Element, D: Dimension>(
        &self,
        part: &ArrayRef<E, D>,
        root: usize,
        parts: Parts,
    ) -> Result<Option<Array<E, D>>> {
        let output = untyped::new::<E, D>();
        let grid = (self.turn().gather(input(part), root, parts, output)).wait();
        at_caller(grid.and_then(|grid| grid.map(untyped::typed).transpose()))
    }

    /// As [`gather_by`](Self::gather_by), but overwrites the `grid` of `root`. The others pass `None`.
    #[track_caller]
    pub fn gather_into<E: Element, D: Dimension>(
        &self,
        part: &ArrayRef<E, D>,
        root: usize,
        layout: &Layout,
        grid: Option<&mut ArrayRef<E, D>>,
    ) -> Result {
        let turn = self.turn();
        if grid.is_none() && self.rank() == root {
            let kind = anabranch_comm::ErrorKind::InvalidArgument;
            let error = anabranch_comm::Error::new(kind, "the root has no grid to gather into");
            return at_caller(turn.refuse("gather", error).wait());
        }
        let output = grid.map_or(Output::Any, |grid| Output::Into(place(grid)));
        let operation = turn.gather(input(part), root, layout.parts(), output);
        at_caller(operation.wait()).map(drop)
    }

    /// Fills the halo of `part`, corners included, from the ranks that own those indices in `layout`.
    /// `part` is this rank's box of [`layout.with_halo(widths)`](Layout::with_halo).
    #[track_caller]
    pub fn exchange_halos<E: Element, D: Dimension>(
        &self,
        part: &mut ArrayRef<E, D>,
        layout: &Layout,
        widths: &[usize],
    ) -> Result {
        let (layout, widths) = (layout.0.clone(), widths.to_vec());
        at_caller((self.turn().exchange_halos(place(part), layout, widths)).wait())
    }
}
