//! What each operation computes, on the bits of its operands.

use std::cmp::Ordering;

use crate::ir::{Binary, Comparison, Operation, Unary, ValueId};
use crate::{Constant, Type};

/// The value of type `ty` that `operation` gives, if it depends only on operands that are `known`.
pub fn evaluate(
    operation: Operation,
    ty: Type,
    known: impl Fn(ValueId) -> Option<Constant>,
) -> Option<Constant> {
    let bits = |value| known(value).map(|constant| constant.bits);
    let bits = match operation {
        Operation::Constant(constant) => constant.bits,
        Operation::Unary(operation, a) => unary(operation, ty, bits(a)?),
        Operation::Binary(operation, a, b) => binary(operation, ty, bits(a)?, bits(b)?),
        Operation::Compare(comparison, a, b) => {
            let a = known(a)?;
            compare(comparison, a.ty, a.bits, bits(b)?).into()
        }
        Operation::MulAdd(a, b, c) => mul_add(ty, bits(a)?, bits(b)?, bits(c)?),
        Operation::Select(condition, _, otherwise) if bits(condition)? == 0 => bits(otherwise)?,
        Operation::Select(_, then, _) => bits(then)?,
        Operation::Cast(a) => {
            let a = known(a)?;
            cast(a.ty, ty, a.bits)
        }
        Operation::Reinterpret(a) => bits(a)?,
        Operation::Parameter { .. }
        | Operation::Maths(..)
        | Operation::Get(_)
        | Operation::Id(..)
        | Operation::WorkDim
        | Operation::Length(..) => return None,
    };
    Some(Constant { ty, bits })
}

/// Evaluates an expression with the operands as floats of type `$ty`, and gives its bits.
macro_rules! as_floats {
    ($ty:expr, |$($operand:ident),+| $result:expr) => {
        if $ty == Type::F32 {
            $(let $operand = f32::from_bits($operand as u32);)+
            u64::from(f32::to_bits($result))
        } else {
            $(let $operand = f64::from_bits($operand);)+
            f64::to_bits($result)
        }
    };
}

#[inline]
fn width(ty: Type) -> u32 {
    8 * ty.size() as u32
}

/// Clears the bits that `ty` does not have.
#[inline]
fn wrap(ty: Type, bits: u64) -> u64 {
    bits & ty.mask()
}

#[inline]
fn signed(ty: Type, bits: u64) -> i64 {
    let spare = 64 - width(ty);
    (bits << spare) as i64 >> spare
}

/// A float of either width, exactly.
#[inline]
fn widened(ty: Type, bits: u64) -> f64 {
    match ty {
        Type::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

#[inline]
fn order(ty: Type, a: u64, b: u64) -> Option<Ordering> {
    if ty.is_float() {
        widened(ty, a).partial_cmp(&widened(ty, b))
    } else if ty.is_signed() {
        Some(signed(ty, a).cmp(&signed(ty, b)))
    } else {
        Some(a.cmp(&b))
    }
}

#[inline]
pub(super) fn compare(comparison: Comparison, ty: Type, a: u64, b: u64) -> bool {
    let order = order(ty, a, b);
    match comparison {
        Comparison::Equal => order.is_some_and(Ordering::is_eq),
        Comparison::NotEqual => order.is_none_or(Ordering::is_ne),
        Comparison::Less => order.is_some_and(Ordering::is_lt),
        Comparison::LessOrEqual => order.is_some_and(Ordering::is_le),
    }
}

#[inline]
pub(super) fn unary(operation: Unary, ty: Type, a: u64) -> u64 {
    match operation {
        Unary::Negate if ty.is_float() => as_floats!(ty, |a| -a),
        Unary::Negate => wrap(ty, a.wrapping_neg()),
        Unary::Not if ty == Type::Bool => a ^ 1,
        Unary::Not => wrap(ty, !a),
        Unary::Abs if ty.is_float() => as_floats!(ty, |a| a.abs()),
        Unary::Abs => wrap(ty, signed(ty, a).unsigned_abs()),
        Unary::Sqrt => as_floats!(ty, |a| a.sqrt()),
        Unary::Floor => as_floats!(ty, |a| a.floor()),
        Unary::Ceil => as_floats!(ty, |a| a.ceil()),
        Unary::Truncate => as_floats!(ty, |a| a.trunc()),
        Unary::RoundEven => as_floats!(ty, |a| a.round_ties_even()),
    }
}

#[inline]
pub(super) fn binary(operation: Binary, ty: Type, a: u64, b: u64) -> u64 {
    let float = ty.is_float();
    let count = b as u32 & (width(ty) - 1);
    let bits = match operation {
        Binary::Add if float => as_floats!(ty, |a, b| a + b),
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract if float => as_floats!(ty, |a, b| a - b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply if float => as_floats!(ty, |a, b| a * b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide if float => as_floats!(ty, |a, b| a / b),
        Binary::Divide | Binary::Remainder | Binary::FloorDivide | Binary::Modulo if b == 0 => 0,
        Binary::FloorDivide | Binary::Modulo if ty.is_signed() => {
            let (a, b) = (i128::from(signed(ty, a)), i128::from(signed(ty, b)));
            let quotient = (a * b.signum()).div_euclid(b.abs());
            match operation {
                Binary::Modulo => (a - quotient * b) as u64,
                _ => quotient as u64,
            }
        }
        Binary::FromEnd if a.wrapping_add(b) < b => a.wrapping_add(b),
        Binary::FromEnd => a,
        Binary::Divide if ty.is_signed() => signed(ty, a).wrapping_div(signed(ty, b)) as u64,
        Binary::Divide | Binary::FloorDivide => a / b,
        Binary::Remainder if ty.is_signed() => signed(ty, a).wrapping_rem(signed(ty, b)) as u64,
        Binary::Remainder | Binary::Modulo => a % b,
        Binary::Min | Binary::Max if float && widened(ty, a).is_nan() => b,
        Binary::Min if compare(Comparison::Less, ty, b, a) => b,
        Binary::Max if compare(Comparison::Less, ty, a, b) => b,
        Binary::Min | Binary::Max => a,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a << count,
        Binary::ShiftRight if ty.is_signed() => (signed(ty, a) >> count) as u64,
        Binary::ShiftRight => a >> count,
    };
    wrap(ty, bits)
}

#[inline]
pub(super) fn mul_add(ty: Type, a: u64, b: u64, c: u64) -> u64 {
    as_floats!(ty, |a, b, c| a.mul_add(b, c))
}

#[inline]
pub(crate) fn cast(from: Type, to: Type, a: u64) -> u64 {
    macro_rules! convert {
        ($number:expr) => {
            match to {
                Type::Bool | Type::U8 => $number as u8 as u64,
                Type::U16 => $number as u16 as u64,
                Type::U32 => $number as u32 as u64,
                Type::U64 => $number as u64,
                Type::I8 => $number as i8 as u8 as u64,
                Type::I16 => $number as i16 as u16 as u64,
                Type::I32 => $number as i32 as u32 as u64,
                Type::I64 => $number as i64 as u64,
                Type::F32 => ($number as f32).to_bits().into(),
                Type::F64 => ($number as f64).to_bits(),
            }
        };
    }
    if from.is_float() {
        convert!(widened(from, a))
    } else if from.is_signed() {
        convert!(signed(from, a))
    } else {
        convert!(a)
    }
}
