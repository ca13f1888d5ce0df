//! The gradient of the input, as forward convolutions of the output's gradient.
//!
//! With a stride, inputs that are a whole number of strides apart meet the same taps. Each such
//! *phase* is a convolution of stride 1 with those taps reversed, so no product is spent on zeros.

use anabranch::{Buffer, Result, Team};
use ndarray::{ArrayView4, ArrayViewMut4, Axis, Slice};

use super::Forward;
use super::lines::in_task;
use super::units::parts;
use crate::Algorithm;
use crate::problem::{Problem, Span};

const FILTERS_AT_ONCE: usize = 32;

pub struct BackwardData {
    problem: Problem,
    parts: Vec<([Phase; 2], Forward)>,
}

/// Along one axis.
#[derive(Clone, Copy)]
struct Phase {
    inputs: Slice,
    taps: Slice,
    span: Span,
}

/// Those that meet any tap.
fn phases(span: Span) -> Vec<Phase> {
    let common = greatest_common_divisor(span.stride, span.dilation);
    let (tap_step, dilation) = (span.stride / common, span.dilation / common);
    let phase = |tap: usize| {
        let (source, stride) = (span.source(0, tap), span.stride as isize);
        let (first, filter) = (
            source.rem_euclid(stride),
            (span.filter - tap).div_ceil(tap_step),
        );
        let phase = Phase {
            inputs: Slice::new(first, None, stride),
            taps: Slice::new(tap as isize, None, tap_step as isize),
            span: Span {
                input: span.output,
                filter,
                output: span
                    .input
                    .saturating_sub(first as usize)
                    .div_ceil(span.stride),
                stride: 1,
                dilation,
                padding: ((filter - 1) * dilation) as isize + source.div_euclid(stride),
            },
        };
        (phase.span.output > 0).then_some(phase)
    };
    (0..span.filter.min(tap_step)).filter_map(phase).collect()
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

impl BackwardData {
    /// Nothing, unless the algorithm applies to every phase. im2col stands for 1 × 1 too.
    pub fn new(algorithm: Algorithm, problem: &Problem, threads: usize) -> Option<Self> {
        let (mut parts, across) = (Vec::new(), phases(problem.columns));
        for rows in phases(problem.rows) {
            for &columns in &across {
                let part = Problem {
                    channels: problem.filters,
                    filters: problem.channels,
                    rows: rows.span,
                    columns: columns.span,
                    ..*problem
                };
                let algorithm = match algorithm {
                    Algorithm::Im2col if part.is_pointwise() => Algorithm::Pointwise,
                    other => other,
                };
                parts.push(([rows, columns], Forward::new(algorithm, &part, threads)?));
            }
        }
        let problem = *problem;
        (algorithm == Algorithm::Im2col || !parts.is_empty()).then_some(Self { problem, parts })
    }

    pub fn workspace_bytes(&self) -> usize {
        let bytes = |shape: [usize; 4]| size_of::<f32>() * shape.iter().product::<usize>();
        let is_strided = self.problem.rows.stride * self.problem.columns.stride > 1;
        let each = self.parts.iter().map(|(_, part)| {
            let result = usize::from(is_strided) * bytes(part.problem.output_shape());
            let weights = bytes(part.problem.weight_shape()) + part.weight_bytes();
            result + weights + part.scratch_bytes()
        });
        each.max().unwrap_or(0)
    }

    pub fn run(
        &self,
        team: &mut Team<'_>,
        mut out: ArrayViewMut4<f32>,
        gradient: ArrayView4<f32>,
        weights: ArrayView4<f32>,
    ) -> Result {
        if self.parts.len() < self.problem.rows.stride * self.problem.columns.stride {
            out.fill(0.0);
        }
        for (phases, part) in &self.parts {
            let (mut taps, mut out) = (weights.view(), out.view_mut());
            for (axis, phase) in [Axis(2), Axis(3)].into_iter().zip(phases) {
                taps.slice_axis_inplace(axis, phase.taps);
                taps.invert_axis(axis);
                out.slice_axis_inplace(axis, phase.inputs);
            }
            let mut turned = in_task(Buffer::zeros(part.problem.weight_shape()))?;
            self.swap_channels(team, turned.view_mut(), taps);
            let prepared = part.prepare(team, turned.view())?;
            part.run(team, out, gradient, turned.view(), &prepared)?;
        }
        Ok(())
    }

    /// Makes each group's input channels its filters.
    fn swap_channels(&self, team: &mut Team<'_>, to: ArrayViewMut4<f32>, from: ArrayView4<f32>) {
        let Problem {
            channels, filters, ..
        } = self.problem;
        let (_, _, rows, columns) = from.dim();
        team.share(parts(to, 0, FILTERS_AT_ONCE), |parts| {
            for (first, mut part) in parts {
                for (index, mut to) in (first..).zip(part.outer_iter_mut()) {
                    let (group, channel) = (index / channels, index % channels);
                    for filter in 0..filters {
                        for (y, x) in (0..rows).flat_map(|y| (0..columns).map(move |x| (y, x))) {
                            to[[filter, y, x]] = from[[group * filters + filter, channel, y, x]];
                        }
                    }
                }
            }
        });
    }
}
