//! Text in each encoding that is read.

use anabranch_formats::{Matrix, Records};
use ndarray::Array2;

use crate::support::{assert_reads, assert_refused, gzip};

/// In both byte orders, with and without a mark.
fn in_utf16(text: &str) -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    for text in [format!("\u{feff}{text}"), text.to_owned()] {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            files.push(text.encode_utf16().flat_map(to_bytes).collect());
        }
    }
    files
}

fn names(content: &[u8]) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let records = Records::read(&file, "the time", |name| name == "time").unwrap();
    records.names().to_vec()
}

#[test]
fn long_utf16_is_read_plain_and_gzipped() {
    // One byte of 上 is a line feed, and the emoji is a pair of surrogates.
    let text = "1\t\u{a0}2 # 上 🙂\n".repeat(10_000);
    let expected = Matrix::Real(Array2::from_shape_fn((10_000, 2), |(_, j)| j as f64 + 1.0));
    for file in in_utf16(&text) {
        assert_reads(gzip(&file), &expected);
        assert_reads(file, &expected);
    }
}

#[test]
fn utf16_that_ends_within_a_character_is_refused() {
    for file in in_utf16("1 2\n3 45") {
        assert_refused(&file[..file.len() - 1], Some(2), "4\u{fffd}");
    }
    for file in in_utf16("1\n2\n3") {
        assert_refused(&file[..file.len() - 1], Some(3), "\u{fffd}");
    }
}

#[test]
fn names_keep_their_letters() {
    let text = "time,größe\n1,2\n";
    let latin1 = Vec::from_iter(text.chars().map(|letter| letter as u8));
    let mark = "\u{feff}".as_bytes();
    let marked = [[mark, text.as_bytes()].concat(), [mark, &latin1].concat()];
    for file in [in_utf16(text), marked.into(), vec![text.into(), latin1]].concat() {
        assert_eq!(names(&file), ["time", "größe"]);
    }
}
