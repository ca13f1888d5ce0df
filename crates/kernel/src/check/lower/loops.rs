//! Loops. A `for` declares its counter just before the loop, tests it first and steps it last.

use super::views::Amount;
use super::{Flow, Item, Lowering, Stop};
use crate::ir::{Binary, Comparison, Label, Space, Statement, Unary, ValueId};
use crate::syntax::{Expr, Pattern, Range, Type};
use crate::{Type as Scalar, ir};

/// A loop that indexes a local array is unrolled within these limits, so that the array can become
/// variables.
const MAX_UNROLLED_TRIPS: usize = 16;
const MAX_UNROLLED_STATEMENTS: usize = 4000;

/// A range whose bounds have been computed.
#[derive(Clone, Copy)]
struct LoopRange {
    start: ValueId,
    end: ValueId,
    /// A `U64`.
    step: ValueId,
    inclusive: bool,
    reversed: bool,
}

impl Lowering {
    pub fn while_loop(
        &mut self,
        name: &Option<String>,
        condition: Option<&Expr>,
        body: &Expr,
        ty: &Type,
    ) -> Flow {
        let label = self.open(name.clone(), ty);
        let (statements, _) = self.nested(|this| {
            this.iteration(|this| {
                if let Some(condition) = condition {
                    let goes_on = this.scalar(condition)?;
                    let is_done = this.unary(Unary::Not, goes_on);
                    this.builder.exit_if(is_done, label);
                }
                this.value(body)
            })
        })?;
        let result = self.close().or(condition.map(|_| Item::UNIT));
        self.builder.push(Statement::Loop(label, statements));
        self.read(result.ok_or(Stop::Left)?)
    }

    /// One pass through the innermost loop, as a block that `continue` can leave.
    fn iteration(&mut self, body: impl FnOnce(&mut Self) -> Flow) -> Flow<()> {
        let label = self.builder.new_label();
        if let Some(target) = self.frame.targets.last_mut() {
            target.iteration = Some(label);
        }
        let (statements, _) = self.nested(body)?;
        self.builder.push(Statement::Block(label, statements));
        Ok(())
    }

    pub fn for_loop(
        &mut self,
        name: &Option<String>,
        counter: &Pattern,
        range: &Range,
        body: &Expr,
    ) -> Flow {
        let bounds = self.bounds(range)?;
        let pass = |this: &mut Self, value: ValueId| {
            this.iteration(|this| {
                this.bind(counter, value.into(), &range.start.ty, false)?;
                this.value(body)
            })
        };
        let label = self.open(name.clone(), &Type::UNIT);
        let statements = self.counted_or_unrolled(bounds, label, pass)?;
        self.close();
        self.builder.program.body.extend(statements);
        Ok(Item::UNIT)
    }

    fn counted_or_unrolled(
        &mut self,
        bounds: LoopRange,
        label: Label,
        pass: impl Fn(&mut Self, ValueId) -> Flow<()>,
    ) -> Flow<Vec<Statement>> {
        let (variable_indices, arrays) = (self.variable_indices, self.builder.program.arrays.len());
        let (mut statements, _) = self.nested(|this| this.counted(bounds, label, &pass))?;
        let new_arrays = &self.builder.program.arrays[arrays..];
        // Each copy of the body would have a shared array of its own.
        let makes_shared = (new_arrays.iter()).any(|array| matches!(array.space, Space::Shared(_)));
        if self.variable_indices > variable_indices
            && !makes_shared
            && let Some(trips) = self.trips(bounds)
            && trips.len() * size(&statements) <= MAX_UNROLLED_STATEMENTS
        {
            self.variable_indices = variable_indices;
            let (unrolled, _) = self.nested(|this| {
                trips.into_iter().try_for_each(|trip| {
                    let value = this.constant(this.type_of(bounds.start), trip as u64);
                    pass(this, value)
                })
            })?;
            statements = vec![Statement::Block(label, unrolled)];
        }
        Ok(statements)
    }

    fn bounds(&mut self, range: &Range) -> Flow<LoopRange> {
        let (start, end) = (self.scalar(&range.start)?, self.scalar(&range.end)?);
        if !self.type_of(start).is_integer() {
            return self.error("a range has integer bounds: count, and convert the counter");
        }
        let step = match &range.step {
            Some(step) => self.scalar(step)?,
            None => self.constant(Scalar::U64, 1),
        };
        self.require_nonzero(step, "a range with a step of zero");
        Ok(LoopRange {
            start,
            end,
            step,
            inclusive: range.inclusive,
            reversed: range.reversed,
        })
    }

    /// The counter's values, if they are known and few.
    fn trips(&self, bounds: LoopRange) -> Option<Vec<i128>> {
        let start = self.known(bounds.start)?;
        let end = self.known(bounds.end)? + i128::from(bounds.inclusive);
        let step = self.known(bounds.step).filter(|step| *step > 0)?;
        let offsets = (0..).map(|n| n * step).take_while(|n| *n < end - start);
        let value = |n| match bounds.reversed {
            true => end - 1 - n,
            false => start + n,
        };
        let trips: Vec<_> = offsets.take(MAX_UNROLLED_TRIPS + 1).map(value).collect();
        (trips.len() <= MAX_UNROLLED_TRIPS).then_some(trips)
    }

    /// `for counter in 0..end`, for a body that has no jumps.
    pub fn count_up(
        &mut self,
        end: Amount,
        body: impl Fn(&mut Self, Amount) -> Flow<()>,
    ) -> Flow<()> {
        let bounds = LoopRange {
            start: self.constant(Scalar::U64, 0),
            end: self.computed(end),
            step: self.constant(Scalar::U64, 1),
            inclusive: false,
            reversed: false,
        };
        let label = self.builder.new_label();
        let statements = self.counted_or_unrolled(bounds, label, |this, counter| {
            let counter = this.amount(counter);
            body(this, counter)
        })?;
        self.builder.program.body.extend(statements);
        Ok(())
    }

    /// A reversed loop counts down from `end`, so without `end` its value is one below its counter.
    fn counted(
        &mut self,
        bounds: LoopRange,
        label: Label,
        body: impl FnOnce(&mut Self, ValueId) -> Flow<()>,
    ) -> Flow<()> {
        let ty = self.type_of(bounds.start);
        let (first, advance) = match bounds.reversed {
            true => (bounds.end, Binary::Subtract),
            false => (bounds.start, Binary::Add),
        };
        let is_past = match bounds.inclusive {
            true => Comparison::Less,
            false => Comparison::LessOrEqual,
        };
        let counter = self.builder.declare(first);
        let (statements, _) = self.nested(|this| {
            let now = this.builder.get(counter);
            let (low, high) = match bounds.reversed {
                true => (bounds.start, now),
                false => (now, bounds.end),
            };
            let is_done = this.compare(is_past, high, low);
            this.builder.exit_if(is_done, label);
            let below = this.constant(ty, u64::from(bounds.reversed && !bounds.inclusive));
            let value = this.binary(Binary::Subtract, now, below);
            body(this, value)?;
            if this.may_wrap(bounds) {
                let left = this.binary(Binary::Subtract, high, low);
                let left = this.cast(left, ty.unsigned());
                let left = this.cast(left, Scalar::U64);
                let is_last = this.compare(is_past, left, bounds.step);
                this.builder.exit_if(is_last, label);
            }
            let step = this.cast(bounds.step, ty);
            let next = this.binary(advance, now, step);
            this.builder.set(counter, next);
            Ok(())
        })?;
        self.builder.push(Statement::Loop(label, statements));
        Ok(())
    }

    /// Whether the step after the last value could take the counter round the end of its type.
    fn may_wrap(&self, bounds: LoopRange) -> bool {
        let Some(step) = self.known(bounds.step) else {
            return true;
        };
        let overshoot = step - 1 + i128::from(bounds.inclusive);
        let (lowest, highest) = self.type_of(bounds.start).limits();
        let room = match bounds.reversed {
            true => self.known(bounds.start).map(|start| start - lowest),
            false => self.known(bounds.end).map(|end| highest - end),
        };
        overshoot > room.unwrap_or(0)
    }
}

fn size(block: &[Statement]) -> usize {
    let mut count = 0;
    ir::walk(block, &mut |_| count += 1);
    count
}
