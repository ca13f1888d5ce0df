//! Random choices that depend on a seed alone.

use anabranch_kernel::Type::{self, *};

pub const TYPES: [Type; 11] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64];

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ x >> 31
    }

    pub fn below(&mut self, n: usize) -> usize {
        (self.next() % n as u64) as usize
    }

    pub fn one_in(&mut self, n: usize) -> bool {
        self.below(n) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The bits of a value that is often small, or at the edge of some type's range.
    pub fn bits(&mut self, ty: Type) -> u64 {
        let power = 1_u64 << self.pick(&[0, 7, 8, 15, 16, 31, 32, 63]);
        let small = self.below(41) as i64 - 20;
        let sign = self.pick(&[1.0, -1.0]);
        let special = sign * self.pick(&[0.0, f64::NAN, f64::INFINITY, 1e-40, 2_f64.powi(64)]);
        let float = self.pick(&[
            special,
            sign * power as f64,
            small as f64 / 2.0,
            small as f64 / 7.0,
        ]);
        let bits = match ty {
            Bool => self.next() & 1,
            _ if self.one_in(5) => self.next(),
            F32 => (float as f32).to_bits().into(),
            F64 => float.to_bits(),
            _ => self.pick(&[
                power,
                power - 1,
                small as u64,
                small.unsigned_abs(),
                u64::MAX,
            ]),
        };
        bits & u64::MAX >> (64 - 8 * ty.size())
    }
}
