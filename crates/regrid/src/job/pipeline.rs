//! One rank's share as a flow. Planes are read into a batch, which is regridded, downscaled and
//! written a block at a time, while the next is read.

use std::collections::{BTreeSet, VecDeque};
use std::iter::Peekable;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anabranch::{Array, Data, Flow, ReadOnlyArray, Runtime, Task};
use ndarray::{ArrayViewMut2, Ix1, Ix2, s};

use super::ldasin::Ldasin;
use super::output::Output;
use super::reading::OpenFiles;
use super::series::Frame;
use super::team::Share;
use super::terrain::Terrain;
use super::{Job, Prepared, Stage};
use crate::downscale::{air, sun};
use crate::error::Result;
use crate::weights::{Ring, Stages, Wanted, Weights, interleave, separate};

/// One two-dimensional field of the result.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub field: usize,
    /// None for a constant field.
    pub step: Option<usize>,
    pub level: usize,
}

/// What has been written as missing.
pub(super) struct Tally {
    pub values: AtomicUsize,
    /// For each cell of this rank's rows.
    pub cells: Vec<AtomicBool>,
}

impl Tally {
    pub fn new(cells: usize) -> Self {
        Self {
            values: AtomicUsize::new(0),
            cells: (0..cells).map(|_| AtomicBool::new(false)).collect(),
        }
    }
}

pub(super) struct Pipeline<'p> {
    pub job: &'p Job<'p>,
    pub prepared: &'p Prepared,
    pub share: &'p Share,
    pub weights: &'p Weights,
    pub terrain: &'p Terrain,
    pub output: Option<&'p Output<'p>>,
    pub ldasin: Option<&'p Ldasin<'p>>,
    pub tally: &'p Tally,
}

impl Pipeline<'_> {
    /// How often, at most, the ranks learn of each other's failures and progress is shown.
    const MOST_CHECKS: usize = 100;

    pub fn run(&self, runtime: &Runtime) -> Result {
        let (team, Prepared { series, used, .. }) = (self.job.team, self.prepared);
        let planes_in = |steps: usize| {
            let times = |field: usize| if series.is_constant(field) { 1 } else { steps };
            let planes = |&field: &usize| self.prepared.planes(field).saturating_mul(times(field));
            used.iter().map(planes).fold(0, usize::saturating_add)
        };
        let checks = (planes_in(series.schedule.count) / 16).clamp(1, Self::MOST_CHECKS);
        let planes = planes_in(self.share.steps.len());
        runtime.flow(|f| {
            let mut feed = team.agree(Feed::new(f, self, planes))?;
            for check in 1..=checks {
                let goal = if check == checks {
                    usize::MAX
                } else {
                    planes / checks * check
                };
                team.agree(feed.advance(f, goal))?;
                self.job.report(Stage::Fields, check as f64 / checks as f64);
            }
            Ok(())
        })?;
        (self.output).map_or(Ok(()), |output| self.job.settle(&output.writer))?;
        (self.ldasin).map_or(Ok(()), |ldasin| {
            ldasin.close(self.job, self.share.steps.clone())
        })
    }

    /// Constant fields come first. Those of `air` follow each other.
    fn planes(&self) -> impl Iterator<Item = Plane> {
        let Prepared { series, used, .. } = self.prepared;
        let steps = (self.share.steps.start == 0).then_some(None).into_iter();
        let steps = steps.chain(self.share.steps.clone().map(Some));
        steps
            .filter(|_| !self.share.rows.is_empty())
            .flat_map(move |step| {
                let fields = used
                    .iter()
                    .filter(move |&&field| series.is_constant(field) == step.is_none());
                fields.flat_map(move |&field| {
                    (0..self.prepared.planes(field)).map(move |level| Plane { field, step, level })
                })
            })
    }

    /// `fields` has a row for each plane, which starts at the target's cell `first`.
    fn write(&self, planes: &[Plane], first: usize, mut fields: ArrayViewMut2<'_, f32>) -> Result {
        for (&plane, values) in planes.iter().zip(fields.rows_mut()) {
            let values = values.into_slice().expect("a row is contiguous");
            let mut is_written = self
                .output
                .map_or(Ok(false), |output| output.write(plane, first, values))?;
            is_written |= self
                .ldasin
                .map_or(Ok(false), |ldasin| ldasin.write(plane, first, values))?;
            let missing = values
                .iter()
                .map(|value| u32::from(value.is_nan()))
                .sum::<u32>();
            if is_written && missing > 0 {
                self.tally.values.fetch_add(missing as usize, Relaxed);
                let cells = &self.tally.cells[first - self.weights.blocks[0].cells.start..];
                for (cell, _) in cells
                    .iter()
                    .zip(&*values)
                    .filter(|(_, value)| value.is_nan())
                {
                    cell.store(true, Relaxed);
                }
            }
        }
        Ok(())
    }
}

/// The submitting side of a pipeline.
struct Feed<'p> {
    pipeline: &'p Pipeline<'p>,
    planes: Peekable<Box<dyn Iterator<Item = Plane> + 'p>>,
    submitted: usize,
    files: OpenFiles<'p>,
    /// Where each plane of a batch is read to.
    slots: Vec<Data<Vec<f32>>>,
    stages: Stages<'p, f32>,
    /// Where a block's planes wait to be written.
    outgoing: Ring<f32>,
    /// The system lets one thread at a time write to a file, and the others would only spin.
    turn_to_write: Option<Data<()>>,
    descents: Vec<ReadOnlyArray<f32, Ix1>>,
    normals: Vec<ReadOnlyArray<f32, Ix2>>,
    /// The last tasks of each batch that is under way.
    writes: VecDeque<Vec<Task>>,
}

impl<'p> Feed<'p> {
    fn new(f: &mut Flow<'p>, pipeline: &'p Pipeline<'p>, planes: usize) -> Result<Self> {
        let (prepared, weights, terrain) = (pipeline.prepared, pipeline.weights, pipeline.terrain);
        let Prepared { series, used, .. } = prepared;
        let width = weights
            .batch_width::<f32>()
            .min(planes)
            .max(prepared.selection.air.len())
            .max(1);
        let first_frames = used.iter().flat_map(|&field| series.frames[field].first());
        let first_files = BTreeSet::from_iter(first_frames.map(|frame| frame.file));
        Ok(Self {
            pipeline,
            planes: (Box::new(pipeline.planes()) as Box<dyn Iterator<Item = _>>).peekable(),
            submitted: 0,
            // A step may lie between two sets of files.
            files: OpenFiles::new(&prepared.catalog, 2 * first_files.len()),
            slots: (0..width).map(|_| f.own(Vec::new())).collect(),
            stages: weights.stages(f, width)?,
            outgoing: Ring::for_threads(f, (width, weights.block_cells()))?,
            turn_to_write: pipeline.ldasin.is_none().then(|| f.own(())),
            descents: terrain
                .descents
                .iter()
                .map(|block| f.array(block))
                .collect(),
            normals: terrain.normals.iter().map(|block| f.array(block)).collect(),
            writes: VecDeque::new(),
        })
    }

    /// Submits until `goal` planes have been, and waits for all if none are left.
    fn advance(&mut self, f: &mut Flow<'p>, goal: usize) -> Result {
        const BATCHES_UNDER_WAY: usize = 3;
        while self.submitted < goal {
            self.pipeline.job.require_running()?;
            let batch = self.next_batch();
            if batch.is_empty() {
                return Ok(f.wait_all()?);
            }
            if self.writes.len() == BATCHES_UNDER_WAY {
                let oldest = self.writes.pop_front().into_iter().flatten();
                oldest.rev().try_for_each(|task| f.wait(task))?;
            }
            self.submit(f, &batch)?;
            self.submitted += batch.len();
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Vec<Plane> {
        let (selection, mut batch) = (&self.pipeline.prepared.selection, Vec::new());
        let together = |plane: &Plane| match selection.starts_air(plane.field) {
            true => selection.air.len(),
            false => 1,
        };
        while let Some(plane) = self
            .planes
            .next_if(|plane| batch.len() + together(plane) <= self.slots.len())
        {
            batch.push(plane);
        }
        batch
    }

    fn submit(&mut self, f: &mut Flow<'p>, batch: &[Plane]) -> Result {
        let pipeline = self.pipeline;
        for (position, &plane) in batch.iter().enumerate() {
            self.submit_read(f, plane, self.slots[position])?;
        }
        let input = self.stages.inputs.turn();
        let slots = Vec::from_iter(self.slots[..batch.len()].iter().map(|slot| slot.read()));
        f.with()
            .name("interleave")
            .task((slots, input.write()), |(planes, mut input)| {
                interleave(&planes, &mut input)
            });

        let mut writes = Vec::new();
        for (index, block) in pipeline.weights.blocks.iter().enumerate() {
            let out = self
                .stages
                .regrid(f, input, batch.len(), index, Wanted::Values);
            self.submit_downscaling(f, batch, index, out);
            let (planes, cells, outgoing) = (batch.to_vec(), &block.cells, self.outgoing.turn());
            let used = s![..planes.len(), ..cells.len()];
            f.with()
                .name("separate")
                .task((out.read(), outgoing.write()), move |(out, fields)| {
                    separate(&out, fields.slice_move(used));
                });
            let accesses = (outgoing.update(), self.turn_to_write.map(Data::update));
            writes.push(f.with().name("write").priority(1).try_task(
                accesses,
                move |(fields, _)| {
                    Ok(pipeline.write(&planes, cells.start, fields.slice_move(used))?)
                },
            ));
        }
        self.writes.push_back(writes);
        Ok(())
    }

    /// Interpolating in time commutes with regridding, and the source has fewer cells.
    fn submit_read(&mut self, f: &mut Flow<'p>, plane: Plane, slot: Data<Vec<f32>>) -> Result {
        let Prepared {
            catalog, series, ..
        } = self.pipeline.prepared;
        let weights = self.pipeline.weights;
        let frames = &series.frames[plane.field];
        let blend = plane.step.map(|step| series.schedule.blend(step));
        let constant = Frame {
            file: catalog.fields[plane.field].files[0],
            index: 0,
        };
        let mut stored = |frame| self.files.plane(plane.field, frame, plane.level);
        let earlier = stored(blend.map_or(constant, |blend| frames[blend.step]))?;
        let later = match blend.filter(|blend| blend.next_share > 0.0) {
            Some(blend) => Some((stored(frames[blend.step + 1])?, blend.next_share)),
            None => None,
        };
        f.with().name("read").try_task(slot.write(), move |values| {
            *values = earlier.read(weights)?;
            if let Some((later, share)) = later {
                for (value, next) in values.iter_mut().zip(later.read(weights)?) {
                    *value = (f64::from(*value) * (1.0 - share) + f64::from(next) * share) as f32;
                }
            }
            Ok(())
        });
        Ok(())
    }

    fn submit_downscaling(
        &self,
        f: &mut Flow<'p>,
        batch: &[Plane],
        block: usize,
        out: Array<f32, Ix2>,
    ) {
        let Pipeline { job, prepared, .. } = self.pipeline;
        let (selection, series) = (&prepared.selection, &prepared.series);
        let units = Vec::from_iter(selection.air.iter().map(|role| role.units));
        for (column, plane) in batch.iter().enumerate() {
            if selection.starts_air(plane.field) {
                air::submit(f, out, column, self.descents[block], &units, job.lapse_rate);
            }
            if let Some(shortwave) = selection.shortwave.filter(|role| role.field == plane.field)
                && let Some(time) = plane.step.and_then(|step| series.schedule.time(step))
                && let Some(axis) = prepared.time_axis()
            {
                let (sun, scale) = (sun::sun(axis.calendar(), time), shortwave.units.scale);
                sun::submit(f, out, column, self.normals[block], sun, scale);
            }
        }
    }
}
