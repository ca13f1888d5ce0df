//! Counting numbers into bins. Each piece of the numbers has a row of bins, and a sum adds the rows.

use std::ops::{AddAssign, Range};

use anabranch_base::ElementType;

use super::{Raw, Routine};
use crate::Result;
use crate::number::Number;
use crate::run::folds::widely;
use crate::run::workers::Workers;

/// Bins are guessed for this many numbers at a time.
const RUN: usize = 256;

/// Its target has the rows. Its operands are the numbers, any edges, and then any weights.
pub enum Count {
    /// Each integer is its own bin.
    Integers,
    /// Bins lie between increasing `float64` edges, and the last has its upper edge too.
    BetweenEdges,
}

impl Count {
    /// The number of pieces. It depends on the sizes alone, so sums of weights keep their bits.
    pub fn rows(numbers: usize, bins: usize) -> usize {
        (numbers / (1 << 15).max(16 * bins)).clamp(1, 64)
    }

    /// # Safety
    ///
    /// As for [`Routine::run`], where the target holds `T`.
    unsafe fn count<T: Copy + Default + AddAssign>(
        &self,
        arrays: &[Raw],
        workers: &Workers,
        weight: impl Fn(usize) -> T + Sync,
    ) {
        let (&[rows, bins], total) = (&arrays[0].layout.shape[..], arrays[1].layout.size()) else {
            unreachable!()
        };
        workers.share(rows, total, &|row| {
            let [start, end] = [row, row + 1].map(|at| (at * total.div_ceil(rows)).min(total));
            // SAFETY: the row is the piece's own, and zero bytes are a `T`.
            let counts = unsafe {
                let first = arrays[0].first::<T>().add(row * bins);
                first.write_bytes(0, bins);
                std::slice::from_raw_parts_mut(first, bins)
            };
            let mut add = |at: usize, bin: usize| {
                counts.get_mut(bin).map_or((), |count| *count += weight(at))
            };
            let (numbers, mut room) = (arrays[1], [0.0; RUN]);
            for first in (start..end).step_by(RUN) {
                // SAFETY: the numbers are real and in row-major order, and any edges are `float64`.
                unsafe {
                    let run = reals(numbers, first..end.min(first + RUN), &mut room);
                    match self {
                        Self::Integers => (first..)
                            .zip(run)
                            .for_each(|(at, &bin)| add(at, bin as i64 as usize)),
                        Self::BetweenEdges => {
                            sort(run, arrays[2].slice(), |at, bin| add(first + at, bin))
                        }
                    }
                }
            }
        });
    }
}

/// Some of the `numbers`, a [`RUN`] at most, which are converted in `room` if need be.
///
/// # Safety
///
/// They are real, in row-major order, and ready.
#[inline]
unsafe fn reals<'a>(numbers: Raw<'a>, range: Range<usize>, room: &'a mut [f64; RUN]) -> &'a [f64] {
    let (element, room) = (numbers.layout.element, &mut room[..range.len()]);
    // SAFETY: the caller promises it.
    unsafe {
        match element {
            ElementType::F64 => return &numbers.slice()[range],
            ElementType::F32 => room
                .iter_mut()
                .zip(&numbers.slice::<f32>()[range])
                .for_each(|(to, &it)| *to = it.into()),
            ElementType::I64 => room
                .iter_mut()
                .zip(&numbers.slice::<i64>()[range])
                .for_each(|(to, &it)| *to = it as f64),
            _ => room.iter_mut().zip(range).for_each(|(to, at)| {
                *to = Number::read(element, numbers.first::<u8>().add(at * element.size()))
                    .real()
                    .unwrap_or(f64::NAN);
            }),
        }
    }
    room
}

/// Calls `add` with the position and the bin of each number of a `run` that has one.
#[inline]
fn sort(run: &[f64], edges: &[f64], mut add: impl FnMut(usize, usize)) {
    let (last, lowest, highest) = (edges.len() - 2, edges[0], edges[edges.len() - 1]);
    let (scale, mut guesses) = ((last + 1) as f64 / (highest - lowest), [0_u32; RUN]);
    // Where the edges are even, this is right but for rounding. Adding 2⁵² leaves the whole part in the low bits.
    let guess =
        |number: f64| (((number - lowest) * scale).floor() + 2_f64.powi(52)).to_bits() as u32;
    widely(
        #[inline(always)]
        || {
            guesses
                .iter_mut()
                .zip(run)
                .for_each(|(to, &number)| *to = guess(number))
        },
    );
    for (at, (&number, &guess)) in run.iter().zip(&guesses).enumerate() {
        let guess = last.min(guess as usize);
        if edges[guess] <= number && number < edges[guess + 1] {
            add(at, guess);
        } else if lowest <= number && number <= highest {
            add(
                at,
                last.min(
                    edges
                        .partition_point(|&edge| edge <= number)
                        .wrapping_sub(1),
                ),
            );
        }
    }
}

impl Routine for Count {
    fn name(&self) -> &str {
        match self {
            Self::Integers => "bincount",
            Self::BetweenEdges => "histogram",
        }
    }

    unsafe fn run(&self, arrays: &[Raw], workers: &Workers) -> Result {
        let weights = arrays.get(if matches!(self, Self::Integers) { 2 } else { 3 });
        // SAFETY: the target has the weights' type, or else is `int64`.
        unsafe {
            match weights.map(|weights| weights.slice::<f64>()) {
                Some(weights) => self.count(arrays, workers, |at| weights[at]),
                None => self.count(arrays, workers, |_| 1_i64),
            }
        }
        Ok(())
    }
}
