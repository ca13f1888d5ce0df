//! Built-in functions and attributes, by the names that `anabranch._builtins` gives them.

use anabranch_kernel::PartType;
use anabranch_kernel::Type as Scalar;
use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::syntax::{Field, Operator};

use super::types::{Class, Facts, Number, Type};
use super::{Result, Scope, Value};

/// The functions of one float that have the same name in Python and in Rust.
const SAME_MATHS: &[&str] = &[
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "erf",
    "erfc", "exp", "exp2", "floor", "gamma", "log10", "log2", "sin", "sinh", "sqrt", "tan", "tanh",
    "trunc",
];

/// Any other function of floats: its name in Python and in Rust, and how many it takes.
const OTHER_MATHS: &[(&str, &str, usize)] = &[
    ("atan2", "atan2", 2),
    ("copysign", "copysign", 2),
    ("degrees", "to_degrees", 1),
    ("expm1", "exp_m1", 1),
    ("fabs", "abs", 1),
    ("fma", "mul_add", 3),
    ("fmod", "fmod", 2),
    ("hypot", "hypot", 2),
    ("isfinite", "is_finite", 1),
    ("isinf", "is_infinite", 1),
    ("isnan", "is_nan", 1),
    ("lgamma", "ln_gamma", 1),
    ("log", "ln", 1),
    ("log1p", "ln_1p", 1),
    ("pow", "powf", 2),
    ("radians", "to_radians", 1),
    ("rint", "round_ties_even", 1),
    ("signbit", "is_sign_negative", 1),
];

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
            ("()", _) => Ok(self.tuple(operands.to_vec())),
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
            ("min" | "max", [_, _, ..]) | ("minimum" | "maximum", [_, _]) => {
                self.extreme_of_all(name, operands)
            }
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
            (".real" | ".imag" | "conjugate" | "abs" | "phase" | "bit_count", [_])
            | ("round" | "math.floor" | "math.ceil" | "math.trunc", [_]) => {
                self.of_number(name, nth(0))
            }
            _ => self.of_launch(name, operands),
        }
    }

    fn of_launch(&mut self, name: &str, operands: &[Value]) -> Result {
        let count = |this: &Self, name, arguments: &[_], facts| {
            let expr = this.cast(this.native(name, arguments), Scalar::I64);
            Ok(Value::number(expr, Number::INT).with_facts(facts))
        };
        let effect = |this: &Self, name| {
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
                let arguments = [
                    value.expr.clone(),
                    self.cast(lane.expr.clone(), Scalar::U64),
                ];
                Ok(Value::number(self.native("shuffle", arguments), number))
            }
            _ => self.maths(name, operands),
        }
    }

    /// Integers become Python floats, and floats keep their width.
    fn maths(&mut self, name: &str, operands: &[Value]) -> Result {
        if let ("log", [x, base]) = (name, operands) {
            let x = self.maths(name, std::slice::from_ref(x))?;
            let base = self.maths(name, std::slice::from_ref(base))?;
            return self.binary("/", x, base);
        }
        let (user, count) = (format!("`{name}`"), operands.len());
        let same = SAME_MATHS.iter().map(|&name| (name, name, 1));
        let mut functions = same.chain(OTHER_MATHS.iter().copied());
        let Some((_, method, _)) = functions.find(|f| (f.0, f.2) == (name, count)) else {
            return self.fail(format!(
                "{user} does not take {count} arguments in a kernel"
            ));
        };
        let mut number = Number::BOOL;
        for operand in operands {
            number = number.promote(self.number(operand, &user)?);
        }
        if number.class() < Class::Float {
            number = Number::FLOAT;
        } else if number.element.is_complex() && !matches!(name, "exp" | "log" | "sqrt") {
            return self.fail(format!("{user} does not take {number}"));
        }
        let arguments = operands
            .iter()
            .map(|a| Ok(self.convert(a.clone(), number)?.expr));
        let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
        let expr = match method {
            "fmod" => self.infix(
                Operator::Remainder,
                arguments.remove(0),
                arguments.remove(0),
            ),
            _ => self.native(method, arguments),
        };
        if method.starts_with("is_") {
            number = Number::BOOL;
        }
        Ok(Value::number(expr, number))
    }

    fn of_number(&mut self, name: &str, value: Value) -> Result {
        let number = self.number(&value, &format!("`{name}`"))?;
        if number == Number::BOOL {
            let value = self.convert(value, Number::INT)?;
            return self.of_number(name, value);
        }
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
            ("phase", _) => return self.maths("atan2", &[self.integer(0), value]),
            ("abs", _) => {
                let facts = Facts::at_least(number.weak.then_some(0));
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
                let whole = self.maths(name.strip_prefix("math.").unwrap_or("rint"), &[value])?;
                return self.construct(Number::INT, whole);
            }
            _ => return self.construct(Number::INT, value),
        };
        Ok(Value::number(expr, number))
    }

    fn attribute(&mut self, name: &str, whole: Value) -> Result {
        let array = match (name, &whole.ty) {
            ("len", Type::Tuple(parts)) => return Ok(self.integer(parts.len() as i128)),
            (".type", Type::Dtype(_)) => return Ok(whole),
            (".dtype", Type::Number(number, _)) if !number.weak => {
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
    fn extreme_of_all(&mut self, name: &str, operands: &[Value]) -> Result {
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
        let facts = Facts::at_least(match is_min {
            true => a.least.min(b.least),
            false => a.least.max(b.least),
        });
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
        let user = "`complex`";
        let both = (self.number(&real, user)?).promote(self.number(&imaginary, user)?);
        let part = match both.part() {
            Scalar::F32 => both.with(Scalar::F32),
            _ => Number::FLOAT,
        };
        let parts = [self.convert(real, part)?, self.convert(imaginary, part)?];
        let expr = self.native("new", parts.map(|part| part.expr));
        Ok(Value::number(expr, part.promote(Number::COMPLEX)))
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
