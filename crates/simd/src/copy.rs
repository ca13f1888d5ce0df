//! Passes that touch each entry of a block once.

use bytemuck::Zeroable;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use crate::block::{Block, BlockMut, panel, panel_mut};
use crate::diagonal::MAX_LANES;
use crate::scalar::{Packed, Real};

pub fn pack<T: Packed>(mut to: BlockMut<T>, from: ArrayView2<T>) {
    let (rows, columns) = from.dim();
    to.slice_mut(s![rows / T::LANES.., ..])
        .fill(T::Line::zeroed());
    to.slice_mut(s![.., columns..]).fill(T::Line::zeroed());

    let whole_panels = from.slice(s![..rows - rows % T::LANES, ..]);
    let done = match from.strides() {
        [1, _] => pack_columns(to.view_mut(), whole_panels),
        [_, 1] => pack_rows(to.view_mut(), whole_panels),
        _ => 0,
    };
    for row in done..rows {
        let lines = &mut panel_mut(to.view_mut(), row / T::LANES)[..columns];
        let source = from.row(row);
        for (column, line) in lines.iter_mut().enumerate() {
            line[row % T::LANES] = source[column];
        }
    }
}

/// Packs whole panels of a matrix with contiguous columns, and returns the number of rows.
///
/// A column of a tile is too short for the prefetcher to get ahead, so several are read at once.
fn pack_columns<T: Packed>(mut to: BlockMut<T>, from: ArrayView2<T>) -> usize {
    for (group, columns) in from.axis_chunks_iter(Axis(1), T::LANES).enumerate() {
        let sources = contiguous_rows(columns.reversed_axes());
        for index in 0..from.nrows() / T::LANES {
            let lines = &mut panel_mut(to.view_mut(), index)[group * T::LANES..];
            for (line, source) in lines.iter_mut().zip(&sources[..columns.ncols()]) {
                line.as_mut()
                    .copy_from_slice(&source[index * T::LANES..][..T::LANES]);
            }
        }
    }
    from.nrows()
}

/// Packs whole panels of a matrix with contiguous rows, and returns the number of rows.
fn pack_rows<T: Packed>(mut to: BlockMut<T>, from: ArrayView2<T>) -> usize {
    for (index, rows) in from.axis_chunks_iter(Axis(0), T::LANES).enumerate() {
        let sources = contiguous_rows(rows);
        let lines = &mut panel_mut(to.view_mut(), index)[..from.ncols()];
        for (column, line) in lines.iter_mut().enumerate() {
            for lane in 0..T::LANES {
                line[lane] = sources[lane][column];
            }
        }
    }
    from.nrows()
}

fn contiguous_rows<T>(matrix: ArrayView2<'_, T>) -> [&[T]; MAX_LANES] {
    let mut rows = [[].as_slice(); MAX_LANES];
    for (slot, row) in rows.iter_mut().zip(matrix.into_outer_iter()) {
        *slot = row.to_slice().expect("the stride is one");
    }
    rows
}

pub fn unpack<T: Packed>(mut to: ArrayViewMut2<T>, from: Block<T>) {
    let (rows, columns) = to.dim();
    let mut done = 0;
    if to.strides()[0] == 1 {
        done = rows - rows % T::LANES;
        for (target, lines) in to.columns_mut().into_iter().zip(from.columns()) {
            let target = target.into_slice().expect("the stride is one");
            for (index, values) in target.chunks_exact_mut(T::LANES).enumerate() {
                values.copy_from_slice(lines[index].as_ref());
            }
        }
    }
    for row in done..rows {
        let mut target = to.row_mut(row);
        for (column, line) in panel(from, row / T::LANES)[..columns].iter().enumerate() {
            target[column] = line[row % T::LANES];
        }
    }
}

pub fn adjoint<T: Packed>(mut to: BlockMut<T>, from: Block<T>) {
    for index in 0..to.nrows() {
        let squares = panel_mut(to.view_mut(), index).chunks_exact_mut(T::LANES);
        for (group, square) in squares.enumerate() {
            let mirror = &panel(from, group)[index * T::LANES..][..T::LANES];
            for (column, line) in square.iter_mut().enumerate() {
                for lane in 0..T::LANES {
                    line[lane] = mirror[lane][column].conjugate();
                }
            }
        }
    }
}

pub fn scale_parts<T: Packed>(mut a: BlockMut<T>, re: f64, im: f64) {
    let factors = (T::Real::narrow(re), T::Real::narrow(im));
    for index in 0..a.nrows() {
        for value in bytemuck::cast_slice_mut::<_, T>(panel_mut(a.view_mut(), index)) {
            let (re, im) = value.parts();
            *value = T::from_parts(re * factors.0, im * factors.1);
        }
    }
}

#[inline(always)]
pub fn add_magnitudes<T: Packed>(a: Block<T>, rows: &mut [f64], columns: &mut [f64]) {
    // A square at a time, so that both kinds of sum are added a vector at a time.
    for (group, columns) in columns.chunks_exact_mut(T::LANES).enumerate() {
        let mut by_lane = [[0.0; MAX_LANES]; MAX_LANES];
        for (index, rows) in rows.chunks_exact_mut(T::LANES).enumerate() {
            let square = &panel(a, index)[group * T::LANES..][..T::LANES];
            let mut by_row = [0.0; MAX_LANES];
            for (line, sums) in square.iter().zip(&mut by_lane) {
                for lane in 0..T::LANES {
                    let magnitude = line[lane].magnitude();
                    sums[lane] += magnitude;
                    by_row[lane] += magnitude;
                }
            }
            for (sum, part) in rows.iter_mut().zip(by_row) {
                *sum += part;
            }
        }
        for (sum, parts) in columns.iter_mut().zip(by_lane) {
            *sum += parts[..T::LANES].iter().sum::<f64>();
        }
    }
}

#[inline(always)]
pub fn find_difference<T: Packed>(a: Block<T>, b: Block<T>) -> Option<(usize, usize)> {
    for index in 0..a.nrows() {
        let entries = |block| bytemuck::cast_slice::<_, T>(panel(block, index));
        let pairs = entries(a.reborrow()).iter().zip(entries(b.reborrow()));
        let mut differences = pairs.map(|(x, y)| x.parts() != y.parts());
        // A pass that cannot stop early is vectorised, and seldom finds anything.
        if differences
            .clone()
            .fold(false, |found, differs| found | differs)
        {
            let place = differences.position(|differs| differs)?;
            return Some((index * T::LANES + place % T::LANES, place / T::LANES));
        }
    }
    None
}
