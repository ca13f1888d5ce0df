//! Printing that never panics, even into a closed pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::Result;

/// Prints one form of a result to standard output. A reader that has left is no error.
pub(crate) fn print(as_json: bool, json: impl Display, text: impl Display) -> Result {
    let result: &dyn Display = if as_json { &json } else { &text };
    match writeln!(io::stdout(), "{result}") {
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

/// A count with its noun, which must take an "s" in the plural.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What a run had to work with.
pub(crate) fn workers(threads: usize, ranks: usize) -> String {
    match ranks {
        1 => counted(threads, "thread"),
        _ => format!("{ranks} ranks of {}", counted(threads, "thread")),
    }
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
