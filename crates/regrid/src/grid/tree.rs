//! Finding a grid's cells by position. Neighbours in a grid are neighbours in space, so halving its
//! rows and columns gives a hierarchy of boxes without any sorting.

use std::ops::Range;

use crate::sphere::Vector;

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

    pub fn new((rows, columns): (usize, usize), bounds_of: &dyn Fn(usize) -> BoundingBox) -> Self {
        let mut tree = Self {
            nodes: Vec::new(),
            columns,
        };
        tree.grow(0..rows, 0..columns, bounds_of);
        tree
    }

    fn grow(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
        bounds_of: &dyn Fn(usize) -> BoundingBox,
    ) -> usize {
        let (bounds, content) = if rows.len() * columns.len() <= Self::LEAF_CELLS {
            let mut bounds = BoundingBox::EMPTY;
            self.each(&rows, &columns, &mut |cell| {
                bounds = bounds.union(bounds_of(cell))
            });
            (bounds, Content::Cells(rows, columns))
        } else {
            let halve =
                |r: &Range<usize>| [r.start..r.start + r.len() / 2, r.start + r.len() / 2..r.end];
            let halves = match rows.len() > columns.len() {
                true => halve(&rows).map(|rows| self.grow(rows, columns.clone(), bounds_of)),
                false => halve(&columns).map(|columns| self.grow(rows.clone(), columns, bounds_of)),
            };
            let [a, b] = halves.map(|half| self.nodes[half].bounds);
            (a.union(b), Content::Halves(halves))
        };
        self.nodes.push(Node { bounds, content });
        self.nodes.len() - 1
    }

    fn each(&self, rows: &Range<usize>, columns: &Range<usize>, visit: &mut dyn FnMut(usize)) {
        for row in rows.clone() {
            (columns.clone()).for_each(|column| visit(row * self.columns + column));
        }
    }

    /// Visits at least the cells whose bounds meet `region`, always in the same order.
    pub fn search(&self, region: &BoundingBox, visit: &mut dyn FnMut(usize)) {
        self.search_under(self.nodes.len() - 1, region, visit);
    }

    fn search_under(&self, node: usize, region: &BoundingBox, visit: &mut dyn FnMut(usize)) {
        let Node { bounds, content } = &self.nodes[node];
        match content {
            _ if !bounds.meets(region) => {}
            Content::Cells(rows, columns) => self.each(rows, columns, visit),
            &Content::Halves([a, b]) => {
                self.search_under(a, region, visit);
                self.search_under(b, region, visit);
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
            Content::Cells(rows, columns) => self.each(rows, columns, &mut |cell| {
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
