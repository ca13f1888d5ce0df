//! Why a network could not be trained, read or written.

use std::fmt::Display;
use std::path::Path;

/// What is wrong with some samples, a network or its file, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(String);

impl ModelError {
    pub(crate) fn new(message: impl Display) -> Self {
        // Parsers quote what they find in a file.
        let visible = |c: char| match c.is_control() {
            true => c.escape_default().to_string(),
            false => c.to_string(),
        };
        Self(message.to_string().chars().map(visible).collect())
    }

    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }
}

/// Returns a [`ModelError`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::ModelError::new(format_args!($($message)+)));
        }
    };
}
pub(super) use require;
