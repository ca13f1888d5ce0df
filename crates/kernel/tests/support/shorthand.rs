//! Shorthand for the tests that write IR by hand, here and in `devices`.
#![allow(dead_code, reason = "each test program uses only some")]

use anabranch_kernel::Type;
use anabranch_kernel::ir::{
    ArrayId, Atomic, Binary, Builder, Comparison, Label, Operation, Statement, Unary, ValueId,
};

pub trait Shorthand {
    /// An operation on one value.
    fn unary(&mut self, operation: Unary, a: ValueId) -> ValueId;

    /// `a * b + c`, rounded once.
    fn mul_add(&mut self, a: ValueId, b: ValueId, c: ValueId) -> ValueId;

    /// `value as ty`.
    fn cast(&mut self, value: ValueId, ty: Type) -> ValueId;

    /// Loads an element, or its real part.
    fn load(&mut self, array: ArrayId, indices: &[ValueId]) -> ValueId;

    /// Combines `operand` into an element, and gives the old value.
    fn atomic(
        &mut self,
        operation: Atomic,
        array: ArrayId,
        indices: &[ValueId],
        operand: ValueId,
    ) -> ValueId;

    /// Runs one of two blocks.
    fn branch(
        &mut self,
        condition: ValueId,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    );

    /// Runs a block if `condition` is true.
    fn when(&mut self, condition: ValueId, then: impl FnOnce(&mut Self));

    /// A block that can be left early.
    fn block(&mut self, body: impl FnOnce(&mut Self, Label));

    /// A loop.
    fn repeat(&mut self, body: impl FnOnce(&mut Self, Label));

    /// `for counter in start..end`, in the shape that the checker gives it.
    fn count(&mut self, start: ValueId, end: ValueId, body: impl FnOnce(&mut Self, ValueId, Label));

    /// The statements that `body` writes.
    fn nested(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Statement>;
}

impl Shorthand for Builder {
    fn unary(&mut self, operation: Unary, a: ValueId) -> ValueId {
        self.define(self.type_of(a), Operation::Unary(operation, a))
    }

    fn mul_add(&mut self, a: ValueId, b: ValueId, c: ValueId) -> ValueId {
        self.define(self.type_of(a), Operation::MulAdd(a, b, c))
    }

    fn cast(&mut self, value: ValueId, ty: Type) -> ValueId {
        match self.type_of(value) == ty {
            true => value,
            false => self.define(ty, Operation::Cast(value)),
        }
    }

    fn load(&mut self, array: ArrayId, indices: &[ValueId]) -> ValueId {
        let place = self.place(array, indices, 0);
        self.load_from(place)
    }

    fn atomic(
        &mut self,
        operation: Atomic,
        array: ArrayId,
        indices: &[ValueId],
        operand: ValueId,
    ) -> ValueId {
        let place = self.place(array, indices, 0);
        self.atomic_at(operation, place, operand)
    }

    fn branch(
        &mut self,
        condition: ValueId,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let (then, otherwise) = (self.nested(then), self.nested(otherwise));
        self.push(Statement::If {
            condition,
            then,
            otherwise,
        });
    }

    fn when(&mut self, condition: ValueId, then: impl FnOnce(&mut Self)) {
        self.branch(condition, then, |_| {});
    }

    fn block(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let label = self.new_label();
        let body = self.nested(|builder| body(builder, label));
        self.push(Statement::Block(label, body));
    }

    fn repeat(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let label = self.new_label();
        let body = self.nested(|builder| body(builder, label));
        self.push(Statement::Loop(label, body));
    }

    fn count(
        &mut self,
        start: ValueId,
        end: ValueId,
        body: impl FnOnce(&mut Self, ValueId, Label),
    ) {
        let counter = self.declare(start);
        self.repeat(|b, label| {
            let now = b.get(counter);
            let done = b.compare(Comparison::LessOrEqual, end, now);
            b.when(done, |b| b.exit(label));
            body(b, now, label);
            let one = b.constant(b.type_of(now), 1);
            let next = b.binary(Binary::Add, now, one);
            b.set(counter, next);
        });
    }

    fn nested(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Statement> {
        let outer = std::mem::take(&mut self.program.body);
        body(self);
        std::mem::replace(&mut self.program.body, outer)
    }
}
