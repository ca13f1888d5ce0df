// Written by `anabranch model export`. Do not edit: export the models again.

/// Predicts the time of each variant of one operation.
#[allow(dead_code)]
#[derive(Debug)]
pub struct Model {
    /// The library that has the variants, with its version.
    pub library: &'static str,
    /// What they were timed on.
    pub device: &'static str,
    /// What they compute.
    pub operation: &'static str,
    /// The names of the values that a prediction takes, in order.
    pub features: &'static [&'static str],
    /// The names of the variants, in the order of their predictions.
    pub variants: &'static [&'static str],
    /// Each feature's unit and reach.
    scales: &'static [[f32; 2]],
    work: Work,
    /// Each input's feature, form, centre and scale.
    inputs: &'static [(usize, Form, f32, f32)],
    outputs: &'static [Output],
    members: usize,
    widths: &'static [usize],
    /// For each member and layer, a row of weights for each input, and then the biases.
    parameters: &'static [f32],
}

/// The model for exactly this key, if there is one.
#[allow(dead_code)]
pub fn find(library: &str, device: &str, operation: &str) -> Option<&'static Model> {
    let key = (library, device, operation);
    MODELS
        .iter()
        .find(|model| (model.library, model.device, model.operation) == key)
}

#[allow(dead_code)]
impl Model {
    /// Writes each variant's time and its likely error, where 0.1 is about 10%. A spread of 1 or
    /// more is far from the training data, and an infinite one marks an untrained variant.
    ///
    /// False unless there is one finite value for each feature, the work is positive, and both
    /// slices have room for the variants.
    pub fn predict(&self, values: &[f64], seconds: &mut [f64], spreads: &mut [f64]) -> bool {
        let fits = values.len() == self.features.len()
            && seconds.len().min(spreads.len()) >= self.variants.len();
        if !fits || !values.iter().all(|value| value.is_finite()) {
            return false;
        }
        let mut octaves = [0.0; 128];
        for ((octaves, [unit, _]), &value) in octaves.iter_mut().zip(self.scales).zip(values) {
            let size = log2(1.0 + value.abs() / f64::from(*unit)) as f32;
            *octaves = if value < 0.0 { -size } else { size };
        }
        let [sums, least, most] = self.run(&self.encode(values, &octaves));
        for (index, output) in self.outputs.iter().enumerate() {
            let exponent = output.gain * (sums[index] / self.members as f32);
            let work = self.work.of(values);
            seconds[index] = exp2(exponent.into()) * work / f64::from(output.rate) * 1e-3;
            if !(seconds[index] > 0.0 && seconds[index].is_finite()) {
                return false;
            }
            let mut distance = 0.0f32;
            for ((range, scale), at) in output.ranges.iter().zip(self.scales).zip(octaves) {
                distance = distance.max((range[0] - at).max(at - range[1]) / scale[1]);
            }
            let weight = 0.25 * core::f32::consts::LN_2 * output.gain;
            let disagreement = weight * (most[index] - least[index]);
            spreads[index] = output.spread.map_or(f64::INFINITY, |typical| {
                (typical + disagreement + 0.75 * distance).min(10.0).into()
            });
        }
        true
    }

    /// The position of the fastest trained variant that is `usable`. Of equals, the first.
    pub fn choose(&self, values: &[f64], usable: impl Fn(usize) -> bool) -> Option<usize> {
        let (mut seconds, mut spreads) = ([0.0; 64], [0.0; 64]);
        if !self.predict(values, &mut seconds, &mut spreads) {
            return None;
        }
        (0..self.variants.len())
            .filter(|&index| spreads[index].is_finite() && usable(index))
            .min_by(|&a, &b| seconds[a].total_cmp(&seconds[b]))
    }

    fn encode(&self, values: &[f64], octaves: &[f32]) -> [f32; 256] {
        let mut inputs = [0.0; 256];
        for (input, &(feature, form, centre, scale)) in inputs.iter_mut().zip(self.inputs) {
            let value = values[feature];
            let formed = match form {
                Form::Raw => value as f32,
                Form::Octaves => octaves[feature],
                Form::Alignment => (value.abs() as u64).trailing_zeros().min(8) as f32,
                Form::Equals(wanted) => f32::from(u8::from(value as f32 == wanted)),
            };
            *input = (formed - centre) * scale;
        }
        inputs
    }

    /// The sum, the least and the most of the members' outputs.
    fn run(&self, inputs: &[f32; 256]) -> [[f32; 64]; 3] {
        let [mut sums, mut least, mut most] =
            [0.0, f32::INFINITY, f32::NEG_INFINITY].map(|start| [start; 64]);
        let mut rest = self.parameters;
        for _ in 0..self.members {
            let (mut x, mut y, mut count) = (*inputs, [0.0; 256], self.inputs.len());
            for &width in self.widths {
                let (weights, biases);
                (weights, rest) = rest.split_at(count * width);
                (biases, rest) = rest.split_at(width);
                let y = &mut y[..width];
                y.copy_from_slice(biases);
                let done = add_columns::<48>(&x[..count], weights, y, 0);
                let done = add_columns::<4>(&x[..count], weights, y, done);
                add_columns::<1>(&x[..count], weights, y, done);
                for (x, &y) in x.iter_mut().zip(&*y) {
                    *x = if y > 0.0 { y } else { 0.0 };
                }
                count = width;
            }
            for (variant, &output) in y[..count].iter().enumerate() {
                sums[variant] += output;
                least[variant] = least[variant].min(output);
                most[variant] = most[variant].max(output);
            }
        }
        [sums, least, most]
    }
}

#[allow(dead_code)]
#[derive(Clone, Copy, Debug)]
enum Form {
    Raw,
    Octaves,
    Alignment,
    Equals(f32),
}

#[allow(dead_code)]
#[derive(Clone, Copy, Debug)]
enum Work {
    One,
    Feature(usize),
    Convolution,
}

#[derive(Debug)]
struct Output {
    gain: f32,
    rate: f32,
    spread: Option<f32>,
    ranges: &'static [[f32; 2]],
}

impl Work {
    fn of(self, values: &[f64]) -> f64 {
        match (self, values) {
            (Self::Feature(index), _) => values[index],
            (Self::Convolution, &[n, c, h, w, k, r, s, pad_h, pad_w]) => {
                let (rows, columns) = (h + 2.0 * pad_h - r + 1.0, w + 2.0 * pad_w - s + 1.0);
                let factors = [n, c, k, rows, columns, r, s];
                factors.iter().map(|factor| factor.max(0.0)).product()
            }
            _ => 1.0,
        }
    }
}

/// Adds `x` times `weights` to blocks of `N` of `y` from `start` on, and says where they end.
fn add_columns<const N: usize>(x: &[f32], weights: &[f32], y: &mut [f32], start: usize) -> usize {
    let (width, mut column) = (y.len(), start);
    while column + N <= width {
        let mut sums = [0.0; N];
        sums.copy_from_slice(&y[column..column + N]);
        for (&x, row) in x.iter().zip(weights.chunks_exact(width)) {
            for (sum, weight) in sums.iter_mut().zip(&row[column..column + N]) {
                *sum += x * weight;
            }
        }
        y[column..column + N].copy_from_slice(&sums);
        column += N;
    }
    column
}

fn log2(x: f64) -> f64 {
    let exponent = (x.to_bits() as i64).wrapping_sub(0x3fe6_a09e_667f_3bcd) >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub((exponent << 52) as u64));
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let s = z * z;
    let series = 1.0 + s * (1.0 / 3.0 + s * (0.2 + s * (1.0 / 7.0)));
    exponent as f64 + 2.0 * core::f64::consts::LOG2_E * z * series
}

fn exp2(x: f64) -> f64 {
    let x = x.clamp(-500.0, 500.0);
    let biased = (x + 1023.5) as u64;
    let r = (x - (biased as f64 - 1023.0)) * core::f64::consts::LN_2;
    let series = (1..8).rfold(1.0, |sum, n| 1.0 + sum * r * (1.0 / f64::from(n)));
    series * f64::from_bits(biased << 52)
}

/// All the models, in the order of their keys.
#[allow(clippy::approx_constant, clippy::excessive_precision)]
#[rustfmt::skip]
pub static MODELS: &[Model] = &[];
