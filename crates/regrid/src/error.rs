//! Why regridding failed.

use std::error::Error as _;
use std::fmt::Display;
use std::path::Path;

/// The result of most things here.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A failure, in one line that names the file if there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The grids, fields or settings cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// A file could not be read or written.
    #[error("{0}")]
    File(String),
    /// Another rank failed, with this cause.
    #[error("{0}")]
    Elsewhere(String),
    /// The runtime failed.
    #[error(transparent)]
    Runtime(anabranch::Error),
}

impl Error {
    /// Blames `file` for what is invalid.
    pub(crate) fn in_file(self, file: &Path) -> Self {
        match self {
            Self::Invalid(cause) => invalid_in(file, cause),
            other => other,
        }
    }

    pub(crate) fn cannot_write(file: &Path, cause: &std::io::Error) -> Self {
        Self::File(format!("{}: cannot write: {cause}", shown(file)))
    }
}

pub(crate) fn invalid(cause: impl Into<String>) -> Error {
    Error::Invalid(cause.into())
}

pub(crate) fn invalid_in(file: &Path, cause: impl Display) -> Error {
    invalid(format!("{}: {cause}", shown(file)))
}

pub(crate) fn shown(file: &Path) -> String {
    printable(&file.to_string_lossy())
}

/// Text on one line, with nothing that would control a terminal.
pub(crate) fn printable(text: &str) -> String {
    let pieces = text.chars().map(|c| match c.is_control() {
        true => c.escape_debug().to_string(),
        false => c.into(),
    });
    pieces.collect()
}

impl From<anabranch_formats::Error> for Error {
    fn from(error: anabranch_formats::Error) -> Self {
        Self::File(error.to_string())
    }
}

/// Our own errors come out of a flow as they went in, without the task and its line.
impl From<anabranch::Error> for Error {
    fn from(error: anabranch::Error) -> Self {
        match error.source().and_then(|source| source.downcast_ref()) {
            Some(Self::Invalid(cause)) => Self::Invalid(cause.clone()),
            Some(Self::File(cause)) => Self::File(cause.clone()),
            Some(Self::Elsewhere(cause)) => Self::Elsewhere(cause.clone()),
            _ => Self::Runtime(error),
        }
    }
}

impl From<Error> for anabranch::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Runtime(error) => error,
            ours => Self::other(ours),
        }
    }
}
