//! From the source's terrain to the target's.

pub(crate) mod air;
pub(crate) mod sun;
