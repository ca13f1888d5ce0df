//! One filter for each channel, with 16 channels in the lanes.

use anabranch::{Result, Team};
use ndarray::ArrayViewMut4;

use super::field::{ReceptiveField, planes, store};
use super::units::{Block, Cuts, Unit, Wish};
use super::{Method, Operands};
use crate::problem::Problem;
use crate::simd::{LANES, Line, Planes, Terms, loops};

/// More would leave the first-level cache, and fewer would be mostly borders.
const INPUT_LINES: usize = 768;

/// The weights are lines of channels, by 16 channels and tap.
pub struct Depthwise {
    pub problem: Problem,
    pub cuts: Cuts,
    pub field: ReceptiveField,
}

impl Depthwise {
    pub fn new(problem: Problem, threads: usize) -> Self {
        let in_lanes = Problem {
            images: 1,
            groups: problem.groups.div_ceil(LANES),
            filters: LANES,
            ..problem
        };
        let outputs = INPUT_LINES / ReceptiveField::lines_per_output(&problem);
        let wish = Wish {
            tile: [1, 1],
            least: outputs / 2 + 1,
            most: outputs,
            filters: LANES,
        };
        let cuts = Cuts::new(&in_lanes, threads, wish);
        let field = ReceptiveField::new(&problem, [cuts.rows, cuts.columns]);
        Self {
            problem,
            cuts,
            field,
        }
    }

    /// The 16 channels of `block` among `values`, whose planes are `stride` apart.
    pub fn planes<'a>(&self, values: &'a [f32], stride: usize, block: Block) -> Planes<'a> {
        let first = block.image * self.problem.groups;
        let end = first + self.problem.groups;
        planes(values, stride, first + block.group * LANES, end)
    }
}

impl Method for Depthwise {
    fn weight_lines(&self) -> usize {
        self.problem.groups.div_ceil(LANES) * self.problem.taps()
    }

    fn scratch_lines(&self) -> usize {
        self.field.lines() + self.cuts.pixels()
    }

    fn prepare(&self, _: &mut Team<'_>, prepared: &mut [Line], weights: &[f32]) -> Result {
        let (taps, channels) = (self.problem.taps(), self.problem.groups);
        for (slab, to) in prepared.chunks_exact_mut(taps).enumerate() {
            loops().gather(to, planes(weights, taps, slab * LANES, channels));
        }
        Ok(())
    }

    fn run(&self, team: &mut Team<'_>, out: ArrayViewMut4<f32>, operands: Operands<'_>) -> Result {
        let Self { problem, field, .. } = self;
        let (taps, mut pixels) = (Vec::from_iter(field.taps()), Vec::new());
        field.add_pixels(&mut pixels, 0, [self.cuts.rows, self.cuts.columns]);
        let work = |Unit { block, out, .. }: Unit<'_>, scratch: &mut [Line]| {
            let (image, sums) = scratch.split_at_mut(field.lines());
            let input = self.planes(operands.input, problem.plane(), block);
            field.load(image, input, block);
            let terms = Terms {
                image,
                pixels: &pixels[..out.dim().2 * self.cuts.columns],
                taps: &taps,
                accumulate: false,
            };
            loops().lane_product(sums, &operands.weights[block.group * taps.len()..], terms);
            store(out.remove_axis(ndarray::Axis(0)), sums, self.cuts.columns);
        };
        (self.cuts).run(team, problem, out, self.scratch_lines(), &work)
    }
}
