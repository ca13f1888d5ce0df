//! Asks early for what a load will need some runs later.
//!
//! The processor's own prefetching does not run far enough ahead of a loop that does more than copy.

use std::collections::HashSet;

use super::super::scalar::stored;
use super::super::text::put;
use super::Walker;
use super::classify::{Class, Classes};
use super::outline::{Gate, Outline};
use crate::ir::{Kernel, Space, Statement, ValueId};

const LINE_BYTES: usize = 64;
const BYTES_AHEAD: usize = 4096;
/// Smaller arrays stay in a core's own cache, and looking ahead would only take another core's lines.
const LEAST_BYTES: usize = 1 << 20;
const MOST_LOADS: usize = 16;

/// One load of each row along which the innermost loop around it, or else the launch, moves.
pub(super) fn find(kernel: &Kernel, outline: &Outline, classes: &Classes) -> HashSet<ValueId> {
    let mut rows = HashSet::new();
    let loads = outline.steps.iter().filter_map(|step| {
        let Statement::Load(value, place) = step.statement else {
            return None;
        };
        let mut around = outline.around(step);
        let start = (around.find(|region| matches!(region.gate, Gate::Loop(_))))
            .map_or(0, |region| region.start);
        let (fixed, moving): (Vec<ValueId>, Vec<ValueId>) =
            (place.indices.iter()).partition(|&&index| classes.of(index) == Class::Uniform);
        let streams = matches!(
            kernel.arrays[place.array.index()].space,
            Space::Parameter(_)
        ) && classes.is_consecutive(kernel, place)
            && (moving.iter()).all(|index| outline.values[index.index()].start > start);
        (streams && rows.insert((start, place.array, fixed))).then_some(*value)
    });
    loads.take(MOST_LOADS).collect()
}

impl Walker<'_> {
    /// Declares `ahead`, the distance for this launch.
    pub(super) fn declare_prefetching(&mut self) {
        if self.prefetched.is_empty() {
            return;
        }
        let sizes = (self.kernel.arrays.iter().zip(&self.arrays))
            .filter(|(array, _)| matches!(array.space, Space::Parameter(_)))
            .map(|(array, storage)| {
                format!("{} * {}", storage.lengths.join(" * "), array.element.size())
            });
        let largest = Vec::from_iter(sizes).join(" | ");
        put!(
            self.text,
            "const u64 ahead = ({largest}) < {LEAST_BYTES} ? 0 : {BYTES_AHEAD};"
        );
    }

    /// For the lanes of `value`, which start at the address `at`.
    pub(super) fn prefetch(&mut self, value: ValueId, at: &str) {
        if self.prefetched.contains(&value) {
            for line in (0..self.lanes * stored(self.type_of(value)).size()).step_by(LINE_BYTES) {
                put!(
                    self.text,
                    "__builtin_prefetch(AT(const void, {at} + ahead + {line}));"
                );
            }
        }
    }
}
