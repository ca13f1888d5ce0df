//! Finding a grid's cells by position. Neighbours in a grid are neighbours in space, so halving its
//! rows and columns gives a hierarchy of boxes without any sorting.

use std::ops::Range;

use anabranch::Canceller;

use crate::error::Result;
use crate::memory;
use crate::sphere::{Vector, is_flat};

/// A box in space.
#[derive(Clone, Copy)]
pub(crate) struct BoundingBox {
    low: [f64; 3],
    high: [f64; 3],
}

impl BoundingBox {
    pub const EMPTY: Self = Self {
        low: [f64::INFINITY; 3],
        high: [f64::NEG_INFINITY; 3],
    };

    /// Holds the part of the sphere between `corners`. It is empty if one of them is NaN.
    pub fn around(corners: &[Vector]) -> Self {
        if !corners.iter().all(|corner| corner.is_finite()) {
            return Self::EMPTY;
        }
        let boxes = corners.iter().map(|&Vector(p)| Self { low: p, high: p });
        let Self { low, high } = boxes.fold(Self::EMPTY, Self::union);
        // The sphere bulges between the corners.
        let squared = Vector(low).squared_distance(Vector(high));
        let margin = Vector([1.0; 3]) * (squared / 2.0 + squared.sqrt() * 1e-3);
        Self {
            low: (Vector(low) - margin).0,
            high: (Vector(high) + margin).0,
        }
    }

    /// The same for corners in order around a cell. It is empty if the cell has no area.
    pub fn of_cell(corners: &[Vector; 4]) -> Self {
        match is_flat(corners) {
            true => Self::EMPTY,
            false => Self::around(corners),
        }
    }

    /// Holds all between two parallels, given by their sines.
    pub fn zone(south: f64, north: f64) -> Self {
        Self {
            low: [-1.0, -1.0, south],
            high: [1.0, 1.0, north],
        }
    }

    fn union(mut self, other: Self) -> Self {
        for axis in 0..3 {
            self.low[axis] = self.low[axis].min(other.low[axis]);
            self.high[axis] = self.high[axis].max(other.high[axis]);
        }
        self
    }

    pub fn meets(&self, other: &Self) -> bool {
        let along = |a: usize| self.low[a] <= other.high[a] && other.low[a] <= self.high[a];
        along(0) && along(1) && along(2)
    }

    fn squared_distance(&self, Vector(p): Vector) -> f64 {
        let gap = |a: usize| (self.low[a] - p[a]).max(p[a] - self.high[a]).max(0.0);
        gap(0) * gap(0) + gap(1) * gap(1) + gap(2) * gap(2)
    }
}

struct Node {
    bounds: BoundingBox,
    content: Content,
}

enum Content {
    Halves([usize; 2]),
    Cells(Range<usize>, Range<usize>),
}

pub(crate) struct Tree {
    /// The root is the last.
    nodes: Vec<Node>,
    columns: usize,
}

impl Tree {
    const LEAF_CELLS: usize = 6;
    const PURPOSE: &str = "searching the source's cells";

    pub fn new(
        (rows, columns): (usize, usize),
        bounds_of: &dyn Fn(usize) -> BoundingBox,
        canceller: &Canceller,
    ) -> Result<Self> {
        let mut tree = Self {
            nodes: Vec::new(),
            columns,
        };
        // Asking for the least first refuses a hopeless grid at once.
        let least = 2 * (rows * columns / Self::LEAF_CELLS);
        memory::reserve(&mut tree.nodes, least, Self::PURPOSE)?;
        tree.grow(0..rows, 0..columns, bounds_of, canceller)?;
        Ok(tree)
    }

    fn grow(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
        bounds_of: &dyn Fn(usize) -> BoundingBox,
        canceller: &Canceller,
    ) -> Result<usize> {
        let (bounds, content) = if rows.len() * columns.len() <= Self::LEAF_CELLS {
            canceller.check()?;
            let cells = self.cells(&rows, &columns);
            let bounds = cells
                .map(bounds_of)
                .fold(BoundingBox::EMPTY, BoundingBox::union);
            (bounds, Content::Cells(rows, columns))
        } else {
            let halve =
                |r: &Range<usize>| [r.start..r.start + r.len() / 2, r.start + r.len() / 2..r.end];
            let [first, second] = match rows.len() > columns.len() {
                true => halve(&rows).map(|rows| (rows, columns.clone())),
                false => halve(&columns).map(|columns| (rows.clone(), columns)),
            };
            let mut grow = |(rows, columns)| self.grow(rows, columns, bounds_of, canceller);
            let halves = [grow(first)?, grow(second)?];
            let [a, b] = halves.map(|half| self.nodes[half].bounds);
            (a.union(b), Content::Halves(halves))
        };
        memory::reserve(&mut self.nodes, 1, Self::PURPOSE)?;
        self.nodes.push(Node { bounds, content });
        Ok(self.nodes.len() - 1)
    }

    fn cells(
        &self,
        rows: &Range<usize>,
        columns: &Range<usize>,
    ) -> impl Iterator<Item = usize> + use<> {
        let (width, Range { start, end }) = (self.columns, columns.clone());
        (rows.clone()).flat_map(move |row| row * width + start..row * width + end)
    }

    /// Visits at least the cells whose bounds meet `region`, always in the same order, until
    /// `is_last` holds for one. Returns whether it did.
    pub fn search(&self, region: &BoundingBox, is_last: &mut dyn FnMut(usize) -> bool) -> bool {
        self.search_under(self.nodes.len() - 1, region, is_last)
    }

    fn search_under(
        &self,
        node: usize,
        region: &BoundingBox,
        is_last: &mut dyn FnMut(usize) -> bool,
    ) -> bool {
        let Node { bounds, content } = &self.nodes[node];
        match content {
            _ if !bounds.meets(region) => false,
            Content::Cells(rows, columns) => self.cells(rows, columns).any(is_last),
            &Content::Halves([a, b]) => {
                self.search_under(a, region, is_last) || self.search_under(b, region, is_last)
            }
        }
    }

    /// Fills `best`, which starts at infinite distances, with the nearest cells in order. Those for
    /// which `squared_distance` is NaN are left out.
    pub fn nearest(
        &self,
        to: Vector,
        squared_distance: &dyn Fn(usize) -> f64,
        best: &mut [(f64, usize)],
    ) {
        self.nearest_under(self.nodes.len() - 1, to, squared_distance, best);
    }

    fn nearest_under(
        &self,
        node: usize,
        to: Vector,
        squared_distance: &dyn Fn(usize) -> f64,
        best: &mut [(f64, usize)],
    ) {
        match &self.nodes[node].content {
            Content::Cells(rows, columns) => self.cells(rows, columns).for_each(|cell| {
                let found = (squared_distance(cell), cell);
                if let Some(rank) = best.iter().position(|&known| found < known) {
                    best[rank..].rotate_right(1);
                    best[rank] = found;
                }
            }),
            Content::Halves(halves) => {
                let [a, b] =
                    halves.map(|half| (self.nodes[half].bounds.squared_distance(to), half));
                for (away, half) in if a.0 <= b.0 { [a, b] } else { [b, a] } {
                    if away < best[best.len() - 1].0 {
                        self.nearest_under(half, to, squared_distance, best);
                    }
                }
            }
        }
    }
}
