//! The three directions as matrix products by a GPU's BLAS.
//!
//! A few images at a time are unfolded into a matrix with a row for each channel and tap, and a column
//! for each pixel of the output. The weights and the output are copied to and from matrices too, so
//! the task's arrays may have any layout, and each group needs only one product.

use anabranch::kernel::*;
use anabranch::{BoxError, Codelet, DeviceStream, DeviceView, DeviceViewMut};
use ndarray::{ArrayRef4, Ix2, Ix4};

use crate::codelets::{Accesses, Direction, Workload};
use crate::problem::Problem;

/// The elements of the matrices of the images that are taken together, unless one has more.
const BATCH_ELEMENTS: usize = 16 << 20;
/// More would make many products that are each too small for a GPU.
const MOST_GROUPS: usize = 32;

type Queued = Result<(), BoxError>;
type Tensor<'a> = DeviceView<'a, f32, Ix4>;
type TensorMut<'a> = DeviceViewMut<'a, f32, Ix4>;
type MatrixMut<'a> = DeviceViewMut<'a, f32, Ix2>;

pub(crate) fn add_variant(
    codelet: Codelet<Accesses, Workload>,
    direction: Direction,
) -> Codelet<Accesses, Workload> {
    codelet
        .blas(move |stream, views, workload| run(stream, direction, &workload.problem, views))
        .when(|_, Workload { problem, .. }| {
            let fits = |elements: f64| elements < f64::from(i32::MAX);
            let image = rows(problem).map(|rows| rows as f64 * problem.pixels() as f64);
            problem.images > 0 && problem.groups <= MOST_GROUPS && image.into_iter().all(fits)
        })
        .workspace(|_, workload| {
            lengths(&workload.problem).iter().sum::<usize>() * size_of::<f32>()
        })
}

/// Of the unfolded input, and of the output.
fn rows(problem: &Problem) -> [usize; 2] {
    [problem.depth(), problem.filters].map(|rows| problem.groups * rows)
}

fn batch(problem: &Problem) -> usize {
    let image = rows(problem).iter().sum::<usize>() * problem.pixels();
    (BATCH_ELEMENTS / image).clamp(1, problem.images)
}

/// The room for the weights, the unfolded input and the output. Each starts where wide loads can.
fn lengths(problem: &Problem) -> [usize; 3] {
    let ([inputs, outputs], columns) = (rows(problem), batch(problem) * problem.pixels());
    [
        outputs * problem.depth(),
        inputs * columns,
        outputs * columns,
    ]
    .map(|n| n.next_multiple_of(64))
}

fn run(
    stream: &mut DeviceStream<'_>,
    direction: Direction,
    problem: &Problem,
    (first, second, mut out): (Tensor<'_>, Tensor<'_>, TensorMut<'_>),
) -> Queued {
    let ([inputs, outputs], [for_weights, for_inputs, _]) = (rows(problem), lengths(problem));
    let workspace = stream.take_workspace::<f32>().expect("it asks for one");
    let (weights, rest) = workspace.split_at(0, for_weights);
    let (mut unfolded, mut output) = rest.split_at(0, for_inputs);
    let weights = weights.slice(0, 0..outputs * problem.depth());
    let mut w = weights.reshape((outputs, problem.depth()));
    if direction != Direction::BackwardFilter {
        copy(stream, w.reborrow().reshape(problem.weight_shape()), second)?;
    }
    for start in (0..problem.images).step_by(batch(problem)) {
        let images = start..problem.images.min(start + batch(problem));
        let columns = images.len() * problem.pixels();
        let mut x = unfolded
            .reborrow()
            .slice(0, 0..inputs * columns)
            .reshape((inputs, columns));
        let mut y = output
            .reborrow()
            .slice(0, 0..outputs * columns)
            .reshape((outputs, columns));
        let first = first.slice(0, images.clone());
        match direction {
            Direction::Forward => {
                between(
                    stream,
                    unfold(),
                    problem,
                    by_image(problem, x.reborrow()),
                    first,
                )?;
                for_each_group(
                    problem,
                    [w.reborrow(), x.reborrow(), y.reborrow()],
                    |[w, x, y]| stream.gemm((1.0, 0.0), [w.view(), x.view()], y),
                )?;
                copy(
                    stream,
                    out.reborrow().slice(0, images),
                    by_image(problem, y).view(),
                )?;
            }
            Direction::BackwardData => {
                copy(stream, by_image(problem, y.reborrow()), first)?;
                for_each_group(
                    problem,
                    [w.reborrow(), x.reborrow(), y.reborrow()],
                    |[w, x, y]| stream.gemm((1.0, 0.0), [w.view().swap_axes(0, 1), y.view()], x),
                )?;
                let dx = out.reborrow().slice(0, images);
                between(stream, fold(), problem, dx, by_image(problem, x).view())?;
            }
            Direction::BackwardFilter => {
                between(
                    stream,
                    unfold(),
                    problem,
                    by_image(problem, x.reborrow()),
                    first,
                )?;
                copy(
                    stream,
                    by_image(problem, y.reborrow()),
                    second.slice(0, images),
                )?;
                let kept = if start == 0 { 0.0 } else { 1.0 };
                for_each_group(
                    problem,
                    [w.reborrow(), x.reborrow(), y.reborrow()],
                    |[w, x, y]| stream.gemm((1.0, kept), [y.view(), x.view().swap_axes(0, 1)], w),
                )?;
            }
        }
    }
    match direction {
        Direction::BackwardFilter => copy(stream, out, w.view().reshape(problem.weight_shape())),
        _ => Ok(()),
    }
}

/// Calls `multiply` with each group's rows of the matrices.
fn for_each_group(
    problem: &Problem,
    mut matrices: [MatrixMut<'_>; 3],
    mut multiply: impl FnMut([MatrixMut<'_>; 3]) -> Queued,
) -> Queued {
    (0..problem.groups).try_for_each(|group| {
        multiply(matrices.each_mut().map(|matrix| {
            let rows = matrix.shape()[0] / problem.groups;
            matrix.reborrow().slice(0, group * rows..(group + 1) * rows)
        }))
    })
}

/// A matrix with a column for each pixel, as `[image, row of the matrix, row, column]`.
fn by_image<'a>(problem: &Problem, matrix: MatrixMut<'a>) -> TensorMut<'a> {
    let (rows, images) = (matrix.shape()[0], matrix.shape()[1] / problem.pixels());
    let shape = (rows, images, problem.rows.output, problem.columns.output);
    matrix.reshape(shape).swap_axes(0, 1)
}

/// One for each element.
fn items(to: &TensorMut<'_>) -> (usize, usize, usize) {
    let shape = to.shape();
    (shape[0] * shape[1], shape[2], shape[3])
}

fn copy(stream: &mut DeviceStream<'_>, to: TensorMut<'_>, from: Tensor<'_>) -> Queued {
    stream.launch(copy_tensor().forall(items(&to)), [to.into(), from.into()])
}

/// Launches [`unfold`] or [`fold`].
fn between<P>(
    stream: &mut DeviceStream<'_>,
    kernel: anabranch::Kernel<P>,
    Problem { rows, columns, .. }: &Problem,
    to: TensorMut<'_>,
    from: Tensor<'_>,
) -> Queued {
    let launch = kernel.forall(items(&to));
    let arguments = [
        to.into(),
        from.into(),
        rows.filter.into(),
        columns.filter.into(),
        rows.stride.into(),
        columns.stride.into(),
        rows.dilation.into(),
        columns.dilation.into(),
        (rows.padding as usize).into(),
        (columns.padding as usize).into(),
    ];
    stream.launch(launch, arguments)
}

#[kernel]
fn copy_tensor(to: &mut ArrayRef4<f32>, from: &ArrayRef4<f32>) {
    let (i, j) = (global_id(0) / to.shape()[1], global_id(0) % to.shape()[1]);
    to[[i, j, global_id(1), global_id(2)]] = from[[i, j, global_id(1), global_id(2)]];
}

#[kernel]
fn unfold(
    unfolded: &mut ArrayRef4<f32>,
    x: &ArrayRef4<f32>,
    height: usize,
    width: usize,
    row_stride: usize,
    column_stride: usize,
    row_dilation: usize,
    column_dilation: usize,
    top: usize,
    left: usize,
) {
    let (image, line) = (
        global_id(0) / unfolded.shape()[1],
        global_id(0) % unfolded.shape()[1],
    );
    let (channel, r, s) = (line / width / height, line / width % height, line % width);
    let row = (global_id(1) * row_stride + r * row_dilation).wrapping_sub(top);
    let column = (global_id(2) * column_stride + s * column_dilation).wrapping_sub(left);
    let mut value = 0.0;
    if row < x.shape()[2] && column < x.shape()[3] {
        value = x[[image, channel, row, column]];
    }
    unfolded[[image, line, global_id(1), global_id(2)]] = value;
}

/// Sums the elements that [`unfold`] would have copied from each of `dx`.
#[kernel]
fn fold(
    dx: &mut ArrayRef4<f32>,
    unfolded: &ArrayRef4<f32>,
    height: usize,
    width: usize,
    row_stride: usize,
    column_stride: usize,
    row_dilation: usize,
    column_dilation: usize,
    top: usize,
    left: usize,
) {
    let (image, channel) = (global_id(0) / dx.shape()[1], global_id(0) % dx.shape()[1]);
    let mut sum = 0.0_f32;
    for r in 0..height {
        // One that wraps is beyond any output, whatever it is divided by.
        let down = (global_id(1) + top).wrapping_sub(r * row_dilation);
        for s in 0..width {
            let across = (global_id(2) + left).wrapping_sub(s * column_dilation);
            let (row, column) = (down / row_stride, across / column_stride);
            let is_hit = row * row_stride == down && column * column_stride == across;
            if is_hit && row < unfolded.shape()[2] && column < unfolded.shape()[3] {
                sum += unfolded[[image, (channel * height + r) * width + s, row, column]];
            }
        }
    }
    dx[[image, channel, global_id(1), global_id(2)]] = sum;
}
