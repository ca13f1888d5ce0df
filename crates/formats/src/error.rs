//! One-line errors that name the file, the line and the cause.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

/// Why a file could not be read or written.
///
/// It prints as one line: `a.mtx, line 5: the imaginary part is missing`.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    path: PathBuf,
    fault: Fault,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.path.to_string_lossy()))?;
        if let Some(line) = self.fault.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", printable(&self.fault.cause))
    }
}

/// Text on one line, with nothing that would control a terminal.
pub fn printable(text: &str) -> String {
    let pieces = text.chars().map(|c| match c.is_control() {
        true => c.escape_debug().to_string(),
        false => c.into(),
    });
    pieces.collect()
}

/// An [`Error`] that does not know its file yet.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Fault {
    line: Option<u64>,
    cause: String,
    is_malformed: bool,
}

impl Fault {
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self {
            line: None,
            cause: cause.into(),
            is_malformed: false,
        }
    }

    /// The file breaks the rules of its format, or ends early.
    pub fn malformed(cause: impl Into<String>) -> Self {
        Self {
            is_malformed: true,
            ..Self::new(cause)
        }
    }

    /// A failure to read, which has this `cause` if the file ended too soon.
    pub fn of_short_read(error: io::Error, cause: impl Into<String>) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::malformed(cause),
            _ => error.into(),
        }
    }

    pub fn is_malformed_line(&self) -> bool {
        self.is_malformed && self.line.is_some()
    }

    /// Blames `line`, unless an earlier one has been blamed already.
    pub fn at_line(self, line: u64) -> Self {
        Self {
            line: self.line.or(Some(line)),
            ..self
        }
    }

    pub fn in_file(self, path: &Path) -> Error {
        Error {
            path: path.to_owned(),
            fault: self,
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Text from a file, made short and safe to print.
pub(crate) fn quote(text: &[u8]) -> String {
    const LONGEST: usize = 40;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    let ellipsis = if text.len() > LONGEST { "..." } else { "" };
    format!("{shown:?}{ellipsis}")
}

/// A count with the right form of its noun.
pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Why a file that holds only `done` of its `count` entries is refused.
pub(crate) fn ends_after(done: usize, count: usize) -> String {
    let entries = counted(count, "entry", "entries");
    format!("the file ends after {done} of {entries}")
}
