//! What surrounds the numbers: compression, pipes and things that are not matrices at all.

use std::io;

use anabranch_formats::{Matrix, read_matrix};
use ndarray::array;

use crate::support::{assert_reads, assert_refused, gzip};

#[test]
fn gzip_members_are_joined() {
    assert_reads(
        [gzip("1\n2"), gzip("3\n")].concat(),
        &Matrix::Real(array![[1.0], [23.0]]),
    );
}

#[test]
fn gzip_cut_anywhere_is_refused() {
    let whole = gzip("1\n2\n");
    for length in 2..whole.len() {
        assert_refused(&whole[..length], None, "the gzip data is truncated");
    }
}

#[test]
fn corrupt_gzip_is_blamed_whatever_it_decodes_to() {
    for stray in [b'7', b'x'] {
        let mut bytes = gzip("1\n".repeat(100_000));
        let digit = 1000 + bytes[1000..].iter().position(|&byte| byte == b'1').unwrap();
        bytes[digit] = stray;
        assert_refused(bytes, None, "the gzip data is corrupt");
    }
}

#[test]
fn other_formats_are_refused_by_name() {
    let tar = gzip([&[0; 257][..], b"ustar"].concat());
    for (start, name) in [
        (&b"BZh91AY&SY"[..], "bunzip2"),
        (b"\xfd7zXZ\0", "unxz"),
        (b"\x28\xb5\x2f\xfd", "Zstandard"),
        (b"PK\x03\x04", ".npz"),
        (&tar, "tar archive"),
        (b"\xff\xfe\0\x001\0\0\0", "UTF-32"),
        (b"\x7fELF\0\0", "unknown binary format"),
    ] {
        assert_refused(start, None, name);
    }
}

#[test]
fn files_without_numbers_are_refused() {
    assert_refused("", None, "the file is empty");
    assert_refused("\n# note\n", None, "only comments");
    assert_refused("a,b\n", None, "no numbers found");
}

#[test]
fn an_endless_line_is_refused() {
    assert_refused(vec![b'1'; 65_000_000], Some(1), "longer than 64 MB");
}

#[test]
fn a_missing_file_is_named_on_one_line() {
    let error = read_matrix("no\nsuch.mtx").unwrap_err();
    assert!(
        error.to_string().starts_with(r"no\nsuch.mtx: No such file"),
        "{error}"
    );
}

#[cfg(unix)]
#[test]
fn pipes_are_read_and_written() {
    use std::os::fd::AsRawFd;

    let (reader, writer) = io::pipe().unwrap();
    let name = |descriptor| format!("/dev/fd/{descriptor}");
    anabranch_formats::write_atomically(name(writer.as_raw_fd()), |out| {
        out.write_all(&gzip("1 2\n"))
    })
    .unwrap();
    drop(writer);
    assert_eq!(
        read_matrix(name(reader.as_raw_fd())).unwrap(),
        Matrix::Real(array![[1.0, 2.0]])
    );
}
