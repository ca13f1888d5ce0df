//! Finds the outputs that Winograd and FFT get wrong.
//!
//! Their transforms mix a whole tile, so each output has the rounding error of the tile's largest
//! product. That is harmless where its own largest product is of a like size. To tell without
//! forming the products, a weight's magnitude is taken as its filter's largest, times a share for
//! its channel, times a share for its tap.
//!
//! Magnitudes are compared by their bits, which orders NaN above infinity and vectorises.

mod profile;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anabranch::{Result, Team};
use fearless_simd::{Level, dispatch};

pub use profile::Profile;
use profile::{Tap, WEIGHT_SPREAD};

use super::units::share_out;
use crate::problem::{Problem, Span};
use crate::simd::{LANES, Line};

/// How much larger the products of a tile may be than those of one of its outputs.
const SPREAD: f32 = 16.0;
/// A thread surveys about this many values at a time.
const PART_VALUES: usize = 1 << 16;

/// Some whole rows of the output.
pub struct Band {
    pub images: Range<usize>,
    pub rows: Range<usize>,
}

impl Profile {
    /// Where tiles of `step` outputs lose too much. It does not depend on the number of threads.
    pub fn spoilt(
        &self,
        team: &mut Team<'_>,
        problem: &Problem,
        step: [usize; 2],
        input: &[f32],
    ) -> Result<Vec<Band>> {
        let (rows, width) = (problem.rows, problem.columns.input);
        // A part reads again the rows that it shares with the next, so it is several filters high.
        let height = (PART_VALUES / (problem.channels * width)).max(4 * rows.filter);
        let height = height.min(rows.output).next_multiple_of(step[0]);
        let (down, tiles) = (rows.output.div_ceil(height), rows.output.div_ceil(step[0]));
        let lines = ((height + rows.filter).min(rows.input) * width).div_ceil(LANES);
        let at_once = (PART_VALUES / (problem.channels * lines * LANES)).max(1);
        let (parts, found) = (
            problem.images * problem.groups * down,
            Mutex::new(Vec::new()),
        );
        let survey = |first: usize, scratch: &mut [Line]| {
            for part in first..parts.min(first + at_once) {
                let (stack, top) = (part / down, part % down * height);
                let outputs = top..(top + height).min(tiles * step[0]);
                let field = self.field(
                    problem,
                    stack,
                    sources(rows, outputs.clone()),
                    input,
                    scratch,
                );
                for top in outputs.step_by(step[0]) {
                    if !field.suits_tiles(top, step) {
                        lock(&found).push((stack / problem.groups, top));
                    }
                }
            }
        };
        share_out(team, (0..parts).step_by(at_once), lines, &survey)?;

        let (mut found, mut bands) = (std::mem::take(&mut *lock(&found)), Vec::<Band>::new());
        found.sort_unstable();
        for (image, top) in found {
            let end = (top + step[0]).min(rows.output);
            match bands.last_mut() {
                Some(last) if last.images.start == image && last.rows.end >= top => {
                    last.rows.end = end
                }
                _ => bands.push(Band {
                    images: image..image + 1,
                    rows: top..end,
                }),
            }
        }
        Ok(bands)
    }

    /// `stack` counts the groups of all images.
    fn field<'a>(
        &'a self,
        problem: &'a Problem,
        stack: usize,
        rows: Range<usize>,
        input: &[f32],
        scratch: &'a mut [Line],
    ) -> Field<'a> {
        let (group, width) = (stack % problem.groups, problem.columns.input);
        let sizes = &mut bytemuck::cast_slice_mut(scratch.as_flattened_mut())[..rows.len() * width];
        let shares = &self.channels[group * problem.channels..][..problem.channels];
        let planes = input[stack * problem.channels * problem.plane()..].chunks(problem.plane());
        sizes.fill(0);
        dispatch!(Level::new(), _simd => {
            for (plane, &share) in planes.zip(shares) {
                raise(sizes, &plane[rows.start * width..], share);
            }
        });
        Field {
            problem,
            taps: &self.taps[group * problem.taps()..][..problem.taps()],
            has_gaps: self.has_gaps[group],
            safe: &self.safe,
            rows,
            sizes,
        }
    }
}

/// For each pixel in some rows of one group's input, its largest value times the channel's share.
struct Field<'a> {
    problem: &'a Problem,
    taps: &'a [Tap],
    has_gaps: bool,
    safe: &'a Range<f32>,
    rows: Range<usize>,
    sizes: &'a [u32],
}

impl Field<'_> {
    fn row(&self, row: usize) -> &[u32] {
        let width = self.problem.columns.input;
        &self.sizes[(row - self.rows.start) * width..][..width]
    }

    /// Whether the row of tiles that starts at output `top` is accurate.
    fn suits_tiles(&self, top: usize, step: [usize; 2]) -> bool {
        let (rows, columns) = (self.problem.rows, self.problem.columns);
        let inputs = sources(rows, top..top + step[0]);
        let suits = |read: Range<usize>, outputs: Range<usize>| {
            let sizes = || (inputs.clone()).flat_map(|row| &self.row(row)[read.clone()]);
            let largest = f32::from_bits(sizes().fold(0, |most, &size| most.max(size)));
            // A large input may meet just the weight that a filter lacks, and leave small products.
            let is_level = || {
                let least = sizes().fold(largest.to_bits(), |least, &size| least.min(size));
                f32::from_bits(least) >= largest / WEIGHT_SPREAD
            };
            let mut rows = top..(top + step[0]).min(rows.output);
            let reaches = |row| self.reaches(row, outputs.clone(), largest / SPREAD);
            largest == 0.0
                || self.safe.contains(&largest)
                    && (!self.has_gaps || is_level())
                    && rows.all(reaches)
        };
        // Most rows are even from end to end, and are quicker to look at whole.
        suits(0..columns.input, 0..columns.output)
            || (0..columns.output).step_by(step[1]).all(|left| {
                let outputs = left..(left + step[1]).min(columns.output);
                suits(sources(columns, left..left + step[1]), outputs)
            })
    }

    /// Whether each of some outputs in `row` has a product of at least `floor`.
    fn reaches(&self, row: usize, mut outputs: Range<usize>, floor: f32) -> bool {
        let (rows, columns) = (self.problem.rows, self.problem.columns);
        let sizes = |tap: &Tap| {
            let row = rows.source(row, tap.row) as usize;
            if row < rows.input { self.row(row) } else { &[] }
        };
        let passes = |sizes: &[u32], tap: &Tap, output| {
            let size = sizes.get(columns.source(output, tap.column) as usize);
            size.is_some_and(|&size| f32::from_bits(size) * tap.share >= floor)
        };
        let (first, first_sizes) = (&self.taps[0], sizes(&self.taps[0]));
        outputs.all(|output| {
            passes(first_sizes, first, output)
                || self.taps.iter().any(|tap| passes(sizes(tap), tap, output))
        })
    }
}

/// The inputs that some outputs use, without the padding.
fn sources(span: Span, outputs: Range<usize>) -> Range<usize> {
    let inside = |source: isize| source.clamp(0, span.input as isize) as usize;
    inside(span.source(outputs.start, 0))..inside(span.source(outputs.end - 1, span.filter - 1) + 1)
}

/// Raises each of `sizes` to the magnitude of its value times `factor`.
#[inline(always)]
fn raise(sizes: &mut [u32], values: &[f32], factor: f32) {
    for (size, value) in sizes.iter_mut().zip(values) {
        *size = (value * factor).abs().to_bits().max(*size);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
