//! The micro-kernel, in which nearly all the arithmetic of the crate is done.

use std::array::from_fn;

use fearless_simd::Simd;

use crate::block::{Block, BlockMut, Form, Operand, panel};
use crate::scalar::Packed;
use crate::vector::Vector;

/// `c -= a · b`, keeping `PANELS` by `WIDE` lines of `c` in registers. Columns that are left over
/// go `NARROW` at a time, which must divide both `LANES` and `2 * WIDE`.
#[inline(always)]
pub fn subtract_product<T, S, const PANELS: usize, const WIDE: usize, const NARROW: usize>(
    simd: S,
    mut c: BlockMut<T>,
    a: Block<T>,
    b: Operand<T>,
) where
    T: Packed,
    S: Simd,
{
    let panels = c.nrows();
    let mut targets = c
        .outer_iter_mut()
        .map(|lines| lines.into_slice().expect("a panel is contiguous"));
    let mut target = || targets.next().expect("one target for each panel");
    let mut first = 0;
    while first < panels {
        let source = |index| panel(a, first + index);
        let left = panels - first;
        // Four panels go as two and two, since one alone cannot hide the latency of its sums.
        first += if left >= PANELS && (PANELS != 3 || left != 4) {
            sweep::<T, S, PANELS, WIDE, NARROW>(simd, from_fn(|_| target()), from_fn(source), b)
        } else if PANELS > 2 && left >= 2 {
            sweep::<T, S, 2, WIDE, NARROW>(simd, from_fn(|_| target()), from_fn(source), b)
        } else if PANELS > 1 {
            sweep::<T, S, 1, WIDE, NARROW>(simd, from_fn(|_| target()), from_fn(source), b)
        } else {
            unreachable!("no panel is left over when they go one at a time")
        };
    }
}

/// Updates `P` panels from left to right, and returns `P`.
#[inline(always)]
fn sweep<T: Packed, S: Simd, const P: usize, const WIDE: usize, const NARROW: usize>(
    simd: S,
    mut c: [&mut [T::Line]; P],
    a: [&[T::Line]; P],
    b: Operand<T>,
) -> usize {
    let width = c[0].len();
    let wide_end = if WIDE == NARROW {
        0
    } else {
        width - width % (2 * WIDE)
    };
    for column in (0..wide_end).step_by(WIDE) {
        update::<T, S, P, WIDE>(simd, &mut c, a, b, column);
    }
    for column in (wide_end..width).step_by(NARROW) {
        update::<T, S, P, NARROW>(simd, &mut c, a, b, column);
    }
    P
}

/// Updates `N` columns of `P` panels, from column `first`.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "constant ranges unroll into registers"
)]
fn update<T: Packed, S: Simd, const P: usize, const N: usize>(
    simd: S,
    c: &mut [&mut [T::Line]; P],
    a: [&[T::Line]; P],
    b: Operand<T>,
    first: usize,
) {
    let mut sums = [[Vector::<T, S>::zero(simd); N]; P];
    for p in 0..P {
        let lines = &c[p][first..][..N];
        for n in 0..N {
            sums[p][n] = Vector::load(simd, &lines[n]);
        }
    }

    // Cutting each slice to the length of its loop takes the bounds checks out of the loop.
    let depth = a[0].len();
    match b.form {
        Form::Adjoint => {
            let (mut a, mut lines, mut lanes) = (a, [a[0]; N], [0; N]);
            for p in 0..P {
                a[p] = &a[p][..depth];
            }
            for n in 0..N {
                // Spelt out so that the compiler sees when all the columns share one panel.
                let row = if T::LANES.is_multiple_of(N) {
                    first / N * N + n
                } else {
                    first + n
                };
                lines[n] = &panel(b.block, row / T::LANES)[..depth];
                lanes[n] = row % T::LANES;
            }
            for k in 0..depth {
                step(
                    simd,
                    &mut sums,
                    Sign::Minus,
                    |p| &a[p][k],
                    |n| lines[n][k][lanes[n]].conjugate(),
                );
            }
        }
        Form::Plain => {
            for index in 0..depth / T::LANES {
                let lines = &panel(b.block, index)[first..][..N];
                let mut a = a;
                for p in 0..P {
                    a[p] = &a[p][index * T::LANES..][..T::LANES];
                }
                for k in 0..T::LANES {
                    step(simd, &mut sums, Sign::Minus, |p| &a[p][k], |n| lines[n][k]);
                }
            }
        }
    }

    for p in 0..P {
        let lines = &mut c[p][first..][..N];
        for n in 0..N {
            sums[p][n].store(&mut lines[n]);
        }
    }
}

/// What becomes of a product.
#[derive(Clone, Copy)]
pub enum Sign {
    /// It is added.
    Plus,
    /// It is subtracted.
    Minus,
}

/// Adds or subtracts the outer product of `P` lines and `N` scalars.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "constant ranges unroll into registers"
)]
pub fn step<'a, T: Packed, S: Simd, const P: usize, const N: usize>(
    simd: S,
    sums: &mut [[Vector<T, S>; N]; P],
    sign: Sign,
    line: impl Fn(usize) -> &'a T::Line,
    scalar: impl Fn(usize) -> T,
) {
    let mut vectors = [Vector::load(simd, line(0)).with_sign(sign); P];
    for p in 1..P {
        vectors[p] = Vector::load(simd, line(p)).with_sign(sign);
    }
    for n in 0..N {
        let factor = scalar(n);
        for p in 0..P {
            sums[p][n] = sums[p][n].minus_product(vectors[p], factor);
        }
    }
}
