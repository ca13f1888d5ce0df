//! Aligned memory, each thread's scratch, and row-major copies of arrays that need one.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use anabranch::{Buffer, Error, Result};
use ndarray::{ArrayView4, ArrayViewMut4, Ix1};

use crate::simd::{LANES, Line};

/// A thread keeps up to 16 MiB for its next convolution, since fresh pages cost more than a small one.
const MOST_KEPT: usize = 1 << 18;

pub struct Lines(Buffer<f32, Ix1>);

impl Lines {
    pub fn zeros(lines: usize) -> Result<Self> {
        in_task(Buffer::zeros(lines.saturating_mul(LANES))).map(Self)
    }
}

impl Deref for Lines {
    type Target = [Line];

    fn deref(&self) -> &[Line] {
        let values = self.0.view().to_slice();
        values.expect("a buffer is contiguous").as_chunks().0
    }
}

impl DerefMut for Lines {
    fn deref_mut(&mut self) -> &mut [Line] {
        let values = self.0.view_mut().into_slice();
        values.expect("a buffer is contiguous").as_chunks_mut().0
    }
}

/// Leaves our own line out of a failure to allocate. The task's error names the caller's.
pub fn in_task<T>(allocated: Result<T>) -> Result<T> {
    allocated.map_err(|error| {
        let line = error.location().map(|location| format!("{location}: "));
        let text = error.to_string().replacen(&line.unwrap_or_default(), "", 1);
        Error::other(format!(
            "{text} of workspace; convolve fewer images or channels at once"
        ))
    })
}

/// Lends `work` lines with unspecified contents.
pub fn with_scratch(lines: usize, work: &mut dyn FnMut(&mut [Line])) -> Result {
    thread_local!(static KEPT: Cell<Option<Lines>> = const { Cell::new(None) });
    let kept = KEPT.take().filter(|kept| kept.len() >= lines);
    let mut scratch = kept.map_or_else(|| Lines::zeros(lines), Ok)?;
    work(&mut scratch[..lines]);
    KEPT.set((scratch.len() <= MOST_KEPT).then_some(scratch));
    Ok(())
}

/// Gives `work` the elements in row-major order.
pub fn reading(array: ArrayView4<f32>, work: impl FnOnce(&[f32]) -> Result) -> Result {
    let mut copy = None;
    if !array.is_standard_layout() {
        (copy
            .insert(in_task(Buffer::zeros(array.raw_dim()))?)
            .view_mut())
        .assign(&array);
    }
    let dense = copy.as_ref().map_or(array.view(), Buffer::view);
    work(dense.to_slice().expect("it is in row-major order"))
}

/// Lets `work` write the elements as a row-major array of `shape`.
pub fn writing(
    mut array: ArrayViewMut4<f32>,
    shape: [usize; 4],
    work: impl FnOnce(ArrayViewMut4<f32>) -> Result,
) -> Result {
    let mut copy = match array.is_standard_layout() {
        true => None,
        false => Some(in_task(Buffer::zeros(array.raw_dim()))?),
    };
    let dense = copy.as_mut().map_or(array.view_mut(), Buffer::view_mut);
    work((dense.into_shape_with_order(shape)).expect("it has as many elements"))?;
    if let Some(copy) = copy {
        array.assign(&copy.view());
    }
    Ok(())
}
