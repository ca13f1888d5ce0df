//! One-line errors that name the file and the cause.

use std::path::{Path, PathBuf};

use crate::text::one_line;

/// A cause can quote the file, whose strings may be of any length.
const LONGEST_CAUSE: usize = 240;

/// Why a trace or a machine's description could not be read.
///
/// It prints as one line: `run.json: task 7 follows task 9, which is not in the trace`.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", one_line(&path.to_string_lossy(), usize::MAX), one_line(cause, LONGEST_CAUSE))]
pub struct Error {
    path: PathBuf,
    cause: String,
}

impl Error {
    pub(crate) fn new(path: &Path, cause: String) -> Self {
        let path = path.to_owned();
        Self { path, cause }
    }
}
