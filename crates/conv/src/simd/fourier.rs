//! The Fourier transform of a tile, of 16 channels at once.
//!
//! The data are real, so two rows go through one complex transform and half the spectrum is kept.
//! Gauss's three products stand for a complex one, which makes each frequency three real points.

use std::f64::consts::TAU;

use fearless_simd::{f32x16, prelude::*};

use super::{Line, Stage, Strided};

type Complex<S> = (f32x16<S>, f32x16<S>);
type Stored = [Line; 2];

pub struct Fourier {
    filter: [usize; 2],
    tile: [usize; 2],
}

/// The longest side of a tile.
const TURN: usize = 64;

/// `exp(-2πi·k / TURN)`.
static TWIDDLES: std::sync::LazyLock<[(f32, f32); TURN / 2]> = std::sync::LazyLock::new(|| {
    std::array::from_fn(|k| {
        let (sin, cos) = (-TAU * k as f64 / TURN as f64).sin_cos();
        (cos as f32, sin as f32)
    })
});

impl Fourier {
    /// A tile is over twice the filter, so that most of its outputs are valid.
    pub fn new(filter: [usize; 2]) -> Option<Self> {
        let tile = || filter.map(|side| (2 * side + 1).next_power_of_two());
        let fits = filter.iter().all(|&side| side < TURN / 2);
        fits.then(|| Self {
            filter,
            tile: tile(),
        })
    }

    pub fn step(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.tile[axis] - self.filter[axis] + 1)
    }

    pub fn points(&self) -> usize {
        3 * self.frequencies()
    }

    pub fn spare(&self) -> usize {
        2 * (self.frequencies() + self.tile[1])
    }

    fn frequencies(&self) -> usize {
        self.tile[0] * (self.tile[1] / 2 + 1)
    }

    #[inline(always)]
    pub fn apply<S: Simd>(
        &self,
        simd: S,
        stage: Stage,
        (to, to_step): Strided<&mut [Line]>,
        (from, from_step): Strided<&[Line]>,
        spare: &mut [Line],
    ) {
        let [height, width] = self.tile;
        let (spectrum, row) = spare.as_chunks_mut().0.split_at_mut(self.frequencies());
        let row = &mut row[..width];
        if let Stage::Output = stage {
            for index in 0..spectrum.len() {
                let point = |n| f32x16::load_array_ref(simd, &from[(3 * index + n) * from_step]);
                let (column, y) = (index & !(height - 1), index & (height - 1));
                let value = (point(0) - point(2), point(0) + point(1));
                store(&mut spectrum[column + reversed(y, height)], value);
            }
            return self.to_tile(simd, (to, to_step), spectrum, row);
        }
        let is_filter = matches!(stage, Stage::Filter);
        let size = if is_filter { self.filter } else { self.tile };
        self.of_tile(simd, (from, from_step), size, spectrum, row);
        // Separating two rows doubled each of the two spectra.
        let scale = 0.25 / (height * width) as f32;
        for (index, value) in spectrum.iter().enumerate() {
            let (re, im) = load(simd, value);
            // Correlation takes the conjugate of the filter.
            let points = match is_filter {
                true => [re * scale, (re + im) * -scale, (re - im) * scale],
                false => [re + im, re, im],
            };
            for (n, point) in points.iter().enumerate() {
                point.store_array(&mut to[(3 * index + n) * to_step]);
            }
        }
    }

    /// Twice the spectrum, column after column, of a tile that is zero beyond `size`.
    #[inline(always)]
    fn of_tile<S: Simd>(
        &self,
        simd: S,
        (from, pitch): Strided<&[Line]>,
        size: [usize; 2],
        spectrum: &mut [Stored],
        row: &mut [Stored],
    ) {
        let [height, width] = self.tile;
        let value = |y, x| match y < size[0] && x < size[1] {
            true => from[y * pitch + x],
            false => Line::default(),
        };
        for y in (0..height).step_by(2) {
            for x in 0..width {
                row[reversed(x, width)] = [value(y, x), value(y + 1, x)];
            }
            butterflies(simd, row, 1.0);
            for (x, column) in spectrum.chunks_exact_mut(height).enumerate() {
                let (z, mirror) = (load(simd, &row[x]), load(simd, &row[(width - x) % width]));
                let (first, second) = (reversed(y, height), reversed(y + 1, height));
                store(&mut column[first], (z.0 + mirror.0, z.1 - mirror.1));
                store(&mut column[second], (z.1 + mirror.1, mirror.0 - z.0));
            }
        }
        for column in spectrum.chunks_exact_mut(height) {
            butterflies(simd, column, 1.0);
        }
    }

    /// The valid outputs of a spectrum whose columns are in bit-reversed order.
    #[inline(always)]
    fn to_tile<S: Simd>(
        &self,
        simd: S,
        (to, pitch): Strided<&mut [Line]>,
        spectrum: &mut [Stored],
        row: &mut [Stored],
    ) {
        let ([height, width], [rows, columns]) = (self.tile, self.step());
        for column in spectrum.chunks_exact_mut(height) {
            butterflies(simd, column, -1.0);
        }
        for y in (0..rows).step_by(2) {
            for (x, column) in spectrum.chunks_exact(height).enumerate() {
                let (a, b) = (load(simd, &column[y]), load(simd, &column[y + 1]));
                let mirror = reversed((width - x) % width, width);
                store(&mut row[mirror], (a.0 + b.1, b.0 - a.1));
                store(&mut row[reversed(x, width)], (a.0 - b.1, a.1 + b.0));
            }
            butterflies(simd, row, -1.0);
            for (x, [first, second]) in row.iter().enumerate().take(columns) {
                to[y * pitch + x] = *first;
                if y + 1 < rows {
                    to[(y + 1) * pitch + x] = *second;
                }
            }
        }
    }
}

/// A transform in place, from bit-reversed to natural order. A `sign` of -1 makes it the inverse.
#[inline(always)]
fn butterflies<S: Simd>(simd: S, values: &mut [Stored], sign: f32) {
    let (twiddles, mut half, mut spacing) = (&*TWIDDLES, 1, TURN / 2);
    while half < values.len() {
        for block in values.chunks_exact_mut(2 * half) {
            let (lows, highs) = block.split_at_mut(half);
            for (k, (low, high)) in lows.iter_mut().zip(highs).enumerate() {
                let (cos, sin) = (twiddles[k * spacing].0, sign * twiddles[k * spacing].1);
                let (a, b) = (load(simd, low), load(simd, high));
                let b = (b.0.mul_add(cos, b.1 * -sin), b.1.mul_add(cos, b.0 * sin));
                store(low, (a.0 + b.0, a.1 + b.1));
                store(high, (a.0 - b.0, a.1 - b.1));
            }
        }
        (half, spacing) = (2 * half, spacing / 2);
    }
}

#[inline(always)]
fn reversed(index: usize, length: usize) -> usize {
    usize::from((index as u8).reverse_bits()) >> (u8::BITS - length.trailing_zeros())
}

#[inline(always)]
fn load<S: Simd>(simd: S, [re, im]: &Stored) -> Complex<S> {
    (
        f32x16::load_array_ref(simd, re),
        f32x16::load_array_ref(simd, im),
    )
}

#[inline(always)]
fn store<S: Simd>([re, im]: &mut Stored, value: Complex<S>) {
    value.0.store_array(re);
    value.1.store_array(im);
}
