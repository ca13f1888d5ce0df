//! im2col and 1 × 1: a matrix product with 16 pixels in the lanes. Only one block of the matrix
//! exists at a time.

use anabranch::{Result, Team};
use ndarray::{ArrayViewMut4, Axis};

use super::units::{Cuts, Unit, Wish, fill_parts, parts};
use super::{Method, Operands};
use crate::problem::{Problem, Span};
use crate::simd::{Band, LANES, Line, Patches, ROWS, loops, row_groups};

/// Filters are packed, and shared out, in bands of this many.
const BAND: usize = 4 * ROWS;
/// A block of the matrix takes 128 KiB if it can, to stay in the second-level cache.
const BLOCK_LINES: usize = 2048;

/// The weights are by group and band.
pub struct Columns {
    problem: Problem,
    /// Of an output whose images are one row long.
    cuts: Cuts,
}

impl Columns {
    pub fn new(problem: Problem, threads: usize) -> Self {
        let of_length = |output| Span {
            output,
            ..problem.rows
        };
        // A block stays within one image, so the others are to it as further groups.
        let flat = Problem {
            images: 1,
            groups: problem.images * problem.groups,
            rows: of_length(1),
            columns: of_length(problem.pixels()),
            ..problem
        };
        // With fewer than four tiles, the weights of a deep product arrive too slowly.
        let strips = loops().panels();
        let most = (BLOCK_LINES / problem.depth() / strips).clamp(4, 64 / strips);
        let is_mostly_output =
            flat.groups == 1 && problem.filters >= threads * problem.depth().max(2 * BAND);
        let wish = Wish {
            tile: [1, strips * LANES],
            least: if is_mostly_output {
                most
            } else {
                most.min(8 / strips)
            },
            most,
            filters: BAND,
        };
        let cuts = Cuts::new(&flat, threads, wish);
        let cuts = match is_mostly_output {
            true => cuts.by_filters(threads, BAND),
            false => cuts,
        };
        Self { problem, cuts }
    }

    /// Odd, so that the lines of one term fall in different sets of the cache.
    fn strip_lines(&self) -> usize {
        self.problem.depth() | 1
    }

    /// Where the weights of a group's `filter` start, in lines. It is the first of a band, or the end.
    fn offset(&self, filter: usize) -> usize {
        let lines = |filters: usize| {
            (filters.next_multiple_of(ROWS) * self.problem.depth()).div_ceil(LANES)
        };
        filter / BAND * lines(BAND) + lines(filter % BAND)
    }

    fn band<'a>(&self, weights: &'a [Line], group: usize, first: usize, count: usize) -> &'a Band {
        let start = group * self.offset(self.problem.filters) + self.offset(first);
        &weights[start..].as_flattened().as_chunks().0
            [..count.div_ceil(ROWS) * self.problem.depth()]
    }
}

impl Method for Columns {
    fn weight_lines(&self) -> usize {
        self.problem.groups * self.offset(self.problem.filters)
    }

    fn scratch_lines(&self) -> usize {
        self.cuts.columns / LANES * (self.strip_lines() + 1)
    }

    fn prepare(&self, team: &mut Team<'_>, prepared: &mut [Line], weights: &[f32]) -> Result {
        let (filters, depth) = (self.problem.filters, self.problem.depth());
        let groups = prepared.chunks_exact_mut(self.offset(filters));
        for (to, weights) in groups.zip(weights.chunks_exact(filters * depth)) {
            fill_parts(team, to, self.offset(BAND), 0, &|band, to, _| {
                let count = BAND.min(filters - band * BAND);
                let targets = to.as_flattened_mut().as_chunks_mut::<ROWS>().0;
                for (rows, to) in row_groups(count).zip(targets.chunks_exact_mut(depth)) {
                    for (slot, row) in rows.enumerate() {
                        let filter = &weights[(band * BAND + row) * depth..][..depth];
                        (to.iter_mut().zip(filter)).for_each(|(to, weight)| to[slot] = *weight);
                    }
                }
            })?;
        }
        Ok(())
    }

    fn run(&self, team: &mut Team<'_>, out: ArrayViewMut4<f32>, operands: Operands<'_>) -> Result {
        let (problem, stride) = (&self.problem, self.strip_lines());
        let shape = (problem.images, out.dim().1, 1, problem.pixels());
        let out = (out.into_shape_with_order(shape)).expect("it is in row-major order");
        let group_values = problem.channels * problem.plane();
        let work = |unit: Unit<'_>, scratch: &mut [Line]| {
            let (spare, strips) = scratch.split_at_mut(self.cuts.columns / LANES);
            let block = unit.block;
            if unit.is_new_block {
                let first = (block.image * problem.groups + block.group) * group_values;
                let patches = Patches {
                    problem,
                    input: &operands.input[first..],
                    terms: 0..problem.depth(),
                    pixels: block.column..block.column + unit.out.dim().3,
                };
                loops().unfold((strips, stride), &patches, spare);
            }
            for (filter, out) in parts(unit.out, 1, BAND) {
                let out = out.remove_axis(Axis(2)).remove_axis(Axis(0));
                let band = self.band(
                    operands.weights,
                    block.group,
                    unit.filter + filter,
                    out.nrows(),
                );
                loops().pixel_product(out, band, (strips, stride));
            }
        };
        (self.cuts).run(team, problem, out, self.scratch_lines(), &work)
    }
}
