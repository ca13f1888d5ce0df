//! The kernel language, from source to the interpreter. A device function is also a Rust function,
//! so most tests take `rustc` as their oracle.

// Every expansion in these tests must be free of warnings.
#![deny(warnings)]

mod arrays;
mod control;
mod convergence;
mod groups;
mod harness;
mod inference;
mod methods;
mod optimisation;
mod random;
mod random_control;
mod rehearsal;
mod table;
mod trees;
mod untyped;
mod validation;
mod view_trees;
mod views;

#[path = "../support/shorthand.rs"]
mod shorthand;
