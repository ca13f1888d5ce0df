//! Text encodings. Numbers are ASCII, so any encoding that extends ASCII passes through as it is.

use std::io::Read;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::Fault;
use crate::source::Source;

/// The text of `source`, converted to UTF-8 if it is UTF-16.
pub(super) fn decode(source: &mut Source) -> Result<Box<dyn Read + '_>, Fault> {
    // The library knows UTF-16 only by its byte-order mark, so it has to be told when there is none.
    let unmarked = match source.start() {
        [b'\t'..=b'~', 0, b'\t'..=b'~', 0, ..] => Some(UTF_16LE),
        [0, b'\t'..=b'~', 0, b'\t'..=b'~', ..] => Some(UTF_16BE),
        start if start.contains(&0) && Encoding::for_bom(start).is_none() => {
            let cause = "unknown binary format; expected Matrix Market, .npy or a table of numbers";
            return Err(Fault::new(cause));
        }
        _ => None,
    };
    Ok(Box::new(
        DecodeReaderBytesBuilder::new()
            .encoding(unmarked)
            .utf8_passthru(true)
            .build(source),
    ))
}
