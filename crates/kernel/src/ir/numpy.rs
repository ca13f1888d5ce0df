//! NumPy's rules, for a kernel that is built as IR and must give NumPy's bits.
//!
//! Contraction needs no rule, since only [`Operation::MulAdd`] fuses. For integers, NumPy's `//` and
//! `%` are [`Binary::FloorDivide`] and [`Binary::Modulo`].

use super::{Binary, Builder, Comparison, Maths, Operation, Unary, ValueId};
use crate::{Type, interpret};

/// Appends operations that follow NumPy where the IR's own follow Rust.
#[derive(Debug)]
pub struct NumPy<'a>(pub &'a mut Builder);

impl NumPy<'_> {
    /// `numpy.minimum`: a NaN wins, and of equals the second does.
    pub fn minimum(&mut self, a: ValueId, b: ValueId) -> ValueId {
        let is_better = self.0.compare(Comparison::Less, a, b);
        self.first_if(is_better, a, b)
    }

    /// `numpy.maximum`, likewise.
    pub fn maximum(&mut self, a: ValueId, b: ValueId) -> ValueId {
        let is_better = self.0.compare(Comparison::Less, b, a);
        self.first_if(is_better, a, b)
    }

    fn first_if(&mut self, is_better: ValueId, a: ValueId, b: ValueId) -> ValueId {
        let is_nan = self.0.compare(Comparison::NotEqual, a, a);
        let wins = self.0.binary(Binary::Or, is_better, is_nan);
        self.0.select(wins, a, b)
    }

    /// `numpy.divmod` of two numbers of one type. Nothing faults.
    pub fn divmod(&mut self, a: ValueId, b: ValueId) -> [ValueId; 2] {
        let ty = self.0.type_of(a);
        if ty.is_integer() {
            return [Binary::FloorDivide, Binary::Modulo]
                .map(|operation| self.0.binary(operation, a, b));
        }
        let [zero, half, one] = [0.0, 0.5, 1.0].map(|number| self.float(ty, number));
        let fmod = Maths::named("fmod").expect("it is listed");
        let rest = self.0.define(ty, Operation::Maths(fmod, a, b));
        let multiple = self.0.binary(Binary::Subtract, a, rest);
        let quotient = self.0.binary(Binary::Divide, multiple, b);
        let signs = [rest, b].map(|x| self.0.compare(Comparison::Less, x, zero));
        let differ = self.0.binary(Binary::Xor, signs[0], signs[1]);
        let is_inexact = self.0.compare(Comparison::NotEqual, rest, zero);
        let is_high = self.0.binary(Binary::And, differ, is_inexact);
        let quotient = self.adjust(is_high, Binary::Subtract, quotient, one);
        let rest = self.adjust(is_high, Binary::Add, rest, b);
        let signed_zero = self.sign_of(b);
        let rest = self.0.select(is_inexact, rest, signed_zero);

        // The quotient is whole, but for the rounding of the division.
        let whole = self.0.define(ty, Operation::Unary(Unary::Floor, quotient));
        let lost = self.0.binary(Binary::Subtract, quotient, whole);
        let is_low = self.0.compare(Comparison::Less, half, lost);
        let whole = self.adjust(is_low, Binary::Add, whole, one);
        let ratio = self.0.binary(Binary::Divide, a, b);
        let (is_zero, signed_zero) = (
            self.0.compare(Comparison::Equal, quotient, zero),
            self.sign_of(ratio),
        );
        let whole = self.0.select(is_zero, signed_zero, whole);
        let by_zero = self.0.compare(Comparison::Equal, b, zero);
        [self.0.select(by_zero, ratio, whole), rest]
    }

    /// `astype`. Where a float does not fit an integer, this gives what NumPy gives for one number on
    /// x86-64: it wraps if it fits 32 or 64 bits, and is otherwise the lowest of those.
    pub fn cast(&mut self, value: ValueId, to: Type) -> ValueId {
        let from = self.0.type_of(value);
        if to == Type::Bool {
            let zero = self.0.constant(from, 0);
            return self.0.compare(Comparison::NotEqual, value, zero);
        } else if !(from.is_float() && to.is_integer()) {
            return self.0.define(to, Operation::Cast(value));
        } else if to == Type::U64 {
            let middle = self.float(from, 2_f64.powi(63));
            let is_high = self.0.compare(Comparison::LessOrEqual, middle, value);
            let lowered = self.adjust(is_high, Binary::Subtract, value, middle);
            let signed = self.cast(lowered, Type::I64);
            let (bits, top) = (self.cast(signed, to), self.0.u64(1 << 63));
            return self.adjust(is_high, Binary::Xor, bits, top);
        }
        let through = if to.size() < 4 || to == Type::I32 {
            Type::I32
        } else {
            Type::I64
        };
        let (lowest, highest) = through.limits();
        let limit = self.float(from, (highest + 1) as f64);
        let fits = self.0.compare(Comparison::Less, value, limit);
        let (cast, lowest) = (
            self.0.define(through, Operation::Cast(value)),
            self.0.constant(through, lowest as u64),
        );
        let whole = self.0.select(fits, cast, lowest);
        self.cast(whole, to)
    }

    /// `a`, or its combination with `b` if `condition` holds.
    fn adjust(&mut self, condition: ValueId, operation: Binary, a: ValueId, b: ValueId) -> ValueId {
        let adjusted = self.0.binary(operation, a, b);
        self.0.select(condition, adjusted, a)
    }

    /// A zero with the sign of `value`.
    fn sign_of(&mut self, value: ValueId) -> ValueId {
        let ty = self.0.type_of(value);
        let bits = self.0.define(ty.unsigned(), Operation::Reinterpret(value));
        let mask = self.0.constant(ty.unsigned(), 1 << (8 * ty.size() - 1));
        let sign = self.0.binary(Binary::And, bits, mask);
        self.0.define(ty, Operation::Reinterpret(sign))
    }

    fn float(&mut self, ty: Type, number: f64) -> ValueId {
        self.0
            .constant(ty, interpret::cast(Type::F64, ty, number.to_bits()))
    }
}
