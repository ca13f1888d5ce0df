//! The files that traces are saved to.

use std::io;
use std::path::Path;

pub(super) use anabranch_base::draft::{check_writable, write as replace};

use crate::error::{Error, ErrorKind, Fault};

pub(super) fn unwritable(what: &str, path: &Path, error: io::Error) -> Error {
    let message = format!("cannot write {what} {path:?}: {}", error.kind());
    Error::from(Fault::new(ErrorKind::System, message).caused_by(error))
}
