//! NumPy's operations on truths, integers and real numbers.

use std::f64::consts::{LN_2, PI};

use anabranch_kernel::Type;
use anabranch_kernel::ir::Comparison::{Equal, Less, LessOrEqual, NotEqual};
use anabranch_kernel::ir::{Binary, NumPy, Operation, Statement, Unary, ValueId};

use super::lower::Lowering;
use crate::op::Op;

impl Lowering {
    pub(super) fn real(&mut self, op: Op, [a, b, c]: [ValueId; 3]) -> ValueId {
        let ty = self.0.type_of(a);
        if let Some(name) = maths_name(op).filter(|_| ty.is_float()) {
            return self.maths(name, a, if op.arity() == 2 { b } else { a });
        } else if ty == Type::Bool && !is_for_truths(op) {
            // The IR does no arithmetic on truths, so they become 0 and 1.
            let operands = [a, b, c].map(|operand| self.cast(operand, Type::U8));
            let result = self.real(op, operands);
            return self.cast(result, Type::Bool);
        }
        match op {
            Op::Copy | Op::Positive | Op::Conjugate => a,
            Op::Floor | Op::Ceil | Op::Trunc if !ty.is_float() => a,
            Op::Absolute if !(ty.is_float() || ty.is_signed()) => a,
            Op::Isnan | Op::Isinf | Op::Isfinite if !ty.is_float() => {
                self.0.constant(Type::Bool, (op == Op::Isfinite).into())
            }
            Op::Where => self.0.select(a, b, c),
            Op::Clip => {
                // Unlike in `maximum`, the array's own number wins among equals.
                let raised = NumPy(&mut self.0).maximum(b, a);
                NumPy(&mut self.0).minimum(c, raised)
            }
            Op::Add => self.plus(a, b),
            Op::Subtract => self.minus(a, b),
            Op::Multiply => self.times(a, b),
            Op::Divide => self.over(a, b),
            Op::FloorDivide => self.divmod(a, b)[0],
            Op::Remainder => self.divmod(a, b)[1],
            Op::Cube | Op::FourthPower => self.small_power(op, a),
            Op::Fmod => self.0.binary(Binary::Remainder, a, b),
            Op::Negative if !ty.is_float() => self.with(Binary::Multiply, a, -1.0),
            Op::Negative => self.unary(Unary::Negate, a),
            Op::Absolute | Op::Fabs => self.unary(Unary::Abs, a),
            Op::Sign => self.sign(a),
            Op::Square => self.times(a, a),
            Op::Reciprocal => {
                let one = self.like(a, 1.0);
                self.over(one, a)
            }
            Op::Sqrt => self.unary(Unary::Sqrt, a),
            Op::Logaddexp => self.log_add_exp(a, b),
            Op::Heaviside => {
                let (sign, zero) = (self.sign(a), self.like(a, 0.0));
                let (step, is_zero) = (
                    self.real(Op::Maximum, [sign, zero, c]),
                    self.is(a, Equal, 0.0),
                );
                self.0.select(is_zero, b, step)
            }
            Op::Deg2rad | Op::Radians | Op::Rad2deg | Op::Degrees => {
                let [pi, half_turn] = [PI, 180.0].map(|number| self.like(a, number));
                let factor = match op {
                    Op::Deg2rad | Op::Radians => self.over(pi, half_turn),
                    _ => self.over(half_turn, pi),
                };
                self.times(a, factor)
            }
            Op::Floor => self.unary(Unary::Floor, a),
            Op::Ceil => self.unary(Unary::Ceil, a),
            Op::Trunc => self.unary(Unary::Truncate, a),
            Op::Rint => self.unary(Unary::RoundEven, a),
            Op::Copysign => self.copy_sign(a, b),
            Op::Minimum if ty.is_float() => NumPy(&mut self.0).minimum(a, b),
            Op::Maximum if ty.is_float() => NumPy(&mut self.0).maximum(a, b),
            Op::Minimum | Op::Fmin => self.0.binary(Binary::Min, a, b),
            Op::Maximum | Op::Fmax => self.0.binary(Binary::Max, a, b),
            Op::BitwiseAnd => self.and(a, b),
            Op::BitwiseOr => self.or(a, b),
            Op::BitwiseXor => self.0.binary(Binary::Xor, a, b),
            Op::Invert => self.unary(Unary::Not, a),
            Op::LeftShift | Op::RightShift => self.shift(op, a, b),
            Op::Equal => self.0.compare(Equal, a, b),
            Op::NotEqual => self.0.compare(NotEqual, a, b),
            Op::Less => self.0.compare(Less, a, b),
            Op::LessEqual => self.0.compare(LessOrEqual, a, b),
            Op::Greater => self.0.compare(Less, b, a),
            Op::GreaterEqual => self.0.compare(LessOrEqual, b, a),
            Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor | Op::LogicalNot => {
                let [a, b] = [a, b].map(|operand| self.cast(operand, Type::Bool));
                match op {
                    Op::LogicalAnd => self.and(a, b),
                    Op::LogicalOr => self.or(a, b),
                    Op::LogicalXor => self.0.binary(Binary::Xor, a, b),
                    _ => self.unary(Unary::Not, a),
                }
            }
            Op::Isnan => self.0.compare(NotEqual, a, a),
            Op::Isinf | Op::Isfinite => {
                let size = self.unary(Unary::Abs, a);
                let comparison = if op == Op::Isinf { Equal } else { Less };
                self.is(size, comparison, f64::INFINITY)
            }
            Op::Signbit => {
                let one = self.like(a, 1.0);
                let signed = self.copy_sign(one, a);
                self.is(signed, Less, 0.0)
            }
            _ => unreachable!("{} does not take {ty}", op.name()),
        }
    }

    /// No vector unit divides integers, but a float's quotient has the right floor if it holds the dividend.
    fn divmod(&mut self, a: ValueId, b: ValueId) -> [ValueId; 2] {
        let ty = self.0.type_of(a);
        if ty.is_float() {
            return NumPy(&mut self.0).divmod(a, b);
        }
        let (float, whole) = if ty.size() < 4 {
            (Type::F32, Type::I32)
        } else {
            (Type::F64, Type::I64)
        };
        let [x, y] = [a, b].map(|it| self.cast(it, float));
        let ratio = self.over(x, y);
        let floor = self.unary(Unary::Floor, ratio);
        let quotient = self.0.define(whole, Operation::Cast(floor));
        let mut quotient = self.cast(quotient, ty);
        if ty.size() == 8 {
            let sizes = [x, y].map(|it| self.unary(Unary::Abs, it));
            let [first, second] = sizes.map(|size| self.is(size, Less, 2_f64.powi(52)));
            let (condition, result) = (self.and(first, second), self.0.declare(quotient));
            let outer = std::mem::take(&mut self.0.program.body);
            let exact = self.0.binary(Binary::FloorDivide, a, b);
            self.0.set(result, exact);
            let otherwise = std::mem::replace(&mut self.0.program.body, outer);
            self.0.push(Statement::If {
                condition,
                then: Vec::new(),
                otherwise,
            });
            quotient = self.0.get(result);
        }
        let multiple = self.times(quotient, b);
        let (rest, zero, by_zero) = (
            self.minus(a, multiple),
            self.like(a, 0.0),
            self.is(b, Equal, 0.0),
        );
        [quotient, rest].map(|it| self.0.select(by_zero, zero, it))
    }

    /// What the square has lost by rounding is added back, so the result is as accurate as that of `powf`.
    fn small_power(&mut self, op: Op, a: ValueId) -> ValueId {
        let square = self.times(a, a);
        let negated = self.unary(Unary::Negate, square);
        let lost = self.multiply_add(a, a, negated);
        let (factor, slope) = if op == Op::Cube {
            (a, a)
        } else {
            (square, self.plus(square, square))
        };
        let (plain, correction) = (self.times(square, factor), self.times(lost, slope));
        let corrected = self.multiply_add(square, factor, correction);
        let is_finite = self.real(Op::Isfinite, [plain; 3]);
        self.0.select(is_finite, corrected, plain)
    }

    fn sign(&mut self, a: ValueId) -> ValueId {
        let [below, zero, above] = [-1.0, 0.0, 1.0].map(|number| self.like(a, number));
        let choices = [
            (Equal, a, zero, zero),
            (Less, a, zero, below),
            (Less, zero, a, above),
        ];
        choices
            .into_iter()
            .fold(a, |sign, (comparison, x, y, then)| {
                let holds = self.0.compare(comparison, x, y);
                self.0.select(holds, then, sign)
            })
    }

    pub(super) fn copy_sign(&mut self, size: ValueId, sign: ValueId) -> ValueId {
        let (ty, size) = (self.0.type_of(size), self.unary(Unary::Abs, size));
        let [size, sign] = [size, sign].map(|value| self.reinterpret(value, ty.unsigned()));
        let top = self.0.constant(ty.unsigned(), 1 << (8 * ty.size() - 1));
        let sign = self.and(sign, top);
        let bits = self.or(size, sign);
        self.reinterpret(bits, ty)
    }

    /// A count that is negative, or the width or more, shifts every bit out.
    fn shift(&mut self, op: Op, a: ValueId, count: ValueId) -> ValueId {
        let ty = self.0.type_of(a);
        let (width, unsigned) = (8.0 * ty.size() as f64, self.cast(count, ty.unsigned()));
        let fits = self.is(unsigned, Less, width);
        let (shifted, beyond) = match op {
            Op::RightShift if ty.is_signed() => (
                self.0.binary(Binary::ShiftRight, a, count),
                self.with(Binary::ShiftRight, a, width - 1.0),
            ),
            Op::RightShift => (
                self.0.binary(Binary::ShiftRight, a, count),
                self.like(a, 0.0),
            ),
            _ => (
                self.0.binary(Binary::ShiftLeft, a, count),
                self.like(a, 0.0),
            ),
        };
        self.0.select(fits, shifted, beyond)
    }

    fn log_add_exp(&mut self, a: ValueId, b: ValueId) -> ValueId {
        let larger = NumPy(&mut self.0).maximum(a, b);
        let smaller = NumPy(&mut self.0).minimum(a, b);
        let gap = self.minus(smaller, larger);
        let ratio = self.maths("exp", gap, gap);
        let (more, doubled) = (self.maths("ln_1p", ratio, ratio), self.like(a, LN_2));
        // Equal infinities have no gap.
        let are_equal = self.0.compare(Equal, a, b);
        let more = self.0.select(are_equal, doubled, more);
        self.plus(larger, more)
    }
}

fn is_for_truths(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Copy | Where | BitwiseAnd | BitwiseOr | BitwiseXor | Invert | Equal | NotEqual
    ) || matches!(op, LogicalAnd | LogicalOr | LogicalXor | LogicalNot)
}

/// The compiler's name for a maths function.
fn maths_name(op: Op) -> Option<&'static str> {
    use Op::*;
    Some(match op {
        Cbrt | Exp | Exp2 | Log2 | Log10 | Sin | Cos | Tan | Sinh | Cosh | Tanh | Hypot | Fmod => {
            op.name()
        }
        Power => "powf",
        Expm1 => "exp_m1",
        Log => "ln",
        Log1p => "ln_1p",
        Arcsin => "asin",
        Arccos => "acos",
        Arctan => "atan",
        Arcsinh => "asinh",
        Arccosh => "acosh",
        Arctanh => "atanh",
        Arctan2 => "atan2",
        _ => return None,
    })
}
