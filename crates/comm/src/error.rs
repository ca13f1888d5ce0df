//! The one error type. It travels between ranks, so it is only a kind and a text.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of most things here.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that handle errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ErrorKind {
    /// An argument is out of range, on this rank or another.
    InvalidArgument,
    /// An environment variable has a bad value.
    InvalidSetting,
    /// Ranks disagree on a call or on the tasks submitted.
    Mismatch,
    /// A rank failed, panicked or ended early.
    RankFailed,
    /// A wait on another rank passed the time limit.
    TimedOut,
    /// The MPI library is missing, or does not suit the launcher.
    Unavailable,
    /// Memory could not be allocated.
    OutOfMemory,
    /// MPI or the operating system reported an error.
    System,
}

/// A failure. Its text numbers ranks as the world does.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}", self.0.1)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// An error with a one-line message.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn mismatch(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Mismatch, message)
    }

    /// The same error in at most `bytes` bytes of text.
    pub(crate) fn shortened(&self, bytes: usize) -> Self {
        let text = &self.0.1;
        let end = (0..=bytes.min(text.len())).rfind(|&end| text.is_char_boundary(end));
        Self::new(self.kind(), &text[..end.unwrap_or(0)])
    }
}

// `main` prints a returned error with `Debug`, so that has to be readable too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

/// Writes to standard error in one piece, so that ranks do not interleave. A closed pipe is ignored.
pub(crate) fn report(severity: &str, message: impl fmt::Display) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("{severity}: {message}\n").as_bytes());
}
