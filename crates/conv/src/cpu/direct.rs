//! The definition as an implicit matrix product, with 16 filters in the lanes.

use anabranch::{Result, Team};
use ndarray::{ArrayViewMut4, Axis};

use super::field::{ReceptiveField, planes, store};
use super::units::{Cuts, Unit, Wish, fill_parts, parts};
use super::{Method, Operands};
use crate::problem::Problem;
use crate::simd::{LANES, Line, Terms, loops};

/// A block's input takes up to 192 KiB, to stay in the second-level cache.
const INPUT_LINES: usize = 3072;

/// The weights are lines of filters, by group, panel, 16 channels, tap and channel.
pub struct Direct {
    problem: Problem,
    cuts: Cuts,
    field: ReceptiveField,
    /// The receptive fields of one image, each for 16 channels.
    slabs: usize,
}

impl Direct {
    pub fn new(problem: Problem, threads: usize) -> Self {
        let slabs = problem.channels.div_ceil(LANES);
        let wish = Wish {
            tile: [1, 1],
            least: 96,
            most: (INPUT_LINES / (slabs * ReceptiveField::lines_per_output(&problem))).min(192),
            filters: LANES * loops().panels(),
        };
        let cuts = Cuts::new(&problem, threads, wish);
        Self {
            problem,
            cuts,
            field: ReceptiveField::new(&problem, [cuts.rows, cuts.columns]),
            slabs,
        }
    }

    fn panel_lines(&self) -> usize {
        self.slabs * LANES * self.problem.taps()
    }

    fn input_lines(&self) -> usize {
        self.cuts.images * self.slabs * self.field.lines()
    }

    fn load(&self, unit: &Unit<'_>, to: &mut [Line], input: &[f32]) {
        let Self { problem, .. } = self;
        let mut fields = to.chunks_exact_mut(self.field.lines());
        for image in unit.block.image..unit.block.image + unit.out.len_of(Axis(0)) {
            let first = (image * problem.groups + unit.block.group) * problem.channels;
            let end = first + problem.channels;
            for (channel, to) in (first..end).step_by(LANES).zip(&mut fields) {
                (self.field).load(to, planes(input, problem.plane(), channel, end), unit.block);
            }
        }
    }

    fn compute(&self, unit: Unit<'_>, sums: &mut [Line], weights: &[Line], terms: Terms<'_>) {
        let (images, _, rows, columns) = unit.out.dim();
        let mut pixels = Vec::with_capacity(images * rows * columns);
        for image in 0..images {
            let start = image * self.slabs * self.field.lines();
            self.field.add_pixels(&mut pixels, start, [rows, columns]);
        }
        let (pixels, stride) = (&pixels[..], self.panel_lines());
        let first = unit.block.group * self.problem.filters.div_ceil(LANES);
        for (filter, out) in parts(unit.out, 1, LANES * loops().panels()) {
            let weights = &weights[(first + (unit.filter + filter) / LANES) * stride..];
            let sums = &mut sums[..out.len_of(Axis(1)).div_ceil(LANES) * pixels.len()];
            loops().channel_product(sums, (weights, stride), Terms { pixels, ..terms });
            let mut results = sums.chunks_exact_mut(rows * columns);
            for (_, mut panel) in parts(out, 1, LANES) {
                for (to, from) in panel.outer_iter_mut().zip(&mut results) {
                    store(to, from, columns);
                }
            }
        }
    }
}

impl Method for Direct {
    fn weight_lines(&self) -> usize {
        self.problem.groups * self.problem.filters.div_ceil(LANES) * self.panel_lines()
    }

    fn scratch_lines(&self) -> usize {
        let running = self.input_lines() + loops().panels() * self.cuts.pixels();
        running.max(self.problem.depth())
    }

    fn prepare(&self, team: &mut Team<'_>, prepared: &mut [Line], weights: &[f32]) -> Result {
        let (taps, depth) = (self.problem.taps(), self.problem.depth());
        let size = self.panel_lines();
        fill_parts(team, prepared, size, depth, &|panel, to, terms| {
            gather_panel(terms, weights, &self.problem, panel);
            for (channel, lines) in terms.chunks_exact(taps).enumerate() {
                for (tap, line) in lines.iter().enumerate() {
                    to[(channel / LANES * taps + tap) * LANES + channel % LANES] = *line;
                }
            }
        })
    }

    fn run(&self, team: &mut Team<'_>, out: ArrayViewMut4<f32>, operands: Operands<'_>) -> Result {
        let starts = (0..self.slabs).map(|slab| slab * self.field.lines());
        let taps = starts.flat_map(|start| self.field.taps().map(move |tap| start + tap));
        let taps = Vec::from_iter(taps);
        let work = |unit: Unit<'_>, scratch: &mut [Line]| {
            let (image, sums) = scratch.split_at_mut(self.input_lines());
            if unit.is_new_block {
                self.load(&unit, image, operands.input);
            }
            let terms = Terms {
                image,
                pixels: &[],
                taps: &taps,
                accumulate: false,
            };
            self.compute(unit, sums, operands.weights, terms);
        };
        (self.cuts).run(team, &self.problem, out, self.scratch_lines(), &work)
    }
}

/// A line for each term of the filters of `panel`, which counts through all groups.
pub fn gather_panel(terms: &mut [Line], weights: &[f32], problem: &Problem, panel: usize) {
    let panels = problem.filters.div_ceil(LANES);
    let group = panel / panels * problem.filters;
    let (first, end) = (group + panel % panels * LANES, group + problem.filters);
    loops().gather(terms, planes(weights, problem.depth(), first, end));
}
