//! Copies the inputs under the filter to a matrix with one column for each output pixel.

use std::ops::Range;

use fearless_simd::{f32x8, prelude::*};

use super::prefetch::prefetch;
use super::transpose::copy_short;
use super::{LANES, Line, Strided};
use crate::problem::Problem;

/// The processor does not foresee the next channel's values, since each run is short.
const PLANES_AHEAD: usize = 3;

/// A block of that matrix, for one group of one image.
pub struct Patches<'a> {
    pub problem: &'a Problem,
    /// From the group's first channel on.
    pub input: &'a [f32],
    /// Each counts by channel, then by the filter's row, then by its column.
    pub terms: Range<usize>,
    pub pixels: Range<usize>,
}

/// `spare` has a line for each strip.
#[inline(always)]
pub fn unfold<S: Simd>(
    simd: S,
    (strips, stride): Strided<&mut [Line]>,
    patches: &Patches<'_>,
    spare: &mut [Line],
) {
    let Patches {
        problem,
        terms,
        pixels,
        ..
    } = patches;
    let (rows, columns) = (problem.rows, problem.columns);
    let plane = rows.input * columns.input;
    if problem.is_pointwise() {
        for (index, channel) in terms.clone().enumerate() {
            let values = &patches.input[channel * plane..][pixels.clone()];
            for first in (0..values.len()).step_by(LANES) {
                prefetch(values, PLANES_AHEAD * plane + first);
            }
            deal(&mut strips[index..], stride, values);
        }
        return;
    }
    let start = (pixels.start / columns.output, pixels.start % columns.output);
    for across in 0..columns.filter {
        let inside = columns.inside(across);
        // The rows of the filters that have this tap among `terms`.
        let first_row = |term: usize| term.saturating_sub(across).div_ceil(columns.filter);
        for filter_row in first_row(terms.start)..first_row(terms.end) {
            let (channel, down) = (filter_row / rows.filter, filter_row % rows.filter);
            let values = &mut spare.as_flattened_mut()[..pixels.len()];
            let (mut rest, (mut y, mut x)) = (&mut *values, start);
            while !rest.is_empty() {
                let run;
                (run, rest) = rest.split_at_mut(rest.len().min(columns.output - x));
                let row = rows.source(y, down) as usize;
                let place = |output: usize| output.saturating_sub(x).min(run.len());
                let (from, to) = (place(inside.start), place(inside.end));
                if row < rows.input && from < to {
                    let first = row * columns.input + columns.source(x + from, across) as usize;
                    let input = &patches.input[channel * plane + first..];
                    zero(&mut run[..from]);
                    pick(simd, &mut run[from..to], input, columns.stride);
                    zero(&mut run[to..]);
                } else {
                    zero(run);
                }
                (y, x) = (y + 1, 0);
            }
            let index = filter_row * columns.filter + across - terms.start;
            deal(&mut strips[index..], stride, values);
        }
    }
}

#[inline(always)]
fn zero(values: &mut [f32]) {
    match values.len() {
        ..=LANES => copy_short(values, &[0.0; LANES]),
        _ => values.fill(0.0),
    }
}

/// Takes every `step`th value.
#[inline(always)]
fn pick<S: Simd>(simd: S, to: &mut [f32], from: &[f32], step: usize) {
    let length = to.len();
    match step {
        1 if length <= LANES => copy_short(to, from),
        1 => to.copy_from_slice(&from[..length]),
        2 if length >= 8 && from.len() >= 2 * length => {
            for first in (0..length.div_ceil(8)).map(|i| (8 * i).min(length - 8)) {
                let (low, high) = from[2 * first..][..16].split_at(8);
                let (low, high) = (f32x8::from_slice(simd, low), f32x8::from_slice(simd, high));
                (simd.unzip_low_f32x8(low, high)).store_slice(&mut to[first..][..8]);
            }
        }
        _ => (to.iter_mut().enumerate()).for_each(|(i, value)| *value = from[i * step]),
    }
}

/// Gives each strip its line of `values`, and fills the last up with zeros.
#[inline(always)]
fn deal(strips: &mut [Line], stride: usize, values: &[f32]) {
    let (lines, rest) = values.as_chunks::<LANES>();
    for (strip, line) in lines.iter().enumerate() {
        strips[strip * stride] = *line;
    }
    if !rest.is_empty() {
        let last = &mut strips[lines.len() * stride];
        *last = [0.0; LANES];
        copy_short(&mut last[..rest.len()], rest);
    }
}
