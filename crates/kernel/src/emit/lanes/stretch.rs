//! Checks the ranges of a whole stretch of a row at once.
//!
//! In a short kernel without loops, masks and checks cost as much as the work. But an index that comes
//! from ids, lengths and parameters alone is *foreseen*: along a row it is constant if it is uniform,
//! and otherwise goes up with the id as far as its next bend. One look at it says how many items are
//! sure to be in range, and those run in a second copy of the body, with all lanes on and no such checks.

use super::super::text::put;
use super::Walker;
use super::classify::Class;
use super::outline::inputs;
use crate::ir::{Operation, Place, Space, Statement, ValueId};

/// Aligning a row's stores takes one more run, which a shorter row does not repay.
const LEAST_RUNS_TO_ALIGN: usize = 16;

impl Walker<'_> {
    /// Runs what it can from the item `global` on, and leaves `global` at the next item. It may
    /// lower `count`, the number of items in the run that follows.
    pub(super) fn stretch(&mut self, global: &str) {
        let statements = || self.outline.steps.iter().map(|step| step.statement);
        let loops = statements().any(|statement| matches!(statement, Statement::Loop(..)));
        if loops || self.is_long() || self.is_serial() {
            return;
        }
        self.text.line("{");
        put!(self.text, "u64 sure = stop - {global};");
        let mut aligned = false;
        for statement in statements() {
            match *statement {
                Statement::Let(value, operation) => self.foresee(value, operation, global),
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
        put!(
            self.text,
            "for (const u64 last = {global} + sure / LANES * LANES; {global} < last; {global} += LANES) {{"
        );
        self.text.line("u32 on = ALL;");
        self.stretch = Some(global.into());
        self.block(&self.kernel.body);
        self.stretch = None;
        self.text.line("}");
        self.text.line("}");
        put!(self.text, "if ({global} == stop) break;");
        self.foreseen.fill(false);
        self.flow.rewind(&self.kernel.body);
    }

    fn foresee(&mut self, value: ValueId, operation: Operation, global: &str) {
        let (v, class) = (value.index(), self.classes.of(value));
        self.foreseen[v] = class != Class::Varying
            && !matches!(operation, Operation::Get(_))
            && inputs(operation).iter().all(|v| self.foreseen[v.index()]);
        // A select's lanes are known only one run ahead.
        self.foreseen[v] &= !(class == Class::Bent && matches!(operation, Operation::Select(..)));
        if self.foreseen[v] {
            self.define(value, operation);
            if class == Class::Bent {
                put!(self.text, "const u64 ahead{v} = (u64)v{v} - {global};");
                put!(self.text, "sure = least(sure, straight{v});");
            }
        }
    }

    /// Defines `value` more cheaply, if this is a stretch and what went before it allows that.
    pub(super) fn define_foreseen(&mut self, value: ValueId) -> bool {
        let (v, ty) = (value.index(), self.type_of(value));
        match (
            self.stretch.as_ref().filter(|_| self.foreseen[v]),
            self.classes.of(value),
        ) {
            (Some(_), Class::Uniform) => {}
            (Some(global), Class::Bent) => {
                put!(self.text, "const {ty} v{v} = {global} + ahead{v};")
            }
            _ => return false,
        }
        true
    }

    /// Whether this is the copy of the body in which `place` needs no check.
    pub(super) fn is_foreseen(&self, place: &Place) -> bool {
        matches!(
            self.kernel.arrays[place.array.index()].space,
            Space::Parameter(_)
        ) && self.classes.is_consecutive(self.kernel, place)
            && place.indices.iter().all(|v| self.foreseen[v.index()])
    }

    fn limit(&mut self, place: &Place) {
        for (axis, index) in place.checked() {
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
