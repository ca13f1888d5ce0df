//! Between planes of pixels and lines of channels, in squares of 8 by 8.

use fearless_simd::{f32x4, f32x8, prelude::*};
use ndarray::ArrayViewMut2;

use super::Line;
use super::prefetch::prefetch;

const SIDE: usize = 8;
type Square<S> = [f32x8<S>; SIDE];

/// At most 16 runs of values, `stride` apart.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub values: &'a [f32],
    pub stride: usize,
    pub count: usize,
}

#[inline(always)]
pub fn gather<S: Simd>(simd: S, to: &mut [Line], from: Planes<'_>) {
    if to.len() < SIDE {
        let mut lines = [[0.0; 2 * SIDE]; SIDE];
        for half in 0..2 {
            gather_square(simd, &mut lines, from, half, 0);
        }
        for (to, line) in to.iter_mut().zip(&lines) {
            *to = *line;
        }
        return;
    }
    // Planes a multiple of 4096 bytes apart share one set of the cache, which holds eight.
    for half in 0..2 {
        for first in squares(to.len()) {
            let lines = to[first..].first_chunk_mut().expect("a square fits");
            gather_square(simd, lines, from, half, first);
        }
    }
}

/// How far on lies what will soon be needed: in the next planes if they are small, or further along.
/// The processor does not foresee it, since it is given short runs of many planes.
#[inline(always)]
fn ahead(stride: usize) -> usize {
    if stride <= 1024 {
        2 * SIDE * stride
    } else {
        128
    }
}

/// Where the squares start that cover `length`. The last overlaps the one before.
#[inline(always)]
fn squares(length: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(SIDE)).map(move |square| (square * SIDE).min(length - SIDE))
}

#[inline(always)]
fn gather_square<S: Simd>(
    simd: S,
    to: &mut [Line; SIDE],
    from: Planes<'_>,
    half: usize,
    first: usize,
) {
    let mut square = [f32x8::splat(simd, 0.0); SIDE];
    let start = half * SIDE * from.stride + first;
    let whole = from
        .values
        .get(start..start + (SIDE - 1) * from.stride + SIDE);
    if let Some(values) = whole.filter(|_| from.count >= (half + 1) * SIDE) {
        for i in 0..SIDE {
            square[i] = f32x8::from_slice(simd, &values[i * from.stride..][..SIDE]);
            prefetch(values, i * from.stride + ahead(from.stride));
        }
    } else if from.count > half * SIDE {
        let rows = ragged_square(&from.values[start..], from.stride, from.count - half * SIDE);
        for i in 0..SIDE {
            square[i] = f32x8::load_array(simd, rows[i]);
        }
    }
    let square = transposed(simd, square);
    for i in 0..SIDE {
        square[i].store_slice(&mut to[i][half * SIDE..][..SIDE]);
    }
}

/// With zeros for the planes that are lacking, and for what lies beyond the last value.
fn ragged_square(values: &[f32], stride: usize, planes: usize) -> [[f32; SIDE]; SIDE] {
    let mut rows = [[0.0; SIDE]; SIDE];
    for (plane, row) in rows.iter_mut().enumerate().take(planes) {
        let rest = &values[plane * stride..];
        match rest.first_chunk() {
            Some(values) => *row = *values,
            None => row[..rest.len()].copy_from_slice(rest),
        }
    }
    rows
}

#[inline(always)]
pub fn scatter<S: Simd>(simd: S, mut to: ArrayViewMut2<f32>, from: &[Line]) {
    let (planes, length) = to.dim();
    let ahead = ahead(to.strides()[0] as usize);
    let mut targets = to.outer_iter_mut();
    for half in 0..planes.div_ceil(SIDE).min(2) {
        let mut rows: [&mut [f32]; SIDE] = Default::default();
        for (row, target) in rows.iter_mut().zip(targets.by_ref()) {
            *row = target.into_slice().expect("a row is contiguous");
        }
        let mut square = [f32x8::splat(simd, 0.0); SIDE];
        if length < SIDE {
            for i in 0..SIDE {
                let line = &from[i.min(length - 1)];
                square[i] = f32x8::from_slice(simd, &line[half * SIDE..][..SIDE]);
            }
            let square = transposed(simd, square);
            for i in 0..SIDE {
                copy_short(rows[i], square[i].as_slice());
            }
            continue;
        }
        for first in squares(length) {
            let lines = &from[first..][..SIDE];
            for i in 0..SIDE {
                square[i] = f32x8::from_slice(simd, &lines[i][half * SIDE..][..SIDE]);
            }
            let square = transposed(simd, square);
            for i in 0..SIDE {
                if let Some(values) = rows[i].get_mut(first..first + SIDE) {
                    prefetch(values, ahead);
                    square[i].store_slice(values);
                }
            }
        }
    }
}

/// Fills `to`, of at most 16 values, from the start of `from`. A call would spill every register.
#[inline(always)]
pub fn copy_short(to: &mut [f32], from: &[f32]) {
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [f32], from: &[f32]) {
        let last = to.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..][..N].copy_from_slice(&from[last..][..N]);
    }
    match to.len() {
        0 => {}
        1 => to[0] = from[0],
        2..4 => both_ends::<2>(to, from),
        4..8 => both_ends::<4>(to, from),
        _ => both_ends::<8>(to, from),
    }
}

#[inline(always)]
fn transposed<S: Simd>(simd: S, rows: Square<S>) -> Square<S> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if let Some(avx2) = simd.level().as_avx2() {
        let (mut arrays, mut columns) = ([[0.0; SIDE]; SIDE], rows);
        for i in 0..SIDE {
            arrays[i] = rows[i].to_array();
        }
        let arrays = x86::transposed(avx2, arrays);
        for i in 0..SIDE {
            columns[i] = f32x8::load_array(simd, arrays[i]);
        }
        return columns;
    }
    let (mut quarters, mut columns) = ([[f32x4::splat(simd, 0.0); 4]; 4], rows);
    for i in 0..SIDE {
        (quarters[i / 4][i % 4], quarters[2 + i / 4][i % 4]) = simd.split_f32x8(rows[i]);
    }
    for quarter in &mut quarters {
        for _ in 0..2 {
            let [a, b, c, d] = *quarter;
            let ((a, c), (b, d)) = (simd.interleave_f32x4(a, c), simd.interleave_f32x4(b, d));
            *quarter = [a, c, b, d];
        }
    }
    for i in 0..SIDE {
        let [top, bottom] = [quarters[i / 4 * 2][i % 4], quarters[i / 4 * 2 + 1][i % 4]];
        columns[i] = simd.combine_f32x4(top, bottom);
    }
    columns
}

/// The portable shuffles cross the halves of a register, which doubles their number.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod x86 {
    #[cfg(target_arch = "x86")]
    use std::arch::x86::*;
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::*;

    use fearless_simd::{f32x8, prelude::*};

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn transposed(simd: Avx2, rows: [[f32; 8]; 8]) -> [[f32; 8]; 8] {
            let (mut r, mut t) = ([_mm256_setzero_ps(); 8], [_mm256_setzero_ps(); 8]);
            for i in 0..8 {
                r[i] = f32x8::load_array(simd, rows[i]).into();
            }
            for i in 0..4 {
                t[i] = _mm256_permute2f128_ps::<0x20>(r[i], r[i + 4]);
                t[i + 4] = _mm256_permute2f128_ps::<0x31>(r[i], r[i + 4]);
            }
            let mut columns = rows;
            for i in [0, 4] {
                for _ in 0..2 {
                    (t[i], t[i + 1], t[i + 2], t[i + 3]) = (
                        _mm256_unpacklo_ps(t[i], t[i + 2]),
                        _mm256_unpackhi_ps(t[i], t[i + 2]),
                        _mm256_unpacklo_ps(t[i + 1], t[i + 3]),
                        _mm256_unpackhi_ps(t[i + 1], t[i + 3]),
                    );
                }
            }
            for i in 0..8 {
                let column: f32x8<_> = t[i].simd_into(simd);
                columns[i] = column.to_array();
            }
            columns
        }
    );
}
