//! A value for each element of an array, kept for whole boxes of them.

use anabranch_base::bounds::{is_empty, whole};
use smallvec::SmallVec;

use super::Bounds;
use super::grid::Grid;

/// The elements are cut into *cells* along the faces of every box that has been asked for.
pub(crate) struct Cells<Cell> {
    grid: Grid,
    extent: Bounds,
    cells: Vec<Cell>,
}

impl<Cell: Clone> Cells<Cell> {
    pub(crate) fn new(shape: &[usize], cell: Cell) -> Self {
        Self {
            grid: Grid::Block(0),
            extent: whole(shape),
            cells: vec![cell],
        }
    }

    pub(crate) fn extent(&self) -> &Bounds {
        &self.extent
    }

    /// Calls `visit` with the cells that make up `bounds`, after cutting those that stick out.
    pub(crate) fn each(&mut self, bounds: &Bounds, mut visit: impl FnMut(&mut Cell, &Bounds)) {
        if is_empty(bounds) {
            return;
        }
        if let [only] = &mut self.cells[..]
            && *bounds == self.extent
        {
            return visit(only, bounds);
        }
        let cells = &mut self.cells;
        let cut = self.grid.cut(bounds, &self.extent, &mut |id| {
            cells.push(cells[id as usize].clone());
            u32::try_from(cells.len() - 1).ok()
        });
        cut.expect("fewer cells than that fit in memory");
        (self.grid).each_within(&mut bounds.clone(), 0, &mut |id, bounds| {
            visit(&mut cells[id as usize], bounds);
        });
    }

    /// Makes all of it one cell again, if every cell is like the first.
    pub(crate) fn merge_if_alike(&mut self, is_alike: impl Fn(&Cell, &Cell) -> bool) {
        if (self.cells.iter()).all(|cell| is_alike(&self.cells[0], cell)) {
            self.grid = Grid::Block(0);
            self.cells.truncate(1);
            self.cells.shrink_to_fit();
        }
    }

    pub(crate) fn any(&mut self, bounds: &Bounds, test: impl Fn(&Cell) -> bool) -> bool {
        let mut found = false;
        self.each(bounds, |cell, _| found |= test(cell));
        found
    }
}

/// Joins disjoint boxes that share a whole face, so that they take fewer copies.
pub(crate) fn coalesce(boxes: &mut Vec<Bounds>) {
    let axes = boxes.first().map_or(0, Bounds::len);
    for axis in (0..axes).rev() {
        let across = |bounds: &Bounds| -> SmallVec<[_; 3]> {
            let others = bounds.iter().enumerate().filter(|&(a, _)| a != axis);
            others.map(|(_, range)| (range.start, range.end)).collect()
        };
        boxes.sort_by_cached_key(|bounds| (across(bounds), bounds[axis].start));
        boxes.dedup_by(|next, kept| {
            let joins = kept[axis].end == next[axis].start && across(kept) == across(next);
            if joins {
                kept[axis].end = next[axis].end;
            }
            joins
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::volume;

    #[test]
    fn a_tile_that_halos_have_cut_is_one_box_again() {
        let mut cells = Cells::new(&[12, 12], ());
        for halo in [[0..5, 3..9], [7..12, 3..9], [3..9, 0..5], [3..9, 7..12]] {
            cells.each(&Bounds::from_iter(halo), |_, _| {});
        }
        let (tile, mut boxes) = (Bounds::from_iter([4..8, 4..8]), Vec::new());
        cells.each(&tile, |_, bounds| boxes.push(bounds.clone()));
        assert_eq!(
            (boxes.len(), boxes.iter().map(|b| volume(b)).sum()),
            (9, 16)
        );
        coalesce(&mut boxes);
        assert_eq!(boxes, [tile]);
    }
}
