//! Kernels for the small triangles on the diagonal, which the micro-kernel leaves over.

use bytemuck::Zeroable;
use fearless_simd::Simd;

use crate::block::{BlockMut, Diagonal, Operand, Sweep, panel_mut};
use crate::scalar::{Packed, Real};
use crate::vector::Vector;

/// The most lanes that a line of any type has.
pub const MAX_LANES: usize = 16;

#[inline(always)]
pub fn substitute<T: Packed, S: Simd>(
    simd: S,
    mut x: BlockMut<T>,
    t: Operand<T>,
    sweep: Sweep,
    diagonal: Diagonal,
) {
    // Numbering the unknowns in the order of the sweep makes every triangle an upper one.
    let place = |step| match sweep {
        Sweep::Forward => step,
        Sweep::Backward => T::LANES - 1 - step,
    };
    let mut upper = [T::Line::zeroed(); MAX_LANES];
    for (column, line) in upper[..T::LANES].iter_mut().enumerate() {
        for row in 0..=column {
            line[row] = t.entry(place(row), place(column));
        }
    }

    for index in 0..x.nrows() {
        let lines = &mut panel_mut(x.view_mut(), index)[..T::LANES];
        let mut unknowns = [Vector::<T, S>::zero(simd); MAX_LANES];
        for step in 0..T::LANES {
            unknowns[step] = Vector::load(simd, &lines[place(step)]);
        }
        for step in 0..T::LANES {
            if diagonal == Diagonal::Stored {
                unknowns[step] = unknowns[step].divided_by(upper[step][step]);
            }
            unknowns[step].store(&mut lines[place(step)]);
            let known = unknowns[step].multiplicand();
            for later in 0..T::LANES {
                if later > step {
                    unknowns[later] = unknowns[later].minus_product(known, upper[later][step]);
                }
            }
        }
    }
}

#[inline(always)]
pub fn eliminate<T: Packed, S: Simd>(simd: S, x: &mut [T::Line], l: &[T::Line]) {
    let mut multipliers = [Vector::<T, S>::zero(simd).multiplicand(); MAX_LANES];
    for column in 0..T::LANES {
        multipliers[column] =
            Vector::load(simd, &from_lane::<T>(l[column], column + 1)).multiplicand();
    }
    for line in x {
        let mut rest = Vector::<T, S>::load(simd, line);
        for (row, &below) in multipliers[..T::LANES - 1].iter().enumerate() {
            rest = rest.minus_product(below, rest.lane(row));
        }
        rest.store(line);
    }
}

#[inline(always)]
pub fn cholesky_square<T: Packed, S: Simd>(
    simd: S,
    a: &mut [T::Line],
    floors: &[f64],
) -> Result<(), usize> {
    for column in 0..a.len() {
        let mut rest = Vector::<T, S>::load(simd, &a[column]);
        for line in &a[..column] {
            rest = rest.minus_product(
                Vector::load(simd, line).multiplicand(),
                line[column].conjugate(),
            );
        }
        let pivot = rest.lane(column).parts().0.widen();
        if pivot.is_nan() || pivot <= floors[column] {
            return Err(column);
        }
        let root = T::from_real(pivot.sqrt());
        rest.divided_by(root).store(&mut a[column]);
        a[column][column] = root;
        a[column] = from_lane::<T>(a[column], column);
    }
    Ok(())
}

/// `line` with zeros in the lanes before `first`.
#[inline(always)]
pub fn from_lane<T: Packed>(mut line: T::Line, first: usize) -> T::Line {
    for lane in 0..T::LANES {
        line[lane] = if lane < first {
            T::zeroed()
        } else {
            line[lane]
        };
    }
    line
}
