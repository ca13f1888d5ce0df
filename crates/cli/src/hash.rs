//! The hash that the baseline programs make their inputs and checksums with.

/// `mix` of `benches/peers/bench.h`. The order of values matters.
#[inline]
pub(crate) fn mix(hash: u64, value: u64) -> u64 {
    let hash = (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ (hash >> 32)
}
