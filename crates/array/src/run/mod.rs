//! Runs a plan.
//!
//! Ownership: the run takes the memory of the plan's buffers, and gives each kept buffer its home at the
//! end. Meanwhile nothing else touches what it writes, since those buffers are marked as pending.
//!
//! A step that fails spoils the versions that it writes, and so does one that is skipped for reading a
//! spoiled version. All other steps still run.
#![allow(unsafe_code)]

pub mod call;
pub mod folds;
pub mod launch;
pub mod preludes;
pub mod reduce;
mod tiles;
pub mod workers;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anabranch_base::Counter;
use anabranch_engine::{Line, Note, NoteKind, Runtime};

use crate::buffer::{Buffer, Contents, SPOILED};
use crate::context::Compile;
use crate::formula::Term;
use crate::memory::Memory;
use crate::plan::{Band, Plan, Step, Work};
use crate::record::{Action, Node};
use crate::routines::Raw;
use crate::{Error, Result};
use launch::{Bindings, Launch};
use reduce::{Reduction, Source};
use workers::Workers;

/// In bytes. Zeros that no statement follows are for this thread, so they are best left in its caches.
const MOST_CLEARED_HERE: usize = 16 << 20;

pub struct Run<'a> {
    plan: &'a Plan,
    nodes: &'a [&'a Node],
    runtime: &'a Runtime,
    compile: Compile,
    is_eager: bool,
    homes: Vec<Option<Memory>>,
    addresses: Vec<usize>,
    /// For each version, once any is spoiled.
    spoiled: Vec<Option<Error>>,
    failure: Option<Error>,
}

/// What the threads of a band share.
#[derive(Clone, Copy)]
struct Rows<'a> {
    plan: &'a Plan,
    bindings: Bindings<'a>,
    first: usize,
    /// For each step of the band, whether its work is done already.
    is_done: &'a [bool],
    /// For each step of the band, if the runtime records a trace.
    nanos: &'a [AtomicU64],
}

impl<'a> Run<'a> {
    pub fn new(
        plan: &'a Plan,
        nodes: &'a [&'a Node],
        runtime: &'a Runtime,
        compile: Compile,
        is_eager: bool,
    ) -> Self {
        Self {
            plan,
            nodes,
            runtime,
            compile,
            is_eager,
            homes: plan.homes.iter().map(|_| None).collect(),
            addresses: vec![0; plan.homes.len()],
            spoiled: Vec::new(),
            failure: None,
        }
    }

    /// Runs every step on the `buffers` that it was planned for, and gives the first failure.
    pub fn finish(mut self, buffers: &[Arc<Buffer>]) -> Result {
        catch_unwind(AssertUnwindSafe(|| self.run(buffers))).unwrap_or_else(|panic| {
            // Others may still have the addresses of what was taken, and no value can be trusted.
            std::mem::forget(std::mem::take(&mut self.homes));
            for buffer in buffers {
                std::mem::forget(buffer.take());
                buffer.put(Contents::Spoiled(
                    Error::other(std::io::Error::other("a run of statements has panicked")).into(),
                ));
            }
            resume_unwind(panic)
        })
    }

    fn run(&mut self, buffers: &[Arc<Buffer>]) -> Result {
        let plan = self.plan;
        for (at, home) in plan.homes.iter().enumerate() {
            // A buffer that ends with its own memory, which no step uses, is left alone.
            if let Some(slot) = home
                .from
                .filter(|_| home.last_step.is_some() || home.to != home.from)
                && let Contents::Memory(memory) = buffers[slot as usize].take()
            {
                self.addresses[at] = memory.start().expose_provenance();
                self.homes[at] =
                    Some(memory).filter(|_| home.last_step.is_some() || home.to.is_some());
            }
        }
        for (at, buffer) in buffers.iter().enumerate().filter(|it| it.1.has(SPOILED)) {
            self.spoil(at, buffer.check().expect_err("it is spoiled"));
        }
        for band in &plan.bands {
            if !(self.spoiled.is_empty() && self.try_band(band).is_ok()) {
                band.steps
                    .clone()
                    .for_each(|step| self.step_by_itself(step));
            }
        }
        for slot in plan
            .homes
            .iter()
            .filter(|home| home.to != home.from)
            .filter_map(|home| home.from)
        {
            buffers[slot as usize].put(Contents::Nothing);
        }
        for (home, memory) in plan.homes.iter().zip(&mut self.homes) {
            if let Some((slot, memory)) = home.to.zip(memory.take()) {
                buffers[slot as usize].put(Contents::Memory(memory));
            }
        }
        for (version, error) in plan.versions.iter().zip(self.spoiled.drain(..)) {
            // Memory that others can see has to stay where it is, whatever it holds.
            if let Some((slot, error)) = version.keeper.zip(error)
                && !buffers[slot as usize].is_pinned()
            {
                buffers[slot as usize].put(Contents::Spoiled(error.into()));
            }
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    fn spoil(&mut self, version: usize, error: Error) {
        self.spoiled.resize(self.plan.versions.len(), None);
        self.spoiled[version] = Some(error);
    }

    fn step_by_itself(&mut self, position: usize) {
        let step = &self.plan.steps[position];
        let mut used = step.versions.iter().flatten();
        let ended = match used.find_map(|&version| self.spoiled.get(version as usize)?.clone()) {
            Some(cause) => Err(cause),
            None => self.try_band(&Band {
                steps: position..position + 1,
                nanos: step.nanos,
                cut: None,
            }),
        };
        if let Err(error) = ended {
            (step.versions[1].iter())
                .for_each(|&version| self.spoil(version as usize, error.clone()));
            self.failure.get_or_insert(error);
        }
    }

    /// If this fails for want of memory, no step has run.
    fn try_band(&mut self, band: &Band) -> Result {
        let steps = &self.plan.steps[band.steps.clone()];
        let is_done = steps.iter().map(|step| {
            self.prepare(step, steps.len() == 1)
                .map_err(|error| error.at(self.line(step)))
        });
        let is_done = is_done.collect::<Result<smallvec::SmallVec<[bool; 32]>>>()?;
        let timed = if self.runtime.is_traced() {
            steps.len()
        } else {
            0
        };
        let nanos = Vec::from_iter((0..timed).map(|_| AtomicU64::new(0)));
        let (plan, nodes) = (self.plan, self.nodes);
        let label = || {
            let largest = steps
                .iter()
                .max_by_key(|step| step.nanos)
                .expect("a band has a step");
            (
                describe(largest, nodes),
                nodes[largest.nodes[0] as usize].line,
            )
        };
        let workers = Workers {
            runtime: Some(self.runtime),
            label: &label,
            is_eager: self.is_eager,
        };
        let bindings = Bindings {
            homes: &self.addresses,
            nodes,
        };
        let rows = Rows {
            plan,
            bindings,
            first: band.steps.start,
            is_done: &is_done,
            nanos: &nanos,
        };
        let mut ended = Ok(());
        match (&band.cut, &steps[0].work) {
            (Some(cut), _) => rows.run_cut(cut, band.nanos, &workers),
            (None, Work::Call(places)) => {
                let raw = places
                    .iter()
                    .map(|it| Raw::new(self.addresses[it.slot as usize], &it.layout));
                let Action::Call(routine) = &nodes[steps[0].nodes[0] as usize].action else {
                    unreachable!("the plan is for nodes like these");
                };
                // SAFETY: the places are those that it was recorded with, and nothing else is running.
                ended = rows.timed(band.steps.start, || unsafe {
                    routine.run(&Vec::from_iter(raw), &workers)
                });
            }
            (None, _) => band
                .steps
                .clone()
                .for_each(|step| rows.run(step, 0..plan.steps[step].rows)),
        }
        if let Err(error) = ended {
            let error = error.at(self.line(&steps[0]));
            (steps[0].versions[1].iter())
                .for_each(|&version| self.spoil(version as usize, error.clone()));
            self.failure.get_or_insert(error);
        }
        for (step, nanos) in steps.iter().zip(nanos) {
            self.note(step, Duration::from_nanos(nanos.into_inner()));
        }
        for footprint in steps.iter().flat_map(|step| &step.footprints) {
            let home = &plan.homes[footprint.home];
            if home.to.is_none() && home.last_step < Some(band.steps.end) {
                self.homes[footprint.home] = None;
            }
        }
        Ok(())
    }

    /// Gives a step its memory and its code, and says whether that has done its work.
    fn prepare(&mut self, step: &Step, is_alone: bool) -> Result<bool> {
        let is_zeros = matches!((&step.work, &step.footprints[..]), (Work::Map(launch, _), [_])
            if launch.kernel.formula.terms == [Term::Number(0)]
                && launch.numbers(self.nodes).eq([[0; 2]]));
        for home in step.footprints.iter().map(|footprint| footprint.home) {
            if self.homes[home].is_none() {
                let bytes = self.plan.homes[home].bytes;
                let (memory, is_zeroed) = Memory::new(bytes)?;
                let start = self.homes[home].insert(memory).start();
                self.addresses[home] = start.expose_provenance();
                // Fresh pages take no memory until they are touched, as with NumPy's zeros.
                if is_zeros && is_zeroed {
                    return Ok(true);
                } else if is_zeros && is_alone && bytes <= MOST_CLEARED_HERE {
                    // SAFETY: it is new memory of this size.
                    unsafe { start.write_bytes(0, bytes) };
                    return Ok(true);
                }
            }
        }
        Counter::Launches.add(usize::from(!matches!(step.work, Work::Call(_))));
        for launch in step.launch().into_iter().flat_map(Launch::with_preludes) {
            let folder = || self.runtime.cache_folder().map(Into::into);
            self.compile.attend(&launch.kernel, launch.items(), folder);
        }
        Ok(false)
    }

    fn line(&self, step: &Step) -> Line {
        self.nodes[step.nodes[0] as usize].line
    }

    fn note(&self, step: &Step, time: Duration) {
        let (mut positions, mut lines) = (step.nodes.clone(), Vec::new());
        positions.sort_unstable();
        for line in positions
            .into_iter()
            .map(|node| self.nodes[node as usize].line)
        {
            if !lines
                .iter()
                .any(|known: &Line| known.identity() == line.identity())
            {
                lines.push(line);
            }
        }
        let what = describe(step, self.nodes).into();
        self.runtime.note(Note {
            kind: NoteKind::Kernel,
            what,
            lines,
            time,
        });
    }
}

/// What a report calls a step.
pub fn describe(step: &Step, nodes: &[&Node]) -> String {
    match (
        &step.work,
        &nodes[step.nodes[0] as usize].action,
        step.launch(),
    ) {
        (Work::Call(_), Action::Call(routine), _) => routine.name().to_owned(),
        (Work::Reduce(it), _, Some(launch)) => {
            format!("{} of {}", it.fold.name(), launch.kernel.formula)
        }
        (
            Work::Reduce(Reduction {
                source: Source::Products(..),
                ..
            }),
            ..,
        ) => "sum of multiply".to_owned(),
        (Work::Reduce(it), _, None) => it.fold.name().to_owned(),
        (_, _, launch) => {
            let launches = launch.into_iter().flat_map(Launch::with_preludes);
            Vec::from_iter(launches.map(|it| it.kernel.formula.to_string())).join(", then ")
        }
    }
}

impl Rows<'_> {
    /// Runs some rows of a step. The plan's cut says when that may be done.
    fn run(&self, step: usize, rows: Range<usize>) {
        if self.is_done[step - self.first] {
            return;
        }
        // SAFETY: the homes are allocated, and the cut keeps rows that conflict in order.
        self.timed(step, || unsafe {
            match &self.plan.steps[step].work {
                Work::Map(launch, grain) => launch.run_rows(
                    self.bindings,
                    rows.start * grain..launch.shape[0].min(rows.end * grain),
                ),
                Work::Reduce(reduction) => reduction.run(self.bindings, rows),
                Work::Call(_) => unreachable!("a call is a band by itself"),
            }
        })
    }

    #[inline]
    fn timed<R>(&self, step: usize, work: impl FnOnce() -> R) -> R {
        let timer = self
            .nanos
            .get(step - self.first)
            .map(|total| (total, Instant::now()));
        let result = work();
        timer.inspect(|(total, start)| {
            _ = total.fetch_add(start.elapsed().as_nanos() as u64, Relaxed)
        });
        result
    }
}
