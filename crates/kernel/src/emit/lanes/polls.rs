//! Makes loops call `stopped` now and then, so that any launch can be interrupted.
//!
//! A call keeps one count of the turns of all its loops. Counting each turn would slow a tight loop
//! by a tenth or more. So a loop that is sure to end soon adds its turns when it has ended, and a
//! short one is left out.

use std::collections::HashSet;

use super::super::text::put;
use super::classify::Class;
use super::control::lone_exit;
use super::outline::inputs;
use super::{STOPPED, Walker};
use crate::ir::{Binary, Comparison, Label, Operation, Statement, ValueId, VariableId, any, walk};

pub(super) const TURNS_BETWEEN_POLLS: u64 = 1 << 16;
/// With those of the short loops inside it.
const MOST_TURNS_OF_SHORT_LOOP: u64 = 1 << 10;

/// How a loop's turns are counted.
#[derive(Clone, Copy)]
pub(super) enum Counting {
    /// It is short, with at most this many turns.
    Never(u64),
    /// A small constant or the end of an array stops its counter.
    Afterwards(Counter),
    EachTurn,
}

/// A scalar variable that only the end of each turn changes.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    variable: VariableId,
    step: i64,
}

impl Walker<'_> {
    /// Prints what goes before a loop, and says how it is counted.
    pub(super) fn begin_counting(&mut self, label: Label, body: &[Statement]) -> Counting {
        let counting = self.counting(label, body);
        if let Counting::Afterwards(counter) = counting {
            let x = counter.variable.index();
            put!(self.text, "const u64 from{x} = x{x};");
        }
        counting
    }

    pub(super) fn end_counting(&mut self, counting: Counting) {
        if let Counting::Afterwards(Counter { variable, step }) = counting {
            let x = variable.index();
            self.count_turns(&format!("(i64)((u64)x{x} - from{x}) / {step}"));
        }
    }

    pub(super) fn count_turns(&mut self, turns: &str) {
        put!(
            self.text,
            "if (__builtin_expect_with_probability((turns -= {turns}) < 0, 0, 0.9999)) {{
               if (stopped()) return {STOPPED};
               turns = {TURNS_BETWEEN_POLLS};
             }}"
        );
    }

    fn counting(&self, label: Label, body: &[Statement]) -> Counting {
        let Some(counter) = self.counter(body) else {
            return Counting::EachTurn;
        };
        let trips = self.constant_trips(label, body, counter);
        if let Some(trips) = trips
            && let turns = trips * (1 + self.uncounted_turns(body))
            && turns <= MOST_TURNS_OF_SHORT_LOOP
        {
            Counting::Never(turns)
        } else if (trips.is_some() || self.indexes_by(body, counter)) && ends_at_end(label, body) {
            Counting::Afterwards(counter)
        } else {
            Counting::EachTurn
        }
    }

    fn uncounted_turns(&self, block: &[Statement]) -> u64 {
        let turns = |statement: &Statement| match statement {
            Statement::Loop(label, body) => match self.counting(*label, body) {
                Counting::Never(turns) => turns,
                _ => 0,
            },
            other => other.blocks().map(|arm| self.uncounted_turns(arm)).sum(),
        };
        block.iter().map(turns).sum()
    }

    fn counter(&self, body: &[Statement]) -> Option<Counter> {
        let &Statement::Set(variable, next) = body.last()? else {
            return None;
        };
        let x = variable.index();
        let (now, step) = match self.outline.operation(next)? {
            Operation::Binary(Binary::Add, now, step) => (now, self.small_constant(step)?),
            Operation::Binary(Binary::Subtract, now, step) => (now, -self.small_constant(step)?),
            _ => return None,
        };
        let is_counter = self.outline.operation(now) == Some(Operation::Get(variable))
            && self.outline.sets[x] == 1
            && self.classes.variables[x] != Class::Varying;
        (is_counter && step != 0).then_some(Counter { variable, step })
    }

    /// Only for a type so wide that a counter does not wrap on its way there.
    fn small_constant(&self, value: ValueId) -> Option<i64> {
        let Operation::Constant(constant) = self.outline.operation(value)? else {
            return None;
        };
        let (ty, number) = (constant.ty, constant.bits.cast_signed());
        let is_small = number.unsigned_abs() <= TURNS_BETWEEN_POLLS;
        (ty.is_integer() && ty.size() >= 4 && is_small).then_some(number)
    }

    /// At least as many as the loop makes, if it counts from one small constant to another.
    fn constant_trips(&self, label: Label, body: &[Statement], counter: Counter) -> Option<u64> {
        let start = self.outline.variables[counter.variable.index()].start;
        let &Statement::Declare(_, first) = self.outline.statement_at(start)? else {
            return None;
        };
        let first = self.small_constant(first)?;
        body.iter().find_map(|statement| {
            let Statement::If {
                condition,
                then,
                otherwise,
            } = statement
            else {
                return None;
            };
            let (_, if_true) = lone_exit(then, otherwise).filter(|exit| exit.0 == label)?;
            let Operation::Compare(Comparison::Less | Comparison::LessOrEqual, low, high) =
                self.outline.operation(*condition)?
            else {
                return None;
            };
            let (now, limit) = match if_true == (counter.step > 0) {
                true => (high, low),
                false => (low, high),
            };
            let trips = (self.small_constant(limit)? - first) / counter.step + 1;
            let is_counter = self.outline.operation(now)? == Operation::Get(counter.variable);
            is_counter.then_some(trips.max(1).cast_unsigned())
        })
    }

    /// Whether each turn reaches further into some array, so that its bounds end the loop.
    fn indexes_by(&self, body: &[Statement], counter: Counter) -> bool {
        let (mut moving, mut is_limited) = (HashSet::new(), false);
        body.iter().any(|statement| match statement {
            &Statement::Let(value, operation) => {
                let follows = inputs(operation).iter().any(|v| moving.contains(v));
                is_limited |= follows && matches!(operation, Operation::Compare(..));
                let moves = match operation {
                    Operation::Get(variable) => variable == counter.variable,
                    Operation::Select(_, a, b) => moving.contains(&a) && moving.contains(&b),
                    Operation::Binary(Binary::Add | Binary::Subtract | Binary::FromEnd, ..)
                    | Operation::Cast(_) => follows,
                    // With a factor of zero, only the loop's own limit ends it.
                    Operation::Binary(Binary::Multiply, ..) => follows && is_limited,
                    _ => false,
                };
                moving.extend((moves && self.type_of(value).size() >= 4).then_some(value));
                false
            }
            Statement::Load(_, place) | Statement::Store(place, _) => {
                place.indices.iter().any(|index| moving.contains(index))
            }
            _ => false,
        })
    }
}

/// Whether nothing jumps into the loop, or out of it to anywhere but its own end.
fn ends_at_end(label: Label, body: &[Statement]) -> bool {
    let mut inside = HashSet::from([label]);
    walk(body, &mut |statement| {
        if let Statement::Block(label, _) | Statement::Loop(label, _) = statement {
            inside.insert(*label);
        }
    });
    !any(body, |statement| match statement {
        Statement::Exit(to) => !inside.contains(to),
        other => matches!(other, Statement::Barrier(_)),
    })
}
