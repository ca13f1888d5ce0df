//! Comparisons, `is` and `in`. Those that the types decide are known.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Kind, LocalId, Operator};

use super::types::{Class, Form, Number, Operation, Rules, Type};
use super::{Result, Scope, Value, library};

/// The names that a dtype can be compared with. NumPy has many more for the same types.
const DTYPES: &str = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 \
                      float64 complex64 complex128";

/// Whether `name` is that of a comparison.
pub(super) fn is_comparison(name: &str) -> bool {
    let names = [
        "==", "!=", "<", "<=", ">", ">=", "is", "is not", "in", "not in",
    ];
    names.contains(&name)
}

impl Scope<'_> {
    /// Each operand is computed once, and only if the comparisons before it hold.
    pub(super) fn chain(&mut self, operators: &[String], operands: &[Value]) -> Result {
        let (left, right) = (operands[0].clone(), operands[1].clone());
        let is_plain = |value: &Value| value.ty.as_number().is_some();
        if operators.len() == 1 && is_plain(&left) && is_plain(&right) {
            return self.comparison(&operators[0], left, right);
        }
        self.block(|this, before| {
            let (left, right) = (this.reusable(left, before), this.reusable(right, before));
            let first = this.comparison(&operators[0], left, right.clone())?;
            if operators.len() == 1 || first.known() == Some(0) {
                return Ok(first);
            }
            let rest = this.chain(&operators[1..], &[&[right], &operands[2..]].concat())?;
            if first.known().is_some() {
                return Ok(rest);
            }
            let number = this.number(&rest, "a chain of comparisons")?;
            let first = this.truth(first)?.expr;
            Ok(Value::number(
                this.infix(Operator::And, first, rest.expr),
                number,
            ))
        })
    }

    /// For operands of any type.
    pub(super) fn comparison(&mut self, name: &str, left: Value, right: Value) -> Result {
        let is_kind = |test: fn(&Type) -> bool| [&left, &right].map(|one| test(&one.ty));
        let are_numbers = is_kind(|ty| ty.as_number().is_some());
        match name {
            "in" => self.contains(right, left),
            "not in" => self.contains(right, left).map(|found| self.not(found)),
            "is not" => self.comparison("is", left, right).map(|is| self.not(is)),
            "is" if is_kind(|ty| *ty == Type::None).contains(&true) => {
                Ok(self.decided(left.ty == right.ty))
            }
            "is" => {
                let is_unique = |ty: &Type| match ty {
                    Type::Number(number, _) => number.class() == Class::Bool,
                    Type::Dtype(_) | Type::Compound(Form::Member(_) | Form::Function(_), _) => true,
                    _ => false,
                };
                // A launch passes a member of an `IntEnum` as its integer.
                let are_integers = is_kind(|ty| ty.as_number().is_some_and(Number::is_integer));
                match is_kind(is_unique) {
                    _ if are_integers == [true; 2] && self.rules == Rules::Numba => {
                        self.compare("==", left, right)
                    }
                    [true, true] => self.comparison("==", left, right),
                    _ => self.fail("`is` takes `None`, bools, types and enumerations: write `==`"),
                }
            }
            _ if left.ty.axes() + right.ty.axes() > 0 => {
                self.lazy(Operation::Builtin(name.into()), vec![left, right])
            }
            _ if are_numbers == [true; 2] => self.compare(name, left, right),
            _ if is_kind(|ty| ty.parts().is_some()) == [true; 2] => {
                self.block(|this, before| this.compare_tuples(name, left, right, before))
            }
            "!=" => self.comparison("==", left, right).map(|is| self.not(is)),
            "==" => match (&left.ty, &right.ty) {
                (Type::Dtype(a), Type::Dtype(b)) => Ok(self.decided(a.element == b.element)),
                (Type::Dtype(a), Type::Text(b, _)) | (Type::Text(b, _), Type::Dtype(a)) => {
                    match DTYPES.split(' ').any(|name| name == &**b) {
                        true => Ok(self.decided(a.element.numpy_name() == &**b)),
                        false => self.fail("compare a dtype with one such as `np.float32`"),
                    }
                }
                (Type::Compound(a @ Form::Member(_), _), Type::Compound(b, _)) if a == b => self
                    .block(|this, before| {
                        let [a, b] = [left, right].map(|one| this.members(one, before).remove(0));
                        this.compare(name, a, b)
                    }),
                (Type::Compound(Form::Records(..) | Form::Slice, _), _) => {
                    self.compare(name, left, right)
                }
                (a, b) => Ok(self.decided(a == b)),
            },
            _ => self.compare(name, left, right),
        }
    }

    pub(super) fn not(&self, holds: Value) -> Value {
        match holds.known() {
            Some(known) => self.decided(known == 0),
            None => Value::number(self.expr(Kind::Not(holds.expr.boxed())), Number::BOOL),
        }
    }

    /// Whether any of `tests` holds. They have no effects.
    fn any(&self, tests: &[Value]) -> Value {
        if tests.len() < 2 {
            return tests.first().cloned().unwrap_or(self.decided(false));
        }
        let (a, b) = tests.split_at(tests.len() / 2);
        match (self.any(a), self.any(b)) {
            (known, other) | (other, known) if known.known() == Some(0) => other,
            (known, _) | (_, known) if known.known().is_some() => known,
            (a, b) => Value::number(self.infix(Operator::BitOr, a.expr, b.expr), Number::BOOL),
        }
    }

    fn holds(&mut self, name: &str, left: &Value, right: &Value) -> Result {
        let result = self.comparison(name, left.clone(), right.clone())?;
        self.truth(result)
    }

    /// The first parts that differ decide, and then the lengths.
    fn compare_tuples(
        &mut self,
        name: &str,
        left: Value,
        right: Value,
        before: &mut Vec<Expr>,
    ) -> Result {
        let (left, right) = (self.members(left, before), self.members(right, before));
        let [a, b] = [&left, &right].map(|parts| self.integer(parts.len() as i128));
        let mut result = self.compare(name, a, b)?;
        if matches!(name, "==" | "!=") && left.len() != right.len() {
            return Ok(result);
        }
        for (a, b) in left.iter().zip(&right).rev() {
            let (is_tie, decision) = (self.holds("==", a, b)?, self.holds(name, a, b)?);
            result = match is_tie.known() {
                Some(0) => decision,
                Some(_) => result,
                None => self.choose(is_tie.expr, result, decision)?,
            };
            result = self.keep(result, before);
        }
        Ok(result)
    }

    /// `value in whole`.
    fn contains(&mut self, whole: Value, value: Value) -> Result {
        self.block(|this, before| {
            let (value, whole) = (this.reusable(value, before), this.reusable(whole, before));
            if whole.ty.parts().is_some() {
                let parts = this.members(whole, before);
                let tests = parts.iter().map(|part| this.holds("==", &value, part));
                return tests
                    .collect::<Result<Vec<_>>>()
                    .map(|tests| this.any(&tests));
            } else if whole.ty.axes() == 0 {
                let whole = whole.ty;
                return this.fail(format!(
                    "`in` takes a tuple, an array or a range, not {whole}"
                ));
            }
            this.number(&value, "`in`")?;
            let found = LocalId::new(&mut this.locals, "found", true);
            before.push(this.declare(found, this.decided(false).expr));
            let (found, lengths) = (this.expr(Kind::Local(found)), this.lengths(&whole, before));
            let falls = vec![None; lengths.len()];
            this.for_each(&lengths, &falls, before, |this, indices, body| {
                let element = this.element(whole, indices, body)?;
                let is_it = this.compare("==", element, value)?.expr;
                let either = this.infix(Operator::BitOr, found.clone(), is_it);
                body.push(this.assign_to(found.clone(), either));
                Ok(())
            })?;
            Ok(Value::number(found, Number::BOOL))
        })
    }

    /// `value in range(start, stop, step)`.
    pub(super) fn in_range(&mut self, value: Value, range: &[Value]) -> Result {
        self.block(|this, before| {
            let value = this.keep(value, before);
            let whole = this.convert(value.clone(), Number::INT)?;
            let is_whole = this.compare("==", value, whole.clone())?;
            let mut operands = vec![whole.expr];
            for bound in range {
                operands.push(this.bound(bound.clone())?.expr);
            }
            let is_in = this.library::<library::range_has>(operands);
            Ok(Value::number(
                this.infix(Operator::BitAnd, is_whole.expr, is_in),
                Number::BOOL,
            ))
        })
    }

    /// Integers compare exactly, whatever their types.
    pub(super) fn compare(&mut self, name: &str, left: Value, right: Value) -> Result {
        let user = format!("`{name}`");
        let Some(operator) = Operator::from_symbol(name) else {
            return self.fail(format!("{user} is not a comparison"));
        };
        let (a, b) = (self.number(&left, &user)?, self.number(&right, &user)?);
        let mut number = self.rules.promote(a, b);
        let result = number.with(Scalar::Bool);
        if number.element.is_complex() && !matches!(name, "==" | "!=") {
            return self.fail("complex numbers have no order: compare `.real` or `abs`");
        }
        if let Some((a, b)) = left.known().zip(right.known()).filter(|_| self.decides) {
            return Ok(self.decided(match name {
                "==" => a == b,
                "!=" => a != b,
                _ => name.contains(if a < b {
                    '<'
                } else if a > b {
                    '>'
                } else {
                    '='
                }),
            }));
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
