//! What can go wrong with arrays.

use std::sync::Arc;

/// The result of an operation on arrays.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why an array has no value.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The shapes, an axis or an index do not suit the operation.
    #[error("{0}")]
    Invalid(String),
    /// The memory for an array cannot be had.
    #[error("there is no memory for an array of {bytes} bytes")]
    OutOfMemory {
        /// Its size.
        bytes: usize,
    },
    /// Code of the program or of a library failed.
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
    /// A statement failed, perhaps long after it was recorded.
    #[error("{cause}, in the statement at {line}")]
    At {
        /// The file and the line of the statement.
        line: String,
        /// What went wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    #[doc(hidden)]
    pub fn other(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Other(Arc::new(cause))
    }

    pub(crate) fn at(self, line: anabranch_engine::Line) -> Self {
        match self {
            Self::At { .. } => self,
            _ => Self::At {
                line: line.to_string(),
                cause: self.into(),
            },
        }
    }
}
