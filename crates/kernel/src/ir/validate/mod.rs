//! Checks a program, so that back ends need not.

mod body;
mod tables;

use super::{ArrayId, Atomic, Program, Statement, uniformity, walk};
use crate::Line;

/// A valid [`Program`]: well typed, with everything in scope, and with barriers, shuffles and shared
/// arrays only if it is grouped. All items of a group reach each barrier and shuffle together.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel(Program);

/// Why a program is not a kernel.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    message: String,
    line: Option<Line>,
}

impl Invalid {
    /// Where the user wrote what is wrong, if the fault is theirs rather than the front end's.
    pub fn line(&self) -> Option<&Line> {
        self.line.as_ref()
    }
}

impl Kernel {
    /// Validates `program`.
    pub fn new(program: Program) -> Result<Self, Invalid> {
        let malformed = tables::validate(&program).and_then(|()| body::validate(&program));
        malformed.map_err(|fault| Invalid {
            message: format!("malformed IR: {fault}"),
            line: None,
        })?;
        match uniformity::divergent_barrier(&program, None) {
            Some(site) => Err(Invalid {
                message: uniformity::DIVERGENT.to_owned(),
                line: Some(program.sites[site.index()].line.clone()),
            }),
            None => Ok(Self(program)),
        }
    }

    /// Whether any statement may change `array`.
    pub fn writes(&self, array: ArrayId) -> bool {
        self.written()[array.index()]
    }

    /// Whether the order of its atomics can change a result: it adds floats, exchanges, or uses
    /// the value that an atomic found.
    pub fn is_order_dependent(&self) -> bool {
        let (mut used, mut found) = (vec![false; self.values.len()], Vec::new());
        walk(&self.body, &mut |statement| {
            (statement.operands().iter()).for_each(|value| used[value.index()] = true);
            if let Statement::Atomic { old, operation, .. } = *statement {
                found.push((old.index(), operation));
            }
        });
        found.into_iter().any(|(old, operation)| match operation {
            Atomic::Add => used[old] || self.values[old].is_float(),
            Atomic::Min | Atomic::Max | Atomic::And | Atomic::Or | Atomic::Xor => used[old],
            Atomic::Exchange | Atomic::CompareExchange(_) => true,
        })
    }
}

impl std::ops::Deref for Kernel {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0
    }
}

/// `Ok` if `holds`, and otherwise `fault`.
fn require(holds: bool, fault: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| fault.to_owned())
}
