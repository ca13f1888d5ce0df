//! Narrow integers that have met a Python `int` which may not fit them.
//!
//! While it fits, NumPy's rule holds and the result wraps. Where it does not, the result has 64 bits.
//! Only the running kernel knows which, so a [`Type::Widening`] is a pair: the number in 64 bits, and
//! which of three kinds it is at present. An operation gives the later of its operands' kinds.

#![allow(dead_code, reason = "kernels use the trees of the device functions")]

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::rust::{Integer, Number as _, device, max};
use anabranch_kernel::syntax::{Field, Kind};

use super::types::{Number, Role, Type};
use super::{Result, Scope, Value};

const PYTHON: i64 = 0;
const NARROW: i64 = 1;
const WIDE: i64 = 2;

impl Scope<'_> {
    /// The same number as a plain Python `int`, if it is widening. An array with no axes gives
    /// its element.
    pub(super) fn wide(&self, value: Value) -> Value {
        match value.ty {
            Type::Widening(_) => {
                Value::number(self.field(value.expr, Field::Position(0)), Number::INT)
            }
            Type::Array(ref array) if array.shape.is_empty() => self.load(value, &[]),
            _ => value,
        }
    }

    /// An operation in `number`, which `compute` does in 64 bits.
    pub(super) fn widening<const N: usize>(
        &mut self,
        number: Number,
        operands: [Value; N],
        compute: impl FnOnce(&mut Self, [Value; N]) -> Result,
    ) -> Result {
        self.block(|this, before| {
            let mut pairs = Vec::new();
            for operand in operands {
                let pair = this.pair(operand, number)?;
                pairs.push(this.keep(pair, before));
            }
            let wide = std::array::from_fn(|position| this.wide(pairs[position].clone()));
            let result = compute(this, wide)?.expr;
            let [a, b] = [0, N - 1].map(|position| pairs[position].expr.clone());
            let like = this.constant(number.part(), 0);
            let expr = this.library::<outcome>([result, a, b, like]);
            let ty = Type::Widening(number);
            Ok(Value { expr, ty })
        })
    }

    /// Where paths meet, a Python `int` that fits takes the type `number`. A length stays as it is.
    pub(super) fn held(&mut self, value: Value, number: Number) -> Result {
        let takes_type = matches!(value.ty, Type::Number(from, facts)
            if from.weak && facts.role < Role::Length);
        let mut pair = self.pair(value, number)?;
        if takes_type {
            pair.expr = self.library::<fitted>([pair.expr, self.constant(number.part(), 0)]);
        }
        Ok(pair)
    }

    fn pair(&mut self, value: Value, number: Number) -> Result {
        let expr = match (&value.ty, value.ty.as_number()) {
            (Type::Number(..) | Type::Array(_), Some(from)) => {
                let kind = if from.weak { PYTHON } else { NARROW };
                let kind = self.constant(Scalar::I64, kind as u64);
                let whole = self.convert(value, Number::INT)?.expr;
                self.expr(Kind::Tuple(vec![whole, kind]))
            }
            _ => value.expr,
        };
        let ty = Type::Widening(number);
        Ok(Value { expr, ty })
    }
}

#[device(crate = anabranch_kernel)]
fn outcome<T: Integer>(result: i64, a: (i64, i64), b: (i64, i64), _like: T) -> (i64, i64) {
    let fit = (i64::of(T::of(a.0)) == a.0) & (i64::of(T::of(b.0)) == b.0);
    let later = max(a.1, b.1);
    let is_narrow = later == NARROW;
    let wrapped = i64::of(T::of(result));
    (
        if is_narrow & fit { wrapped } else { result },
        if is_narrow & !fit { WIDE } else { later },
    )
}

#[device(crate = anabranch_kernel)]
fn fitted<T: Integer>(pair: (i64, i64), _like: T) -> (i64, i64) {
    let fits = i64::of(T::of(pair.0)) == pair.0;
    (pair.0, if fits { NARROW } else { PYTHON })
}
