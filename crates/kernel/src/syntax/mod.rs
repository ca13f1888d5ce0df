//! The untyped syntax tree that both front ends build.

/// A kernel or a device function.
#[derive(Clone, Debug)]
pub struct Function {
    /// The user's name for it.
    pub name: String,
}

/// Builds the tree of a device function.
pub type Build = fn() -> Function;
