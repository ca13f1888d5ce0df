//! The vocabulary of Anabranch's crates: what arrays hold, boxes of their indices, how their
//! elements are copied, and how a file is written. Programs use the `anabranch` crate instead:
//! nothing here is a stable interface.

pub mod bounds;
mod counters;
pub mod draft;
mod element;
pub mod memory;
pub mod pause;
mod promotion;
pub mod strided;

pub use bounds::Bounds;
pub use counters::Counter;
pub use element::{Class, ElementType};
