//! The gradient of the weights. A unit is some weights, and sums over every image and pixel.

use anabranch::{Canceller, Result, Team};
use ndarray::{ArrayView4, ArrayViewMut4, Axis};

use super::depthwise::Depthwise;
use super::field::{ReceptiveField, planes, store};
use super::units::{Block, Cuts, Unit, parts};
use super::{MOST_LINES, Method, flattened, lines};
use crate::Algorithm;
use crate::problem::Problem;
use crate::simd::{LANES, Line, Patches, Planes, Terms, loops};

/// The most terms and filters of a unit, and the strips of pixels that it takes at a time.
const TERMS: usize = 192;
const FILTERS: usize = 128;
const STRIPS: usize = 16;

pub struct BackwardFilter {
    problem: Problem,
    /// Of weights that are one row long.
    cuts: Cuts,
    threads: usize,
    /// Otherwise it is im2col.
    depthwise: Option<Depthwise>,
}

#[derive(Clone, Copy)]
struct Operands<'a> {
    input: &'a [f32],
    gradient: &'a [f32],
    /// A unit is too long to finish first.
    canceller: &'a Canceller,
}

impl BackwardFilter {
    /// Nothing, if the algorithm does not apply.
    pub fn new(algorithm: Algorithm, problem: &Problem, threads: usize) -> Option<Self> {
        let problem = flattened(problem);
        let depthwise = match algorithm {
            Algorithm::Im2col => None,
            Algorithm::Depthwise if problem.is_depthwise() && ReceptiveField::suits(&problem) => {
                let method = Depthwise::new(problem, 1);
                Some((method.scratch_lines() <= MOST_LINES).then_some(method)?)
            }
            _ => return None,
        };
        let (depth, filters) = (problem.depth(), problem.filters);
        let (mut across, mut down) = (depth.div_ceil(TERMS), filters.div_ceil(FILTERS));
        while threads > 1 && problem.groups * across * down < 2 * threads {
            match (depth / across / 24, filters / down / LANES) {
                (..2, ..2) => break,
                (terms, panels) if terms >= panels => across += 1,
                _ => down += 1,
            }
        }
        let (group, filters, columns) = match depthwise {
            Some(_) => (LANES, LANES, depth),
            None => (
                filters,
                filters.div_ceil(down).next_multiple_of(LANES),
                depth.div_ceil(across),
            ),
        };
        let cuts = Cuts {
            images: 1,
            group,
            filters,
            rows: 1,
            columns,
            shares: 1,
        };
        Some(Self {
            problem,
            cuts,
            threads,
            depthwise,
        })
    }

    pub fn workspace_bytes(&self) -> usize {
        size_of::<Line>() * self.scratch_lines() * self.threads
    }

    fn scratch_lines(&self) -> usize {
        let operands = match &self.depthwise {
            Some(method) => method.scratch_lines(),
            None => STRIPS * ((self.cuts.columns | 1) + LANES * loops().panels()),
        };
        let sums = self.cuts.filters / LANES * self.cuts.columns;
        sums + operands
    }

    pub fn run(
        &self,
        team: &mut Team<'_>,
        out: ArrayViewMut4<f32>,
        input: ArrayView4<f32>,
        gradient: ArrayView4<f32>,
    ) -> Result {
        let shape = [1, out.dim().0, 1, self.problem.depth()];
        let canceller = &team.canceller();
        lines::reading(input, |input| {
            lines::reading(gradient, |gradient| {
                lines::writing(out, shape, |out| {
                    let work = |unit: Unit<'_>, scratch: &mut [Line]| {
                        self.compute(
                            unit,
                            scratch,
                            Operands {
                                input,
                                gradient,
                                canceller,
                            },
                        );
                    };
                    (self.cuts).run(team, &self.problem, out, self.scratch_lines(), &work)
                })
            })
        })
    }

    fn compute(&self, unit: Unit<'_>, scratch: &mut [Line], operands: Operands<'_>) {
        let (_, filters, _, terms) = unit.out.dim();
        let (sums, scratch) = scratch.split_at_mut(filters.div_ceil(LANES) * terms);
        sums.fill([0.0; LANES]);
        for image in 0..self.problem.images {
            let block = Block {
                image,
                ..unit.block
            };
            match &self.depthwise {
                Some(method) => add_depthwise(method, block, sums, scratch, operands),
                None => self.add_product(block, unit.filter, terms, sums, scratch, operands),
            }
        }
        for ((_, panel), sums) in parts(unit.out, 1, LANES).zip(sums.chunks_exact_mut(terms)) {
            store(panel.remove_axis(Axis(0)), sums, terms);
        }
    }

    /// The forward product with the roles changed: a term has a sum, and a strip of pixels is a tap.
    fn add_product(
        &self,
        block: Block,
        filter: usize,
        count: usize,
        sums: &mut [Line],
        scratch: &mut [Line],
        operands: Operands<'_>,
    ) {
        let (problem, loops, stride) = (&self.problem, loops(), count | 1);
        let (strips, gradients) = scratch.split_at_mut(STRIPS * stride);
        let taps: [usize; STRIPS] = std::array::from_fn(|strip| strip * stride);
        let terms: [usize; TERMS] = std::array::from_fn(|term| term);
        let group = block.image * problem.groups + block.group;
        let (plane, end) = (problem.plane(), (group + 1) * problem.filters);
        for first in (0..problem.pixels()).step_by(STRIPS * LANES) {
            if operands.canceller.check().is_err() {
                return;
            }
            let pixels = (problem.pixels() - first).min(STRIPS * LANES);
            let patches = Patches {
                problem,
                input: &operands.input[group * problem.channels * plane..],
                terms: block.column..block.column + count,
                pixels: first..first + pixels,
            };
            loops.unfold((strips, stride), &patches, gradients);
            let terms = Terms {
                image: strips,
                pixels: &terms[..count],
                taps: &taps[..pixels.div_ceil(LANES)],
                accumulate: true,
            };
            let mut filters = (group * problem.filters + filter..).step_by(LANES);
            for sums in sums.chunks_mut(loops.panels() * count) {
                let panels = gradients
                    .chunks_mut(STRIPS * LANES)
                    .take(sums.len() / count);
                for (to, filter) in panels.zip(&mut filters) {
                    let from = planes(operands.gradient, problem.pixels(), filter, end);
                    let values = &from.values[first..];
                    loops.gather(&mut to[..pixels], Planes { values, ..from });
                    to[pixels..pixels.next_multiple_of(LANES)].fill([0.0; LANES]);
                }
                loops.channel_product(sums, (gradients, STRIPS * LANES), terms);
            }
        }
    }
}

/// Likewise: a tap has a sum, and the pixels are its taps.
fn add_depthwise(
    method: &Depthwise,
    block: Block,
    sums: &mut [Line],
    scratch: &mut [Line],
    operands: Operands<'_>,
) {
    let Depthwise {
        problem,
        cuts,
        field,
    } = method;
    let (image, gradients) = scratch.split_at_mut(field.lines());
    let input = method.planes(operands.input, problem.plane(), block);
    let gradient = method.planes(operands.gradient, problem.pixels(), block);
    let (taps, mut pixels) = (Vec::from_iter(field.taps()), Vec::new());
    for row in (0..problem.rows.output).step_by(cuts.rows) {
        if operands.canceller.check().is_err() {
            return;
        }
        for column in (0..problem.columns.output).step_by(cuts.columns) {
            let rows = cuts.rows.min(problem.rows.output - row);
            let columns = cuts.columns.min(problem.columns.output - column);
            field.load(
                image,
                input,
                Block {
                    row,
                    column,
                    ..block
                },
            );
            for (y, to) in (row..row + rows).zip(gradients.chunks_exact_mut(columns)) {
                let values = &gradient.values[y * problem.columns.output + column..];
                loops().gather(to, Planes { values, ..gradient });
            }
            pixels.clear();
            field.add_pixels(&mut pixels, 0, [rows, columns]);
            let terms = Terms {
                image,
                pixels: &taps,
                taps: &pixels,
                accumulate: true,
            };
            loops().lane_product(sums, gradients, terms);
        }
    }
}
