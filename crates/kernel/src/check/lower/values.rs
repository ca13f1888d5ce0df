//! Writes single values, and notes which are constants.

use super::{Flow, Item, Lowering};
use crate::ir::{Binary, Comparison, Operation, Unary, ValueId};
use crate::syntax;
use crate::{Constant, Type, interpret};

impl Lowering {
    pub fn type_of(&self, value: ValueId) -> Type {
        self.builder.type_of(value)
    }

    /// The type of a real or complex number.
    pub fn number_type(&self, number: &Item) -> syntax::Type {
        match number {
            Item::Value(value) => syntax::Type::Scalar(self.type_of(*value)),
            Item::Parts(parts) if parts.len() == 2 => {
                syntax::Type::Complex(self.number_type(&parts[0]).into())
            }
            _ => syntax::Type::UNIT,
        }
    }

    /// The number that an integer is known to be.
    pub fn known(&self, value: ValueId) -> Option<i128> {
        let constant = self.constants.get(&value).filter(|c| c.ty.is_integer())?;
        let (bits, (low, high)) = (i128::from(constant.bits), constant.ty.limits());
        Some(if bits > high { bits + 2 * low } else { bits })
    }

    pub fn define(&mut self, ty: Type, operation: Operation) -> ValueId {
        let known = interpret::evaluate(operation, ty, |v| self.constants.get(&v).copied());
        let value = (self.builder).define(ty, known.map_or(operation, Operation::Constant));
        self.constants.extend(known.map(|known| (value, known)));
        value
    }

    /// The constant with these low bits.
    pub fn constant(&mut self, ty: Type, bits: u64) -> ValueId {
        self.define(ty, Operation::Constant(Constant::new(ty, bits)))
    }

    /// The number nearest to `value`.
    pub fn number(&mut self, ty: Type, value: f64) -> ValueId {
        let value = self.constant(Type::F64, value.to_bits());
        self.cast(value, ty)
    }

    pub fn integer(&mut self, value: i128, ty: &syntax::Type) -> Flow<ValueId> {
        match *ty {
            syntax::Type::Scalar(ty) if ty.is_integer() => {
                let (low, high) = ty.limits();
                if !(low..=high).contains(&value) {
                    return self.error(format!("{value} does not fit `{ty}`: use a wider type"));
                }
                Ok(self.constant(ty, value as u64))
            }
            _ => self.float(&value.to_string(), ty),
        }
    }

    pub fn float(&mut self, digits: &str, ty: &syntax::Type) -> Flow<ValueId> {
        let parsed = match ty {
            syntax::Type::Scalar(Type::F32) => digits
                .parse::<f32>()
                .map(|x| (Type::F32, x.to_bits().into())),
            _ => digits.parse::<f64>().map(|x| (Type::F64, x.to_bits())),
        };
        match parsed {
            Ok((ty, bits)) => Ok(self.constant(ty, bits)),
            Err(_) => self.error(format!("`{digits}` is not a number")),
        }
    }

    pub fn unary(&mut self, operation: Unary, a: ValueId) -> ValueId {
        self.define(self.type_of(a), Operation::Unary(operation, a))
    }

    pub fn binary(&mut self, operation: Binary, a: ValueId, b: ValueId) -> ValueId {
        self.define(self.type_of(a), Operation::Binary(operation, a, b))
    }

    pub fn compare(&mut self, comparison: Comparison, a: ValueId, b: ValueId) -> ValueId {
        self.define(Type::Bool, Operation::Compare(comparison, a, b))
    }

    pub fn cast(&mut self, value: ValueId, ty: Type) -> ValueId {
        match self.type_of(value) == ty {
            true => value,
            false => self.define(ty, Operation::Cast(value)),
        }
    }

    /// Faults with `failure` if the integer `value` is zero.
    pub fn require_nonzero(&mut self, value: ValueId, failure: &str) {
        let zero = self.constant(self.type_of(value), 0);
        let nonzero = self.compare(Comparison::NotEqual, value, zero);
        self.builder.check(nonzero, failure);
    }
}
