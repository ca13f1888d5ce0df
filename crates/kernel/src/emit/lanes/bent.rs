//! Indices that go up by one from lane to lane, except where they wrap round or meet a limit.
//!
//! `x[i - 1]` in Python, `x[(i + 1) % n]` and `x[min(i + 1, n - 1)]` are consecutive in all but a few
//! runs of lanes. Such a value is *bent*. Its C scalar holds lane 0, and a second one says for how many
//! lanes it goes straight on. Only a run that has a bend computes it for each lane.

use super::super::text::put;
use super::classify::{Class, Classes};
use super::outline::{Outline, inputs};
use super::{C, Walker};
use crate::Type;
use crate::ir::{Binary, Kernel, Operation, Place, Statement, ValueId};

/// The most operations in the expression for one lane, which is printed at each use.
const MOST_OPERATIONS: usize = 8;

/// What [`Walker::straight`] gives for a value that has no bend.
pub(super) const ALL_THE_WAY: &str = "(-1ull)";

impl Classes {
    /// Marks the varying values that can be bent, and that nothing needs as registers.
    pub(super) fn find_bent(&mut self, kernel: &Kernel, outline: &Outline) {
        let barriers = outline.barriers();
        let mut sizes = vec![0; self.values.len()];
        for step in &outline.steps {
            let &Statement::Let(value, operation) = step.statement else {
                continue;
            };
            let (v, ty) = (value.index(), kernel.values[value.index()]);
            sizes[v] = 1 + inputs(operation)
                .iter()
                .map(|a| sizes[a.index()])
                .sum::<usize>();
            let is_kept = barriers
                .iter()
                .any(|&barrier| outline.values[v].spans(barrier));
            let suits = self.values[v] == Class::Varying && ty.is_integer() && ty.size() == 8;
            match suits && sizes[v] <= MOST_OPERATIONS && !is_kept && self.bends(operation) {
                true => self.values[v] = Class::Bent,
                false => sizes[v] = 0,
            }
        }
        // Each round may take the class from operands, and so from their other users.
        while outline.steps.iter().rev().fold(false, |changed, step| {
            self.straighten(kernel, step.statement) | changed
        }) {}
    }

    fn bends(&self, operation: Operation) -> bool {
        use Binary::*;
        let rises = |value| matches!(self.of(value), Class::Linear(1) | Class::Bent);
        let is_fixed = |value| self.of(value) == Class::Uniform;
        match operation {
            Operation::Cast(a) => rises(a),
            Operation::Binary(Add | Min | Max, a, b) if is_fixed(a) => rises(b),
            Operation::Binary(Add | Subtract | Min | Max | Remainder | Modulo | FromEnd, a, b) => {
                rises(a) && is_fixed(b)
            }
            Operation::Select(_, a, b) => {
                (rises(a) && (rises(b) || is_fixed(b))) || (is_fixed(a) && rises(b))
            }
            _ => false,
        }
    }

    /// Makes varying what `statement` cannot take as bent, and says whether there was any.
    fn straighten(&mut self, kernel: &Kernel, statement: &Statement) -> bool {
        let mut needed = match *statement {
            Statement::Let(value, operation) if self.of(value) == Class::Bent => {
                match self.bends(operation) {
                    true => Vec::new(),
                    false => vec![value],
                }
            }
            Statement::Load(_, ref place) if self.is_consecutive(kernel, place) => Vec::new(),
            Statement::Store(ref place, value) if self.is_consecutive(kernel, place) => vec![value],
            Statement::Bound { length, .. } if self.of(length) == Class::Uniform => Vec::new(),
            _ => statement.operands(),
        };
        needed.retain(|&value| self.of(value) == Class::Bent);
        needed
            .iter()
            .for_each(|value| self.values[value.index()] = Class::Varying);
        !needed.is_empty()
    }
}

impl Walker<'_> {
    pub(super) fn define_bent(&mut self, value: ValueId, operation: Operation) {
        let (ty, name) = (self.type_of(value), self.name(value));
        if let Operation::Binary(Binary::FromEnd, index, length) = operation
            && self.is_long()
        {
            // This takes a third of the time to compile, but any negative index goes lane by lane.
            let (i, n, rest) = (self.name(index), self.name(length), self.straight(index));
            put!(self.text, "const {ty} {name} = {i};");
            let text = format!("({i} | {n}) >= 0 && {i} < 1ll << 62 ? least({rest}, LANES) : 0");
            return put!(self.text, "const u64 straight{} = {text};", value.index());
        }
        let first = C.expression(self.kernel, ty, operation, &|v| self.in_lane(v, "0"));
        put!(
            self.text,
            "const {ty} {name} = {};",
            first.expect("it has operands")
        );
        let [a, b] = match operation {
            Operation::Cast(a) => [a, a],
            Operation::Binary(_, a, b) if self.classes.of(a) == Class::Uniform => [b, a],
            Operation::Binary(_, a, b) | Operation::Select(_, a, b) => [a, b],
            _ => unreachable!("{operation:?} gives nothing bent"),
        };
        let (x, n, rest) = (self.name(a), self.name(b), self.straight(a));
        let to_the_top = format!("{}u - (u64){x}", ty.limits().1);
        let own = match operation {
            Operation::Binary(Binary::FromEnd, ..) => {
                format!("({name} == {x} ? -(u64){n} : 0) - (u64){x}")
            }
            Operation::Binary(operation @ (Binary::Remainder | Binary::Modulo), ..) => {
                let is_natural = if operation == Binary::Modulo {
                    "1".into()
                } else {
                    format!("{x} >= 0")
                };
                format!("{n} > 0 && {is_natural} ? least({n} - {name}, {to_the_top}) : 0")
            }
            Operation::Binary(Binary::Min, ..) => {
                format!("{x} <= {n} ? (u64){n} - (u64){x} + 1 : 0")
            }
            Operation::Binary(Binary::Max, ..) => format!("{x} >= {n} ? {to_the_top} : 0"),
            Operation::Select(condition, ..) => {
                let (set, otherwise) = (self.lane_set(condition), self.straight(b));
                let text = format!(
                    "{set} & 1 ? least(leading({set}), {rest}) : least(leading(~{set}), {otherwise})"
                );
                return put!(self.text, "const u64 straight{} = {text};", value.index());
            }
            _ => ALL_THE_WAY.into(),
        };
        put!(
            self.text,
            "const u64 straight{} = least({own}, {rest});",
            value.index()
        );
    }

    /// For how many lanes `value` goes up by one, from lane 0 on. It may say fewer.
    pub(super) fn straight(&self, value: ValueId) -> String {
        match self.classes.of(value) {
            Class::Bent if !self.foreseen[value.index()] || self.stretch.is_none() => {
                format!("straight{}", value.index())
            }
            Class::Bent | Class::Linear(1) => ALL_THE_WAY.into(),
            _ => "0".into(),
        }
    }

    /// Loads each lane's element by a call, which compiles faster than a loop. That needs an access
    /// that is sure to be in bounds, and whose only bend is that of a negative index or of `%`.
    pub(super) fn load_wrapped(&mut self, place: &Place) -> Option<Vec<String>> {
        let axis = place
            .indices
            .iter()
            .position(|&index| self.classes.of(index) == Class::Bent)?;
        let Operation::Cast(signed) = self.outline.operation(place.indices[axis])? else {
            return None;
        };
        let Operation::Binary(wrap @ (Binary::FromEnd | Binary::Modulo), index, length) =
            self.outline.operation(signed)?
        else {
            return None;
        };
        let ty = self.stored_type(place);
        let suits = self.is_long() && self.classes.of(index) == Class::Linear(1) && ty.size() >= 4;
        if !suits || self.type_of(index) != Type::I64 || place.checked().next().is_some() {
            return None;
        }
        let (at, i, n, size) = (
            self.address(place, "0"),
            self.name(index),
            self.name(length),
            ty.size(),
        );
        let (lanes, first) = (self.fresh("t"), self.name(signed));
        let is_periodic = u8::from(wrap == Binary::Modulo);
        put!(self.text, "{ty}s {lanes};");
        put!(
            self.text,
            "load_wrapped(&{lanes}, {size}, {at} - {size} * (u64){first}, {i}, {n}, {is_periodic}, on);"
        );
        Some(self.each_part(ty, |lane| {
            format!("{lanes}.part[{}]", lane / self.part_lanes(ty))
        }))
    }

    /// A bent value in one lane.
    pub(super) fn bent_in_lane(&self, value: ValueId, lane: &str) -> String {
        let operation = self
            .outline
            .operation(value)
            .expect("a bent value is computed");
        let own = |operand: ValueId| format!("in{}", operand.index());
        let mut operands = inputs(operation);
        operands.sort();
        operands.dedup();
        let declare = |&v: &ValueId| {
            format!(
                "const {} {} = {}; ",
                self.type_of(v),
                own(v),
                self.in_lane(v, lane)
            )
        };
        let result = C.expression(self.kernel, self.type_of(value), operation, &own);
        let declarations: String = operands.iter().map(declare).collect();
        format!(
            "({{ {declarations}{}; }})",
            result.expect("it has operands")
        )
    }
}
