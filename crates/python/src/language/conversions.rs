//! From one type of number to another.

use anabranch_kernel::syntax::{Expr, Field, Operator};
use anabranch_kernel::{ElementType, Type as Scalar};

use super::types::{Class, Facts, Number, Rules, Type};
use super::{Result, Scope, Value, library, rounding};

impl Scope<'_> {
    /// The type of what must be a number, as an operand of `user`.
    pub(super) fn number(&self, value: &Value, user: &str) -> Result<Number> {
        match (value.ty.as_number(), &value.ty) {
            (Some(number), _) => Ok(self.rules.adopt(number)),
            (_, ty) if ty.element().is_some() => self.fail(format!(
                "{user} takes numbers, not {ty}: index it, or write a loop over the elements"
            )),
            (_, other) => self.fail(format!("{user} takes numbers, not {other}")),
        }
    }

    /// As an array of `element` holds it.
    pub(super) fn encoded(&mut self, value: Value, element: ElementType) -> Result<Expr> {
        let number = self.convert(value, Number::numpy(element))?.expr;
        Ok(match element {
            ElementType::F16 => self.library::<rounding::half_to_bits>([number]),
            _ => number,
        })
    }

    /// The number that an array of `element` holds as `stored`.
    pub(super) fn decoded(&self, stored: Expr, element: ElementType) -> Expr {
        match element {
            ElementType::F16 => self.library::<rounding::half_from_bits>([stored]),
            _ => stored,
        }
    }

    /// The result of an operation in `number`. That on float16 has been done in float32.
    pub(super) fn rounded(&self, expr: Expr, number: Number) -> Value {
        match number.element {
            ElementType::F16 => Value::number(self.library::<rounding::to_half>([expr]), number),
            _ => Value::number(expr, number),
        }
    }

    /// As `astype`. Only a constant has to fit, and only by NumPy's rules.
    pub(super) fn convert(&mut self, value: Value, to: Number) -> Result {
        let (value, to) = (self.wide(value), self.rules.adopt(to));
        let (from, mut facts) = (self.number(&value, &format!("`{to}`"))?, value.facts());
        let is_numba = self.rules == Rules::Numba;
        if to.element == ElementType::F16 && from.element != to.element {
            let exact = match from.part() {
                Scalar::F64 => Scalar::F64,
                _ => Scalar::F32,
            };
            let exact = self.convert(value, Number::numpy(exact))?;
            return Ok(self.rounded(exact.expr, to));
        }
        let expr = match (facts.known, to.class()) {
            (Some(known), Class::Bool) => {
                facts = Facts::exactly((known != 0).into());
                facts.known = facts
                    .known
                    .filter(|_| self.decides || from.class() == Class::Bool);
                self.constant(Scalar::Bool, (known != 0).into())
            }
            (Some(known), Class::Integer) => {
                if !to.holds(known) && !is_numba {
                    let to = Number::numpy(to.element);
                    return self.fail(format!("the integer {known} is out of bounds for {to}"));
                } else if !to.holds(known) {
                    facts = Facts::default();
                } else if from.class() == Class::Bool {
                    facts.known = None;
                }
                self.constant(to.part(), known as u64)
            }
            (Some(known), _) => {
                let nearest = self.constant(Scalar::F64, (known as f64).to_bits());
                self.cast(nearest, to.element)
            }
            _ if from.element == to.element => value.expr,
            (_, Class::Bool) => self.truth(value)?.expr,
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
        let kept = if to.weak || is_numba {
            facts
        } else {
            Facts::default()
        };
        Ok(Value::number(expr, to).with_facts(Facts {
            least: facts.least.filter(|_| keeps_value),
            ..kept
        }))
    }

    /// For an operation in `to`. As in NumPy, a Python `int` has to fit.
    pub(super) fn promote(&mut self, value: Value, to: Number) -> Result {
        let mut value = self.wide(value);
        if let Type::Number(Number::INT, Facts { known: None, .. }) = value.ty
            && self.rules == Rules::NumPy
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
            Type::Array(_) => Ok(Value {
                expr: match &value.ty {
                    Type::Array(array) if array.is_fixed => self.native("as_view", [value.expr]),
                    _ => value.expr,
                },
                ty: to.clone(),
            }),
            Type::Tuple(types) | Type::Compound(_, types) => self.block(|this, before| {
                let members = this.members(value, before).into_iter().zip(types);
                let members = members.map(|(member, ty)| this.coerce(member, ty));
                let members = members.collect::<Result<Vec<_>>>()?;
                Ok(this.like(to, members))
            }),
            _ => Ok(value),
        }
    }

    /// `to(value)`. Python's `int` refuses what it cannot hold, and NumPy's types cast.
    pub(super) fn construct(&mut self, to: Number, value: Value) -> Result {
        let from = self.number(&value, &format!("`{to}`"))?;
        if self.rules == Rules::Numba && to.weak {
            // Numba's `int`, `float` and `complex` keep a width where they can.
            let keeps = from.class() == to.class() && !from.element.is_complex();
            return self.convert(
                value,
                match (to.class(), from.element) {
                    _ if keeps => from,
                    (Class::Complex, ElementType::F32) => Number::numpy(ElementType::Complex32),
                    _ => to,
                },
            );
        } else if to != Number::INT || from.class() != Class::Float {
            return self.convert(value, to);
        }
        let whole = self.library::<library::to_int>([self.wide(value).expr]);
        Ok(Value::number(whole, to))
    }
}
