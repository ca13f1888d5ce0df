//! What StarPU's files have in common: words between white space, and comments from `#` on.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use crate::Error;
use crate::text::quoted;

/// Reads `path` and hands its text to `parse`, whose error is a cause, to follow the file's name.
pub(super) fn read<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, Error> {
    const MOST_BYTES: u64 = 16 << 20;
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let parsed = match read.map(|_| &bytes[..]) {
        Err(error) => Err(format!("cannot read: {error}")),
        Ok(bytes) if bytes.len() as u64 > MOST_BYTES => {
            Err(format!("the file has over {} MiB", MOST_BYTES >> 20))
        }
        Ok(bytes) if bytes.contains(&0) => Err("the file is not UTF-8 text".into()),
        Ok(bytes) => parse(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}')),
    };
    parsed.map_err(|cause| Error::new(path, cause))
}

/// A line that holds more than a comment.
pub(super) struct Line<'a> {
    pub(super) number: usize,
    content: &'a str,
    pub(super) comment: &'a str,
}

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub(super) line: usize,
    pub(super) text: &'a str,
}

pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.zip(1..).filter_map(|(line, number)| {
        let (content, comment) = line.split_once('#').unwrap_or((line, ""));
        (!content.trim().is_empty()).then_some(Line {
            number,
            content,
            comment,
        })
    })
}

impl<'a> Line<'a> {
    pub(super) fn words(&self) -> impl Iterator<Item = Word<'a>> + use<'a> {
        let line = self.number;
        (self.content.split_whitespace()).map(move |text| Word { line, text })
    }
}

impl Word<'_> {
    pub(super) fn parse<T: FromStr>(self, what: &str) -> Result<T, String> {
        self.text.parse().map_err(|_| self.is_not(what))
    }

    pub(super) fn is_not(self, what: &str) -> String {
        let (line, text) = (self.line, quoted(self.text));
        format!("line {line}: expected {what}, but found {text}")
    }
}

#[test]
fn an_endless_file_is_refused() {
    let error = read("/dev/zero".as_ref(), |_| Ok(())).unwrap_err();
    assert!(error.to_string().ends_with("over 16 MiB"), "{error}");
}
