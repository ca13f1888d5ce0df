//! Prints the operations on one item's values, for every target.
//!
//! C leaves signed overflow, wide shifts, `MIN / -1` and casts out of range undefined, and the IR
//! does not. So nothing printed here relies on a compiler's flags to be defined.
//!
//! Operands must be names, or else in parentheses and free of effects, since some appear twice.

use super::dialect::Dialect;
use crate::ir::{Binary, Comparison, Operation, Program, Unary, ValueId};
use crate::{Constant, Type};

impl Dialect {
    /// The expression for `operation`, which defines a value of type `ty`. It is `None` for
    /// parameters, variables, ids and lengths, which each walker keeps in its own way.
    pub fn expression(
        &self,
        program: &Program,
        ty: Type,
        operation: Operation,
        name: &dyn Fn(ValueId) -> String,
    ) -> Option<String> {
        let type_of = |value: ValueId| program.values[value.index()];
        Some(match operation {
            Operation::Constant(constant) => self.constant(constant),
            Operation::Unary(unary, a) => self.unary(unary, ty, &name(a)),
            // An index is usually in range as it is.
            Operation::Binary(operator @ (Binary::FromEnd | Binary::Modulo), a, b) => {
                let (a, b) = (name(a), name(b));
                let (likely, general) = (self.likely, binary(operator, ty, &a, &b));
                match operator {
                    Binary::FromEnd => {
                        format!("{likely}((u64){a} < (u64){b} && {b} >= 0) ? {a} : {general}")
                    }
                    _ => format!("{likely}({a} >= 0 && {a} < {b}) ? {a} : {general}"),
                }
            }
            Operation::Binary(operator, a, b) => binary(operator, ty, &name(a), &name(b)),
            Operation::Compare(comparison, a, b) => {
                format!("{} {} {}", name(a), comparator(comparison), name(b))
            }
            Operation::MulAdd(a, b, c) => {
                let fma = self.function("fma", ty);
                format!("{fma}({}, {}, {})", name(a), name(b), name(c))
            }
            Operation::Select(condition, then, otherwise) => {
                format!("{} ? {} : {}", name(condition), name(then), name(otherwise))
            }
            Operation::Cast(a) => self.cast(type_of(a), ty, &name(a)),
            Operation::Reinterpret(a) => self.reinterpret(type_of(a), ty, &name(a)),
            Operation::Maths(..) => unreachable!("maths has been spelt out"),
            Operation::Parameter { .. }
            | Operation::Get(_)
            | Operation::Id(..)
            | Operation::WorkDim
            | Operation::Length(..) => return None,
        })
    }

    /// A literal of exactly the constant's type, which can be an operand.
    pub fn constant(&self, Constant { ty, bits }: Constant) -> String {
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        match ty {
            Type::F32 if single.is_finite() => format!("({single:e}f)"),
            Type::F64 if double.is_finite() => format!("({double:e})"),
            Type::F32 | Type::F64 => self.reinterpret(ty.unsigned(), ty, &format!("{bits:#x}u")),
            _ if bits < 1 << 16 => format!("(({ty}){bits})"),
            _ => format!("(({ty}){bits:#x}u)"),
        }
    }

    /// The name of the C library's function `name` for floats of type `ty`.
    pub fn function(&self, name: &str, ty: Type) -> String {
        let suffix = if ty == Type::F32 { self.f32_suffix } else { "" };
        format!("{}{name}{suffix}", self.maths_prefix)
    }

    pub fn unary(&self, unary: Unary, ty: Type, a: &str) -> String {
        let call = |name| format!("{}({a})", self.function(name, ty));
        let negated = || format!("({ty})(0 - ({}){a})", wrapping(ty));
        match unary {
            Unary::Negate if ty.is_float() => format!("-{a}"),
            Unary::Negate => negated(),
            Unary::Not if ty == Type::Bool => format!("!{a}"),
            Unary::Not => format!("({ty})~{a}"),
            Unary::Abs if ty.is_float() => call("fabs"),
            Unary::Abs => format!("{a} < 0 ? {} : {a}", negated()),
            Unary::Sqrt => call("sqrt"),
            Unary::Floor => call("floor"),
            Unary::Ceil => call("ceil"),
            Unary::Truncate => call("trunc"),
            Unary::RoundEven => call("rint"),
        }
    }

    pub fn cast(&self, from: Type, to: Type, a: &str) -> String {
        if !(from.is_float() && to.is_integer()) {
            return format!("({to}){a}");
        }
        let [low, high, min, max] = saturation(from, to).map(|limit| self.constant(limit));
        let fits = match to.is_signed() {
            true => format!("{}({a}) < {high}", self.function("fabs", from)),
            false => format!("{low} < {a} && {a} < {high}"),
        };
        format!(
            "{}({fits}) ? ({to}){a} : {a} != {a} ? ({to})0 : {a} < {high} ? {min} : {max}",
            self.likely
        )
    }

    /// The result can be an operand.
    pub fn reinterpret(&self, from: Type, to: Type, a: &str) -> String {
        let width = usize::from(to.size() == 8);
        match (from.is_float(), to.is_float()) {
            (false, true) => format!("{}(({}){a})", self.from_bits[width], to.unsigned()),
            (true, false) => format!("(({to}){}({a}))", self.to_bits[width]),
            _ => format!("(({to}){a})"),
        }
    }
}

pub(super) fn binary(operator: Binary, ty: Type, a: &str, b: &str) -> String {
    let wide = wrapping(ty);
    let arithmetic = |symbol| match ty.is_float() {
        true => format!("{a} {symbol} {b}"),
        false => format!("({ty})(({wide}){a} {symbol} ({wide}){b})"),
    };
    let pick = |symbol| match ty.is_float() {
        true => format!("{b} {symbol} {a} || {a} != {a} ? {b} : {a}"),
        false => format!("{b} {symbol} {a} ? {b} : {a}"),
    };
    let count = || format!("({b} & {})", 8 * ty.size() - 1);
    match operator {
        Binary::Add => arithmetic('+'),
        Binary::Subtract => arithmetic('-'),
        Binary::Multiply => arithmetic('*'),
        Binary::Divide if ty.is_float() => arithmetic('/'),
        Binary::Divide if ty.is_signed() => {
            format!("({ty})({b} == 0 ? 0 : {b} == -1 ? ({ty})(0 - ({wide}){a}) : {a} / {b})")
        }
        // A quotient was rounded up if it leaves a remainder whose sign is not the divisor's.
        Binary::FloorDivide | Binary::Modulo if ty.is_signed() => {
            let [quotient, rest] = [Binary::Divide, Binary::Remainder].map(|o| binary(o, ty, a, b));
            let is_high = format!("({rest} != 0 && ({rest} ^ {b}) < 0)");
            match operator {
                Binary::Modulo => {
                    format!("({ty})({rest} + ({is_high} ? {b} : 0))")
                }
                _ => format!("({ty})({quotient} - {is_high})"),
            }
        }
        Binary::FromEnd => {
            format!("(u64){a} + (u64){b} < (u64){b} ? (i64)((u64){a} + (u64){b}) : {a}")
        }
        Binary::Divide | Binary::FloorDivide => format!("({ty})({b} == 0 ? 0 : {a} / {b})"),
        Binary::Remainder if ty.is_signed() => {
            format!("({ty})({b} == 0 || {b} == -1 ? 0 : {a} % {b})")
        }
        Binary::Remainder | Binary::Modulo => format!("({ty})({b} == 0 ? 0 : {a} % {b})"),
        Binary::Min => pick('<'),
        Binary::Max => pick('>'),
        Binary::And => format!("({ty})({a} & {b})"),
        Binary::Or => format!("({ty})({a} | {b})"),
        Binary::Xor => format!("({ty})({a} ^ {b})"),
        Binary::ShiftLeft => format!("({ty})(({wide}){a} << {})", count()),
        Binary::ShiftRight => format!("({ty})({a} >> {})", count()),
    }
}

pub(super) fn comparator(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Equal => "==",
        Comparison::NotEqual => "!=",
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
    }
}

/// The type of an array's element in memory, where C's `bool` has no fixed size.
pub(super) fn stored(ty: Type) -> Type {
    if ty == Type::Bool { Type::U8 } else { ty }
}

/// A type in which arithmetic on `ty` wraps. C would promote a narrower one to a signed `int`.
fn wrapping(ty: Type) -> Type {
    if ty.size() == 8 { Type::U64 } else { Type::U32 }
}

/// `[low, high, min, max]`: a cast from a float to an integer gives `min` up to `low`, and `max`
/// from `high` on.
pub(super) fn saturation(from: Type, to: Type) -> [Constant; 4] {
    let (min, max) = to.limits();
    // Zero and powers of two, so exact in both floats.
    let [low, high] = [min, max + 1].map(|limit| match from {
        Type::F32 => Constant::new(from, (limit as f32).to_bits().into()),
        _ => Constant::new(from, (limit as f64).to_bits()),
    });
    let [min, max] = [min, max].map(|limit| Constant::new(to, limit as u64));
    [low, high, min, max]
}
