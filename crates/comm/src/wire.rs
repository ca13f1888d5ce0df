//! How descriptions are encoded for other ranks, and hashed alike on all of them.

use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Appends `value`. No encoding is a prefix of another of the same type.
#[inline]
pub(crate) fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    postcard::serialize_with_flavor(value, Appending(bytes)).expect("plain data can be encoded");
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(&mut bytes, value);
    bytes
}

struct Appending<'a>(&'a mut Vec<u8>);

impl Flavor for Appending<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// The value at the start of `bytes`, and what follows it.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(|_| garbled())
}

pub(crate) fn garbled() -> Error {
    Error::mismatch("a message makes no sense: do all ranks run the same version of Anabranch?")
}

/// Adds `value` to a hash. The order of values matters.
pub(crate) fn mix(hash: u64, value: u64) -> u64 {
    let mut bits = (hash.rotate_left(23) ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

pub(crate) fn digest(value: &impl Serialize) -> u64 {
    encode(value).into_iter().map(u64::from).fold(0, mix)
}
