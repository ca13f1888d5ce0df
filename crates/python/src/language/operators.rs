//! Arithmetic.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Field, Kind, Operator};

use super::types::{Class, Facts, Number, Operation, Role, Rules, Type};
use super::{Result, Scope, Value, library};

/// A float to a constant power up to this one is a product.
const MOST_FLOAT_FACTORS: i128 = 4;
/// Likewise for a complex number, as in Python.
const MOST_COMPLEX_FACTORS: i128 = 100;
/// Numba raises a float to an integer power up to this one by products.
const MOST_NUMBA_FACTORS: i128 = 0x10000;

/// Whether `name` is that of an operator with two operands, other than a comparison.
pub(super) fn is_binary(name: &str) -> bool {
    let operators = [
        "+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^",
    ];
    operators.contains(&name.strip_suffix('=').unwrap_or(name))
}

impl Scope<'_> {
    /// For operands of any type. One like `+=` changes an array in place.
    pub(super) fn operator(&mut self, name: &str, left: Value, right: Value) -> Result {
        let plain = name.trim_end_matches('=');
        if plain != name && left.ty.shape().is_some() {
            self.update(plain, left, right)
        } else if left.ty.axes() + right.ty.axes() > 0 {
            self.lazy(Operation::Builtin(plain.into()), vec![left, right])
        } else if left.ty.parts().or(right.ty.parts()).is_some() {
            self.of_tuples(plain, left, right)
        } else {
            self.binary(plain, left, right)
        }
    }

    /// For numbers.
    pub(super) fn binary(&mut self, name: &str, left: Value, right: Value) -> Result {
        let user = format!("`{name}`");
        let (x, y) = (self.number(&left, &user)?, self.number(&right, &user)?);
        let mut number = self.rules.arithmetic(name, x, y);
        let is_numba = self.rules == Rules::Numba;
        let own_facts = |value: &Value, own: Number| match (own.class(), number.class()) {
            (Class::Bool, result) if result != Class::Bool => value.facts().unknown(),
            _ => value.facts(),
        };
        let (a, b) = (own_facts(&left, x), own_facts(&right, y));
        if let Some((p, q)) = a.known.zip(b.known) {
            if let (Class::Bool, "&" | "|" | "^") = (number.class(), name) {
                return Ok(self.decided(fold(name, p, q).unwrap_or(p ^ q) != 0));
            }
            let fits = |&known: &i128| !is_numba || (number == Number::INT && number.holds(known));
            // Stores wrap what these give, and refuse a constant that does not fit.
            let is_folded = is_numba || !matches!(name, "&" | "|");
            if let Some(known) = fold(name, p, q).filter(fits).filter(|_| is_folded) {
                let facts = Facts::exactly(known).with_role_of(a).with_role_of(b);
                return Ok(self.integer(known).with_facts(facts));
            }
        }
        if name == "**" && is_numba && y.class() <= Class::Integer && !x.element.is_complex() {
            return self.numba_power(number, left, right);
        } else if name == "**" && number == Number::INT && b.known.is_some_and(|n| n < 0) {
            number = Number::FLOAT;
        }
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
        Ok(self
            .rounded(expr, number)
            .with_facts(facts(name, number, a, b)))
    }

    fn floor_division(
        &self,
        remainder: bool,
        number: Number,
        [left, right]: [Expr; 2],
        divisor: Option<i128>,
    ) -> Expr {
        let ty = number.part();
        match divisor.and_then(|divisor| u64::try_from(divisor).ok()) {
            _ if ty.is_float() => {
                let both = self.library::<library::float_divmod>([left, right]);
                self.field(both, Field::Position(remainder.into()))
            }
            // Shifts and masks round down too, and lanes have them.
            Some(divisor) if divisor.is_power_of_two() => {
                let (operator, bits) = match remainder {
                    true => (Operator::BitAnd, divisor - 1),
                    false => (Operator::ShiftRight, divisor.ilog2().into()),
                };
                self.infix(operator, left, self.constant(ty, bits))
            }
            _ if remainder => self.native("modulo", [left, right]),
            _ => self.native("floor_divide", [left, right]),
        }
    }

    /// A real number to an integer power, which Numba computes by products.
    fn numba_power(&mut self, number: Number, base: Value, exponent: Value) -> Result {
        let base = self.convert(base, number)?.expr;
        let known = exponent.known().filter(|n| n.abs() <= MOST_NUMBA_FACTORS);
        let expr = match (known, number.is_integer()) {
            (Some(0..), true) => self.power(number, [base.clone(), base], known),
            (Some(count), false) => {
                self.native("powi", [base, self.constant(Scalar::I32, count as u64)])
            }
            (_, true) => {
                let exponent = self.convert(exponent, number)?.expr;
                self.library::<library::truncated_power>([base, exponent])
            }
            (None, false) => {
                let exponent = self.convert(exponent, Number::INT)?.expr;
                let most = self.integer(MOST_NUMBA_FACTORS).expr;
                self.library::<library::power_by_products>([base, exponent, most])
            }
        };
        Ok(self.rounded(expr, number))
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
        let is_bool = number.class() == Class::Bool;
        number = match self.rules {
            Rules::Numba if is_bool && name == "~" => number,
            Rules::Numba => self.rules.arithmetic("+", number, number),
            Rules::NumPy if number == Number::BOOL => Number::INT,
            Rules::NumPy => number,
        };
        if let ("-", Some(known), Some(Number::INT)) = (name, facts.known, operand.ty.as_number()) {
            let known = known.saturating_neg();
            return Ok((self.integer(known)).with_facts(Facts::exactly(known).with_role_of(facts)));
        }
        // Numba works in an integer's own width, and widens the result.
        let own = self.number(&operand, name)?;
        let is_narrow = self.rules == Rules::Numba && own.is_narrow_integer() && name != "+";
        let operand = self.convert(operand, if is_narrow { own } else { number })?;
        let kind = match (name, number.class()) {
            ("~", Class::Bool | Class::Integer) => Kind::Not(operand.expr.boxed()),
            ("~", _) | (_, Class::Bool) => {
                return self.fail(format!("`{name}` does not work in {number}"));
            }
            ("-", _) => Kind::Negate(operand.expr.boxed()),
            _ => return Ok(operand),
        };
        if is_narrow {
            return self.convert(Value::number(self.expr(kind), own), number);
        }
        Ok(Value::number(self.expr(kind), number).with_facts(Facts::default().with_role_of(facts)))
    }
}

/// Exact, so that a shape or a dimension can be computed from other constants.
fn fold(name: &str, a: i128, b: i128) -> Option<i128> {
    match name {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "&" => Some(a & b),
        "|" => Some(a | b),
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
    Facts {
        known: None,
        least,
        ..a.with_role_of(b)
    }
}
