//! The three directions in the kernel language, for devices.
//!
//! An item sums one element for each of [`OWN`] neighbouring channels, which share what it reads.

use anabranch::Codelet;
use anabranch::kernel::*;
use ndarray::ArrayRef4;

use crate::Algorithm;
use crate::codelets::{Accesses, Direction, Workload};

const OWN: usize = 4;

pub(crate) fn add_kernel(
    codelet: Codelet<Accesses, Workload>,
    direction: Direction,
) -> Codelet<Accesses, Workload> {
    let launch = move |(first, second, out): Accesses, workload: &Workload| {
        let problem = &workload.problem;
        let (rows, columns) = (problem.rows, problem.columns);
        let teams = |channels: usize| problem.groups * channels.div_ceil(OWN);
        let launch = match direction {
            Direction::Forward => forward().forall((
                problem.images * teams(problem.filters),
                rows.output,
                columns.output,
            )),
            Direction::BackwardData => backward_data().forall((
                problem.images * teams(problem.channels),
                rows.input,
                columns.input,
            )),
            Direction::BackwardFilter => {
                backward_filter().forall((teams(problem.filters), problem.channels, problem.taps()))
            }
        };
        let arguments = (
            out,
            first,
            second,
            problem.groups,
            rows.stride,
            columns.stride,
            rows.dilation,
            columns.dilation,
            rows.padding as usize,
            columns.padding as usize,
        );
        (launch, arguments)
    };
    codelet.kernel(Algorithm::Kernel.name(), launch)
}

/// The image, the group and the first channel within it, of an item that has `index`.
#[device]
fn place(index: usize, groups: usize, channels: usize) -> (usize, usize, usize) {
    let teams = channels.div_ceil(OWN);
    (
        index / teams / groups,
        index / teams % groups,
        index % teams * OWN,
    )
}

#[kernel]
fn forward(
    y: &mut ArrayRef4<f32>,
    x: &ArrayRef4<f32>,
    w: &ArrayRef4<f32>,
    groups: usize,
    row_stride: usize,
    column_stride: usize,
    row_dilation: usize,
    column_dilation: usize,
    top: usize,
    left: usize,
) {
    let (filters, channels) = (w.shape()[0] / groups, w.shape()[1]);
    let (image, group, first) = place(global_id(0), groups, filters);
    let mut sums = [0.0_f32; OWN];
    for r in 0..w.shape()[2] {
        let row = (global_id(1) * row_stride + r * row_dilation).wrapping_sub(top);
        for s in 0..w.shape()[3] {
            let column = (global_id(2) * column_stride + s * column_dilation).wrapping_sub(left);
            if row < x.shape()[2] && column < x.shape()[3] {
                for c in 0..channels {
                    let value = x[[image, group * channels + c, row, column]];
                    for k in 0..OWN {
                        sums[k] +=
                            value * w[[group * filters + min(first + k, filters - 1), c, r, s]];
                    }
                }
            }
        }
    }
    for k in 0..OWN {
        if first + k < filters {
            y[[
                image,
                group * filters + first + k,
                global_id(1),
                global_id(2),
            ]] = sums[k];
        }
    }
}

#[kernel]
fn backward_data(
    dx: &mut ArrayRef4<f32>,
    dy: &ArrayRef4<f32>,
    w: &ArrayRef4<f32>,
    groups: usize,
    row_stride: usize,
    column_stride: usize,
    row_dilation: usize,
    column_dilation: usize,
    top: usize,
    left: usize,
) {
    let (filters, channels) = (w.shape()[0] / groups, w.shape()[1]);
    let (image, group, first) = place(global_id(0), groups, channels);
    let mut sums = [0.0_f32; OWN];
    for r in 0..w.shape()[2] {
        // One that wraps is beyond any output, whatever it is divided by.
        let down = (global_id(1) + top).wrapping_sub(r * row_dilation);
        for s in 0..w.shape()[3] {
            let across = (global_id(2) + left).wrapping_sub(s * column_dilation);
            let (row, column) = (down / row_stride, across / column_stride);
            let is_hit = row * row_stride == down && column * column_stride == across;
            if is_hit && row < dy.shape()[2] && column < dy.shape()[3] {
                for k in group * filters..(group + 1) * filters {
                    let value = dy[[image, k, row, column]];
                    for c in 0..OWN {
                        sums[c] += value * w[[k, min(first + c, channels - 1), r, s]];
                    }
                }
            }
        }
    }
    for c in 0..OWN {
        if first + c < channels {
            dx[[
                image,
                group * channels + first + c,
                global_id(1),
                global_id(2),
            ]] = sums[c];
        }
    }
}

#[kernel]
fn backward_filter(
    dw: &mut ArrayRef4<f32>,
    x: &ArrayRef4<f32>,
    dy: &ArrayRef4<f32>,
    groups: usize,
    row_stride: usize,
    column_stride: usize,
    row_dilation: usize,
    column_dilation: usize,
    top: usize,
    left: usize,
) {
    let (filters, channels) = (dw.shape()[0] / groups, dw.shape()[1]);
    let (_, group, first) = place(global_id(0), groups, filters);
    let (c, r, s) = (
        global_id(1),
        global_id(2) / dw.shape()[3],
        global_id(2) % dw.shape()[3],
    );
    let mut sums = [0.0_f32; OWN];
    for image in 0..x.shape()[0] {
        for p in 0..dy.shape()[2] {
            let row = (p * row_stride + r * row_dilation).wrapping_sub(top);
            for q in 0..dy.shape()[3] {
                let column = (q * column_stride + s * column_dilation).wrapping_sub(left);
                if row < x.shape()[2] && column < x.shape()[3] {
                    let value = x[[image, group * channels + c, row, column]];
                    for k in 0..OWN {
                        sums[k] += value
                            * dy[[image, group * filters + min(first + k, filters - 1), p, q]];
                    }
                }
            }
        }
    }
    for k in 0..OWN {
        if first + k < filters {
            dw[[group * filters + first + k, c, r, s]] = sums[k];
        }
    }
}
