//! Winograd and FFT: transform tiles of the input, multiply point by point, and transform back.
//!
//! The sum over channels is a matrix product at each point. All three steps run on one block of
//! tiles before the next, so the transformed arrays never go to main memory.

use anabranch::{Result, Team};
use ndarray::{ArrayViewMut4, Axis};

use super::direct::gather_panel;
use super::field::{ReceptiveField, planes, store};
use super::units::{Cuts, Unit, Wish, fill_parts, parts};
use super::{Method, Operands};
use crate::problem::Problem;
use crate::simd::{LANES, Line, Stage, Terms, Transform, loops};

/// A block's transformed input takes up to 256 KiB, if that leaves it enough tiles.
const POINT_LINES: usize = 4096;

/// The weights are lines of filters, by group, panel, point and channel.
pub struct Tiled {
    transform: Transform,
    problem: Problem,
    cuts: Cuts,
    field: ReceptiveField,
    /// The lines that the channels of one pixel take.
    slabs: usize,
    /// The most in a block.
    tiles: usize,
}

struct Scratch<'a> {
    /// By point, tile and 16 channels.
    points: &'a mut [Line],
    /// By point, panel and tile.
    sums: &'a mut [Line],
    /// The receptive field, and later the output.
    image: &'a mut [Line],
    spare: &'a mut [Line],
}

impl Tiled {
    pub fn new(transform: Transform, problem: Problem, threads: usize) -> Self {
        let (slabs, step) = (problem.channels.div_ceil(LANES), transform.step());
        let wish = Wish {
            tile: step,
            least: if transform.points() <= 36 { 42 } else { 12 },
            most: (POINT_LINES / (transform.points() * slabs)).min(60),
            filters: LANES * loops().panels(),
        };
        let cuts = Cuts::new(&problem, threads, wish);
        Self {
            transform,
            problem,
            cuts,
            field: ReceptiveField::new(&problem, [cuts.rows, cuts.columns]),
            slabs,
            tiles: cuts.pixels() / (step[0] * step[1]),
        }
    }

    /// The lines from one point of the input to the next. It is odd, so that a tile's points fall in
    /// different sets of the cache.
    fn input_step(&self) -> usize {
        (self.tiles * self.slabs) | 1
    }

    /// The same for the sums.
    fn sum_step(&self) -> usize {
        (self.tiles * loops().panels()) | 1
    }

    fn panel_lines(&self) -> usize {
        self.transform.points() * self.slabs * LANES
    }

    fn scratch_parts(&self) -> [usize; 4] {
        let points = self.transform.points();
        [
            points * self.input_step(),
            points * self.sum_step(),
            self.field.lines(),
            self.transform.spare(),
        ]
    }

    /// Where the tiles of one image of `unit` start, in rows of `pitch` lines.
    fn corners(
        &self,
        unit: &Unit<'_>,
        pitch: usize,
    ) -> impl Iterator<Item = usize> + Clone + use<> {
        let ((_, _, rows, columns), step) = (unit.out.dim(), self.transform.step());
        let row = move |y| (0..columns).step_by(step[1]).map(move |x| y * pitch + x);
        (0..rows).step_by(step[0]).flat_map(row)
    }

    fn transform_input(&self, unit: &Unit<'_>, scratch: &mut Scratch<'_>, input: &[f32]) {
        let (problem, loops, step) = (&self.problem, loops(), self.input_step());
        let corners = self.corners(unit, self.field.width);
        let tiles = corners.clone().count();
        for image in 0..unit.out.len_of(Axis(0)) {
            let group = (unit.block.image + image) * problem.groups + unit.block.group;
            let (first, end) = (group * problem.channels, (group + 1) * problem.channels);
            for slab in 0..self.slabs {
                let from = planes(input, problem.plane(), first + slab * LANES, end);
                self.field.load(scratch.image, from, unit.block);
                for (tile, corner) in corners.clone().enumerate() {
                    let to = &mut scratch.points[(image * tiles + tile) * self.slabs + slab..];
                    let from = (&scratch.image[corner..], self.field.width);
                    loops.transform(
                        &self.transform,
                        Stage::Input,
                        (to, step),
                        from,
                        scratch.spare,
                    );
                }
            }
        }
    }

    fn compute(&self, unit: Unit<'_>, scratch: Scratch<'_>, weights: &[Line], terms: Terms<'_>) {
        let (loops, stride) = (loops(), self.panel_lines());
        let (input_step, sum_step) = (self.input_step(), self.sum_step());
        let corners = self.corners(&unit, self.cuts.columns);
        let tiles = unit.out.len_of(Axis(0)) * corners.clone().count();
        let first = unit.block.group * self.problem.filters.div_ceil(LANES);
        for (filter, out) in parts(unit.out, 1, LANES * loops.panels()) {
            let weights = &weights[(first + (unit.filter + filter) / LANES) * stride..];
            let count = out.len_of(Axis(1)).div_ceil(LANES) * tiles;
            for point in 0..self.transform.points() {
                let terms = Terms {
                    image: &scratch.points[point * input_step..],
                    pixels: &terms.pixels[..tiles],
                    ..terms
                };
                let sums = &mut scratch.sums[point * sum_step..][..count];
                let weights = &weights[point * self.slabs * LANES..];
                loops.channel_product(sums, (weights, stride), terms);
            }
            let mut next = 0..;
            for (_, mut panel) in parts(out, 1, LANES) {
                for out in panel.outer_iter_mut() {
                    for (corner, tile) in corners.clone().zip(&mut next) {
                        let to = (&mut scratch.image[corner..], self.cuts.columns);
                        let from = (&scratch.sums[tile..], sum_step);
                        loops.transform(&self.transform, Stage::Output, to, from, scratch.spare);
                    }
                    store(out, scratch.image, self.cuts.columns);
                }
            }
        }
    }
}

impl Method for Tiled {
    fn tile(&self) -> Option<[usize; 2]> {
        Some(self.transform.step())
    }

    fn weight_lines(&self) -> usize {
        self.problem.groups * self.problem.filters.div_ceil(LANES) * self.panel_lines()
    }

    fn scratch_lines(&self) -> usize {
        let preparing = self.problem.depth() + self.transform.spare();
        preparing.max(self.scratch_parts().iter().sum())
    }

    fn prepare(&self, team: &mut Team<'_>, prepared: &mut [Line], weights: &[f32]) -> Result {
        let (problem, depth) = (&self.problem, self.problem.depth());
        let (size, scratch) = (self.panel_lines(), depth + self.transform.spare());
        fill_parts(team, prepared, size, scratch, &|panel, to, scratch| {
            let (terms, spare) = scratch.split_at_mut(depth);
            gather_panel(terms, weights, problem, panel);
            for (channel, taps) in terms.chunks_exact(problem.taps()).enumerate() {
                let to = (&mut to[channel..], self.slabs * LANES);
                let from = (taps, problem.columns.filter);
                loops().transform(&self.transform, Stage::Filter, to, from, spare);
            }
        })
    }

    fn run(&self, team: &mut Team<'_>, out: ArrayViewMut4<f32>, operands: Operands<'_>) -> Result {
        let terms = Terms {
            image: &[],
            pixels: &Vec::from_iter((0..self.tiles).map(|tile| tile * self.slabs)),
            taps: &Vec::from_iter(0..self.slabs),
            accumulate: false,
        };
        let work = |unit: Unit<'_>, mut scratch: &mut [Line]| {
            let mut part = |lines| scratch.split_off_mut(..lines).expect("it has room");
            let [points, sums, image, spare] = self.scratch_parts().map(&mut part);
            let mut scratch = Scratch {
                points,
                sums,
                image,
                spare,
            };
            if unit.is_new_block {
                self.transform_input(&unit, &mut scratch, operands.input);
            }
            self.compute(unit, scratch, operands.weights, terms);
        };
        (self.cuts).run(team, &self.problem, out, self.scratch_lines(), &work)
    }
}
