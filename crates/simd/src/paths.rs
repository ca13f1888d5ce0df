//! The choice of instruction set, and the register block that suits each.

use fearless_simd::{Fallback, Level, Simd};
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::scalar::Packed;
use crate::{Block, BlockMut, Diagonal, Kernels, Operand, Scratch, Sweep};
use crate::{copy, diagonal, pivoting, product};

pub fn for_real<T: Packed>() -> Vec<&'static dyn Kernels<T>> {
    available::<T, 8, 6>()
}

/// A complex product also holds each line times `i`, which leaves registers for fewer columns.
pub fn for_complex<T: Packed>() -> Vec<&'static dyn Kernels<T>> {
    available::<T, 4, 4>()
}

/// AVX-512 has room for three panels of sums. AVX2 and NEON need two and four registers for a
/// line, and have room for one panel.
fn available<T: Packed, const AVX512_COLUMNS: usize, const COLUMNS: usize>()
-> Vec<&'static dyn Kernels<T>> {
    let paths = [
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::new()
            .as_avx512()
            .map(path::<T, _, 3, AVX512_COLUMNS, AVX512_COLUMNS>),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::new().as_avx2().map(path::<T, _, 1, COLUMNS, 4>),
        #[cfg(target_arch = "aarch64")]
        Level::new().as_neon().map(path::<T, _, 1, COLUMNS, 4>),
        Some(path::<T, _, 1, 2, 2>(Fallback::new())),
    ];
    paths.into_iter().flatten().collect()
}

fn path<T: Packed, S: Simd, const PANELS: usize, const WIDE: usize, const NARROW: usize>(
    simd: S,
) -> &'static dyn Kernels<T> {
    // The token has no size, so nothing is allocated and nothing leaks.
    Box::leak(Box::new(Path::<S, PANELS, WIDE, NARROW>(simd)))
}

struct Path<S, const PANELS: usize, const WIDE: usize, const NARROW: usize>(S);

/// Compiles an expression, and all that is inlined into it, for the instruction set of a token.
#[macro_export]
macro_rules! vectorized {
    ($simd:expr, $body:expr) => {
        $simd.vectorize(
            #[inline(always)]
            || $body,
        )
    };
}

impl<T: Packed, S: Simd, const PANELS: usize, const WIDE: usize, const NARROW: usize> Kernels<T>
    for Path<S, PANELS, WIDE, NARROW>
{
    fn subtract_product(&self, c: BlockMut<T>, a: Block<T>, b: Operand<T>) {
        vectorized!(
            self.0,
            product::subtract_product::<T, S, PANELS, WIDE, NARROW>(self.0, c, a, b)
        );
    }

    fn substitute(&self, x: BlockMut<T>, t: Operand<T>, sweep: Sweep, diagonal: Diagonal) {
        vectorized!(self.0, diagonal::substitute(self.0, x, t, sweep, diagonal));
    }

    fn eliminate(&self, x: &mut [T::Line], l: &[T::Line]) {
        vectorized!(self.0, diagonal::eliminate::<T, S>(self.0, x, l));
    }

    fn cholesky_square(&self, a: &mut [T::Line], floors: &[f64]) -> Result<(), usize> {
        vectorized!(self.0, diagonal::cholesky_square::<T, S>(self.0, a, floors))
    }

    fn lu_strip(&self, a: BlockMut<T>, pivots: &mut [u32], scratch: &mut Scratch<T>) {
        vectorized!(self.0, pivoting::lu_strip(self.0, a, pivots, scratch));
    }

    fn swap_rows(&self, a: BlockMut<T>, pivots: &[u32]) {
        pivoting::swap_rows::<T>(a, pivots);
    }

    fn pack(&self, to: BlockMut<T>, from: ArrayView2<T>) {
        copy::pack(to, from);
    }

    fn unpack(&self, to: ArrayViewMut2<T>, from: Block<T>) {
        copy::unpack(to, from);
    }

    fn scale_parts(&self, a: BlockMut<T>, re: f64, im: f64) {
        copy::scale_parts::<T>(a, re, im);
    }

    fn adjoint(&self, to: BlockMut<T>, from: Block<T>) {
        copy::adjoint::<T>(to, from);
    }

    fn add_magnitudes(&self, a: Block<T>, rows: &mut [f64], columns: &mut [f64]) {
        vectorized!(self.0, copy::add_magnitudes::<T>(a, rows, columns));
    }

    fn find_difference(&self, a: Block<T>, b: Block<T>) -> Option<(usize, usize)> {
        vectorized!(self.0, copy::find_difference::<T>(a, b))
    }
}
