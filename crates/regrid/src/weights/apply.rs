//! Applying weights with a kernel.
//!
//! Fields are regridded in batches that lie side by side, cell by cell. The kernel's lanes then run
//! across the fields: they share each weight and load consecutive values, where lanes across cells
//! would each have to fetch their own.

use anabranch::kernel::*;
use anabranch::{Array, Element, Flow, ReadOnlyArray, Runtime};
use anabranch_formats::require_memory;
use ndarray::{Array2, ArrayRef2, ArrayView3, ArrayViewMut2, Axis, Ix1, Ix2, s};

use super::{Block, Method, Weights};
use crate::error::{Result, invalid};

/// `f32` or `f64`. Sums are in `f64` for both.
pub trait Value: Real + Element + sealed::Sealed {}

impl Value for f32 {}
impl Value for f64 {}

mod sealed {
    pub trait Sealed {}

    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Values,
    Coverage,
}

/// A missing value makes the sum missing.
#[kernel]
fn regrid<T: Real>(
    out: &mut ArrayRef2<T>,
    fields: &ArrayRef2<T>,
    starts: &[u32],
    sources: &[u32],
    weights: &[f64],
) {
    let (cell, field) = (global_id(0), global_id(1));
    let (start, end) = (starts[cell] as usize, starts[cell + 1] as usize);
    let mut sum = if start < end { 0.0 } else { f64::NAN };
    for term in start..end {
        sum += weights[term] * f64::of(fields[[sources[term] as usize, field]]);
    }
    out[[cell, field]] = T::of(sum);
}

/// Missing values are left out. With `takes_first`, so are all after the first that is there.
#[kernel]
fn regrid_around_gaps<T: Real>(
    out: &mut ArrayRef2<T>,
    fields: &ArrayRef2<T>,
    starts: &[u32],
    sources: &[u32],
    weights: &[f64],
    takes_first: bool,
    gives_coverage: bool,
) {
    let (cell, field) = (global_id(0), global_id(1));
    let (mut sum, mut coverage) = (0.0, 0.0);
    for term in starts[cell] as usize..starts[cell + 1] as usize {
        let (weight, value) = (
            weights[term],
            f64::of(fields[[sources[term] as usize, field]]),
        );
        if !(value.is_nan() || (takes_first && coverage > 0.0)) {
            sum += weight * value;
            coverage += weight;
        }
    }
    out[[cell, field]] = T::of(if gives_coverage {
        coverage.min(1.0)
    } else {
        sum / coverage
    });
}

/// Weights in a flow, with the arrays that batches pass through. Those are used in turn, so each
/// task waits for the one that had its array before, and memory stays the same for any number.
pub(crate) struct Stages<'w, T> {
    weights: &'w Weights,
    blocks: Vec<BlockArrays>,
    /// Where batches are put, as the source part's cells by fields.
    pub inputs: Ring<T>,
    outputs: Ring<T>,
}

/// The most fields in a batch.
const WIDEST: usize = 16;

type List<T> = ReadOnlyArray<T, Ix1>;

/// The lists of one block of weights, in a flow.
struct BlockArrays {
    starts: List<u32>,
    sources: List<u32>,
    weights: List<f64>,
}

/// Arrays that are used in turn.
pub(crate) struct Ring<T>(Vec<Array<T, Ix2>>);

impl<T: Value> Ring<T> {
    fn new(f: &mut Flow<'_>, length: usize, shape: (usize, usize)) -> anabranch::Result<Self> {
        (0..length)
            .map(|_| f.empty_array(shape))
            .collect::<anabranch::Result<_>>()
            .map(Self)
    }

    /// With enough to keep the threads busy.
    pub fn for_threads(f: &mut Flow<'_>, shape: (usize, usize)) -> anabranch::Result<Self> {
        Self::new(f, (f.threads() + 1).min(16), shape)
    }

    pub fn turn(&mut self) -> Array<T, Ix2> {
        self.0.rotate_left(1);
        self.0[0]
    }
}

impl<T: Value> Stages<'_, T> {
    /// Submits the first `fields` of `input` for one block. The result is its cells by fields, in
    /// an array that may be larger.
    pub fn regrid(
        &mut self,
        f: &mut Flow<'_>,
        input: Array<T, Ix2>,
        fields: usize,
        block: usize,
        wanted: Wanted,
    ) -> Array<T, Ix2> {
        let lists = &self.blocks[block];
        let (starts, sources, weights) = (lists.starts, lists.sources, lists.weights);
        let out = self.outputs.turn();
        let items = (starts.len() - 1, fields);
        let (to, coverage) = (out.write(), wanted == Wanted::Coverage);
        if self.weights.renormalise || coverage {
            let first = self.weights.method == Method::Nearest;
            let arguments = (to, input, starts, sources, weights, first, coverage);
            f.launch(regrid_around_gaps::<T>().forall(items), arguments);
        } else {
            let arguments = (to, input, starts, sources, weights);
            f.launch(regrid::<T>().forall(items), arguments);
        }
        out
    }
}

impl Weights {
    /// How many fields make a batch: enough to fill the lanes, unless the source part is large.
    pub fn batch_width<T>(&self) -> usize {
        const BATCH_BYTES: usize = 32 << 20;
        (BATCH_BYTES / (self.source_part.cells().max(1) * size_of::<T>())).clamp(1, WIDEST)
    }

    pub fn stages<'w, T: Value>(
        &'w self,
        f: &mut Flow<'w>,
        width: usize,
    ) -> anabranch::Result<Stages<'w, T>> {
        let lend = |b: &'w Block| BlockArrays {
            starts: f.array(&b.starts),
            sources: f.array(&b.sources),
            weights: f.array(&b.weights),
        };
        Ok(Stages {
            weights: self,
            blocks: self.blocks.iter().map(lend).collect(),
            inputs: Ring::new(f, 2, (self.source_part.cells(), width))?,
            outputs: Ring::for_threads(f, (self.block_cells(), width))?,
        })
    }

    /// From whole fields of the source to fields by these weights' cells.
    pub fn apply<T: Value>(
        &self,
        runtime: &Runtime,
        fields: ArrayView3<'_, T>,
        wanted: Wanted,
    ) -> Result<Array2<T>> {
        let count = fields.len_of(Axis(0));
        let width = self.batch_width::<T>().min(count).max(1);
        let bytes = count as f64 * (self.cells() * size_of::<T>()) as f64;
        require_memory(bytes, || format!("the result of {count} fields")).map_err(invalid)?;
        let (mut found, source_part) = (Array2::default((count, self.cells())), &self.source_part);
        runtime.flow(|f| {
            let mut stages = self.stages(f, width)?;
            let batches = fields.axis_chunks_iter(Axis(0), width);
            for (batch, mut rest) in batches.zip(found.axis_chunks_iter_mut(Axis(0), width)) {
                let (input, count) = (stages.inputs.turn(), rest.nrows());
                f.with()
                    .name("interleave")
                    .task(input.write(), move |mut input| {
                        let mut first = 0;
                        for (columns, row) in source_part
                            .columns
                            .iter()
                            .flat_map(|c| source_part.rows.clone().map(move |r| (c, r)))
                        {
                            let mut cells =
                                input.slice_mut(s![first..first + columns.len(), ..count]);
                            cells.assign(&batch.slice(s![.., row, columns.clone()]).t());
                            first += columns.len();
                        }
                    });
                for (index, block) in self.blocks.iter().enumerate() {
                    let out = stages.regrid(f, input, count, index, wanted);
                    let part;
                    (part, rest) = rest.split_at(Axis(1), block.cells.len());
                    f.with()
                        .name("separate")
                        .task(out.read(), move |out| separate(&out, part));
                }
            }
            Ok(())
        })?;
        Ok(found)
    }
}

/// Cells that are transposed together: a cache line of each field.
const STRETCH: usize = 16;

/// Puts each field in a column of `batch`.
pub(crate) fn interleave(fields: &[&Vec<f32>], batch: &mut ArrayRef2<f32>) {
    let width = batch.ncols();
    let batch = batch.as_slice_mut().expect("a batch is contiguous");
    for (stretch, cells) in batch.chunks_mut(STRETCH * width).enumerate() {
        for (column, field) in fields.iter().enumerate() {
            for (cell, &value) in field[stretch * STRETCH..].iter().take(STRETCH).enumerate() {
                cells[cell * width + column] = value;
            }
        }
    }
}

/// Fills each row of `fields` from a column of `batch`.
pub(crate) fn separate<T: Copy>(batch: &ArrayRef2<T>, mut fields: ArrayViewMut2<'_, T>) {
    let (width, count) = (batch.ncols(), fields.ncols());
    let batch = &batch.as_slice().expect("a batch is contiguous")[..count * width];
    let mut fields = Vec::from_iter(
        fields
            .rows_mut()
            .into_iter()
            .filter_map(|row| row.into_slice()),
    );
    for (stretch, cells) in batch.chunks(STRETCH * width).enumerate() {
        // Known lengths let the compiler drop the checks, and store whole vectors.
        let whole =
            (cells.as_chunks::<WIDEST>().0.first_chunk::<STRETCH>()).filter(|_| width == WIDEST);
        for (column, field) in fields.iter_mut().enumerate() {
            let values = &mut field[stretch * STRETCH..];
            if let (Some(cells), Some(values)) = (whole, values.first_chunk_mut::<STRETCH>()) {
                *values = std::array::from_fn(|cell| cells[cell][column % WIDEST]);
            } else {
                for (cell, value) in values.iter_mut().take(STRETCH).enumerate() {
                    *value = cells[cell * width + column];
                }
            }
        }
    }
}
