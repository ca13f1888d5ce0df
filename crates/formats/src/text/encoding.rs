//! Text encodings. Numbers are ASCII, so any encoding that extends ASCII passes through as it is.

use std::io::{self, BufRead, Cursor, Read};

use crate::error::Fault;
use crate::source::Source;

/// The text of `source`, converted to UTF-8 if it is UTF-16.
pub(super) fn decode(source: &mut Source) -> Result<Box<dyn Read + '_>, Fault> {
    let unit_from: fn([u8; 2]) -> u16 = match source.start() {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err(Fault::unsupported(
                "UTF-32 text is not supported; save the file as UTF-8",
            ));
        }
        [0xff, 0xfe, ..] | [b'\t'..=b'~', 0, b'\t'..=b'~', 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, b'\t'..=b'~', 0, b'\t'..=b'~', ..] => u16::from_be_bytes,
        start if start.contains(&0) => {
            let cause = "unknown binary format; expected Matrix Market, .npy or a table of numbers";
            return Err(Fault::unsupported(cause));
        }
        _ => return Ok(Box::new(source)),
    };
    Ok(Box::new(Utf16 {
        source,
        unit_from,
        decoded: Cursor::default(),
    }))
}

struct Utf16<R> {
    source: R,
    unit_from: fn([u8; 2]) -> u16,
    decoded: Cursor<String>,
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            let mut block = Vec::new();
            self.source.by_ref().take(1 << 16).read_to_end(&mut block)?;
            let (pairs, []) = block.as_chunks() else {
                return Err(Fault::malformed("the UTF-16 text is truncated").into());
            };
            // A surrogate pair split between blocks is lost, but it cannot be part of a number.
            let text = char::decode_utf16(pairs.iter().copied().map(self.unit_from))
                .map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER));
            self.decoded = Cursor::new(text.collect());
        }
        self.decoded.read(buffer)
    }
}
