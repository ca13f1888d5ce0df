//! The host's named operators, written in the IR.

use anabranch_base::ElementType;
use anabranch_kernel::ir::{Binary, Builder, Comparison, Operation, ValueId};
use anabranch_kernel::{PartType, Type};
use smallvec::{SmallVec, smallvec};

use super::Combiner;

/// One value, or two if it is complex.
pub(super) type Element = SmallVec<[ValueId; 2]>;

/// The bits of an `f16`'s infinity, and of its least normal number.
const HALF_INFINITY: u64 = 0x7c00;
const HALF_NORMAL: u64 = 0x400;
/// An `f32` has so many more bits of fraction, and its exponent's bias adds this much to its bits.
const MORE_BITS: u64 = 13;
const MORE_BIAS: u64 = (127 - 15) << 23;

/// The bits of the identity, and of its imaginary part.
pub(super) fn identity(by: Combiner) -> [u64; 2] {
    let ty = by.element.part();
    let of_float = |half: u64, value: f32| match ty {
        Type::F64 => f64::from(value).to_bits(),
        Type::F32 => value.to_bits().into(),
        _ => half,
    };
    let is_float = ty.is_float() || by.element == ElementType::F16;
    let real = match by.operator {
        Binary::Multiply if is_float => of_float(0x3c00, 1.0),
        Binary::Min if is_float => of_float(HALF_INFINITY, f32::INFINITY),
        Binary::Max if is_float => of_float(HALF_INFINITY | 0x8000, f32::NEG_INFINITY),
        Binary::And if ty == Type::Bool => 1,
        Binary::Multiply => 1,
        Binary::Min => ty.limits().1 as u64,
        Binary::Max => ty.limits().0 as u64,
        Binary::And => u64::MAX,
        _ => 0,
    };
    [real & ty.mask(), 0]
}

/// `total` with `part` added to its end.
pub(super) fn combine(b: &mut Builder, by: Combiner, total: &Element, part: &Element) -> Element {
    let operator = by.operator;
    match (&total[..], &part[..]) {
        (&[x, y], &[u, v]) if operator == Binary::Multiply => {
            let pairs = [(x, u), (y, v), (x, v), (y, u)];
            let [xu, yv, xv, yu] = pairs.map(|(one, other)| b.binary(operator, one, other));
            let real = b.binary(Binary::Subtract, xu, yv);
            smallvec![real, b.binary(Binary::Add, xv, yu)]
        }
        _ => (total.iter().zip(part))
            .map(|(&total, &part)| combine_reals(b, by, total, part))
            .collect(),
    }
}

pub(super) fn select(b: &mut Builder, test: ValueId, then: &Element, or: &Element) -> Element {
    let parts = then.iter().zip(or);
    parts.map(|(&then, &or)| b.select(test, then, or)).collect()
}

fn combine_reals(b: &mut Builder, by: Combiner, total: ValueId, part: ValueId) -> ValueId {
    let [x, y] = [total, part].map(|value| match by.element {
        ElementType::F16 => widen(b, value),
        ElementType::Bool => {
            let zero = b.constant(Type::U8, 0);
            b.compare(Comparison::NotEqual, value, zero)
        }
        _ => value,
    });
    // A NaN wins here, while it loses in the IR's own minimum and maximum.
    if matches!(by.operator, Binary::Min | Binary::Max) && b.type_of(x).is_float() {
        let is_beyond = match by.operator {
            Binary::Min => b.compare(Comparison::Less, y, x),
            _ => b.compare(Comparison::Less, x, y),
        };
        let is_nan = b.compare(Comparison::NotEqual, y, y);
        let wins = b.binary(Binary::Or, is_beyond, is_nan);
        return b.select(wins, part, total);
    }
    let result = b.binary(by.operator, x, y);
    match by.element {
        ElementType::F16 => narrow(b, result),
        ElementType::Bool => b.define(Type::U8, Operation::Cast(result)),
        _ => result,
    }
}

/// The `f32` that equals the `f16` with these bits.
fn widen(b: &mut Builder, half: ValueId) -> ValueId {
    let bits = b.define(Type::U32, Operation::Cast(half));
    let magnitude = with(b, Binary::And, bits, 0x7fff);
    let shifted = with(b, Binary::ShiftLeft, magnitude, MORE_BITS);
    let normal = with(b, Binary::Add, shifted, MORE_BIAS);
    let not_finite = with(b, Binary::Or, shifted, bits_of(f32::INFINITY));
    let units = b.define(Type::F32, Operation::Cast(magnitude));
    let subnormal = with(b, Binary::Multiply, units, bits_of(1.0 / (1 << 24) as f32));
    let subnormal = b.define(Type::U32, Operation::Reinterpret(subnormal));
    let finite = if_below(b, (magnitude, HALF_NORMAL), subnormal, normal);
    let unsigned = if_below(b, (magnitude, HALF_INFINITY), finite, not_finite);
    let sign = with(b, Binary::And, bits, 0x8000);
    let sign = with(b, Binary::ShiftLeft, sign, 16);
    let bits = b.binary(Binary::Or, unsigned, sign);
    b.define(Type::F32, Operation::Reinterpret(bits))
}

/// The bits of the nearest `f16`, and on a tie of the even one.
fn narrow(b: &mut Builder, float: ValueId) -> ValueId {
    let bits = b.define(Type::U32, Operation::Reinterpret(float));
    let magnitude = with(b, Binary::And, bits, 0x7fff_ffff);
    let kept = with(b, Binary::ShiftRight, magnitude, MORE_BITS);

    let is_odd = with(b, Binary::And, kept, 1);
    let rebased = with(b, Binary::Subtract, magnitude, MORE_BIAS - 0xfff);
    let rounded = b.binary(Binary::Add, rebased, is_odd);
    let normal = with(b, Binary::ShiftRight, rounded, MORE_BITS);
    let normal = with(b, Binary::Min, normal, HALF_INFINITY);

    // The last bit of a half is worth as much as that of a subnormal `f16`, so the sum rounds it.
    let absolute = b.define(Type::F32, Operation::Reinterpret(magnitude));
    let sum = with(b, Binary::Add, absolute, bits_of(0.5));
    let sum = b.define(Type::U32, Operation::Reinterpret(sum));
    let subnormal = with(b, Binary::Subtract, sum, bits_of(0.5));

    let payload = with(b, Binary::And, kept, 0x3ff);
    let nan = with(b, Binary::Or, payload, HALF_INFINITY | 0x200);
    let least_normal = (HALF_NORMAL << MORE_BITS) + MORE_BIAS;
    let number = if_below(b, (magnitude, least_normal), subnormal, normal);
    let unsigned = if_below(b, (magnitude, bits_of(f32::INFINITY) + 1), number, nan);
    let sign = with(b, Binary::ShiftRight, bits, 16);
    let sign = with(b, Binary::And, sign, 0x8000);
    let bits = b.binary(Binary::Or, unsigned, sign);
    b.define(Type::U16, Operation::Cast(bits))
}

fn bits_of(value: f32) -> u64 {
    value.to_bits().into()
}

/// An operation on `value` and the constant of its type that has these `bits`.
fn with(b: &mut Builder, operation: Binary, value: ValueId, bits: u64) -> ValueId {
    let constant = b.constant(b.type_of(value), bits);
    b.binary(operation, value, constant)
}

fn if_below(b: &mut Builder, (value, end): (ValueId, u64), then: ValueId, or: ValueId) -> ValueId {
    let end = b.constant(Type::U32, end);
    let is_below = b.compare(Comparison::Less, value, end);
    b.select(is_below, then, or)
}
