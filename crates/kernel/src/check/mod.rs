//! From a syntax tree and a signature to a validated kernel.

use crate::{Line, Signature, ir, syntax};

/// Why a function is not a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: {message}")]
pub struct Error {
    /// Where the user wrote what is wrong.
    pub line: Line,
    /// What is wrong, and what to write instead.
    pub message: String,
}

/// Compiles `function` for one signature.
pub fn check(function: &syntax::Function, signature: &Signature) -> Result<ir::Kernel, Error> {
    let builder = ir::Builder::new(&function.name, signature.clone());
    let line = builder.line.clone();
    builder.finish().map_err(|invalid| Error {
        line,
        message: invalid.to_string(),
    })
}
