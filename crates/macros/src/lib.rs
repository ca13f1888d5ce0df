//! `#[kernel]` and `#[device]`: from Rust syntax to code that builds a kernel syntax tree.
