//! Brings 16 channels of a block into lines, padding included, and takes results back to planes.

use ndarray::{ArrayViewMut3, Axis};

use super::units::Block;
use crate::problem::{Problem, Span};
use crate::simd::{LANES, Line, Planes, loops};

/// The inputs that some rows and columns of outputs need.
pub struct ReceptiveField {
    rows: Span,
    columns: Span,
    /// A filter of one row needs only every so many rows.
    row_step: usize,
    height: usize,
    pub width: usize,
}

impl ReceptiveField {
    /// A field also holds what lies between the taps, which must not be nearly all of it.
    pub fn suits(problem: &Problem) -> bool {
        let suits = |span: Span| span.reach() <= 1024 && span.stride <= 16;
        suits(problem.rows) && suits(problem.columns)
    }

    pub fn new(problem: &Problem, outputs: [usize; 2]) -> Self {
        let (rows, columns) = (problem.rows, problem.columns);
        let row_step = if rows.filter == 1 { rows.stride } else { 1 };
        Self {
            rows,
            columns,
            row_step,
            height: (outputs[0] - 1) * rows.stride / row_step + rows.reach(),
            width: (outputs[1] - 1) * columns.stride + columns.reach(),
        }
    }

    /// The lines that each further output adds.
    pub fn lines_per_output(problem: &Problem) -> usize {
        let field = Self::new(problem, [1, 1]);
        problem.rows.stride / field.row_step * problem.columns.stride
    }

    pub fn lines(&self) -> usize {
        self.height * self.width
    }

    /// Adds where each output's first tap is, for a field that starts at line `start`.
    pub fn add_pixels(&self, pixels: &mut Vec<usize>, start: usize, outputs: [usize; 2]) {
        let pitch = self.rows.stride / self.row_step * self.width;
        for row in 0..outputs[0] {
            let first = start + row * pitch;
            pixels.extend((0..outputs[1]).map(|column| first + column * self.columns.stride));
        }
    }

    /// How far each tap is from the first.
    pub fn taps(&self) -> impl Iterator<Item = usize> {
        let (rows, columns, width) = (self.rows, self.columns, self.width);
        (0..rows.filter).flat_map(move |row| {
            (0..columns.filter).map(move |x| row * rows.dilation * width + x * columns.dilation)
        })
    }

    /// Fills `to` for the outputs from the start of `block` on.
    pub fn load(&self, to: &mut [Line], from: Planes<'_>, block: Block) {
        let (top, left) = (
            self.rows.source(block.row, 0),
            self.columns.source(block.column, 0),
        );
        let place = |column: isize| (column - left).clamp(0, self.width as isize) as usize;
        let (start, end, loops) = (place(0), place(self.columns.input as isize), loops());
        let mut filled = 0;
        for index in 0..if start < end { self.height } else { 0 } {
            let row = (top + (index * self.row_step) as isize) as usize;
            if row < self.rows.input {
                let first = row * self.columns.input + (left + start as isize) as usize;
                let (values, at) = (&from.values[first..], index * self.width);
                to[filled..at + start].fill([0.0; LANES]);
                loops.gather(&mut to[at + start..at + end], Planes { values, ..from });
                filled = at + end;
            }
        }
        to[filled..self.lines()].fill([0.0; LANES]);
    }
}

/// Up to 16 of the planes of `values`, from `first` on and before `end`.
pub fn planes(values: &[f32], stride: usize, first: usize, end: usize) -> Planes<'_> {
    Planes {
        values: &values[first * stride..],
        stride,
        count: (end - first).min(LANES),
    }
}

/// Stores lines, whose rows are `pitch` apart, to at most 16 planes. It may move them first.
pub fn store(mut to: ArrayViewMut3<f32>, from: &mut [Line], pitch: usize) {
    let (_, rows, columns) = to.dim();
    if to.stride_of(Axis(1)) == columns as isize && to.merge_axes(Axis(1), Axis(2)) {
        for row in 1..if pitch > columns { rows } else { 0 } {
            from.copy_within(row * pitch..row * pitch + columns, row * columns);
        }
        return loops().scatter(to.index_axis_move(Axis(1), 0), from);
    }
    for (row, to) in to.axis_iter_mut(Axis(1)).enumerate() {
        loops().scatter(to, &from[row * pitch..]);
    }
}
