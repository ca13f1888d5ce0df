//! Random numbers with no state: each is a function of a seed and a counter.
//!
//! The function is Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
//! easy as 1, 2, 3" (2011). The seed is its key, and the counter the low half of its counter. The
//! high half differs for bits, uniform and normal values, so those are independent of each other.

use super::{Real, device};

/// Each word is the low half of a `u64`. Vector lanes then need no repacking around the products.
#[device(crate = crate)]
fn philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    const LOW: u64 = u32::MAX as u64;
    let (mut a, mut b) = (counter[0] as u64, counter[1] as u64);
    let (mut c, mut d) = (counter[2] as u64, counter[3] as u64);
    let mut key = (key[0] as u64, key[1] as u64);
    for _ in 0..10 {
        let (first, second) = (0xD251_1F53 * (a & LOW), 0xCD9E_8D57 * (c & LOW));
        (a, b) = ((second >> 32) ^ b ^ key.0, second);
        (c, d) = ((first >> 32) ^ d ^ key.1, first);
        key = (key.0 + 0x9E37_79B9, key.1 + 0xBB67_AE85);
    }
    [a as u32, b as u32, c as u32, d as u32]
}

/// The 128 bits of one `stream` at `counter`.
#[device(crate = crate)]
fn block(seed: u64, counter: u64, stream: u32) -> [u32; 4] {
    let counter = [counter as u32, (counter >> 32) as u32, stream, 0];
    philox(counter, [seed as u32, (seed >> 32) as u32])
}

/// As many of the first bits of `high` and then `low` as `T` holds, after a binary point.
#[device(crate = crate)]
fn fraction<T: Real>(low: u32, high: u32) -> T {
    let whole = if T::EPSILON < T::of(f32::EPSILON) {
        T::of(((high as i64) << 21) | (low >> 11) as i64)
    } else {
        T::of((high >> 8) as i32)
    };
    whole * (T::EPSILON * T::of(0.5))
}

/// 64 random bits. Each `seed` has a sequence of its own, and `counter` is the position in that.
///
/// The same two numbers give the same bits on every device, and outside a kernel. An item that
/// needs `n` values can use the counters from `n * global_id(0)` on.
#[device(crate = crate)]
pub fn random_bits(seed: u64, counter: u64) -> u64 {
    let [low, high, _, _] = block(seed, counter, 0);
    ((high as u64) << 32) | low as u64
}

/// A random number from 0 up to but not including 1. See [`random_bits()`] for the arguments.
#[device(crate = crate)]
pub fn random_uniform<T: Real>(seed: u64, counter: u64) -> T {
    let [low, high, _, _] = block(seed, counter, 1);
    fraction(low, high)
}

/// A random number from the normal distribution with mean 0 and variance 1. See [`random_bits()`]
/// for the arguments.
///
/// Outside a kernel its last bits can differ, as those of `ln` and `cos` can.
#[device(crate = crate)]
pub fn random_normal<T: Real>(seed: u64, counter: u64) -> T {
    // Box and Muller's method. The radius comes from 64 bits in either precision, for long tails.
    let [a, b, c, d] = block(seed, counter, 2);
    let scale = T::of(1.0 / 4_294_967_296.0);
    let low = (T::of(a) + T::of(0.5)) * scale;
    let above_zero = (T::of(b) + low) * scale;
    let angle = fraction::<T>(c, d) * (T::PI + T::PI);
    (above_zero.ln() * T::of(-2.0)).sqrt() * angle.cos()
}

/// The known answers that come with Random123, the authors' own library.
#[test]
fn philox_gives_the_published_answers() {
    let zeros = [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];
    assert_eq!(philox([0; 4], [0; 2]), zeros);
    let ones = [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd];
    assert_eq!(philox([u32::MAX; 4], [u32::MAX; 2]), ones);
    let pi = [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344];
    let mixed = [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1];
    assert_eq!(philox(pi, [0xa409_3822, 0x299f_31d0]), mixed);
}
