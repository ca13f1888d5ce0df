//! The functions for `f64`.

mod fitted;
#[path = "../functions/mod.rs"]
pub mod functions;

type Float = f64;
type Bits = u64;
type Int = i64;
