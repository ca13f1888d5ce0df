//! Functions of numbers. One name gives different types in `math`, `cmath` and NumPy.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::Operator;

use super::types::{Class, Number, Rules, Type};
use super::{Result, Scope, Value, rounding};

/// The functions of one float that have the same name in Python and in Rust.
const SAME: &[&str] = &[
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "erf",
    "erfc", "exp", "exp2", "floor", "gamma", "log10", "log2", "sin", "sinh", "sqrt", "tan", "tanh",
    "trunc",
];

/// Any other function of floats: its name in Python and in Rust, and how many it takes.
const OTHER: &[(&str, &str, usize)] = &[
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

impl Scope<'_> {
    /// `name` starts with its module, if that is `math`, `cmath` or `np`.
    pub(super) fn maths(&mut self, name: &str, operands: &[Value]) -> Result {
        let mut common = Number::BOOL;
        for operand in operands {
            common = self
                .rules
                .promote(common, self.number(operand, &format!("`{name}`"))?);
        }
        match (name.split_once('.'), operands) {
            (Some(("np", _)), _) => self.of_numpy(name, operands, common),
            (Some(("math", "pow")), [x, n])
                if self.rules == Rules::Numba && !common.element.is_complex() =>
            {
                let x = self.convert(x.clone(), self.number(x, name)?.inexact())?;
                self.binary("**", x, n.clone())
            }
            (Some((_, "log")), [x, base]) => {
                let mut logarithm = |operand: &Value| {
                    let operand = self.convert(operand.clone(), common.inexact())?;
                    self.maths(name, &[operand])
                };
                let (x, base) = (logarithm(x)?, logarithm(base)?);
                self.binary("/", x, base)
            }
            (Some(("cmath", function)), [z]) => {
                let number = common.inexact().promote(Number::COMPLEX);
                let z = self.convert(z.clone(), number)?;
                match function {
                    "phase" => self.of_number(function, z),
                    _ => self.of_floats(name, &[z], number),
                }
            }
            _ if common.element.is_complex() => {
                self.fail(format!("`{name}` does not take {common}: see `cmath`"))
            }
            _ => self.of_floats(name, operands, common.inexact()),
        }
    }

    /// `round(x, digits)`, which keeps the type of `x`.
    pub(super) fn round(&mut self, x: Value, digits: Value) -> Result {
        if self.number(&digits, "`round`")?.class() > Class::Integer {
            return self.fail(format!(
                "`round` counts digits in integers, not {}",
                digits.ty
            ));
        }
        let number = match self.number(&x, "`round`")? {
            Number::BOOL => Number::INT,
            _ if matches!(x.ty, Type::Widening(_)) => Number::INT,
            number => number,
        };
        let x = self.convert(x, number)?.expr;
        let digits = self.convert(digits, Number::INT)?.expr;
        let expr = match number.class() {
            Class::Integer => self.library::<rounding::round_integer>([x, digits]),
            Class::Float if number.weak => self.library::<rounding::round_exactly>([x, digits]),
            Class::Float if self.rules == Rules::Numba => {
                let wide = [self.cast(x, Scalar::F64), digits];
                self.cast(self.library::<rounding::round_scaled>(wide), number.part())
            }
            Class::Float => self.library::<rounding::round_scaled>([x, digits]),
            _ => return self.fail(format!("`round` does not take {number}")),
        };
        Ok(self.rounded(expr, number))
    }

    /// NumPy's functions give NumPy's types, even for Python's numbers.
    fn of_numpy(&mut self, name: &str, operands: &[Value], common: Number) -> Result {
        let mut operands = operands.to_vec();
        if common.weak {
            for operand in &mut operands {
                let own = self.number(operand, name)?.element;
                *operand = self.convert(operand.clone(), Number::numpy(own))?;
            }
        }
        let (function, number) = (&name["np.".len()..], Number::numpy(common.element));
        let is_whole = number.class() <= Class::Integer;
        match (function, &operands[..]) {
            ("conjugate", [x]) if number.class() == Class::Bool => {
                self.convert(x.clone(), number.with(Scalar::I8))
            }
            ("abs" | "conjugate", [x]) => self.of_number(function, x.clone()),
            ("angle", [z]) if number.element.is_complex() => self.of_number("phase", z.clone()),
            ("angle", [x]) => self.maths("np.atan2", &[self.integer(0), x.clone()]),
            ("power", [a, b]) => self.binary("**", a.clone(), b.clone()),
            ("minimum" | "maximum", [_, _]) => self.extreme_of_all(function, &operands),
            ("floor" | "ceil" | "trunc", [x]) if is_whole => Ok(x.clone()),
            ("fmod", [a, b]) if is_whole => self.binary("fmod", a.clone(), b.clone()),
            _ => {
                // NumPy computes a small integer's in float16 or float32. A Python float is more
                // exact, and like those it leaves a float32 as it is.
                let mut inexact = number.inexact();
                inexact.weak = is_whole && number.element.size() <= 2;
                if inexact.weak && self.rules == Rules::Numba {
                    inexact = Number::numpy(Scalar::F32);
                }
                let value = self.of_floats(name, &operands, inexact)?;
                match value.ty.as_number() {
                    Some(Number::BOOL) => self.convert(value, Number::numpy(Scalar::Bool)),
                    _ => Ok(value),
                }
            }
        }
    }

    /// Computes in `number`. A test gives Python's `bool`.
    pub(super) fn of_floats(&mut self, name: &str, operands: &[Value], number: Number) -> Result {
        let function = name.split_once('.').map_or(name, |(_, function)| function);
        let count = operands.len();
        let same = SAME.iter().map(|&name| (name, name, 1));
        let mut functions = same.chain(OTHER.iter().copied());
        let Some((_, method, _)) = functions.find(|f| (f.0, f.2) == (function, count)) else {
            return self.fail(format!(
                "`{name}` does not take {count} arguments in a kernel"
            ));
        };
        if number.element.is_complex() && !matches!(function, "exp" | "log" | "sqrt") {
            return self.fail(format!("`{name}` does not take {number}"));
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
        Ok(match method.starts_with("is_") {
            true => Value::number(expr, Number::BOOL),
            false => self.rounded(expr, number),
        })
    }
}
