//! From one type of number to another.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Field, Operator};

use super::types::{Class, Facts, Number, Type};
use super::{Result, Scope, Value, library};

impl Scope<'_> {
    /// The type of what must be a number, as an operand of `user`.
    pub(super) fn number(&self, value: &Value, user: &str) -> Result<Number> {
        match &value.ty {
            Type::Number(number, _) | Type::Widening(number) => Ok(*number),
            Type::Array(_) => self.fail(format!(
                "{user} takes numbers, not {}: a kernel works on one element at a time",
                value.ty
            )),
            other => self.fail(format!("{user} takes numbers, not {other}")),
        }
    }

    /// As `astype`. Only a constant has to fit.
    pub(super) fn convert(&mut self, value: Value, to: Number) -> Result {
        let value = self.wide(value);
        let (from, facts) = (self.number(&value, &format!("`{to}`"))?, value.facts());
        let expr = match (facts.known, to.class()) {
            (Some(known), Class::Bool) => self.constant(Scalar::Bool, (known != 0).into()),
            (Some(known), Class::Integer) => {
                let (low, high) = to.part().limits();
                if !(low..=high).contains(&known) {
                    let to = Number::numpy(to.element);
                    return self.fail(format!("the integer {known} is out of bounds for {to}"));
                }
                self.constant(to.part(), known as u64)
            }
            (Some(known), _) => {
                let nearest = self.constant(Scalar::F64, (known as f64).to_bits());
                self.cast(nearest, to.element)
            }
            _ if from.element == to.element => value.expr,
            (_, Class::Bool) => self.truth(value)?,
            (_, Class::Complex) if from.element.is_complex() => {
                let mut before = Vec::new();
                let whole = self.keep(value, &mut before).expr;
                let part = |part| self.cast(self.field(whole.clone(), part), to.part());
                let parts = [Field::Real, Field::Imaginary].map(part);
                self.after(before, self.native("new", parts))
            }
            _ if from.element.is_complex() => {
                return self.fail(format!(
                    "{from} does not convert to {to}: take `.real` or `abs`"
                ));
            }
            _ => self.cast(value.expr, to.element),
        };
        let keeps_value = from.class() <= Class::Integer && to.part() == Scalar::I64;
        let kept = if to.weak { facts } else { Facts::default() };
        Ok(Value::number(expr, to).with_facts(Facts {
            known: kept.known,
            least: facts.least.filter(|_| keeps_value),
            follows_id: facts.follows_id && to.element.size() == 8,
            ..kept
        }))
    }

    /// For an operation in `to`. As in NumPy, a Python `int` has to fit.
    pub(super) fn promote(&mut self, value: Value, to: Number) -> Result {
        let mut value = self.wide(value);
        if let Type::Number(Number::INT, Facts { known: None, .. }) = value.ty
            && to.is_integer()
            && to.part() != Scalar::I64
        {
            let mut before = Vec::new();
            value = self.keep(value, &mut before);
            let (low, high) = to.part().limits();
            let distance = [value.expr.clone(), self.integer(low).expr];
            let distance = self.cast(self.native("wrapping_sub", distance), Scalar::U64);
            let most = self.constant(Scalar::U64, (high - low).min(i64::MAX.into()) as u64);
            let fits = self.infix(Operator::LessOrEqual, distance, most);
            before.push(self.assert(fits, format!("a Python integer is out of bounds for {to}")));
            value.expr = self.after(before, value.expr);
        }
        self.convert(value, to)
    }

    /// For a variable of type `to`, which was joined with the value's.
    pub(super) fn coerce(&mut self, value: Value, to: &Type) -> Result {
        match to {
            _ if value.ty == *to => Ok(value),
            Type::Number(number, _) => self.promote(value, *number),
            Type::Widening(number) => self.held(value, *number),
            Type::Tuple(types) => self.block(|this, before| {
                let parts = this.parts(value, before).into_iter().zip(types);
                let parts = parts.map(|(part, ty)| this.coerce(part, ty));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                Ok(this.tuple(parts))
            }),
            _ => Ok(value),
        }
    }

    /// `to(value)`. Python's `int` refuses what it cannot hold, and NumPy's types cast.
    pub(super) fn construct(&mut self, to: Number, value: Value) -> Result {
        let from = self.number(&value, &format!("`{to}`"))?;
        if to != Number::INT || from.class() != Class::Float {
            return self.convert(value, to);
        }
        let whole = self.library::<library::to_int>([value.expr]);
        Ok(Value::number(whole, to))
    }
}
