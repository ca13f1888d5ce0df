//! Reading files made on the spot.

use std::io::Write;

use anabranch_formats::{Error, Input, Matrix};
use flate2::Compression;
use flate2::write::GzEncoder;

/// Saves `content` under `name` and reads it. Any error must be one short, printable line.
pub fn read_as(name: &str, content: impl AsRef<[u8]>) -> Result<Input, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    Input::read(&path).inspect_err(|error| {
        let message = error.to_string();
        let cause = message.strip_prefix(path.to_str().unwrap()).unwrap();
        assert!(
            cause.len() < 400 && !cause.contains(char::is_control),
            "{message}"
        );
    })
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
pub fn assert_reads(content: impl AsRef<[u8]>, expected: &Matrix) {
    let shown = content.as_ref().escape_ascii().to_string();
    match read_as("input", content) {
        Ok(input) => assert_eq!(&input.into_matrix(), expected, "{shown}"),
        Err(error) => panic!("{shown}: {error}"),
    }
}

#[track_caller]
pub fn assert_refused(content: impl AsRef<[u8]>, line: Option<u64>, cause: &str) {
    let error = read_as("input", content).expect_err(cause);
    assert!(
        error.to_string().contains(cause),
        "{error}\nshould say: {cause}"
    );
    assert_blames(&error, "input", line);
}

/// Checks that `error` starts with a path that ends in `name`, and then `line` if there is one.
#[track_caller]
pub fn assert_blames(error: &Error, name: &str, line: Option<u64>) {
    let (message, line) = (error.to_string(), line.map(|line| format!(", line {line}")));
    let (place, _) = message.split_once(": ").unwrap();
    assert!(
        place.ends_with(&(name.to_owned() + &line.unwrap_or_default())),
        "{error}"
    );
}
