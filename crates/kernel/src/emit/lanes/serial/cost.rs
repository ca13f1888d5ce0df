//! Rough times, in cycles, by which to choose what the lanes hold.

use std::collections::{HashMap, HashSet};

use super::super::classify::{Class, Classes};
use super::super::outline::Outline;
use super::super::vector::held;
use super::super::{InstructionSet, lane_count, tiles};
use super::{LaneLoop, MARGIN};
use crate::ir::{Binary, Kernel, Label, Operation, Statement, Unary, ValueId, any};

const SHORT_TURNS: f64 = 4.0;
const LONG_TURNS: f64 = 128.0;
/// A turn that needs a float of the turn before takes at least this long.
const LATENCY: f64 = 3.0;

/// What it takes to start a lane loop, and to combine the lanes of one result. They matter only where a loop is
/// known to be short.
const START: f64 = 4.0;
const COMBINE: f64 = 8.0;

pub(super) struct Costs<'a> {
    kernel: &'a Kernel,
    classes: Classes,
    tiles: HashSet<ValueId>,
    lanes: f64,
    width: f64,
}

impl<'a> Costs<'a> {
    pub fn new(
        kernel: &'a Kernel,
        outline: &Outline,
        classes: Classes,
        set: InstructionSet,
    ) -> Self {
        Self {
            kernel,
            tiles: tiles::find(kernel, outline, &classes),
            lanes: lane_count(kernel, &classes, set) as f64,
            width: set.width() as f64,
            classes,
        }
    }

    /// Of one item, in lanes of items.
    pub fn of_item(&self, body: &[Statement]) -> f64 {
        self.block(body) / self.lanes
    }

    /// Of all the turns of a lane loop.
    pub fn of_lane_loop(&self, label: Label, found: &LaneLoop, body: &[Statement]) -> f64 {
        let mut ordered = found.ordered_values.len() as f64 / 2.0;
        if (found.ordered_variables.iter()).any(|x| self.kernel.variables[x.index()].is_float()) {
            ordered = ordered.max(LATENCY);
        }
        let (turns, run) = (self.turns(label), self.block(body) + 2.0);
        let ends = self
            .kernel
            .lifted
            .as_ref()
            .map_or(0.0, |_| START + COMBINE * found.partials.len() as f64);
        (turns / self.lanes).ceil() * run + turns * ordered + ends
    }

    fn turns(&self, label: Label) -> f64 {
        let mut likely = self.kernel.lifted.iter().flat_map(|lifted| &lifted.turns);
        match likely.find(|known| known.0 == label) {
            Some(known) => (known.1 as f64).min(LONG_TURNS),
            None if self.kernel.assumptions.short_loops.contains(&label) => SHORT_TURNS,
            None => LONG_TURNS,
        }
    }

    /// Of `block` with the best choice among the lane loops that have these costs, which it adds to
    /// `chosen`.
    pub fn cheapest(
        &self,
        block: &[Statement],
        loops: &HashMap<Label, f64>,
        chosen: &mut Vec<Label>,
    ) -> f64 {
        let each = |statement: &Statement| {
            let mark = chosen.len();
            let inner: f64 = statement
                .blocks()
                .map(|inner| self.cheapest(inner, loops, chosen))
                .sum();
            let Statement::Loop(label, body) = statement else {
                return self.own(statement) + inner;
            };
            let plain = self.repeated(*label, body, inner);
            match loops.get(label).filter(|&&cost| cost < MARGIN * plain) {
                Some(&cost) => {
                    chosen.splice(mark.., [*label]);
                    cost
                }
                None => plain,
            }
        };
        block.iter().map(each).sum()
    }

    fn block(&self, block: &[Statement]) -> f64 {
        self.cheapest(block, &HashMap::new(), &mut Vec::new())
    }

    fn repeated(&self, label: Label, body: &[Statement], turn: f64) -> f64 {
        let sets_float = |s: &Statement| matches!(s, Statement::Set(x, _) if self.kernel.variables[x.index()].is_float());
        let turn = if any(body, sets_float) {
            turn.max(LATENCY)
        } else {
            turn
        };
        self.turns(label) * turn
    }

    /// Without the blocks inside it.
    fn own(&self, statement: &Statement) -> f64 {
        let registers = |value: ValueId| {
            self.lanes * held(self.kernel.values[value.index()]).size() as f64 / self.width
        };
        let varies = |value| self.classes.of(value) == Class::Varying;
        match *statement {
            Statement::Let(value, operation) => {
                let is_float = self.kernel.values[value.index()].is_float();
                let (scalar, vector) = match operation {
                    Operation::Constant(_) | Operation::Get(_) | Operation::Length(..) => {
                        (0.0, 0.0)
                    }
                    Operation::Cast(_) if !is_float => (0.0, registers(value) / 2.0),
                    Operation::Binary(Binary::Divide, ..) | Operation::Unary(Unary::Sqrt, _)
                        if is_float =>
                    {
                        (4.0, self.lanes)
                    }
                    Operation::Binary(binary, ..) if binary.is_division() => {
                        (4.0, 6.0 * self.lanes)
                    }
                    _ => (0.3, registers(value) / 2.0),
                };
                if varies(value) { vector } else { scalar }
            }
            Statement::Load(value, _) if self.tiles.contains(&value) => 0.5 * self.lanes,
            Statement::Load(value, ref place) | Statement::Store(ref place, value) => {
                let is_load = matches!(statement, Statement::Load(..));
                if self.classes.is_consecutive(self.kernel, place) {
                    registers(value)
                } else if self.classes.all_uniform(&place.indices) && !varies(value) {
                    0.5
                } else {
                    self.lanes * if is_load { 1.5 } else { 3.0 }
                }
            }
            Statement::Atomic { old, .. } => 20.0 * if varies(old) { self.lanes } else { 1.0 },
            Statement::If { .. } | Statement::Check(..) | Statement::Bound { .. } => 0.5,
            _ => 0.0,
        }
    }
}
