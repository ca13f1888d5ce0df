//! NumPy's operations on complex numbers.

use anabranch_kernel::Type;
use anabranch_kernel::ir::Comparison::{Equal, Less, LessOrEqual};
use anabranch_kernel::ir::{Binary, Unary, ValueId};

use super::lower::{Lowering, Parts};
use crate::op::Op;

impl Lowering {
    pub(super) fn complex(&mut self, op: Op, [a, b, c]: [Parts; 3]) -> Parts {
        let by_part = |l: &mut Self, op| [0, 1].map(|at| l.real(op, [a[at], b[at], c[at]]));
        match op {
            Op::Copy | Op::Positive | Op::Where | Op::Add | Op::Subtract | Op::Negative => {
                by_part(self, op)
            }
            Op::Conjugate => [a[0], self.unary(Unary::Negate, a[1])],
            Op::Multiply => self.product(a, b),
            Op::Square => self.product(a, a),
            Op::Divide => self.quotient(a, b),
            Op::Absolute => [self.magnitude(a); 2],
            Op::Exp => self.exponential(a),
            Op::Equal | Op::Isfinite => {
                let [real, imaginary] = by_part(self, op);
                [self.and(real, imaginary); 2]
            }
            Op::NotEqual | Op::Isnan | Op::Isinf => {
                let [real, imaginary] = by_part(self, op);
                [self.or(real, imaginary); 2]
            }
            _ => {
                let truths = [a, b, c].map(|parts| {
                    let [real, imaginary] = parts.map(|part| self.cast(part, Type::Bool));
                    self.or(real, imaginary)
                });
                [self.real(op, truths); 2]
            }
        }
    }

    /// With the roundings that NumPy has on a CPU that fuses multiply-adds.
    fn product(&mut self, [a, b]: Parts, [c, d]: Parts) -> Parts {
        let (bd, bc) = (self.times(b, d), self.times(b, c));
        let negated = self.unary(Unary::Negate, bd);
        [
            self.multiply_add(a, c, negated),
            self.multiply_add(a, d, bc),
        ]
    }

    /// Likewise.
    fn magnitude(&mut self, parts: Parts) -> ValueId {
        let [x, y] = parts.map(|part| self.unary(Unary::Abs, part));
        let [larger, smaller] = [Op::Maximum, Op::Minimum].map(|op| self.real(op, [x, y, y]));
        let (ratio, one) = (self.over(smaller, larger), self.like(x, 1.0));
        let square = self.multiply_add(ratio, ratio, one);
        let root = self.unary(Unary::Sqrt, square);
        let (size, is_zero) = (self.times(root, larger), self.is(larger, Equal, 0.0));
        [x, y]
            .into_iter()
            .fold(self.0.select(is_zero, larger, size), |size, part| {
                let is_infinite = self.is(part, Equal, f64::INFINITY);
                self.0.select(is_infinite, part, size)
            })
    }

    /// By Smith's method, which divides through by the divisor's larger part.
    fn quotient(&mut self, [a, b]: Parts, [c, d]: Parts) -> Parts {
        let [across, up] = [c, d].map(|part| self.unary(Unary::Abs, part));
        let is_flat = self.0.compare(LessOrEqual, up, across);
        let [large, small, first, second] =
            [(c, d), (d, c), (a, b), (b, a)].map(|(x, y)| self.0.select(is_flat, x, y));
        let ratio = self.over(small, large);
        let [rest, first_part, second_part] = [small, first, second].map(|x| self.times(x, ratio));
        let divisor = self.plus(large, rest);
        let scale = self.real(Op::Reciprocal, [divisor; 3]);
        let real = self.plus(first, second_part);
        let (flat, steep) = (
            self.minus(second, first_part),
            self.minus(first_part, second),
        );
        let imaginary = self.0.select(is_flat, flat, steep);
        let size = self.plus(across, up);
        let is_zero = self.is(size, Equal, 0.0);
        [(real, a), (imaginary, b)].map(|(part, own)| {
            let (usual, infinite) = (self.times(part, scale), self.over(own, size));
            self.0.select(is_zero, infinite, usual)
        })
    }

    /// With the special values of C's `cexp`.
    fn exponential(&mut self, [x, y]: Parts) -> Parts {
        // A part can be finite where `exp(x)` is not, so a large one is applied in two halves.
        let (is_usual, half) = (self.is(x, Less, 80.0), self.with(Binary::Multiply, x, 0.5));
        let power = self.0.select(is_usual, x, half);
        let (size, one) = (self.maths("exp", power, power), self.like(x, 1.0));
        let again = self.0.select(is_usual, one, size);
        let [cos, sin] = ["cos", "sin"].map(|name| self.maths(name, y, y));
        let (is_infinite, has_angle) = (
            self.real(Op::Isinf, [x; 3]),
            self.real(Op::Isfinite, [y; 3]),
        );
        let lacks_angle = self.unary(Unary::Not, has_angle);
        let is_edge = self.and(is_infinite, lacks_angle);
        let [real, imaginary] = [cos, sin].map(|factor| {
            let part = self.times(size, factor);
            self.times(part, again)
        });
        let (vanishes, is_real) = (self.is(x, Equal, f64::NEG_INFINITY), self.is(y, Equal, 0.0));
        let vanishes = self.and(vanishes, lacks_angle);
        let imaginary = self.0.select(vanishes, size, imaginary);
        [
            self.0.select(is_edge, size, real),
            self.0.select(is_real, y, imaginary),
        ]
    }
}
