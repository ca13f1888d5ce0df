//! Random values.

use anabranch_kernel::Type::{self, *};
use anabranch_kernel::ir::Binary::{self, *};
use anabranch_kernel::ir::Comparison::*;
use anabranch_kernel::ir::Unary::*;
use anabranch_kernel::ir::{Id, Operation, ValueId};

use crate::random::TYPES;
use crate::shorthand::Shorthand;
use crate::statements::{Generator, SCALARS};

impl Generator {
    /// A value of type `ty`. If `uniform`, all items of a group have the same.
    pub fn value(&mut self, ty: Type, uniform: bool, depth: u32) -> ValueId {
        if depth == 0 {
            return self.leaf(ty, uniform);
        }
        let operand = |g: &mut Self, ty| {
            let (uniform, depth) = (
                uniform || g.random.one_in(8),
                g.random.below(depth as usize),
            );
            g.value(ty, uniform, depth as u32)
        };
        let other = self.random.pick(&TYPES);
        match (self.random.below(8), ty) {
            (0, _) => {
                let [condition, a, b] = [Bool, ty, ty].map(|ty| operand(self, ty));
                self.b.select(condition, a, b)
            }
            (1..=4, Bool) => {
                let other = self.random.pick(&[other, other, U64, I64]);
                let [a, b] = [other; 2].map(|ty| operand(self, ty));
                let choices = if other == Bool { 2 } else { 4 };
                let comparison = self
                    .random
                    .pick(&[Equal, NotEqual, Less, LessOrEqual][..choices]);
                self.b.compare(comparison, a, b)
            }
            (1 | 2, _) => {
                let a = operand(self, other);
                self.b.cast(a, ty)
            }
            (3, F32 | F64) if self.random.one_in(3) => {
                let a = operand(self, if ty == F32 { I32 } else { U64 });
                self.b.define(ty, Operation::Reinterpret(a))
            }
            (3, F32 | F64) => {
                let [a, b, c] = [ty; 3].map(|ty| operand(self, ty));
                self.b.mul_add(a, b, c)
            }
            (5, _) => {
                let choices: &[_] = match ty {
                    Bool => &[Not],
                    F32 | F64 => &[Negate, Abs, Sqrt, Floor, Ceil, Truncate, RoundEven],
                    _ if ty.is_signed() => &[Negate, Not, Abs],
                    _ => &[Negate, Not],
                };
                let a = operand(self, ty);
                self.b.unary(self.random.pick(choices), a)
            }
            _ => {
                const ALL: [Binary; 15] = [
                    Add,
                    Subtract,
                    Multiply,
                    Divide,
                    Min,
                    Max,
                    Remainder,
                    ShiftLeft,
                    ShiftRight,
                    FloorDivide,
                    Modulo,
                    And,
                    Or,
                    Xor,
                    FromEnd,
                ];
                let choices = match ty {
                    Bool => &ALL[11..14],
                    F32 | F64 => &ALL[..6],
                    I64 => &ALL,
                    _ => &ALL[..14],
                };
                let [a, b] = [ty; 2].map(|ty| operand(self, ty));
                self.b.binary(self.random.pick(choices), a, b)
            }
        }
    }

    fn leaf(&mut self, ty: Type, uniform: bool) -> ValueId {
        let dimension = self.random.pick(&[0, 0, 1, 2]);
        let any = match self.random.below(if uniform { 4 } else { 14 }) {
            0 | 1 => return self.b.constant(ty, self.random.bits(ty)),
            2 => self.b.parameter(self.random.below(SCALARS), 0),
            3 if self.random.one_in(5) => self.b.define(U64, Operation::WorkDim),
            3 => {
                let ids = [Id::Group, Id::GlobalSize, Id::LocalSize, Id::NumGroups];
                self.b.id(self.random.pick(&ids), dimension)
            }
            4 => self
                .b
                .id(self.random.pick(&[Id::Global, Id::Local]), dimension),
            5 => self.near_item(),
            6..=8 => self.b.get(self.random.pick(&self.scope.variables)),
            9 | 10 => self.random.pick(&self.scope.values),
            _ => self.load_input(),
        };
        self.convert(any, ty)
    }

    pub fn convert(&mut self, value: ValueId, ty: Type) -> ValueId {
        match (self.b.type_of(value), ty) {
            (Bool, _) => self.b.cast(value, ty),
            (from, Bool) => {
                let limit = self.b.constant(from, self.random.bits(from));
                self.b.compare(Less, value, limit)
            }
            _ => self.b.cast(value, ty),
        }
    }

    /// The item's number plus a little, which may wrap, and sometimes scaled.
    pub fn near_item(&mut self) -> ValueId {
        let offset = self.b.u64((self.random.below(50) as u64).wrapping_sub(35));
        let near = self.b.binary(Add, self.item, offset);
        let factor = self.b.u64(self.random.pick(&[2, 3, u64::MAX]));
        match self.random.below(8) {
            0 => self.b.binary(Multiply, near, factor),
            1 => self.b.binary(ShiftLeft, near, factor),
            _ => near,
        }
    }

    /// A `U64` that depends on every bit of `value`, unless that is a NaN.
    pub fn bits_of(&mut self, value: ValueId) -> ValueId {
        let ty = self.b.type_of(value);
        if !ty.is_float() {
            return self.b.cast(value, U64);
        }
        let (number, marker) = (self.b.compare(Equal, value, value), self.b.constant(ty, 77));
        let value = self.b.select(number, value, marker);
        let integer = if ty == F32 { U32 } else { I64 };
        let bits = self.b.define(integer, Operation::Reinterpret(value));
        self.b.cast(bits, U64)
    }
}
