//! A random convolution, and its three results by the definition in `f64`.

use anabranch::{Result, Runtime};
use anabranch_conv::Convolution;
use fastrand::Rng;
use ndarray::Array4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Forward,
    BackwardData,
    BackwardFilter,
}

pub const DIRECTIONS: [Direction; 3] = [
    Direction::Forward,
    Direction::BackwardData,
    Direction::BackwardFilter,
];

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub input: [usize; 4],
    pub weights: [usize; 4],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub before: [usize; 2],
    pub after: [usize; 2],
}

pub struct Case {
    pub settings: Convolution,
    pub x: Array4<f32>,
    pub w: Array4<f32>,
    pub dy: Array4<f32>,
    /// By direction.
    expected: [Vec<f64>; 3],
}

pub fn uniform(random: &mut Rng, shape: [usize; 4]) -> Array4<f32> {
    let values = (0..shape.iter().product::<usize>()).map(|_| 2.0 * random.f32() - 1.0);
    Array4::from_shape_vec(shape, values.collect()).unwrap()
}

impl Shape {
    pub fn plain(input: [usize; 4], weights: [usize; 4], stride: usize, padding: usize) -> Self {
        Self {
            input,
            weights,
            stride: [stride; 2],
            dilation: [1; 2],
            before: [padding; 2],
            after: [padding; 2],
        }
    }

    pub fn random(random: &mut Rng) -> Self {
        let mut pair = |most: usize| [random.usize(1..=most), random.usize(1..=most)];
        let (sides, any_filter, any_stride, any_dilation) = (pair(21), pair(9), pair(4), pair(3));
        let ([before, after], [channels, filters]) = ([pair(4), pair(4)], pair(35));
        let is_dense = random.bool();
        let filter = random
            .choice([[1, 1], [3, 3], [3, 3], any_filter, any_filter])
            .unwrap();
        let (groups, channels, filters) = match random.u8(..5) {
            0 => (channels, 1, 1),
            1 => (
                random.usize(2..4),
                channels.div_ceil(2),
                filters.div_ceil(2),
            ),
            _ => (1, channels, filters),
        };
        let dilation = if is_dense { [1; 2] } else { any_dilation };
        let is_bare = filter == [1, 1] && random.bool();
        let [before, after] = [before, after].map(|p| p.map(|p| if is_bare { 0 } else { p - 1 }));
        let side = |axis: usize| {
            let reach = (filter[axis] - 1) * dilation[axis] + 1;
            sides[axis] + (reach - 1).saturating_sub(before[axis] + after[axis])
        };
        Self {
            input: [random.usize(1..=3), groups * channels, side(0), side(1)],
            weights: [groups * filters, channels, filter[0], filter[1]],
            stride: if is_dense { [1; 2] } else { any_stride },
            dilation,
            before,
            after,
        }
    }
}

impl Case {
    pub fn new(random: &mut Rng, shape: Shape) -> Self {
        let ([images, channels, height, width], [filters, own, rows, columns]) =
            (shape.input, shape.weights);
        let groups = channels / own;
        let settings = (Convolution::new()
            .stride(shape.stride)
            .dilation(shape.dilation))
        .uneven_padding(shape.before, shape.after)
        .groups(groups);
        // For each tap, the outputs and the inputs that it joins.
        let links = |axis: usize, tap: usize| {
            let (length, taps) = (shape.input[2 + axis], shape.weights[2 + axis]);
            let last =
                length + shape.before[axis] + shape.after[axis] - (taps - 1) * shape.dilation[axis];
            let starts = (0..last).step_by(shape.stride[axis]);
            let input = |start: usize| {
                (start + tap * shape.dilation[axis]).wrapping_sub(shape.before[axis])
            };
            (
                starts.len(),
                Vec::from_iter(starts.map(input).enumerate().filter(|link| link.1 < length)),
            )
        };
        let (p, q) = (links(0, 0).0, links(1, 0).0);
        let (x, w) = (uniform(random, shape.input), uniform(random, shape.weights));
        let dy = uniform(random, [images, filters, p, q]);
        let [xs, ws, dys] = [&x, &w, &dy].map(|array| array.as_slice().unwrap());
        let [mut y, mut dx, mut dw] = [dys, xs, ws].map(|values| vec![0.0; values.len()]);
        for tap in 0..rows * columns {
            let (down, across) = (links(0, tap / columns).1, links(1, tap % columns).1);
            for (n, k, c) in ndarray::indices((images, filters, own)) {
                let plane = n * channels + k / (filters / groups) * own + c;
                let weight = (k * own + c) * rows * columns + tap;
                for &(i, row) in &down {
                    for &(j, column) in &across {
                        let (out, input) = (
                            ((n * filters + k) * p + i) * q + j,
                            (plane * height + row) * width + column,
                        );
                        y[out] += f64::from(xs[input]) * f64::from(ws[weight]);
                        dx[input] += f64::from(dys[out]) * f64::from(ws[weight]);
                        dw[weight] += f64::from(xs[input]) * f64::from(dys[out]);
                    }
                }
            }
        }
        Self {
            settings,
            x,
            w,
            dy,
            expected: [y, dx, dw],
        }
    }

    pub fn run(
        &self,
        runtime: &Runtime,
        settings: Convolution,
        direction: Direction,
    ) -> Result<Array4<f32>> {
        let (first, second, like) = match direction {
            Direction::Forward => (&self.x, &self.w, &self.dy),
            Direction::BackwardData => (&self.dy, &self.w, &self.x),
            Direction::BackwardFilter => (&self.x, &self.dy, &self.w),
        };
        let mut out = Array4::from_elem(like.raw_dim(), f32::NAN);
        runtime.flow(|f| {
            let accesses = (
                f.array(first).read(),
                f.array(second).read(),
                f.array(&mut out).write(),
            );
            match direction {
                Direction::Forward => settings.forward(f, accesses),
                Direction::BackwardData => settings.backward_data(f, accesses),
                Direction::BackwardFilter => settings.backward_filter(f, accesses),
            }
        })?;
        Ok(out)
    }

    /// The largest error, as a fraction of the largest result, or of the inputs' size if that is more.
    pub fn error(&self, direction: Direction, found: &Array4<f32>) -> f64 {
        let expected = &self.expected[direction as usize];
        assert_eq!(found.len(), expected.len());
        let largest = expected
            .iter()
            .fold(1.0, |most: f64, value| most.max(value.abs()));
        let errors = found
            .iter()
            .zip(expected)
            .map(|(&a, b)| (f64::from(a) - b).abs());
        errors.max_by(f64::total_cmp).unwrap_or(0.0) / largest
    }
}
