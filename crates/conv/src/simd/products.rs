//! Drives the micro-kernel, with channels or with pixels in the lanes.
//!
//! Each sum adds its terms one at a time and in order, so its bits do not depend on how the work is
//! cut. Slices are cut to one length before a loop, which leaves it one bounds check or none.
#![expect(
    clippy::needless_range_loop,
    reason = "constant ranges unroll into registers"
)]

use std::ops::Range;

use anabranch_simd::{Sign, Vector, step};
use fearless_simd::{f32x16, prelude::*};
use ndarray::ArrayViewMut2;

use super::prefetch::prefetch;
use super::{LANES, Line, Strided};

/// The most rows of sums that fit the registers. Fewer than four cannot hide their latency.
pub const ROWS: usize = 6;
/// The weights of this many taps stay in the first-level cache while the pixels pass by.
const TAPS_AT_ONCE: usize = 16;

/// For each of the [`row_groups`] of some filters, the weights of each term.
pub type Band = [[f32; ROWS]];

/// Which lines of an image go into which sums.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub image: &'a [Line],
    /// For each sum, where it starts in the image. They ascend.
    pub pixels: &'a [usize],
    /// The offsets from there. They ascend.
    pub taps: &'a [usize],
    /// Whether the sums go on from their values, or start at zero.
    pub accumulate: bool,
}

/// Cuts rows into the fewest groups that fit the registers, as evenly as can be.
#[inline(always)]
pub fn row_groups(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let groups = rows.div_ceil(ROWS);
    let short = groups * ROWS - rows;
    // Each of the last groups gives up one row, or two. This needs no division.
    let end_of = move |group: usize| {
        let after = groups - group;
        let given_up = short.min(groups).saturating_sub(after)
            + short.saturating_sub(groups).saturating_sub(after);
        group * ROWS - given_up
    };
    (0..groups).map(move |group| if group == 0 { 0 } else { end_of(group) }..end_of(group + 1))
}

/// Calls `$function` with a constant for the length of `$rows`. With fewer than four, the last is repeated.
macro_rules! for_length {
    ($rows:expr, $function:ident::<S, $panels:tt>$arguments:tt) => {
        match $rows.len() {
            6 => $function::<S, $panels, 6>$arguments,
            5 => $function::<S, $panels, 5>$arguments,
            _ => $function::<S, $panels, 4>$arguments,
        }
    };
}

#[inline(always)]
pub fn channel_product<S: Simd, const P: usize>(
    simd: S,
    sums: &mut [Line],
    (weights, stride): Strided<&[Line]>,
    terms: Terms<'_>,
) {
    let pixels = terms.pixels.len();
    let groups = pixels.div_ceil(ROWS);
    let ahead = LANES.div_ceil(groups);
    for (panels, sums) in sums.chunks_mut(P * pixels).enumerate() {
        for (slab, taps) in terms.taps.chunks(TAPS_AT_ONCE).enumerate() {
            let weights = &weights[panels * P * stride + slab * TAPS_AT_ONCE * LANES..];
            let terms = Terms {
                taps,
                accumulate: terms.accumulate || slab > 0,
                ..terms
            };
            for (group, rows) in row_groups(pixels).enumerate() {
                // Between them, the groups fetch the weights that follow.
                let first = (LANES + group * ahead) * taps.len();
                let fetches = if group * ahead < LANES { ahead } else { 0 };
                let weights = (weights, stride);
                if P == 1 || sums.len() == P * pixels {
                    for_length!(
                        rows,
                        channels::<S, P>(simd, sums, weights, terms, rows, first, fetches)
                    );
                } else {
                    for_length!(
                        rows,
                        channels::<S, 1>(simd, sums, weights, terms, rows, first, fetches)
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn channels<S: Simd, const P: usize, const N: usize>(
    simd: S,
    out: &mut [Line],
    (weights, stride): Strided<&[Line]>,
    terms: Terms<'_>,
    rows: Range<usize>,
    mut next: usize,
    fetches: usize,
) {
    let (pixels, taps) = (terms.pixels.len(), terms.taps);
    let row = |n: usize| (rows.start + n).min(rows.end - 1);
    let (sources, mut sums) = (sources::<N>(terms, &rows), [[Vector::zero(simd); N]; P]);
    let mut panels: [&[[Line; LANES]]; P] = [&[]; P];
    for p in 0..P {
        panels[p] = &weights[p * stride..].as_chunks().0[..taps.len()];
        for n in 0..if terms.accumulate { N } else { 0 } {
            sums[p][n] = Vector::<f32, S>::load(simd, &out[p * pixels + row(n)]);
        }
    }
    for index in 0..taps.len() {
        for _ in 0..fetches {
            (0..P).for_each(|p| prefetch(weights, p * stride + next));
            next += 1;
        }
        let mut lines = [&sources[0][taps[index]]; N];
        for n in 1..N {
            lines[n] = &sources[n][taps[index]];
        }
        for lane in 0..LANES {
            let (line, scalar) = (
                |p: usize| &panels[p][index][lane],
                |n: usize| lines[n][lane],
            );
            step(simd, &mut sums, Sign::Plus, line, scalar);
        }
    }
    for p in 0..P {
        for n in 0..N {
            sums[p][n].store(&mut out[p * pixels + row(n)]);
        }
    }
}

/// For each row, the lines from its pixel to its last tap.
#[inline(always)]
fn sources<'a, const N: usize>(terms: Terms<'a>, rows: &Range<usize>) -> [&'a [Line]; N] {
    let (mut sources, reach) = ([terms.image; N], terms.taps[terms.taps.len() - 1] + 1);
    for n in 0..N {
        let pixel = terms.pixels[(rows.start + n).min(rows.end - 1)];
        sources[n] = &terms.image[pixel..][..reach];
    }
    sources
}

#[inline(always)]
pub fn lane_product<S: Simd>(simd: S, out: &mut [Line], weights: &[Line], terms: Terms<'_>) {
    let weights = &weights[..terms.taps.len()];
    let (pixels, rest) = terms.pixels.as_chunks::<ROWS>();
    let (out, last) = out[..terms.pixels.len()].as_chunks_mut::<ROWS>();
    for (out, pixels) in out.iter_mut().zip(pixels) {
        lanes(simd, out, weights, Terms { pixels, ..terms });
    }
    if !rest.is_empty() {
        let mut out = [[0.0; LANES]; ROWS];
        out[..last.len()].copy_from_slice(last);
        let pixels = rest;
        lanes(simd, &mut out, weights, Terms { pixels, ..terms });
        last.copy_from_slice(&out[..last.len()]);
    }
}

#[inline(always)]
fn lanes<S: Simd>(simd: S, out: &mut [Line; ROWS], weights: &[Line], terms: Terms<'_>) {
    let sources = sources::<ROWS>(terms, &(0..terms.pixels.len()));
    let mut sums = [f32x16::splat(simd, 0.0); ROWS];
    for n in 0..if terms.accumulate { ROWS } else { 0 } {
        sums[n] = f32x16::load_array_ref(simd, &out[n]);
    }
    for (&tap, weight) in terms.taps.iter().zip(weights) {
        let weight = f32x16::load_array_ref(simd, weight);
        for n in 0..ROWS {
            sums[n] = weight.mul_add(f32x16::load_array_ref(simd, &sources[n][tap]), sums[n]);
        }
    }
    for n in 0..ROWS {
        sums[n].store_array(&mut out[n]);
    }
}

#[inline(always)]
pub fn pixel_product<S: Simd, const P: usize>(
    simd: S,
    mut out: ArrayViewMut2<f32>,
    weights: &Band,
    strips: Strided<&[Line]>,
) {
    let (filters, pixels) = out.dim();
    let weights = weights.chunks_exact(weights.len() / filters.div_ceil(ROWS));
    // While a group of rows is written, the next is fetched.
    let ahead = ROWS * out.strides()[0] as usize;
    let mut targets = out.outer_iter_mut();
    for (group, weights) in row_groups(filters).zip(weights) {
        let mut rows: [&mut [f32]; ROWS] = Default::default();
        for (row, target) in rows.iter_mut().zip(targets.by_ref().take(group.len())) {
            *row = target.into_slice().expect("a row is contiguous");
        }
        for_length!(
            group,
            sweep::<S, P>(simd, rows, pixels, ahead, weights, strips)
        );
    }
}

#[inline(always)]
fn sweep<S: Simd, const P: usize, const N: usize>(
    simd: S,
    mut rows: [&mut [f32]; ROWS],
    pixels: usize,
    ahead: usize,
    weights: &Band,
    strips: Strided<&[Line]>,
) {
    // Whole tiles go without a check for each store, which shows when the sums are short.
    let tiles = if rows[N - 1].is_empty() {
        0
    } else {
        pixels / (P * LANES)
    };
    let mut targets: [&mut [[Line; P]]; ROWS] = Default::default();
    for (target, row) in targets.iter_mut().zip(&mut rows).take(N) {
        *target = &mut row.as_chunks_mut().0.as_chunks_mut().0[..tiles];
    }
    for tile in 0..tiles {
        for index in 0..P * N {
            prefetch(targets[index / P][tile][index % P].as_slice(), ahead);
        }
        let sums = sums_at::<S, P, N>(simd, weights, strips, tile * P);
        for index in 0..P * N {
            sums[index % P][index / P].store(&mut targets[index / P][tile][index % P]);
        }
    }
    for strip in tiles * P..pixels.div_ceil(LANES) {
        let [sums] = sums_at::<S, 1, N>(simd, weights, strips, strip);
        for n in 0..N {
            let mut line = [0.0; LANES];
            sums[n].store(&mut line);
            let rest = rows[n].get_mut(strip * LANES..).unwrap_or_default();
            let length = rest.len().min(LANES);
            super::transpose::copy_short(&mut rest[..length], &line);
        }
    }
}

#[inline(always)]
fn sums_at<S: Simd, const P: usize, const N: usize>(
    simd: S,
    weights: &Band,
    (strips, stride): Strided<&[Line]>,
    first: usize,
) -> [[Vector<f32, S>; N]; P] {
    let mut sums = [[Vector::<f32, S>::zero(simd); N]; P];
    let (mut heads, mut tails): ([&[[Line; 4]]; P], [&[Line]; P]) = ([&[]; P], [&[]; P]);
    let (head, tail) = weights.as_chunks::<4>();
    for p in 0..P {
        let (fours, rest) = strips[(first + p) * stride..][..weights.len()].as_chunks();
        (heads[p], tails[p]) = (&fours[..head.len()], &rest[..tail.len()]);
    }
    for i in 0..head.len() {
        for j in 0..4 {
            step(
                simd,
                &mut sums,
                Sign::Plus,
                |p| &heads[p][i][j],
                |n| head[i][j][n],
            );
        }
    }
    for i in 0..tail.len() {
        step(
            simd,
            &mut sums,
            Sign::Plus,
            |p| &tails[p][i],
            |n| tail[i][n],
        );
    }
    sums
}
