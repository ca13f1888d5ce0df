//! The algorithms for the CPU. Each cuts the output into units, which a team's threads claim.
//!
//! No sum is ever split, so a result has the same bits on any number of threads.

pub mod backward_data;
pub mod backward_filter;
mod columns;
mod depthwise;
mod direct;
mod field;
mod lines;
mod range;
mod tiled;
mod units;

use std::sync::OnceLock;

use anabranch::{Result, Team};
use ndarray::{ArrayView4, ArrayViewMut4, s};

use direct::Direct;
use lines::Lines;
use range::{Band, Profile};

use crate::Algorithm;
use crate::problem::{Problem, Span};
use crate::simd::{Fourier, Line, Transform};

/// No algorithm that has a rival asks for more than this many lines in one piece: 512 MiB.
const MOST_LINES: usize = 1 << 23;

/// A forward algorithm, set up for one problem.
trait Method: Sync {
    /// The size of the prepared weights.
    fn weight_lines(&self) -> usize;

    /// What each thread needs.
    fn scratch_lines(&self) -> usize;

    /// `prepared` holds zeros. The result depends on nothing but the weights and the groups.
    fn prepare(&self, team: &mut Team<'_>, prepared: &mut [Line], weights: &[f32]) -> Result;

    /// `out` is in row-major order. For `direct`, it may be some rows of such an array.
    fn run(&self, team: &mut Team<'_>, out: ArrayViewMut4<f32>, operands: Operands<'_>) -> Result;

    /// The rows and columns of the outputs that share their rounding errors, if any do.
    fn tile(&self) -> Option<[usize; 2]> {
        None
    }
}

#[derive(Clone, Copy)]
struct Operands<'a> {
    input: &'a [f32],
    weights: &'a [Line],
}

/// Weights that are prepared for one algorithm.
pub struct Weights {
    lines: Lines,
    /// For an algorithm that has tiles. Without it, none of its outputs can be trusted.
    profile: Option<Profile>,
    /// The same weights for `direct`, once a tile has needed them.
    for_repairs: OnceLock<Lines>,
}

/// A forward convolution by one algorithm.
pub struct Forward {
    problem: Problem,
    threads: usize,
    method: Box<dyn Method>,
}

impl Forward {
    /// Nothing, if the algorithm does not apply. The problem has no empty axis.
    pub fn new(algorithm: Algorithm, problem: &Problem, threads: usize) -> Option<Self> {
        let problem = flattened(problem);
        let filter = [problem.rows.filter, problem.columns.filter];
        let in_lanes = !problem.is_depthwise() || problem.groups == 1;
        let tiled = |transform| -> Option<Box<dyn Method>> {
            let suits = in_lanes && problem.rows.is_dense() && problem.columns.is_dense();
            suits.then(|| Box::new(tiled::Tiled::new(transform, problem, threads)) as _)
        };
        let has_field = field::ReceptiveField::suits(&problem);
        let method: Box<dyn Method> = match algorithm {
            Algorithm::Pointwise | Algorithm::Im2col
                if problem.is_pointwise() == (algorithm == Algorithm::Pointwise) =>
            {
                Box::new(columns::Columns::new(problem, threads))
            }
            Algorithm::Direct if has_field && in_lanes => Box::new(Direct::new(problem, threads)),
            Algorithm::Depthwise if has_field && !in_lanes => {
                Box::new(depthwise::Depthwise::new(problem, threads))
            }
            Algorithm::Winograd2 if filter == [3, 3] => tiled(Transform::Winograd2)?,
            Algorithm::Winograd4 if filter == [3, 3] => tiled(Transform::Winograd4)?,
            Algorithm::Fft if filter[0].max(filter[1]) > 3 => {
                tiled(Transform::Fourier(Fourier::new(filter)?))?
            }
            _ => return None,
        };
        let is_last_resort = matches!(algorithm, Algorithm::Pointwise | Algorithm::Im2col);
        let fits =
            is_last_resort || method.weight_lines().max(method.scratch_lines()) <= MOST_LINES;
        fits.then_some(Self {
            problem,
            threads,
            method,
        })
    }

    pub fn weight_bytes(&self) -> usize {
        size_of::<Line>() * self.method.weight_lines()
    }

    pub fn scratch_bytes(&self) -> usize {
        size_of::<Line>() * self.method.scratch_lines() * self.threads
    }

    pub fn prepare(&self, team: &mut Team<'_>, weights: ArrayView4<f32>) -> Result<Weights> {
        let mut prepared = Weights {
            lines: Lines::zeros(self.method.weight_lines())?,
            profile: None,
            for_repairs: OnceLock::new(),
        };
        lines::reading(weights, |weights| {
            if self.method.tile().is_some() {
                prepared.profile = Profile::of(team, &self.problem, weights)?;
            }
            self.method.prepare(team, &mut prepared.lines, weights)
        })?;
        Ok(prepared)
    }

    /// `prepared` was made from `weights`.
    pub fn run(
        &self,
        team: &mut Team<'_>,
        out: ArrayViewMut4<f32>,
        input: ArrayView4<f32>,
        weights: ArrayView4<f32>,
        prepared: &Weights,
    ) -> Result {
        lines::reading(input, |input| {
            lines::writing(out, self.problem.output_shape(), |mut out| {
                let bands = match (self.method.tile(), &prepared.profile) {
                    (None, _) => Vec::new(),
                    (Some(tile), Some(profile)) => {
                        profile.spoilt(team, &self.problem, tile, input)?
                    }
                    (Some(_), None) => vec![Band {
                        images: 0..self.problem.images,
                        rows: 0..self.problem.rows.output,
                    }],
                };
                let operands = Operands {
                    input,
                    weights: &prepared.lines,
                };
                self.method.run(team, out.view_mut(), operands)?;
                if bands.is_empty() {
                    return Ok(());
                }
                // The model learns the times of shapes, and these depend on the values.
                team.untimed(|team| {
                    let weights = self.prepare_repairs(team, weights, &prepared.for_repairs)?;
                    let operands = Operands { input, weights };
                    (bands.into_iter())
                        .try_for_each(|band| self.repair(team, out.view_mut(), band, operands))
                })
            })
        })
    }

    fn prepare_repairs<'a>(
        &self,
        team: &mut Team<'_>,
        weights: ArrayView4<f32>,
        kept: &'a OnceLock<Lines>,
    ) -> Result<&'a Lines> {
        if let Some(lines) = kept.get() {
            return Ok(lines);
        }
        let direct = Direct::new(self.problem, self.threads);
        let mut lines = Lines::zeros(direct.weight_lines())?;
        lines::reading(weights, |weights| direct.prepare(team, &mut lines, weights))?;
        Ok(kept.get_or_init(|| lines))
    }

    /// Computes `band` again, by `direct`.
    fn repair(
        &self,
        team: &mut Team<'_>,
        mut out: ArrayViewMut4<f32>,
        Band { images, rows }: Band,
        operands: Operands<'_>,
    ) -> Result {
        let mut part = self.problem;
        part.images = images.len();
        part.rows.output = rows.len();
        part.rows.padding -= rows.start as isize;
        let input = &operands.input[images.start * part.groups * part.channels * part.plane()..];
        let out = out.slice_mut(s![images, .., rows, ..]);
        Direct::new(part, self.threads).run(team, out, Operands { input, ..operands })
    }
}

/// To a pointwise convolution an image is one long row, which leaves one ragged end.
fn flattened(problem: &Problem) -> Problem {
    let of_length = |length| Span {
        input: length,
        output: length,
        ..problem.rows
    };
    match problem.is_pointwise() {
        true => Problem {
            rows: of_length(1),
            columns: of_length(problem.pixels()),
            ..*problem
        },
        false => *problem,
    }
}
