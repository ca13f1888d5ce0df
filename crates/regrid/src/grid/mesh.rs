//! A curvilinear grid as points of the sphere.

use super::Grid;
use crate::error::{Result, invalid};
use crate::memory;
use crate::sphere::Vector;

/// The centres, inside a border of made-up ones that gives the outer cells their corners.
pub(crate) struct Mesh {
    pub shape: (usize, usize),
    /// Whether the last column lies beside the first.
    pub is_periodic: bool,
    bordered: Vec<Vector>,
}

impl Mesh {
    pub fn new(grid: &Grid) -> Result<Self> {
        let (rows, columns) = grid.shape();
        if rows < 2 || columns < 2 {
            return Err(invalid(
                "a curvilinear grid needs two rows and two columns to have cells",
            ));
        }
        let meets = |row| {
            let [first, second, before, last] =
                [0, 1, columns - 2, columns - 1].map(|i| grid.point(row, i));
            let spacing = first.distance(second).max(before.distance(last));
            // In a grid that does not close, the way back runs against the way there.
            last.distance(first) < 1.5 * spacing && (first - last).dot(last - before) > 0.0
        };
        let is_periodic = 2 * (0..rows).filter(|&row| meets(row)).count() > rows;
        let beyond = |end: Vector, inner: Vector| end * (2.0 * end.dot(inner)) - inner;
        let width = columns + 2;
        let zeros = std::iter::repeat_n(Vector::ZERO, (rows + 2) * width);
        let mut bordered = memory::collect(zeros, "finding the corners of the cells")?;
        for (row, line) in bordered.chunks_mut(width).skip(1).take(rows).enumerate() {
            (0..columns).for_each(|column| line[column + 1] = grid.point(row, column));
            (line[0], line[columns + 1]) = match is_periodic {
                true => (line[columns], line[1]),
                false => (
                    beyond(line[1], line[2]),
                    beyond(line[columns], line[columns - 1]),
                ),
            };
        }
        for top in 0..width {
            let bottom = (rows + 1) * width + top;
            bordered[top] = beyond(bordered[top + width], bordered[top + 2 * width]);
            bordered[bottom] = beyond(bordered[bottom - width], bordered[bottom - 2 * width]);
        }
        Ok(Self {
            shape: (rows, columns),
            is_periodic,
            bordered,
        })
    }

    fn place(&self, cell: usize) -> usize {
        cell + 2 * (cell / self.shape.1) + self.shape.1 + 3
    }

    pub fn centre(&self, cell: usize) -> Vector {
        self.bordered[self.place(cell)]
    }

    /// In order around the cell. Each is the mean of the four centres that it lies between.
    pub fn corners(&self, cell: usize) -> [Vector; 4] {
        let (place, width, points) = (self.place(cell), self.shape.1 + 2, &self.bordered);
        [place - width - 1, place - width, place, place - 1]
            .map(|p| (points[p] + points[p + 1] + points[p + width] + points[p + width + 1]).unit())
    }

    /// `cell` and those after it in its row, its column and both, unless it is on the border.
    pub fn quad(&self, cell: usize) -> Option<[usize; 4]> {
        let (rows, columns) = self.shape;
        let next = match (cell + 1).is_multiple_of(columns) {
            false => cell + 1,
            true => self.is_periodic.then(|| cell + 1 - columns)?,
        };
        (cell / columns + 1 < rows).then_some([cell, next, cell + columns, next + columns])
    }
}
