//! Arithmetic and comparisons.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Field, Kind, Operator};

use super::types::{Class, Facts, Number, Role, Type};
use super::{Result, Scope, Value, library};

/// A float to a constant power up to this one is a product.
const MOST_FLOAT_FACTORS: i128 = 4;
/// Likewise for a complex number, as in Python.
const MOST_COMPLEX_FACTORS: i128 = 100;

impl Scope<'_> {
    pub(super) fn binary(&mut self, name: &str, left: Value, right: Value) -> Result {
        let (a, b) = (left.facts(), right.facts());
        if let Some(known) = a.known.zip(b.known).and_then(|(a, b)| fold(name, a, b)) {
            let facts = Facts::exactly(known).with_role_of(a).with_role_of(b);
            return Ok(self.integer(known).with_facts(facts));
        }
        let user = format!("`{name}`");
        let mut number = (self.number(&left, &user)?).promote(self.number(&right, &user)?);
        number = match (name, number.class()) {
            ("/", Class::Bool | Class::Integer) => number.with(Scalar::F64),
            ("**", _) if number == Number::INT && b.known.is_some_and(|n| n < 0) => Number::FLOAT,
            ("&" | "|" | "^", Class::Bool) => number,
            (_, Class::Bool) if number.weak => Number::INT,
            ("+" | "*" | "-", Class::Bool) => number,
            (_, Class::Bool) => number.with(Scalar::I8),
            _ => number,
        };
        let widens = |value: &Value| {
            let is_given = matches!(value.ty, Type::Number(_, facts) if facts.role == Role::Other);
            !is_given && value.ty.may_exceed(number)
        };
        if widens(&left) || widens(&right) {
            let known = b.known.filter(|&n| n >= 0).map(|n| self.integer(n));
            return self.widening(number, [left, right], |this, [left, right]| {
                this.binary(name, left, known.unwrap_or(right))
            });
        }
        let operands = [
            self.promote(left, number)?.expr,
            self.promote(right, number)?.expr,
        ];
        let infix = |operator, [left, right]: [Expr; 2]| self.infix(operator, left, right);
        let expr = match (name, number.class()) {
            ("+" | "|", Class::Bool) | ("|", Class::Integer) => infix(Operator::BitOr, operands),
            ("*" | "&", Class::Bool) | ("&", Class::Integer) => infix(Operator::BitAnd, operands),
            ("^", Class::Bool | Class::Integer) => infix(Operator::BitXor, operands),
            ("-", Class::Bool) => return self.fail("NumPy subtracts no bools: use `^` or `int`"),
            ("+", _) => infix(Operator::Add, operands),
            ("-", _) => infix(Operator::Subtract, operands),
            ("*", _) => infix(Operator::Multiply, operands),
            ("/", _) => infix(Operator::Divide, operands),
            ("//" | "%", Class::Integer | Class::Float) => {
                self.floor_division(name == "%", number, operands, b.known)
            }
            ("fmod", _) => infix(Operator::Remainder, operands),
            ("**", _) => self.power(number, operands, b.known),
            ("<<", Class::Integer) => self.library::<library::shift_left>(operands),
            (">>", Class::Integer) => self.library::<library::shift_right>(operands),
            _ => return self.fail(format!("{user} does not work in {number}")),
        };
        Ok(Value::number(expr, number).with_facts(facts(name, number, a, b)))
    }

    fn floor_division(
        &self,
        remainder: bool,
        number: Number,
        [left, right]: [Expr; 2],
        divisor: Option<i128>,
    ) -> Expr {
        let ty = number.part();
        let both = match divisor.and_then(|divisor| u64::try_from(divisor).ok()) {
            _ if ty.is_float() => self.library::<library::float_divmod>([left, right]),
            // Shifts and masks round down too, and lanes have them.
            Some(divisor) if divisor.is_power_of_two() => {
                let (operator, bits) = match remainder {
                    true => (Operator::BitAnd, divisor - 1),
                    false => (Operator::ShiftRight, divisor.ilog2().into()),
                };
                return self.infix(operator, left, self.constant(ty, bits));
            }
            _ => self.library::<library::integer_divmod>([left, right]),
        };
        self.field(both, Field::Position(remainder.into()))
    }

    fn power(&self, number: Number, [base, exponent]: [Expr; 2], known: Option<i128>) -> Expr {
        let (factors, name, ty) = match number.class() {
            Class::Complex => (
                -MOST_COMPLEX_FACTORS..=MOST_COMPLEX_FACTORS,
                "powi",
                Scalar::I32,
            ),
            Class::Float => (-1..=MOST_FLOAT_FACTORS, "powi", Scalar::I32),
            _ => (0..=u32::MAX.into(), "pow", Scalar::U32),
        };
        match (known.filter(|n| factors.contains(n)), number.class()) {
            (Some(count), _) => self.native(name, [base, self.constant(ty, count as u64)]),
            (_, Class::Complex) => self.library::<library::complex_power>([base, exponent]),
            (_, Class::Float) => self.native("powf", [base, exponent]),
            _ => self.library::<library::integer_power>([base, exponent]),
        }
    }

    pub(super) fn unary(&mut self, name: &str, operand: Value) -> Result {
        let mut number = self.number(&operand, &format!("`{name}`"))?;
        if let Type::Widening(_) = operand.ty {
            return self.widening(number, [operand], |this, [x]| this.unary(name, x));
        }
        let facts = operand.facts();
        if number == Number::BOOL {
            number = Number::INT;
        }
        if let ("-", Some(known)) = (name, facts.known) {
            let known = known.saturating_neg();
            return Ok((self.integer(known)).with_facts(Facts::exactly(known).with_role_of(facts)));
        }
        let operand = self.convert(operand, number)?;
        let kind = match (name, number.class()) {
            ("~", Class::Bool | Class::Integer) => Kind::Not(operand.expr.boxed()),
            ("~", _) | (_, Class::Bool) => {
                return self.fail(format!("`{name}` does not work in {number}"));
            }
            ("-", _) => Kind::Negate(operand.expr.boxed()),
            _ => return Ok(operand),
        };
        Ok(Value::number(self.expr(kind), number).with_facts(Facts::default().with_role_of(facts)))
    }

    /// Integers compare exactly, whatever their types.
    pub(super) fn compare(&mut self, name: &str, left: Value, right: Value) -> Result {
        let user = format!("`{name}`");
        let Some(operator) = Operator::from_symbol(name) else {
            return self.fail(format!("{user} is not a comparison"));
        };
        let (a, b) = (self.number(&left, &user)?, self.number(&right, &user)?);
        let mut number = a.promote(b);
        let result = number.with(Scalar::Bool);
        if number.element.is_complex() && !matches!(name, "==" | "!=") {
            return self.fail("complex numbers have no order: compare `.real` or `abs`");
        }
        let (left, right) = (self.wide(left), self.wide(right));
        if number.is_integer() || (a.is_integer() && b.is_integer()) {
            let (a, b) = (self.number(&left, &user)?, self.number(&right, &user)?);
            let ranges = [range(&left, a), range(&right, b)];
            let widest = [Scalar::I64, Scalar::U64];
            let holds_both = |number: &Number| {
                let (low, high) = number.part().limits();
                number.is_integer() && ranges.iter().all(|r| low <= r.0 && r.1 <= high)
            };
            let mut candidates = [number].into_iter().chain(widest.map(Number::numpy));
            match candidates.find(holds_both) {
                Some(found) => number = found,
                None => return self.compare_wide(operator, [left, right], result),
            }
        }
        let (left, right) = (self.convert(left, number)?, self.convert(right, number)?);
        let expr = self.infix(operator, left.expr, right.expr);
        Ok(Value::number(expr, result))
    }

    /// Compares integers that no type holds both of, as pairs of a high and a low word.
    fn compare_wide(&mut self, operator: Operator, operands: [Value; 2], result: Number) -> Result {
        self.block(|this, before| {
            let mut words = |value: Value| {
                let (known, value) = (value.facts().known, this.keep(value, before));
                let high = match known {
                    Some(known) => this.integer(known >> 64).expr,
                    None if matches!(value.ty, Type::Number(n, _) if !n.part().is_signed()) => {
                        this.integer(0).expr
                    }
                    None => {
                        let wide = this.cast(value.expr.clone(), Scalar::I64);
                        this.infix(Operator::ShiftRight, wide, this.integer(63).expr)
                    }
                };
                (high, this.cast(value.expr, Scalar::U64))
            };
            let [(a, low_a), (b, low_b)] = operands.map(&mut words);
            let tie = this.infix(Operator::Equal, a.clone(), b.clone());
            let low = this.infix(operator, low_a, low_b);
            let high = this.infix(operator, a, b);
            Ok(Value::number(this.branch(tie, low, high), result))
        })
    }
}

fn range(value: &Value, number: Number) -> (i128, i128) {
    match value.facts().known {
        Some(known) => (known, known),
        None if number.class() == Class::Bool => (0, 1),
        None => number.part().limits(),
    }
}

/// Exact, so that a shape or a dimension can be computed from other constants.
fn fold(name: &str, a: i128, b: i128) -> Option<i128> {
    match name {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" if b > 0 => Some(a.div_euclid(b)),
        "%" if b > 0 => Some(a.rem_euclid(b)),
        "**" => a.checked_pow(b.try_into().ok()?),
        "<<" => a.checked_mul(2_i128.checked_pow(b.try_into().ok()?)?),
        ">>" => a.checked_shr(b.try_into().ok()?),
        _ => None,
    }
}

fn facts(name: &str, number: Number, a: Facts, b: Facts) -> Facts {
    let natural = |holds: bool| holds.then_some(0);
    let both = natural(a.is_natural() && b.is_natural());
    // A narrower integer can wrap into an array's bounds from the end.
    let is_wide = number.part() == Scalar::I64;
    let least = match name {
        "+" if is_wide => a.least.zip(b.least).and_then(|(a, b)| a.checked_add(b)),
        "-" if is_wide => a.least.zip(b.known).and_then(|(a, b)| a.checked_sub(b)),
        "*" | "<<" | "**" if number.weak => both,
        "//" | "|" | "^" => both,
        ">>" => natural(a.is_natural()),
        "%" => natural(b.is_natural()),
        "&" => natural(a.is_natural() || b.is_natural()),
        _ => None,
    };
    let is_linear = is_wide && matches!(name, "+" | "-" | "*");
    Facts {
        known: None,
        least,
        follows_id: is_linear && (a.follows_id || b.follows_id),
        ..a.with_role_of(b)
    }
}
