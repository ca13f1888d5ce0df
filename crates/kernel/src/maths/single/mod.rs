//! The functions for `f32`.

mod fitted;
#[path = "../functions/mod.rs"]
pub mod functions;

type Float = f32;
type Bits = u32;
type Int = i32;
