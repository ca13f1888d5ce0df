//! Why regridding failed.

use std::error::Error as _;
use std::fmt::Display;
use std::panic::Location;
use std::path::Path;

use anabranch_formats::printable;

/// The result of most things here.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A failure, in one line that names the file if there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The grids, fields or settings cannot be used.
    #[error("{message}")]
    #[non_exhaustive]
    Invalid {
        /// What it prints.
        message: String,
    },
    /// A file could not be read or written.
    #[error("{message}")]
    #[non_exhaustive]
    File {
        /// What it prints.
        message: String,
    },
    /// Another rank failed.
    #[error("rank {rank} failed: {cause}")]
    #[non_exhaustive]
    Elsewhere {
        /// The lowest that did.
        rank: usize,
        /// What its error prints.
        cause: String,
    },
    /// The job was [told to stop](crate::Job::stop_when).
    #[error("interrupted, and no output has changed")]
    Stopped,
    /// The runtime failed.
    #[error(transparent)]
    Runtime(anabranch::Error),
}

impl Error {
    /// Blames `file` for what is invalid.
    pub(crate) fn in_file(self, file: &Path) -> Self {
        match self {
            Self::Invalid { message } => invalid_in(file, message),
            other => other,
        }
    }

    /// Has an error of the runtime name the program's line.
    pub(crate) fn blaming(self, caller: &'static Location<'static>) -> Self {
        match self {
            Self::Runtime(error) => Self::Runtime(error.blaming(caller)),
            other => other,
        }
    }

    /// For a task to fail with. The runtime has to know its own error, to see a cancellation in it.
    pub(crate) fn into_cause(self) -> anabranch::BoxError {
        match self {
            Self::Runtime(error) => error.into(),
            ours => ours.into(),
        }
    }

    pub(crate) fn cannot_write(file: &Path, cause: &std::io::Error) -> Self {
        let message = format!("{}: cannot write: {cause}", shown(file));
        Self::File { message }
    }
}

pub(crate) fn invalid(cause: impl Into<String>) -> Error {
    Error::Invalid {
        message: cause.into(),
    }
}

pub(crate) fn invalid_in(file: &Path, cause: impl Display) -> Error {
    invalid(format!("{}: {cause}", shown(file)))
}

pub(crate) fn shown(file: &Path) -> String {
    printable(&file.to_string_lossy())
}

/// Not for users: that crate is no stable interface.
#[doc(hidden)]
impl From<anabranch_formats::Error> for Error {
    fn from(error: anabranch_formats::Error) -> Self {
        Self::File {
            message: error.to_string(),
        }
    }
}

/// Our own errors come out of a flow as they went in, without the task and its line.
impl From<anabranch::Error> for Error {
    fn from(error: anabranch::Error) -> Self {
        match error.source().and_then(|source| source.downcast_ref()) {
            Some(Self::Invalid { message }) => invalid(message),
            Some(Self::File { message }) => Self::File {
                message: message.clone(),
            },
            Some(&Self::Elsewhere { rank, ref cause }) => Self::Elsewhere {
                rank,
                cause: cause.clone(),
            },
            Some(Self::Stopped) => Self::Stopped,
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
