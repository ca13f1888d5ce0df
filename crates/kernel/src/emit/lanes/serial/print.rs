//! Prints a lane loop.

use super::super::super::scalar::binary;
use super::super::super::text::put;
use super::super::classify::Class;
use super::super::polls::TURNS_BETWEEN_POLLS;
use super::super::vector::compare;
use super::super::{C, Walker};
use super::LaneLoop;
use super::carried::Partial;
use super::dependence::Sum;
use crate::Type;
use crate::ir::{Comparison, Counted, Operation, Statement, ValueId, any};

/// The most ordered statements of a loop that are repeated for each lane.
const MOST_UNROLLED: usize = 6;
/// Aligning may take one more run, which a shorter loop does not repay.
const LEAST_RUNS_TO_ALIGN: usize = 8;
/// A longer kernel would take too long to compile with two copies of its loops.
const MOST_STEPS_TO_COPY: usize = 400;

impl Walker<'_> {
    pub(in super::super) fn lane_loop(&mut self, found: &LaneLoop, body: &[Statement]) {
        let Counted { counter, end, .. } = found.counted;
        let (x, end, ty) = (counter.index(), self.name(end), self.type_of(end));
        for partial in found
            .partials
            .iter()
            .filter(|partial| partial.term.is_some())
        {
            let (total, ty) = (
                partial.total.index(),
                self.kernel.variables[partial.own.index()],
            );
            put!(
                self.text,
                "{ty} zero{} = x{total} == 0 ? x{total} : 1;",
                partial.own.index()
            );
        }
        let retry = found.retries.then(|| self.fresh("retry"));
        if let Some(retry) = &retry {
            put!(self.text, "u64 most_{retry} = LANES;");
        }
        put!(
            self.text,
            "for (u64 count; x{x} < {end}; x{x} = ({ty})((u64)x{x} + count)) {{"
        );
        let mut most = "LANES".to_owned();
        if let Some(retry) = &retry {
            most = format!("most_{retry}");
            put!(self.text, "if (0) {{ {retry}: {most} = 1; }}");
        }
        self.retry = retry;
        put!(self.text, "count = least((u64){end} - (u64)x{x}, {most});");
        self.keep_apart(found);
        self.align_run(found, body);
        self.whole_runs(found, body);
        self.run(found, body);
        self.retry = None;
        self.count_turns("LANES");
        self.text.line("}");
        found
            .partials
            .iter()
            .for_each(|partial| self.combine(partial));
    }

    /// Prints `count` turns, side by side.
    fn run(&mut self, found: &LaneLoop, body: &[Statement]) {
        let start = found.counted.start;
        self.text.line("u32 on = first(count);");
        for (position, statement) in body.iter().enumerate() {
            let is_counting = position + 1 == start || position + 1 == body.len();
            match is_counting || found.is_ordered(statement) {
                true => self.flow.pass_over(statement),
                false => self.block(std::slice::from_ref(statement)),
            }
        }
        found
            .partials
            .iter()
            .for_each(|partial| self.note_zero(partial));
        self.in_order(found, body);
    }

    /// Finding each run's length and masks takes longer than a short body does. So once a run is
    /// whole, it and those that follow go through a second copy of the body, with all lanes on.
    fn whole_runs(&mut self, found: &LaneLoop, body: &[Statement]) {
        let has_loops = any(body, |statement| matches!(statement, Statement::Loop(..)));
        if has_loops || !found.distances.is_empty() || self.outline.steps.len() > MOST_STEPS_TO_COPY
        {
            return;
        }
        let Counted { counter, end, .. } = found.counted;
        let (x, end, ty) = (counter.index(), self.name(end), self.type_of(end));
        put!(
            self.text,
            "if (count == LANES) {{
               const u64 whole = least((u64){end} - (u64)x{x}, {TURNS_BETWEEN_POLLS}) / LANES * LANES;
               for (const u64 last = (u64)x{x} + whole; (u64)x{x} != last; x{x} = ({ty})((u64)x{x} + LANES)) {{"
        );
        self.run(found, body);
        self.text.line("}");
        self.count_turns("whole");
        self.text.line("count = 0;\ncontinue;\n}");
        self.flow.rewind(body);
    }

    /// Ends the run before a turn that may touch what an earlier one of the run does.
    fn keep_apart(&mut self, found: &LaneLoop) {
        let Counted { counter, now, .. } = found.counted;
        for distance in &found.distances {
            let print = |sum: &Sum| {
                let term = |(term, factor): (&Option<ValueId>, _)| match *term {
                    None => format!(" + {factor}ull"),
                    Some(value) if value == now => format!(" + {factor}ull * x{}", counter.index()),
                    Some(value) => format!(" + {factor}ull * {}", self.name(value)),
                };
                format!("(0{})", sum.iter().map(term).collect::<String>())
            };
            let may_meet: String = distance
                .unless
                .iter()
                .map(|sum| format!(" && !{}", print(sum)))
                .collect();
            let turns = print(&distance.turns);
            match distance.is_to_fixed {
                true => put!(
                    self.text,
                    "if ({turns} < count{may_meet}) count = {turns} + !{turns};"
                ),
                false => put!(
                    self.text,
                    "if ({turns}{may_meet}) count = least(count, least({turns}, -{turns}));"
                ),
            }
        }
    }

    /// A vector that straddles two cache lines costs two accesses, so a long loop starts with a run
    /// that ends at a line of the first array that it stores to.
    fn align_run(&mut self, found: &LaneLoop, body: &[Statement]) {
        let Counted {
            counter, now, end, ..
        } = found.counted;
        let start = self.outline.values[now.index()].start;
        let index = |&index: &ValueId| match self.outline.operation(index) {
            _ if self.outline.values[index.index()].start < start => Some(self.name(index)),
            operation if index == now || operation == Some(Operation::Cast(now)) => {
                Some(format!("x{}", counter.index()))
            }
            _ => None,
        };
        let first = body.iter().find_map(|statement| match statement {
            Statement::Store(place, _) if self.classes.is_consecutive(self.kernel, place) => {
                Some((
                    place,
                    place
                        .indices
                        .iter()
                        .map(index)
                        .collect::<Option<Vec<_>>>()?,
                ))
            }
            _ => None,
        });
        // The bits of a sum would depend on the address.
        let rounds = |partial: &Partial| {
            partial.term.is_none() && self.kernel.variables[partial.own.index()].is_float()
        };
        let Some((place, indices)) = first.filter(|_| !found.partials.iter().any(rounds)) else {
            return;
        };
        let (storage, ty) = (&self.arrays[place.array.index()], self.stored_type(place));
        let offset: String = indices
            .iter()
            .zip(&storage.strides)
            .map(|(i, stride)| format!(" + {i} * {stride}"))
            .collect();
        let (left, lanes) = (
            format!("(u64){} - (u64)x{}", self.name(end), counter.index()),
            self.part_lanes(ty),
        );
        let skew = format!("({}{offset}) / {} % {lanes}", storage.address, ty.size());
        put!(
            self.text,
            "if ({left} > {LEAST_RUNS_TO_ALIGN} * LANES && {skew}) count = least(count, LANES - {skew});"
        );
    }

    fn in_order(&mut self, found: &LaneLoop, body: &[Statement]) {
        let ordered = Vec::from_iter(body.iter().filter(|statement| found.is_ordered(statement)));
        if ordered.is_empty() {
            return;
        }
        self.spread(
            ordered
                .iter()
                .flat_map(|statement| statement.operands())
                .collect(),
        );
        // A whole run is unrolled, and reads its lanes from memory, which is faster than extracting them.
        let mut varying = Vec::from_iter(ordered.iter().flat_map(|statement| statement.operands()));
        varying.retain(|&value| {
            self.classes.of(value) == Class::Varying && self.type_of(value) != Type::Bool
        });
        for value in varying {
            put!(self.text, "SETTLE({}s);", self.name(value));
        }
        if ordered.len() <= MOST_UNROLLED {
            self.text
                .line("if (count == LANES) UNROLL for (int lane = 0; lane < LANES; lane++) {");
            self.one_lane(&ordered);
            self.text.line("else");
        }
        self.text.line("for (int lane = 0; lane < count; lane++) {");
        self.one_lane(&ordered);
    }

    /// The body of a loop over the lanes, and its end.
    fn one_lane(&mut self, ordered: &[&Statement]) {
        for &statement in ordered {
            let operand = |value| self.in_lane(value, "lane");
            let line = match *statement {
                Statement::Let(value, operation) => {
                    let (ty, name) = (self.type_of(value), self.name(value));
                    let source = match operation {
                        Operation::Get(variable) => Some(format!("x{}", variable.index())),
                        _ => C.expression(self.kernel, ty, operation, &operand),
                    };
                    format!(
                        "const {ty} {name} = {};",
                        source.expect("it has an ordered operand")
                    )
                }
                Statement::Set(variable, value) => {
                    format!("x{} = {};", variable.index(), operand(value))
                }
                _ => unreachable!("only values and variables are ordered"),
            };
            self.text.line(line);
        }
        self.text.line("}");
    }

    /// Keeps the first term that is zero, if none has been yet.
    fn note_zero(&mut self, partial: &Partial) {
        let Some(term) = partial.term else { return };
        let (ty, own) = (self.type_of(term), partial.own.index());
        let zeros = self.pack(&compare(
            Comparison::Equal,
            ty,
            &self.parts(term),
            &self.splat(ty, "0"),
        ));
        put!(
            self.text,
            "if (!LIKELY(!(on & {zeros})) && zero{own} != 0) {{"
        );
        self.spread(vec![term]);
        put!(self.text, "const int lane = __builtin_ctz(on & {zeros});");
        put!(self.text, "zero{own} = {};", self.in_lane(term, "lane"));
        self.text.line("}");
    }

    /// Combines the lanes' results by halves, since one long chain would take several times as long.
    fn combine(&mut self, partial: &Partial) {
        let (total, own) = (partial.total.index(), partial.own.index());
        let ty = self.kernel.variables[own];
        let mut parts = Vec::from_iter(
            self.variable_slots(partial.own)
                .into_iter()
                .map(|slot| slot.1),
        );
        while parts.len() > 1 {
            let high = parts.split_off(parts.len() / 2);
            parts = self.bind(ty, self.binary(partial.operation, ty, &parts, &high));
        }
        let lanes = self.part_lanes(ty);
        for half in (0..lanes.ilog2()).map(|bit| 1 << bit) {
            let others: String = (0..lanes)
                .map(|lane| format!(", {}", lane ^ half))
                .collect();
            let swapped = self.bind(
                ty,
                vec![format!(
                    "__builtin_shufflevector({0}, {0}{others})",
                    parts[0]
                )],
            );
            parts = self.bind(ty, self.binary(partial.operation, ty, &parts, &swapped));
        }
        let all = format!("{}[0]", parts[0]);
        let result = match partial.identity(ty) {
            Some(_) => binary(partial.operation, ty, &format!("x{total}"), &all),
            None if ty.is_float() => format!("{all} == 0 ? zero{own} : {all}"),
            None => all,
        };
        put!(self.text, "x{total} = {result};");
    }
}
