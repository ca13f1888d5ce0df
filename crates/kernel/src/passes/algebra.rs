//! Identities of single operations. Floats have almost none that keep zeros' signs and NaNs.

use crate::ir::{Binary, Comparison, Operation, Unary, ValueId};
use crate::{Constant, Type, interpret};

/// A simpler way to get a value.
pub enum Rewrite {
    Same(ValueId),
    Compute(Operation),
}

use Rewrite::{Compute, Same};

/// How each value so far is computed.
pub struct Definitions<'a> {
    types: &'a [Type],
    operations: Vec<Option<Operation>>,
}

impl<'a> Definitions<'a> {
    pub fn new(types: &'a [Type]) -> Self {
        Self {
            types,
            operations: vec![None; types.len()],
        }
    }

    pub fn type_of(&self, value: ValueId) -> Type {
        self.types[value.index()]
    }

    fn constant(&self, value: ValueId) -> Option<Constant> {
        match self.operations[value.index()] {
            Some(Operation::Constant(constant)) => Some(constant),
            _ => None,
        }
    }

    fn bits(&self, value: ValueId) -> Option<u64> {
        self.constant(value).map(|constant| constant.bits)
    }

    /// What a `Bool` is known to be.
    pub fn truth(&self, value: ValueId) -> Option<bool> {
        self.bits(value).map(|bits| bits != 0)
    }

    /// Whether two `U64`s are constants, and the first is the lower.
    pub fn is_below(&self, a: ValueId, b: ValueId) -> bool {
        (self.bits(a).zip(self.bits(b))).is_some_and(|(a, b)| a < b)
    }

    /// The simplest form of the definition of `value`, which is then remembered.
    pub fn rewrite(&mut self, value: ValueId, operation: Operation) -> Rewrite {
        let ty = self.type_of(value);
        let rewrite = match interpret::evaluate(operation, ty, |v| self.constant(v)) {
            Some(constant) => Compute(Operation::Constant(constant)),
            None => self.identity(operation, ty).unwrap_or(Compute(operation)),
        };
        if let Compute(operation) = rewrite {
            self.operations[value.index()] = Some(operation);
        }
        rewrite
    }

    fn identity(&self, operation: Operation, ty: Type) -> Option<Rewrite> {
        let definition = |value: ValueId| self.operations[value.index()];
        match operation {
            Operation::Binary(operation, a, b) if ty.is_float() => self.float(operation, a, b),
            Operation::Binary(Binary::FromEnd, a, _) if self.bits(a)? >> 63 == 0 => Some(Same(a)),
            Operation::Binary(operation, a, b) => self.integer(operation, a, b),
            Operation::Unary(outer @ (Unary::Not | Unary::Negate), a) => match definition(a)? {
                Operation::Unary(inner, a) if inner == outer => Some(Same(a)),
                Operation::Compare(comparison, a, b) => {
                    self.opposite(comparison, a, b).map(Compute)
                }
                _ => None,
            },
            Operation::Reinterpret(a) => match definition(a)? {
                Operation::Reinterpret(a) if self.type_of(a) == ty => Some(Same(a)),
                _ => None,
            },
            Operation::Cast(a) if self.type_of(a) == ty => Some(Same(a)),
            Operation::Cast(a) => match definition(a)? {
                Operation::Cast(first) if self.type_of(first).is_integer() && ty.is_integer() => {
                    let between = self.type_of(a);
                    let direct = match self.type_of(first) == ty {
                        true => Same(first),
                        false => Compute(Operation::Cast(first)),
                    };
                    (between.is_integer() && between.size() >= ty.size()).then_some(direct)
                }
                _ => None,
            },
            Operation::Select(condition, then, otherwise) => {
                self.select(condition, then, otherwise)
            }
            _ => None,
        }
    }

    fn float(&self, operation: Binary, a: ValueId, b: ValueId) -> Option<Rewrite> {
        let one = match self.type_of(a) {
            Type::F32 => 1.0_f32.to_bits().into(),
            _ => 1.0_f64.to_bits(),
        };
        match operation {
            Binary::Multiply | Binary::Divide if self.bits(b) == Some(one) => Some(Same(a)),
            Binary::Multiply if self.bits(a) == Some(one) => Some(Same(b)),
            _ => None,
        }
    }

    /// Also of `Bool`s.
    fn integer(&self, operation: Binary, a: ValueId, b: ValueId) -> Option<Rewrite> {
        use Binary::*;
        let commutes = matches!(operation, Add | Multiply | And | Or | Xor);
        let (a, b) = match self.bits(a) {
            Some(_) if commutes => (b, a),
            _ => (a, b),
        };
        let all = match self.type_of(a) {
            Type::Bool => 1,
            ty => ty.mask(),
        };
        match (operation, self.bits(b)?) {
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight, 0)
            | (Multiply | Divide | FloorDivide, 1) => Some(Same(a)),
            (Multiply | And, 0) => Some(Same(b)),
            (And, bits) if bits == all => Some(Same(a)),
            (Or, bits) if bits == all => Some(Same(b)),
            _ => None,
        }
    }

    fn opposite(&self, comparison: Comparison, a: ValueId, b: ValueId) -> Option<Operation> {
        Some(match comparison {
            Comparison::Equal => Operation::Compare(Comparison::NotEqual, a, b),
            Comparison::NotEqual => Operation::Compare(Comparison::Equal, a, b),
            _ if self.type_of(a).is_float() => return None,
            Comparison::Less => Operation::Compare(Comparison::LessOrEqual, b, a),
            Comparison::LessOrEqual => Operation::Compare(Comparison::Less, b, a),
        })
    }

    fn select(&self, condition: ValueId, then: ValueId, otherwise: ValueId) -> Option<Rewrite> {
        if let Some(holds) = self.truth(condition) {
            return Some(Same(if holds { then } else { otherwise }));
        }
        if then == otherwise {
            return Some(Same(then));
        }
        if self.type_of(then) != Type::Bool {
            return None;
        }
        match (self.truth(then), self.truth(otherwise)) {
            (_, Some(false)) => Some(Compute(Operation::Binary(Binary::And, condition, then))),
            (Some(true), _) => Some(Compute(Operation::Binary(Binary::Or, condition, otherwise))),
            _ => None,
        }
    }
}
