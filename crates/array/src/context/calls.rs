//! Calls of routines, and the choice among a library's variants.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use anabranch_core::Catalog;
use anabranch_engine::Runtime;
use anabranch_model::{Key, host_identity, should_try};
use smallvec::SmallVec;

use super::{Context, MOST_WORK};
use crate::Result;
use crate::buffer::{ABSENT, READ, View, WRITTEN};
use crate::record::{Action, Node, Operand};
use crate::routines::{Raw, Routine};
use crate::run::workers::Workers;

const MOST_PENDING: usize = 16;
/// A program's first calls are not the place for trials, since it may make no others.
const LEAST_RUNS_BEFORE_TRIALS: u64 = 3;

impl Context {
    /// Has `routine` write `target`, given that and the `operands`. It also changes those that `updated`
    /// marks. The routine has to suit the views.
    pub fn call(
        &mut self,
        routine: Arc<dyn Routine>,
        target: &View,
        operands: &[&View],
        updated: &[bool],
    ) -> Result {
        let size = operands
            .iter()
            .chain([&target])
            .map(|it| it.layout.size())
            .max()
            .unwrap_or(0);
        self.call_of_size(routine, target, operands, updated, size)
    }

    /// For a routine that touches only about `size` elements.
    pub(super) fn call_of_size(
        &mut self,
        routine: Arc<dyn Routine>,
        target: &View,
        operands: &[&View],
        updated: &[bool],
        size: usize,
    ) -> Result {
        let views = || [target].into_iter().chain(operands.iter().copied());
        if !routine.may_fail()
            && !target.buffer.has(READ | WRITTEN)
            && self.is_direct(size, operands.iter().copied(), None)
        {
            if target.buffer.has(ABSENT) {
                self.wait_to_write(target, "")?;
            }
            let arrays: SmallVec<[_; 4]> = views()
                .map(|it| Raw::new(it.buffer.start().expose_provenance(), &it.layout))
                .collect();
            // SAFETY: the views are ready, and only their context writes them.
            return unsafe { routine.run(&arrays, &Workers::ALONE) };
        }
        // Nothing is known of what a routine of the program's own costs, so only a few are left pending.
        let work = if routine.may_fail() {
            (MOST_WORK / MOST_PENDING).div_ceil(size.max(1))
        } else {
            routine.cost()
        };
        self.push(views(), [size, work], |record, line| {
            let operands = operands
                .iter()
                .enumerate()
                .map(|(at, view)| match updated.get(at) {
                    Some(true) => {
                        Operand::Update(record.place(view, view.layout.clone(), READ | WRITTEN))
                    }
                    _ => Operand::Read(record.place(view, view.layout.clone(), READ)),
                });
            Node {
                action: Action::Call(routine),
                operands: operands.collect(),
                target: record.place(target, target.layout.clone(), WRITTEN),
                line,
                was_postponed: false,
            }
        })
    }
}

/// One call of a library that has several variants.
pub struct Choice<'a> {
    /// That of the operation.
    pub name: &'a str,
    /// The types and the shapes, rounded so that similar calls learn from each other.
    pub footprint: &'a str,
    /// The work of that footprint.
    pub size: f64,
    /// Each one's name, and the footprint's work over this call's. The first is taken while nothing is
    /// known, and the last if every run has to give the same bits.
    pub variants: &'a [(&'a str, f64)],
    /// Whether any but the first may be the fastest.
    pub is_open: bool,
}

impl Choice<'_> {
    /// Calls `run` with the position of the variant that the cost models choose, and teaches them its time.
    pub fn run<R, E>(
        &self,
        runtime: &Runtime,
        run: impl FnOnce(usize) -> Result<R, E>,
    ) -> Result<R, E> {
        if runtime.is_deterministic() {
            return run(self.variants.len() - 1);
        } else if !self.is_open {
            return run(0);
        }
        let (store, device) = (
            &Catalog::of(runtime).store,
            &format!("cpu {}", host_identity()),
        );
        let entry = |&(variant, _): &(&str, f64)| {
            let key = Key {
                name: self.name,
                variant,
                device,
                code: runtime.threads() as u64,
            };
            store.model(key).entry(self.footprint, self.size)
        };
        let entries = Vec::from_iter(self.variants.iter().map(entry));
        let times = (0..entries.len()).filter_map(|at| Some((at, entries[at].predict()?.seconds)));
        let best = times.min_by(|a, b| a.1.total_cmp(&b.1));
        let mut chosen = best.map_or(0, |best| best.0);
        if let Some((best, seconds)) =
            best.filter(|best| entries[best.0].samples() >= LEAST_RUNS_BEFORE_TRIALS)
        {
            for (at, rival) in entries.iter().enumerate().filter(|rival| rival.0 != best) {
                if chosen == best && should_try(rival, Some(seconds)) {
                    rival.trying();
                    chosen = at;
                } else {
                    rival.passed_over(seconds);
                }
            }
        }
        let started = Instant::now();
        let result = run(chosen)?;
        entries[chosen].record(started.elapsed().as_secs_f64() * self.variants[chosen].1);
        Ok(result)
    }
}
