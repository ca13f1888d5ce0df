//! Built-in functions and attributes, by the names that `anabranch._builtins` gives them.

use anabranch_kernel::PartType;
use anabranch_kernel::Type as Scalar;
use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::syntax::{Field, Operator};

use super::types::{Class, Facts, Number, Role, Type};
use super::{Result, Scope, Value};

/// What places an item in its launch: a name, its least value, and whether it differs by item.
const IDS: &[(&str, i128, bool)] = &[
    ("global_id", 0, true),
    ("local_id", 0, true),
    ("group_id", 0, true),
    ("global_size", 1, false),
    ("local_size", 1, false),
    ("num_groups", 1, false),
];

impl Scope<'_> {
    pub(super) fn builtin(&mut self, name: &str, operands: &[Value]) -> Result {
        let nth = |position: usize| operands[position].clone();
        match (name, operands) {
            ("bound", [_]) => self.bound(nth(0)),
            ("length", [_]) => Ok(nth(0).in_role(Role::Length)),
            ("[]", [_, indices @ ..]) => self.subscript(nth(0), indices),
            ("unpack", [whole, count]) => self.unpack(whole, count),
            ("call", [callee, _]) => match callee.ty {
                Type::Dtype(number) => self.construct(number, nth(1)),
                ref other => self.fail(format!("{other} cannot be called")),
            },
            ("+" | "-" | "~", [_]) => self.unary(name, nth(0)),
            ("**", [_, _]) => self.binary(name, nth(0), nth(1)),
            ("divmod", [_, _]) => self.block(|this, before| {
                let [a, b] = [0, 1].map(|position| this.keep(nth(position), before));
                let quotient = this.binary("//", a.clone(), b.clone())?;
                let remainder = this.binary("%", a, b)?;
                Ok(this.tuple([quotient, remainder]))
            }),
            ("min" | "max", [whole]) if matches!(whole.ty, Type::Tuple(_)) => {
                self.block(|this, before| {
                    let parts = this.parts(nth(0), before);
                    match parts.len() {
                        0 => this.fail(format!("`{name}` is given an empty tuple")),
                        _ => this.extreme_of_all(name, &parts),
                    }
                })
            }
            ("min" | "max", [_, _, ..]) => self.extreme_of_all(name, operands),
            ("min" | "max", [whole]) => self.fail(format!(
                "`{name}` takes numbers or a tuple, not {}: write a loop over the elements",
                whole.ty
            )),
            ("round", [_, _]) => self.round(nth(0), nth(1)),
            ("complex", [_, _]) => self.complex(nth(0), nth(1)),
            ("view", [_, dtype]) => self.view(nth(0), dtype),
            ("shared_array" | "local_array", [shape, dtype]) => self.new_array(name, shape, dtype),
            ("atomic.add", [_, _, _]) => self.atomic("atomic_add", operands),
            ("atomic.min", [_, _, _]) => self.atomic("atomic_min", operands),
            ("atomic.max", [_, _, _]) => self.atomic("atomic_max", operands),
            ("atomic.exchange", [_, _, _]) => self.atomic("atomic_exchange", operands),
            ("atomic.compare_exchange", [_, _, _, _]) => {
                self.atomic("atomic_compare_exchange", operands)
            }
            ("len" | ".size" | ".shape" | ".ndim" | ".dtype" | ".type", [_]) => {
                self.block(|this, before| {
                    let whole = this.keep(nth(0), before);
                    this.attribute(name, whole)
                })
            }
            (".real" | ".imag" | "conjugate" | "abs" | "bit_count", [_])
            | ("round" | "math.floor" | "math.ceil" | "math.trunc", [_]) => {
                self.of_number(name, nth(0))
            }
            _ => self.of_launch(name, operands),
        }
    }

    fn of_launch(&mut self, name: &str, operands: &[Value]) -> Result {
        let count = |this: &Self, name, arguments: &[_], facts| {
            let expr = this.cast(this.native(name, arguments), Scalar::I64);
            Ok((Value::number(expr, Number::INT).with_facts(facts)).in_role(Role::Position))
        };
        let effect = |this: &mut Self, name| {
            this.effects += 1;
            let (expr, ty) = (this.native(name, []), Type::None);
            Ok(Value { expr, ty })
        };
        match (name, operands, IDS.iter().find(|id| id.0 == name)) {
            (_, [dimension], Some(&(name, least, follows_id))) => {
                let Some(dimension @ 0..3) = dimension.facts().known else {
                    return self.fail("a dimension is a constant: write 0, 1 or 2");
                };
                let facts = Facts {
                    follows_id,
                    ..Facts::at_least(least)
                };
                let dimension = self.constant(Scalar::U64, dimension as u64);
                count(self, name, &[dimension], facts)
            }
            ("work_dim", [], _) => count(self, "work_dim", &[], Facts::at_least(1)),
            ("lane_id", [], _) => count(self, "lane_id", &[], Facts::at_least(0)),
            ("barrier", [], _) => effect(self, "barrier"),
            ("fence", [], _) => effect(self, "fence"),
            ("shuffle", [value, lane], _) => {
                let number = self.number(value, "`shuffle`")?;
                if !self.number(lane, "`shuffle`")?.is_integer() {
                    return self.fail(format!("a lane is an integer, not {}", lane.ty));
                }
                let value = self.promote(value.clone(), number)?.expr;
                let arguments = [value, self.cast(self.wide(lane.clone()).expr, Scalar::U64)];
                Ok(Value::number(self.native("shuffle", arguments), number))
            }
            _ => self.maths(name, operands),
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
            (_, Type::Widening(_) | Type::Number(Number::BOOL, _)) => number = Number::INT,
            _ => {}
        }
        let value = self.convert(value, number)?;
        let (part, x) = (number.with(number.part()), value.expr.clone());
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
            _ => return self.construct(Number::INT, value),
        };
        Ok(Value::number(expr, number))
    }

    fn attribute(&mut self, name: &str, whole: Value) -> Result {
        let array = match (name, &whole.ty) {
            ("len", Type::Tuple(parts)) => {
                return Ok(self.integer(parts.len() as i128).in_role(Role::Length));
            }
            (".type", Type::Dtype(_)) => return Ok(whole),
            (".dtype", Type::Number(number, _) | Type::Widening(number)) if !number.weak => {
                return Ok(self.nothing(Type::Dtype(*number)));
            }
            (_, Type::Array(array)) if name != ".type" => array.clone(),
            (_, other) => return self.fail(format!("{other} has no `{name}`")),
        };
        let axes = 0..array.shape.len();
        let mut shape: Vec<_> = axes.map(|axis| self.length(&whole, &array, axis)).collect();
        match name {
            ".dtype" => Ok(self.nothing(Type::Dtype(Number::numpy(array.element)))),
            ".ndim" => Ok(self.integer(shape.len() as i128)),
            ".shape" => Ok(self.tuple(shape)),
            "len" => Ok(shape.swap_remove(0)),
            _ => (shape.into_iter()).try_fold(self.integer(1), |a, b| self.binary("*", a, b)),
        }
    }

    fn unpack(&self, whole: &Value, count: &Value) -> Result {
        let count = count.facts().known.unwrap_or_default();
        match &whole.ty {
            Type::Tuple(parts) if parts.len() as i128 == count => Ok(whole.clone()),
            other => self.fail(format!("{other} cannot be unpacked into {count} names")),
        }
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
        let number = (self.number(&first, &user)?).promote(self.number(&second, &user)?);
        let (a, b) = (first.facts(), second.facts());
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

    fn complex(&mut self, real: Value, imaginary: Value) -> Result {
        let part = Number::FLOAT;
        let parts = [self.convert(real, part)?, self.convert(imaginary, part)?];
        let expr = self.native("new", parts.map(|part| part.expr));
        Ok(Value::number(expr, Number::COMPLEX))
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
        let bits = match from.part().is_float() {
            true => self.native("to_bits", [value.expr]),
            false => self.cast(value.expr, from.part().unsigned()),
        };
        let expr = match to.part().is_float() {
            true => builtin(self.line, "from_bits", Some(to.into()), vec![bits]),
            false => self.cast(bits, to),
        };
        Ok(Value::number(expr, Number::numpy(to)))
    }
}
