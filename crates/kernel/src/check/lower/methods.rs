//! The methods and constants of numbers.

use super::{Flow, Item, Lowering};
use crate::check::{check, library};
use crate::ir::{Binary, Comparison, Maths, Operation, Program, Unary, ValueId};
use crate::rust::__private::{Device, builtin};
use crate::rust::{Real, device};
use crate::syntax::{Expr, Kind, Operator, Type};
use crate::{ElementType, ParameterType, PartType, Signature, Type as Scalar, maths};

/// In a kernel of this name, maths functions are inlined from their source.
const TEMPLATE: &str = "a maths function";

#[device(crate = crate)]
#[allow(dead_code, reason = "only its tree is used")]
fn store_remainder<T: Real>(result: &mut [T], a: T, b: T) {
    result[0] = a % b;
}

/// A kernel that takes an array and two numbers, and ends by storing `function` of those.
pub fn spell_out(function: Maths, ty: Scalar) -> Program {
    let mut tree = store_remainder::tree();
    tree.name = TEMPLATE.into();
    let mut pending = vec![&mut tree.body];
    while let Some(expr) = pending.pop() {
        match &expr.kind {
            Kind::Binary(_, a, b) if function.name() != "fmod" => {
                let operands = [a, b].map(|operand| (**operand).clone());
                let operands = operands[..1 + usize::from(function.takes_two())].to_vec();
                *expr = builtin(expr.line, function.name(), None, operands);
            }
            _ => expr.kind.operands(&mut pending),
        }
    }
    let (element, number) = (ty.into(), ParameterType::Scalar(ty.into()));
    let array = ParameterType::Array {
        element,
        axes: 1,
        unit_stride: Some(0),
    };
    let signature = Signature {
        parameters: vec![array, number, number],
        grouped: false,
    };
    (*check(&tree, &signature).expect("the maths functions are valid")).clone()
}

impl Lowering {
    pub fn method(&mut self, name: &str, owner: &Type, arguments: &[Expr], result: &Type) -> Flow {
        let arguments = (arguments.iter().map(|a| self.operand(a))).collect::<Flow<Vec<_>>>()?;
        let found = match (name, owner.element()) {
            ("of" | "from", _) => Some(self.convert(arguments[0].clone(), owner)?),
            (_, Some(ty)) if ty.part() != Scalar::Bool => self.of_number(name, ty, arguments)?,
            _ => None,
        };
        match (found, result) {
            // Some integer methods work on the signed type and give the unsigned, or the reverse.
            (Some(Item::Value(value)), Type::Scalar(ty)) => Ok(self.cast(value, *ty).into()),
            (Some(item), _) => Ok(item),
            (None, _) if Maths::named(name).is_some() && owner.inner().is_empty() => self.error(
                format!("`{owner}` has no `{name}`: convert it to a float first"),
            ),
            (None, _) => self.error(format!("`{owner}` has no `{name}` in kernels")),
        }
    }

    fn of_number(
        &mut self,
        name: &str,
        ty: ElementType,
        mut arguments: Vec<Item>,
    ) -> Flow<Option<Item>> {
        if arguments.is_empty() {
            return Ok(self.named_constant(name, ty));
        }
        if name == if ty.part().is_float() { "powi" } else { "pow" }
            && let Some(exponent) = self.known(arguments[1].flatten()[0])
        {
            return self.power(arguments.swap_remove(0), ty, exponent).map(Some);
        }
        let values: Vec<_> = arguments.iter().flat_map(Item::flatten).collect();
        let function = if ty.is_complex() {
            if name == "new" {
                return Ok(Some(Item::Parts(arguments)));
            }
            library::for_complex(name)
        } else if let Some(value) = self.primitive(name, ty.part(), &values) {
            return Ok(Some(value.into()));
        } else if ty.part().is_float() {
            if let Some(function) = Maths::named(name) {
                return self
                    .maths(function, values[0], values[values.len() - 1])
                    .map(Some);
            }
            library::for_floats(name)
        } else if let Some(function) = library::for_bits(name) {
            arguments[0] = self.cast(values[0], ty.part().unsigned()).into();
            Some(function)
        } else {
            library::for_integers(name)
        };
        function.map(|f| self.library(f, arguments)).transpose()
    }

    /// A function of floats. One that takes a single float is given it twice.
    pub fn maths(&mut self, function: Maths, a: ValueId, b: ValueId) -> Flow {
        let ty = self.type_of(a);
        if self.builder.program.name != TEMPLATE {
            return Ok(self.define(ty, Operation::Maths(function, a, b)).into());
        }
        let source = maths::lookup(function.name(), ty).expect("every float has every function");
        let arguments = [a, b].into_iter().take(source.parameters.len());
        self.library(source, arguments.map(Item::from).collect())
    }

    fn named_constant(&mut self, name: &str, element: ElementType) -> Option<Item> {
        let ty = element.part();
        let limit = |single: f32, double: f64| match ty {
            Scalar::F32 => f64::from(single),
            _ => double,
        };
        let parts = match name {
            "ZERO" => [0.0, 0.0],
            "ONE" => [1.0, 0.0],
            "I" if element.is_complex() => [0.0, 1.0],
            _ if element.is_complex() => return None,
            "BITS" => return Some(self.constant(Scalar::U32, 8 * ty.size() as u64).into()),
            "MIN" if ty.is_integer() => {
                return Some(self.constant(ty, ty.limits().0 as u64).into());
            }
            "MAX" if ty.is_integer() => {
                return Some(self.constant(ty, ty.limits().1 as u64).into());
            }
            _ if ty.is_integer() => return None,
            "MIN" => [limit(f32::MIN, f64::MIN), 0.0],
            "MAX" => [limit(f32::MAX, f64::MAX), 0.0],
            "EPSILON" => [limit(f32::EPSILON, f64::EPSILON), 0.0],
            "MIN_POSITIVE" => [limit(f32::MIN_POSITIVE, f64::MIN_POSITIVE), 0.0],
            "PI" => [std::f64::consts::PI, 0.0],
            "INFINITY" => [f64::INFINITY, 0.0],
            "NEG_INFINITY" => [f64::NEG_INFINITY, 0.0],
            "NAN" => [f64::NAN, 0.0],
            _ => return None,
        };
        let parts = parts[..element.parts()].iter();
        Some(Item::number(parts.map(|&part| self.number(ty, part))))
    }

    /// The products that the library's loop would form, without the loop.
    fn power(&mut self, mut square: Item, ty: ElementType, exponent: i128) -> Flow {
        let one = self.constant(Scalar::U8, 1);
        let one = self.convert(one.into(), &ty.into())?;
        let (mut product, mut bits) = (None, exponent.unsigned_abs());
        while bits != 0 {
            if bits & 1 == 1 {
                product = Some(match product {
                    Some(product) => self.apply(Operator::Multiply, product, square.clone())?,
                    None => square.clone(),
                });
            }
            square = self.apply(Operator::Multiply, square.clone(), square)?;
            bits >>= 1;
        }
        match product {
            Some(product) if exponent < 0 => self.apply(Operator::Divide, one, product),
            product => Ok(product.unwrap_or(one)),
        }
    }

    /// A method that is one operation of the IR, or a few.
    fn primitive(&mut self, name: &str, ty: Scalar, values: &[ValueId]) -> Option<ValueId> {
        Some(match (name, values) {
            ("conj", &[a]) => a,
            ("min", &[a, b]) => self.binary(Binary::Min, a, b),
            ("max", &[a, b]) => self.binary(Binary::Max, a, b),
            ("abs", &[a]) if ty.is_float() => self.unary(Unary::Abs, a),
            _ if ty.is_float() => return self.float_primitive(name, ty, values),
            ("abs" | "wrapping_abs" | "unsigned_abs", &[a]) => match ty.is_signed() {
                true => self.unary(Unary::Abs, a),
                false => a,
            },
            ("floor_divide" | "modulo", &[a, b]) => {
                self.require_nonzero(b, "integer division by zero");
                match name {
                    "modulo" => self.binary(Binary::Modulo, a, b),
                    _ => self.binary(Binary::FloorDivide, a, b),
                }
            }
            ("from_end", &[a, b]) if ty == Scalar::I64 => self.binary(Binary::FromEnd, a, b),
            ("wrapping_neg", &[a]) => self.unary(Unary::Negate, a),
            ("wrapping_add", &[a, b]) => self.binary(Binary::Add, a, b),
            ("wrapping_sub", &[a, b]) => self.binary(Binary::Subtract, a, b),
            ("wrapping_mul", &[a, b]) => self.binary(Binary::Multiply, a, b),
            ("wrapping_shl" | "wrapping_shr", &[a, count]) => {
                let count = self.cast(count, ty);
                match name {
                    "wrapping_shl" => self.binary(Binary::ShiftLeft, a, count),
                    _ => self.binary(Binary::ShiftRight, a, count),
                }
            }
            _ => return None,
        })
    }

    fn float_primitive(&mut self, name: &str, ty: Scalar, values: &[ValueId]) -> Option<ValueId> {
        let unsigned = ty.unsigned();
        let sign = 1 << (8 * ty.size() - 1);
        let masked = |this: &mut Self, value, mask| {
            let bits = this.define(unsigned, Operation::Reinterpret(value));
            let mask = this.constant(unsigned, mask);
            this.binary(Binary::And, bits, mask)
        };
        Some(match (name, values) {
            ("sqrt", &[a]) => self.unary(Unary::Sqrt, a),
            ("floor", &[a]) => self.unary(Unary::Floor, a),
            ("ceil", &[a]) => self.unary(Unary::Ceil, a),
            ("trunc", &[a]) => self.unary(Unary::Truncate, a),
            ("round_ties_even", &[a]) => self.unary(Unary::RoundEven, a),
            ("mul_add", &[a, b, c]) => self.define(ty, Operation::MulAdd(a, b, c)),
            ("is_nan", &[a]) => self.compare(Comparison::NotEqual, a, a),
            ("to_bits", &[a]) => self.define(unsigned, Operation::Reinterpret(a)),
            ("from_bits", &[a]) => self.define(ty, Operation::Reinterpret(a)),
            ("copysign", &[a, b]) => {
                let (magnitude, sign) = (masked(self, a, !sign), masked(self, b, sign));
                let bits = self.binary(Binary::Or, magnitude, sign);
                self.define(ty, Operation::Reinterpret(bits))
            }
            ("is_sign_positive" | "is_sign_negative", &[a]) => {
                let (sign, zero) = (masked(self, a, sign), self.constant(unsigned, 0));
                match name {
                    "is_sign_positive" => self.compare(Comparison::Equal, sign, zero),
                    _ => self.compare(Comparison::NotEqual, sign, zero),
                }
            }
            _ => return None,
        })
    }
}
