//! Prints a kernel as C, in the dialect of its target.
//!
//! All targets share the spelling of types and of scalar operations. What differs is the walk over
//! the statements: a CPU runs many items at once in vector lanes, and a GPU one item in each thread.

mod dialect;
pub mod items;
pub mod lanes;
mod scalar;
mod text;

/// A kernel in a target's dialect of C.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// The name of the function to launch.
    pub entry_name: String,
    /// One translation unit, which includes no header.
    pub text: String,
}

/// A C identifier for the kernel called `name`, which is any text. The prefix keeps it apart from
/// keywords and library functions.
pub fn entry_name(name: &str) -> String {
    const LONGEST: usize = 48;
    let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let name: String = name.chars().take(LONGEST).map(safe).collect();
    format!("anabranch_{name}")
}
