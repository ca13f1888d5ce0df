//! `float16`, which the IR has only as bits. As in NumPy, each operation is done in `f32` and rounded.

use anabranch_kernel::Type::{F32, U16, U32};
use anabranch_kernel::ir::Binary::{And, Max, Min, Multiply, Or, ShiftLeft, ShiftRight};
use anabranch_kernel::ir::Comparison::{Less, LessOrEqual};
use anabranch_kernel::ir::{Unary, ValueId};

use super::lower::Lowering;

/// The bits of an `f32`'s exponent, and how many more of fraction it has than a `float16`.
const EXPONENT: f64 = 0x7f80_0000 as f64;
const MORE_BITS: f64 = 13.0;
/// Shifted into an `f32`, a `float16`'s bits stand for a number that is this many times smaller.
const BIAS: f64 = (1_u128 << 112) as f64;
const LARGEST: f64 = 65504.0;

impl Lowering {
    /// The nearest `float16` to an `F32` or an `F64`.
    pub(super) fn round_to_half(&mut self, value: ValueId) -> ValueId {
        let (ty, narrow) = (self.0.type_of(value), self.cast(value, F32));
        let bits = self.reinterpret(narrow, U32);
        let power = self.with(And, bits, EXPONENT);
        let power = self.reinterpret(power, F32);
        let power = self.with(Max, power, 2_f64.powi(-14));
        let power = self.with(Min, power, 2_f64.powi(16));
        let spacing = self.with(Multiply, power, 2_f64.powi(-10));
        let spacing = self.cast(spacing, ty);
        let steps = self.over(value, spacing);
        let steps = self.unary(Unary::RoundEven, steps);
        let nearest = self.times(steps, spacing);
        let nearest = self.cast(nearest, F32);
        let (size, infinite) = (
            self.unary(Unary::Abs, nearest),
            self.with(Multiply, nearest, f64::INFINITY),
        );
        let fits = self.is(size, LessOrEqual, LARGEST);
        self.0.select(fits, nearest, infinite)
    }

    /// The bits of a value that is a `float16`.
    pub(super) fn half_bits(&mut self, value: ValueId) -> ValueId {
        let scaled = self.with(Multiply, value, BIAS.recip());
        let bits = self.reinterpret(scaled, U32);
        let [size, sign] = [(MORE_BITS, 0x7fff), (16.0, 0x8000)].map(|(shift, mask)| {
            let shifted = self.with(ShiftRight, bits, shift);
            self.with(And, shifted, mask.into())
        });
        let bits = self.or(size, sign);
        self.cast(bits, U16)
    }

    pub(super) fn half_of_bits(&mut self, bits: ValueId) -> ValueId {
        let bits = self.cast(bits, U32);
        let [size, sign] = [0x7fff, 0x8000].map(|mask| self.with(And, bits, mask.into()));
        let is_finite = self.is(size, Less, 0x7c00.into());
        let (size, sign) = (
            self.with(ShiftLeft, size, MORE_BITS),
            self.with(ShiftLeft, sign, 16.0),
        );
        let special = self.with(Or, size, EXPONENT);
        let size = self.0.select(is_finite, size, special);
        let bits = self.or(size, sign);
        let scaled = self.reinterpret(bits, F32);
        self.with(Multiply, scaled, BIAS)
    }
}
