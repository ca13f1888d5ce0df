//! The arithmetic, against Rust's own.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::arithmetic::{binary, cast, compare, mul_add, unary};
use super::evaluate;
use crate::ir::{Binary, Comparison, Operation, Unary, ValueId};
use crate::{Constant, Type};

/// Random bits, and the values at the edges of each width.
fn bits() -> impl Strategy<Value = u64> {
    let edge = (0..=64_u32, -1..=1_i64)
        .prop_map(|(shift, step)| 1_u64.unbounded_shl(shift).wrapping_add_signed(step));
    prop_oneof![any::<u64>(), edge]
}

macro_rules! integers_agree {
    ($a:ident, $b:ident, $($ty:ident $native:ident $unsigned:ident),*) => {$({
        let (a, b, bits) = ($a as $native, $b as $native, |x: $native| x as $unsigned as u64);
        let expected = [
            (Binary::Add, a.wrapping_add(b)),
            (Binary::Subtract, a.wrapping_sub(b)),
            (Binary::Multiply, a.wrapping_mul(b)),
            (Binary::Divide, if b == 0 { 0 } else { a.wrapping_div(b) }),
            (Binary::Remainder, a.checked_rem(b).unwrap_or(0)),
            (Binary::Min, a.min(b)),
            (Binary::Max, a.max(b)),
            (Binary::Xor, a ^ b),
            (Binary::ShiftLeft, a.wrapping_shl(b as u32)),
            (Binary::ShiftRight, a.wrapping_shr(b as u32)),
        ];
        for (operation, result) in expected {
            assert_eq!(binary(operation, Type::$ty, bits(a), bits(b)), bits(result), "{operation:?}");
        }
        assert_eq!(unary(Unary::Negate, Type::$ty, bits(a)), bits(a.wrapping_neg()));
        assert_eq!(unary(Unary::Not, Type::$ty, bits(a)), bits(!a));
        assert_eq!(compare(Comparison::Less, Type::$ty, bits(a), bits(b)), a < b);
        assert_eq!(cast(Type::$ty, Type::I64, bits(a)), a as i64 as u64);
        assert_eq!(cast(Type::$ty, Type::F32, bits(a)), u64::from((a as f32).to_bits()));
        assert_eq!(cast(Type::F64, Type::$ty, $a), bits(f64::from_bits($a) as $native));
    })*};
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn integers_wrap_as_in_rust(a in bits(), b in bits()) {
        integers_agree!(
            a, b, I8 i8 u8, I16 i16 u16, I32 i32 u32, I64 i64 u64, U8 u8 u8, U16 u16 u16, U32 u32 u32,
            U64 u64 u64
        );
    }
}

fn single(x: f32) -> u64 {
    x.to_bits().into()
}

#[test]
fn a_nan_loses_and_of_equals_the_first_wins() {
    let [nan, one, zero, negative_zero] = [f32::NAN, 1.0, 0.0, -0.0].map(single);
    for operation in [Binary::Min, Binary::Max] {
        let pick = |a, b| binary(operation, Type::F32, a, b);
        assert_eq!([pick(nan, one), pick(one, nan)], [one; 2]);
        assert_eq!(
            [pick(zero, negative_zero), pick(negative_zero, zero)],
            [zero, negative_zero]
        );
    }
    let comparisons = [
        Comparison::Equal,
        Comparison::NotEqual,
        Comparison::Less,
        Comparison::LessOrEqual,
    ];
    assert_eq!(
        comparisons.map(|c| compare(c, Type::F32, nan, nan)),
        [false, true, false, false]
    );
}

#[test]
fn floats_are_rounded_once() {
    let above_one = single(1.0 + f32::EPSILON);
    let rounded_square = single(-(1.0 + 2.0 * f32::EPSILON));
    let lost = single(f32::EPSILON * f32::EPSILON);
    assert_eq!(
        mul_add(Type::F32, above_one, above_one, rounded_square),
        lost
    );
    // By way of an f64 this would become a tie, and round down.
    let above_tie = (1 << 60) + (1 << 36) + 1;
    assert_eq!(
        cast(Type::U64, Type::F32, above_tie),
        single(((1_u64 << 60) + (1 << 37)) as f32)
    );
}

#[test]
fn only_operations_on_known_values_are_evaluated() {
    let minus_one = Constant {
        ty: Type::I8,
        bits: 0xff,
    };
    let known = |value| (value == ValueId(0)).then_some(minus_one);
    let widened = evaluate(Operation::Cast(ValueId(0)), Type::U16, known);
    assert_eq!(
        widened,
        Some(Constant {
            ty: Type::U16,
            bits: 0xffff
        })
    );
    let sum = Operation::Binary(Binary::Add, ValueId(0), ValueId(1));
    assert_eq!(evaluate(sum, Type::I8, known), None);
}
