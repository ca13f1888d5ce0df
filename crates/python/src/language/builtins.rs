//! Built-in functions of numbers, by the names that `anabranch._builtins` gives them.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::syntax::{Field, Operator};
use anabranch_kernel::{ElementType, PartType};

use super::comparisons::is_comparison;
use super::operators::is_binary;
use super::types::{Class, Facts, Number, Operation, Role, Rules, Type};
use super::{Result, Scope, Value};

/// Whether `name` is applied to each element of an array.
fn is_elementwise(name: &str) -> bool {
    let own = [
        "+",
        "-",
        "~",
        "abs",
        "fma",
        "call",
        "view",
        "conjugate",
        "bit_count",
        ".real",
        ".imag",
    ];
    own.contains(&name)
        || ["np.", "math.", "cmath."]
            .iter()
            .any(|module| name.starts_with(module))
}

impl Scope<'_> {
    pub(super) fn builtin(&mut self, name: &str, operands: &[Value]) -> Result {
        let nth = |position: usize| operands[position].clone();
        match (name, operands) {
            (_, [_, _]) if is_binary(name) => self.operator(name, nth(0), nth(1)),
            (_, [_, _]) if is_comparison(name) => self.comparison(name, nth(0), nth(1)),
            (_, [whole]) if name.starts_with('.') && whole.ty.has_field(&name[1..]) => {
                self.block(|this, before| {
                    let field = this.field_named(whole, &name[1..], before);
                    this.read(field.expect("it has that field"), before)
                })
            }
            _ if is_elementwise(name) && operands.iter().any(|one| one.ty.axes() > 0) => {
                self.lazy(Operation::Builtin(name.into()), operands.to_vec())
            }
            ("bound", [_]) => self.bound(nth(0)),
            ("length", [_]) => Ok(nth(0).in_role(Role::Length)),
            ("[]", [_, indices @ ..]) => self.subscript(nth(0), indices),
            ("unpack", [_, count]) => self.unpack(nth(0), count),
            ("in range", [_, range @ ..]) => self.in_range(nth(0), range),
            ("not", [_]) => self.truth(nth(0)).map(|holds| self.not(holds)),
            ("call", [callee, given @ ..]) => match (&callee.ty, given) {
                (Type::Dtype(Number::BOOL), [_]) => self.truth(nth(1)),
                (Type::Dtype(number), [_]) => self.construct(*number, nth(1)),
                (Type::Dtype(number), [_, _]) if number.element.is_complex() => {
                    self.complex(*number, nth(1), nth(2))
                }
                (other, _) => self.fail(format!(
                    "{other} can only be a cast, which takes one number"
                )),
            },
            ("+" | "-" | "~", [_]) => self.unary(name, nth(0)),
            ("divmod", [_, _]) => self.block(|this, before| {
                let [a, b] = [0, 1].map(|position| this.keep(nth(position), before));
                let quotient = this.binary("//", a.clone(), b.clone())?;
                let remainder = this.binary("%", a, b)?;
                Ok(this.tuple([quotient, remainder]))
            }),
            ("min" | "max", [whole]) if whole.ty.parts().is_some() => self.block(|this, before| {
                let parts = this.parts(nth(0), before);
                match parts.len() {
                    0 => this.fail(format!("`{name}` is given an empty tuple")),
                    _ => this.extreme_of_all(name, &parts),
                }
            }),
            ("min" | "max", [_, _, ..]) => self.extreme_of_all(name, operands),
            ("min" | "max", [whole]) => self.fail(format!(
                "`{name}` takes numbers, a tuple or an array, not {}",
                whole.ty
            )),
            ("round", [_, _]) => self.round(nth(0), nth(1)),
            ("view", [_, dtype]) => self.view(nth(0), dtype),
            ("shared_array" | "local_array", [shape, dtype]) => self.new_array(name, shape, dtype),
            (_, [_, _, _, ..]) if name.starts_with("atomic.") => {
                match (&name["atomic.".len()..], operands.len()) {
                    (name @ "compare_exchange", 4) => self.atomic(name, operands),
                    (name, 3) if name != "compare_exchange" => self.atomic(name, operands),
                    _ => self.fail(format!(
                        "`{name}` does not take {} arguments",
                        operands.len()
                    )),
                }
            }
            (".real" | ".imag" | "conjugate" | "abs" | "bit_count", [_])
            | ("round" | "math.floor" | "math.ceil" | "math.trunc", [_]) => {
                self.of_number(name, nth(0))
            }
            _ => self.of_any(name, operands),
        }
    }

    pub(super) fn of_number(&mut self, name: &str, value: Value) -> Result {
        let mut number = self.number(&value, &format!("`{name}`"))?;
        match (name, &value.ty) {
            ("abs", Type::Widening(_)) => {
                return self.widening(number, [value], |this, [x]| this.of_number(name, x));
            }
            (".real" | "conjugate", Type::Widening(_)) => return Ok(value),
            (".imag", Type::Widening(_)) => {}
            ("abs", _) if self.rules == Rules::Numba && number.class() == Class::Bool => {
                number = number.with(Scalar::I8);
            }
            (_, Type::Widening(_) | Type::Number(Number::BOOL, _)) => number = Number::INT,
            _ if self.rules == Rules::Numba && name.starts_with("math.") => {
                return self.of_floats(name, &[value], number.inexact());
            }
            _ => {}
        }
        let value = self.convert(value, number)?;
        let (part, x) = (number.with(number.element.real()), value.expr.clone());
        let (expr, number) = match (name, number.class()) {
            (".real", Class::Complex) => (self.field(x, Field::Real), part),
            (".imag", Class::Complex) => (self.field(x, Field::Imaginary), part),
            ("conjugate", Class::Complex) => (self.native("conj", [x]), number),
            ("phase", Class::Complex) => (self.native("arg", [x]), part),
            (".real" | "conjugate", _) | ("abs", Class::Bool) => return Ok(value),
            (".imag", _) => {
                let zero = self.constant(number.part(), 0);
                (self.after(vec![x], zero), number)
            }
            ("abs", _) => {
                let facts = Facts::at_least(number.weak.then_some(0)).with_role_of(value.facts());
                return Ok(Value::number(self.native("abs", [x]), part).with_facts(facts));
            }
            ("bit_count", Class::Integer) => {
                let ones = self.native("count_ones", [self.native("unsigned_abs", [x])]);
                (self.cast(ones, Scalar::I64), Number::INT)
            }
            ("bit_count", _) | (_, Class::Complex) => {
                return self.fail(format!("`{name}` does not take {number}"));
            }
            (_, Class::Float) => {
                let rounding = name.strip_prefix("math.").unwrap_or("rint");
                let whole = self.of_floats(rounding, &[value], number)?;
                return self.construct(Number::INT, whole);
            }
            _ => return self.convert(value, Number::INT),
        };
        Ok(Value::number(expr, number))
    }

    /// A list of steps, since a nest would be as deep as the operands are many.
    pub(super) fn extreme_of_all(&mut self, name: &str, operands: &[Value]) -> Result {
        self.number(&operands[0], &format!("`{name}`"))?;
        self.block(|this, before| {
            let mut rest = operands[1..].iter().cloned();
            rest.try_fold(operands[0].clone(), |best, next| {
                let best = this.keep(best, before);
                this.extreme(name, best, next)
            })
        })
    }

    /// Python's `min` keeps its first operand unless the second is lower, so a NaN wins only if it
    /// is first. In NumPy's `minimum` it always does.
    fn extreme(&mut self, name: &str, first: Value, second: Value) -> Result {
        let (user, is_min) = (format!("`{name}`"), name.starts_with("min"));
        let number =
            (self.rules).promote(self.number(&first, &user)?, self.number(&second, &user)?);
        let (a, b) = (first.facts(), second.facts());
        if let (Some(a), Some(b), Rules::Numba) = (a.known, b.known, self.rules) {
            let known = self.integer(if is_min { a.min(b) } else { a.max(b) });
            return self.convert(known, number);
        }
        let (first, second) = (self.loaded(first), self.loaded(second));
        let least = match is_min {
            true => a.least.min(b.least),
            false => a.least.max(b.least),
        };
        let facts = Facts::at_least(least).with_role_of(a).with_role_of(b);
        self.block(|this, before| {
            let (first, second) = (this.keep(first, before), this.keep(second, before));
            let order = if is_min { "<" } else { ">" };
            let mut replaces = this.compare(order, second.clone(), first.clone())?.expr;
            if name.ends_with("imum") {
                let is_nan = this.compare("!=", second.clone(), second.clone())?;
                replaces = this.infix(Operator::BitOr, replaces, is_nan.expr);
            }
            if number.is_integer() && number.part() == Scalar::I64 {
                let both = [this.convert(first, number)?, this.convert(second, number)?];
                let expr = this.native(if is_min { "min" } else { "max" }, both.map(|v| v.expr));
                return Ok(Value::number(expr, number).with_facts(facts));
            }
            Ok(this.choose(replaces, second, first)?.with_facts(facts))
        })
    }

    /// The element of an array with no axes, or else `value`.
    fn loaded(&self, value: Value) -> Value {
        match value.ty {
            Type::Array(_) => self.wide(value),
            _ => value,
        }
    }

    fn complex(&mut self, mut to: Number, real: Value, imaginary: Value) -> Result {
        let is_single = |part: &Value| part.ty.as_number() == Some(Number::numpy(Scalar::F32));
        if self.rules == Rules::Numba && to.weak && is_single(&real) && is_single(&imaginary) {
            to = Number::numpy(ElementType::Complex32);
        }
        let part = to.with(to.part());
        let parts = [self.convert(real, part)?, self.convert(imaginary, part)?];
        Ok(Value::number(
            self.native("new", parts.map(|part| part.expr)),
            to,
        ))
    }

    /// The same bits as another type.
    fn view(&mut self, value: Value, dtype: &Value) -> Result {
        let from = self.number(&value, "`view`")?;
        let is_plain = |number: Number| matches!(number.class(), Class::Integer | Class::Float);
        let to = match dtype.ty {
            Type::Dtype(to) if is_plain(from) && is_plain(to) => to.element,
            _ => return self.fail("`view` converts among integers and floats"),
        };
        if from.element.size() != to.size() {
            return self.fail(format!("{from} and {} differ in size", dtype.ty));
        }
        let value = self.promote(value, from)?;
        let stored = self.encoded(value, from.element)?;
        let bits = match from.element.part() {
            part if part.is_float() => self.native("to_bits", [stored]),
            part => self.cast(stored, part.unsigned()),
        };
        let expr = match to.part().is_float() {
            true => builtin(self.line, "from_bits", Some(to.into()), vec![bits]),
            false => self.decoded(self.cast(bits, to.part()), to),
        };
        Ok(Value::number(expr, Number::numpy(to)))
    }
}
