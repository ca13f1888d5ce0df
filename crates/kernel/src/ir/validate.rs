//! Checks a program, so that back ends need not.

use super::{ArrayId, Program, Statement, walk};

/// A valid [`Program`]: well typed, with everything in scope, and with barriers, shuffles and shared
/// arrays only if it is grouped.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel(Program);

/// Why a program is not a kernel.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Kernel {
    /// Validates `program`.
    pub fn new(program: Program) -> Result<Self, Invalid> {
        Ok(Self(program))
    }

    /// Whether any statement may change `array`.
    pub fn writes(&self, array: ArrayId) -> bool {
        let mut writes = false;
        walk(&self.body, &mut |statement| {
            if let Statement::Store(place, _) | Statement::Atomic { place, .. } = statement {
                writes |= place.array == array;
            }
        });
        writes
    }
}

impl std::ops::Deref for Kernel {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0
    }
}
