//! One member's layers while they learn: back-propagation, and Adam with weight decay.

use super::super::Layer;
use super::super::dense::{TILE, multiply, transpose};
use super::random::Random;

const MOMENTUM: f32 = 0.9;
const SQUARE_MOMENTUM: f32 = 0.99;

pub(super) struct Learner {
    stages: Vec<Stage>,
    batch: usize,
    /// The batch's inputs to each layer, and last its outputs. A row for each case.
    activations: Vec<Vec<f32>>,
    /// The loss's slopes, in the same shapes.
    slopes: Vec<Vec<f32>>,
    transposed: [Vec<f32>; 2],
    gradient: Vec<f32>,
    /// The momenta to the power of the steps taken.
    faded: [f32; 2],
}

struct Stage {
    inputs: usize,
    outputs: usize,
    weights: Parameters,
    biases: Parameters,
}

struct Parameters {
    values: Vec<f32>,
    means: Vec<f32>,
    squares: Vec<f32>,
}

/// The width of a row that holds `count` numbers.
pub(super) fn padded(count: usize) -> usize {
    count.next_multiple_of(TILE)
}

impl Learner {
    /// `widths` starts with the inputs. They and `batch` are [`padded`].
    pub fn new(widths: &[usize], batch: usize, random: &mut Random) -> Self {
        let stage = |pair: &[usize]| {
            let (inputs, outputs) = (pair[0], pair[1]);
            let bound = (3.0 / inputs as f32).sqrt();
            let weights = (0..inputs * outputs).map(|_| bound * random.signed());
            Stage {
                inputs,
                outputs,
                weights: Parameters::new(weights.collect()),
                biases: Parameters::new(vec![0.0; outputs]),
            }
        };
        let rows = || widths.iter().map(|w| vec![0.0; batch * w]).collect();
        let widest = widths.iter().copied().fold(batch, usize::max);
        Self {
            stages: widths.windows(2).map(stage).collect(),
            batch,
            activations: rows(),
            slopes: rows(),
            transposed: [(); 2].map(|()| vec![0.0; widest * widest]),
            gradient: vec![0.0; widest * widest],
            faded: [1.0; 2],
        }
    }

    /// A row for each case of the next batch.
    pub fn inputs(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.activations[0].chunks_exact_mut(self.stages[0].inputs)
    }

    /// Runs the batch. For each case it gives the outputs, and zeros to replace with their slopes.
    pub fn forward(&mut self) -> impl Iterator<Item = (&[f32], &mut [f32])> {
        let last = self.stages.len() - 1;
        for (index, stage) in self.stages.iter().enumerate() {
            let (before, after) = self.activations.split_at_mut(index + 1);
            let (x, y) = (&before[index], &mut after[0]);
            let columns = &mut self.transposed[0][..x.len()];
            transpose(x, self.batch, columns);
            multiply(columns, &stage.weights.values, stage.inputs, y);
            let floor = if index == last { f32::MIN } else { 0.0 };
            for row in y.chunks_exact_mut(stage.outputs) {
                for (y, bias) in row.iter_mut().zip(&stage.biases.values) {
                    *y = if *y + bias > floor { *y + bias } else { floor };
                }
            }
        }
        let (width, slopes) = (self.stages[last].outputs, &mut self.slopes[last + 1]);
        slopes.fill(0.0);
        let outputs = self.activations[last + 1].chunks_exact(width);
        outputs.zip(slopes.chunks_exact_mut(width))
    }

    /// Takes a step against the slopes. Weights also shrink by `rate · decay`.
    pub fn backward(&mut self, rate: f32, decay: f32) {
        self.faded = [self.faded[0] * MOMENTUM, self.faded[1] * SQUARE_MOMENTUM];
        self.faded = self.faded.map(flushed);
        let step = rate * (1.0 - self.faded[1]).sqrt() / (1.0 - self.faded[0]);
        for (index, stage) in self.stages.iter_mut().enumerate().rev() {
            let (before, after) = self.slopes.split_at_mut(index + 1);
            let (x, dx, dy) = (&self.activations[index], &mut before[index], &after[0]);
            let count = stage.inputs * stage.outputs;
            if index > 0 {
                let [columns, weights] = &mut self.transposed;
                let (columns, weights) = (&mut columns[..dy.len()], &mut weights[..count]);
                transpose(dy, self.batch, columns);
                transpose(&stage.weights.values, stage.inputs, weights);
                multiply(columns, weights, stage.outputs, dx);
                (dx.iter_mut().zip(x)).for_each(|(dx, &x)| *dx = if x > 0.0 { *dx } else { 0.0 });
            }
            let gradient = &mut self.gradient[..count];
            multiply(x, dy, self.batch, gradient);
            stage.weights.update(gradient, step, 1.0 - rate * decay);
            let sums = &mut gradient[..stage.outputs];
            sums.fill(0.0);
            for row in dy.chunks_exact(stage.outputs) {
                sums.iter_mut().zip(row).for_each(|(sum, dy)| *sum += dy);
            }
            stage.biases.update(sums, step, 1.0);
        }
    }

    /// Without the padding of the first layer's inputs and the last one's outputs.
    pub fn into_layers(self, inputs: usize, outputs: usize) -> Vec<Layer> {
        let last = self.stages.len() - 1;
        let layer = |(index, stage): (usize, &Stage)| {
            let rows = if index == 0 { inputs } else { stage.inputs };
            let columns = if index == last {
                outputs
            } else {
                stage.outputs
            };
            let rows = stage.weights.values.chunks_exact(stage.outputs).take(rows);
            Layer {
                weights: rows.flat_map(|row| &row[..columns]).copied().collect(),
                biases: stage.biases.values[..columns].to_vec(),
            }
        };
        self.stages.iter().enumerate().map(layer).collect()
    }
}

impl Parameters {
    fn new(values: Vec<f32>) -> Self {
        let zeros = vec![0.0; values.len()];
        Self {
            values,
            means: zeros.clone(),
            squares: zeros,
        }
    }

    fn update(&mut self, gradient: &[f32], step: f32, kept: f32) {
        let moments = self.means.iter_mut().zip(&mut self.squares);
        for ((value, (mean, square)), &g) in self.values.iter_mut().zip(moments).zip(gradient) {
            *mean = flushed(MOMENTUM * *mean + (1.0 - MOMENTUM) * g);
            *square = flushed(SQUARE_MOMENTUM * *square + (1.0 - SQUARE_MOMENTUM) * g * g);
            *value = flushed(kept * *value - step * *mean / (square.sqrt() + 1e-6));
        }
    }
}

/// What decays would become subnormal, which many processors are very slow with.
fn flushed(x: f32) -> f32 {
    if x.abs() < 1e-15 { 0.0 } else { x }
}
