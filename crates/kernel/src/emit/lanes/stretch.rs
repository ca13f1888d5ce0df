//! Checks the ranges of a whole stretch of a row at once.
//!
//! In a short kernel without loops, the checks cost as much as the work. But an index that comes
//! from ids, lengths and parameters alone is *foreseen*: along a row it is constant if it is
//! uniform, and goes up with the id if it is linear. One look at it says how many items are sure to
//! be in range, and those run in a second copy of the body, with all lanes on and no such checks.

use super::super::text::put;
use super::Walker;
use super::classify::Class;
use super::outline::inputs;
use crate::ir::{Operation, Place, Space, Statement};

/// A longer kernel gains little, and takes too long to compile twice.
const MOST_STATEMENTS: usize = 150;
/// Aligning a row's stores takes one more run, which a shorter row does not repay.
const LEAST_RUNS_TO_ALIGN: usize = 16;

impl Walker<'_> {
    /// Runs what it can from the item `global` on, and leaves `global` at the next item. It may
    /// lower `count`, the number of items in the run that follows.
    pub(super) fn stretch(&mut self, global: &str) {
        let statements = || self.outline.steps.iter().map(|step| step.statement);
        let loops = statements().any(|statement| matches!(statement, Statement::Loop(..)));
        if loops || statements().count() > MOST_STATEMENTS {
            return;
        }
        put!(self.text, "u64 sure = stop - {global};");
        self.text.line("{");
        let mut aligned = false;
        for statement in statements() {
            match *statement {
                Statement::Let(value, operation) => {
                    self.foreseen[value.index()] = self.classes.of(value) != Class::Varying
                        && !matches!(operation, Operation::Get(_))
                        && inputs(operation).iter().all(|v| self.foreseen[v.index()]);
                    if self.foreseen[value.index()] {
                        self.define(value, operation);
                    }
                }
                Statement::Load(_, ref place) if self.is_foreseen(place) => self.limit(place),
                Statement::Store(ref place, _) if self.is_foreseen(place) => {
                    self.limit(place);
                    if !std::mem::replace(&mut aligned, true) {
                        self.align(place);
                    }
                }
                _ => {}
            }
        }
        self.text.line("}");
        put!(
            self.text,
            "for (const u64 last = {global} + sure / LANES * LANES; {global} < last; {global} += LANES) {{"
        );
        self.text.line("u32 on = ALL;");
        self.block(&self.kernel.body);
        self.text.line("}");
        put!(self.text, "if ({global} == stop) break;");
        self.foreseen.fill(false);
        self.flow.rewind();
    }

    /// Whether this is the copy of the body in which `place` needs no check.
    pub(super) fn is_foreseen(&self, place: &Place) -> bool {
        matches!(
            self.kernel.arrays[place.array.index()].space,
            Space::Parameter(_)
        ) && self.is_consecutive(place)
            && place.indices.iter().all(|v| self.foreseen[v.index()])
    }

    fn limit(&mut self, place: &Place) {
        for (axis, &index) in place.indices.iter().enumerate() {
            let i = self.name(index);
            let n = &self.arrays[place.array.index()].lengths[axis];
            match self.classes.of(index) {
                Class::Uniform => put!(self.text, "sure &= -(u64)({i} < {n});"),
                _ => put!(self.text, "sure = least(sure, {n} - least({i}, {n}));"),
            }
        }
    }

    /// A vector that straddles two cache lines costs two accesses, so a short run goes first.
    fn align(&mut self, place: &Place) {
        let ty = self.stored_type(place);
        let (address, lanes) = (self.address(place, "0"), self.part_lanes(ty));
        let size = ty.size();
        put!(
            self.text,
            "const u64 skew = ({address}) / {size} % {lanes};
             if (skew && sure > {LEAST_RUNS_TO_ALIGN} * LANES) sure = 0, count = LANES - skew;"
        );
    }
}
