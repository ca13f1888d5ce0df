//! The search for pivots and the exchange of rows.

use std::mem::swap;

use bytemuck::cast_slice_mut;
use fearless_simd::Simd;
use ndarray::Axis;
use num_traits::Float;

use crate::block::{BlockMut, Scratch, panel, panel_mut};
use crate::diagonal::from_lane;
use crate::scalar::Packed;
use crate::vector::Vector;

#[inline(always)]
pub fn lu_strip<T: Packed, S: Simd>(
    simd: S,
    mut a: BlockMut<T>,
    pivots: &mut [u32],
    scratch: &mut Scratch<T>,
) {
    // The strip is swept several times. In place its panels lie far apart, and would compete for
    // a few cache sets. The copy has a column in each row.
    let (panels, width) = a.dim();
    let mut copy = scratch.block((width, panels));
    let strip = copy.as_slice_mut().expect("scratch is contiguous");
    for index in 0..panels {
        for (column, line) in panel(a.view(), index).iter().enumerate() {
            strip[column * panels + index] = *line;
        }
    }

    for (column, chosen) in pivots.iter_mut().enumerate() {
        let (earlier, rest) = strip.split_at_mut(column * panels);
        let current = &mut rest[..panels];
        update_column::<T, S>(simd, current, earlier);
        let row = find_pivot::<T, S>(simd, current, column);
        *chosen = row as u32;
        for lines in strip.chunks_exact_mut(panels) {
            cast_slice_mut::<_, T>(lines).swap(column, row);
        }
        divide_by_pivot::<T, S>(simd, &mut strip[column * panels..][..panels], column);
    }

    for index in 0..panels {
        for (column, line) in panel_mut(a.view_mut(), index).iter_mut().enumerate() {
            *line = strip[column * panels + index];
        }
    }
}

/// Eliminates with the multipliers of each earlier column.
#[inline(always)]
fn update_column<T: Packed, S: Simd>(simd: S, current: &mut [T::Line], earlier: &[T::Line]) {
    for (row, multipliers) in earlier.chunks_exact(current.len()).enumerate() {
        let factor = current[0][row];
        // The top line also holds entries of U, which are not multipliers.
        let top = from_lane::<T>(multipliers[0], row + 1);
        subtract_multiple::<T, S>(simd, &mut current[0], &top, factor);
        for (line, multipliers) in current[1..].iter_mut().zip(&multipliers[1..]) {
            subtract_multiple::<T, S>(simd, line, multipliers, factor);
        }
    }
}

#[inline(always)]
fn subtract_multiple<T: Packed, S: Simd>(simd: S, line: &mut T::Line, other: &T::Line, factor: T) {
    let other = Vector::<T, S>::load(simd, other).multiplicand();
    Vector::load(simd, line)
        .minus_product(other, factor)
        .store(line);
}

/// The first row, from the diagonal down, with the largest real or imaginary part.
#[inline(always)]
fn find_pivot<T: Packed, S: Simd>(simd: S, lines: &[T::Line], diagonal: usize) -> usize {
    let top = from_lane::<T>(lines[0], diagonal);
    let mut sizes = Vector::<T, S>::zero(simd).max_abs(Vector::load(simd, &top));
    for line in &lines[1..] {
        sizes = sizes.max_abs(Vector::load(simd, line));
    }
    let largest = sizes.largest_part();
    let is_largest =
        |value: &T| value.parts().0.abs() == largest || value.parts().1.abs() == largest;
    for (index, line) in lines.iter().enumerate() {
        let line = if index == 0 { &top } else { line };
        if Vector::<T, S>::load(simd, line).reaches(largest) {
            let lane = line.as_ref().iter().position(is_largest).unwrap_or(0);
            return diagonal.max(index * T::LANES + lane);
        }
    }
    // Only after an overflow has left NaN, which the caller sees on the diagonal.
    diagonal
}

/// Turns the entries below the diagonal into multipliers.
#[inline(always)]
fn divide_by_pivot<T: Packed, S: Simd>(simd: S, lines: &mut [T::Line], diagonal: usize) {
    let (top, pivot) = (lines[0], lines[0][diagonal]);
    // Below a zero pivot there are only zeros.
    if pivot.magnitude() != 0.0 {
        for line in &mut *lines {
            Vector::<T, S>::load(simd, line)
                .divided_by(pivot)
                .store(line);
        }
        lines[0].as_mut()[..=diagonal].copy_from_slice(&top.as_ref()[..=diagonal]);
    }
}

pub fn swap_rows<T: Packed>(mut a: BlockMut<T>, pivots: &[u32]) {
    for (row, &other) in pivots.iter().enumerate() {
        let other = other as usize;
        let (upper, lower) = (row / T::LANES, other / T::LANES);
        let (upper_lane, lower_lane) = (row % T::LANES, other % T::LANES);
        if upper != lower {
            let (above, below) = a.view_mut().split_at(Axis(0), lower);
            for (x, y) in panel_mut(above, upper).iter_mut().zip(panel_mut(below, 0)) {
                swap(&mut x[upper_lane], &mut y[lower_lane]);
            }
        } else if row != other {
            for line in panel_mut(a.view_mut(), upper) {
                line.as_mut().swap(upper_lane, lower_lane);
            }
        }
    }
}
