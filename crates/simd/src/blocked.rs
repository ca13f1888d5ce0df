//! Factorisations and solves of whole tiles, cast as products so that the micro-kernel does them.

use ndarray::{Axis, s};

use crate::block::{panel, panel_mut};
use crate::scalar::Packed;
use crate::{Block, BlockMut, Diagonal, Kernels, Operand, Scratch, Sweep};

/// The panels in the tallest register block.
const GROUP: usize = 3;

impl<T: Packed> dyn Kernels<T> + '_ {
    pub fn scale(&self, a: BlockMut<T>, factor: f64) {
        if factor != 1.0 {
            self.scale_parts(a, factor, factor);
        }
    }

    pub fn conjugate(&self, a: BlockMut<T>) {
        if T::IS_COMPLEX {
            self.scale_parts(a, 1.0, -1.0);
        }
    }

    /// `c -= a · aᴴ` on and below the diagonal. What lies above it becomes unspecified.
    pub fn subtract_gram(&self, mut c: BlockMut<T>, a: Block<T>) {
        for first in (0..c.nrows()).step_by(GROUP) {
            let end = c.nrows().min(first + GROUP);
            self.subtract_product(
                c.slice_mut(s![first..end, ..end * T::LANES]),
                a.slice(s![first..end, ..]),
                Operand::adjoint(a.slice(s![..end, ..])),
            );
        }
    }

    /// `x = x · t⁻¹`, where `t` is upper triangular for a forward sweep and lower for a backward.
    pub fn solve_right(&self, mut x: BlockMut<T>, t: Operand<T>, sweep: Sweep, diagonal: Diagonal) {
        let order = x.ncols();
        for done in (0..order).step_by(T::LANES) {
            let (known, next) = match sweep {
                Sweep::Forward => (0..done, done..done + T::LANES),
                Sweep::Backward => (order - done..order, order - done - T::LANES..order - done),
            };
            let (solved, mut unsolved) =
                x.multi_slice_mut((s![.., known.clone()], s![.., next.clone()]));
            self.subtract_product(
                unsolved.view_mut(),
                solved.view(),
                t.slice(known, next.clone()),
            );
            self.substitute(unsolved, t.slice(next.clone(), next), sweep, diagonal);
        }
    }

    /// `x = l⁻¹ · x`, where `l` is unit lower triangular.
    pub fn solve_left(&self, mut x: BlockMut<T>, l: Block<T>) {
        let panels = x.nrows();
        if panels == 1 {
            return self.eliminate(panel_mut(x, 0), panel(l, 0));
        }
        let half = split_point(panels);
        let (mut top, mut bottom) = x.view_mut().split_at(Axis(0), half);
        let middle = half * T::LANES;
        self.solve_left(top.view_mut(), l.slice(s![..half, ..middle]));
        self.subtract_product(
            bottom.view_mut(),
            l.slice(s![half.., ..middle]),
            Operand::plain(top.view()),
        );
        self.solve_left(bottom, l.slice(s![half.., middle..]));
    }

    /// Replaces the lower triangle of `a` by its Cholesky factor. Fails with the first pivot that
    /// is not above its floor.
    pub fn cholesky(&self, mut a: BlockMut<T>, floors: &[f64]) -> Result<(), usize> {
        for index in 0..a.nrows() {
            let first = index * T::LANES;
            let (known, mut next) = a
                .slice_mut(s![index.., ..first + T::LANES])
                .split_at(Axis(1), first);
            self.subtract_product(
                next.view_mut(),
                known.view(),
                Operand::adjoint(known.slice(s![..1, ..])),
            );
            let (mut square, below) = next.split_at(Axis(0), 1);
            self.cholesky_square(panel_mut(square.view_mut(), 0), &floors[first..])
                .map_err(|pivot| first + pivot)?;
            self.substitute(
                below,
                Operand::adjoint(square.view()),
                Sweep::Forward,
                Diagonal::Stored,
            );
        }
        Ok(())
    }

    /// LU with partial pivoting of a block at least as tall as it is wide.
    pub fn lu(&self, a: BlockMut<T>, pivots: &mut [u32], scratch: &mut Scratch<T>) {
        if a.ncols() == T::LANES {
            return self.lu_strip(a, pivots, scratch);
        }
        let half = split_point(a.ncols() / T::LANES);
        let middle = half * T::LANES;
        let (mut left, mut right) = a.split_at(Axis(1), middle);
        let (early, late) = pivots.split_at_mut(middle);

        self.lu(left.view_mut(), early, scratch);
        self.swap_rows(right.view_mut(), early);
        let (triangle, multipliers) = left.split_at(Axis(0), half);
        let (mut top, mut rest) = right.split_at(Axis(0), half);
        self.solve_left(top.view_mut(), triangle.view());
        self.subtract_product(
            rest.view_mut(),
            multipliers.view(),
            Operand::plain(top.view()),
        );

        self.lu(rest, late, scratch);
        self.swap_rows(multipliers, late);
        for pivot in late {
            *pivot += middle as u32;
        }
    }
}

/// About half of `panels`, in whole groups where there are several.
fn split_point(panels: usize) -> usize {
    if panels > GROUP {
        (panels / 2).next_multiple_of(GROUP)
    } else {
        panels / 2
    }
}
