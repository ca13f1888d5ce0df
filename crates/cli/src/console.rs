//! Printing that never panics, even into a closed pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::Result;

/// Prints a result to standard output. A reader that has left is no error.
pub(crate) fn print(text: impl Display) -> Result {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Prints an error or a warning to standard error.
pub(crate) fn complain(severity: &str, text: impl Display) {
    // In one piece, or the lines of ranks would mix. If that fails there is nowhere left to say so.
    let _ = io::stderr().write_all(format!("{severity}: {text}\n").as_bytes());
}

/// A path on one line, whatever characters it holds.
pub(crate) fn path(path: &Path) -> String {
    text(&path.to_string_lossy())
}

/// Text on one line, with nothing that would control a terminal.
pub(crate) fn text(text: &str) -> String {
    let visible = |c: char| match c.is_control() {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(visible).collect()
}
