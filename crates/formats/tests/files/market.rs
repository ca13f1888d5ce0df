//! Matrix Market files, clean, untidy and broken.

use anabranch_formats::Matrix;
use ndarray::array;

use crate::support::{assert_reads, assert_refused, read_as};

const CLEAN: &str =
    "%%MatrixMarket matrix coordinate real general\n% note\n2 3 2\n1 3 1.5e3\n2 1 -2\n";

fn market(kind: &str, body: &str) -> String {
    format!("%%MatrixMarket matrix {kind}\n{body}")
}

#[test]
fn untidy_files_read_as_clean_ones() {
    let expected = Matrix::Real(array![[0.0, 0.0, 1500.0], [-2.0, 0.0, 0.0]]);
    for text in [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.to_uppercase(),
        CLEAN.to_lowercase(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \n\n\t"),
        CLEAN.replace(' ', "\t"),
        CLEAN.replace("real", "double"),
        CLEAN.replace("1.5e3", "+0.15D+04 % load"),
        format!("\u{feff}{CLEAN}\x1a"),
        format!("\n% preamble\n{CLEAN}% end"),
    ] {
        assert_reads(text, &expected);
    }
    assert_reads([CLEAN.as_bytes(), b"% caf\xe9"].concat(), &expected);
    for mark in ["\u{feff}", ""] {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let text = format!("{mark}{CLEAN}");
            assert_reads(
                text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>(),
                &expected,
            );
        }
    }
}

#[test]
fn arrays_run_down_the_columns() {
    let text = market("array integer general", "2 2\n1\n2\n3\n4\n");
    assert_reads(text, &Matrix::Real(array![[1.0, 3.0], [2.0, 4.0]]));
}

#[test]
fn duplicates_add_up_in_either_triangle() {
    let text = market("coordinate real skew-symmetric", "2 2 2\n1 2 1\n1 2 2\n");
    assert_reads(text, &Matrix::Real(array![[0.0, 3.0], [-3.0, 0.0]]));
}

#[test]
fn both_triangles_of_a_symmetric_matrix_are_not_doubled() {
    let text = market("coordinate real symmetric", "2 2 2\n2 1 5\n1 2 5\n");
    assert_refused(text, Some(4), "both (1, 2) and (2, 1)");
}

#[test]
fn line_numbers_hold_for_every_line_end_across_buffers() {
    for end in ["\n", "\r\n", "\r"] {
        let text = market(
            "array real general",
            &format!("70001 1\n{}x", "1\n".repeat(70_000)),
        );
        assert_refused(
            text.replace('\n', end),
            Some(70_003),
            "\"x\" is not a number",
        );
    }
}

#[test]
fn bad_entries_name_their_line() {
    for (entries, line, cause) in [
        ("1 1 NaN\n", 3, "\"NaN\" is not finite"),
        ("1 1 -Infinity\n", 3, "\"-Infinity\" is not finite"),
        ("1 1 1e999\n", 3, "\"1e999\" is too large"),
        (
            "2 1 1e308\n2 1 1e308\n",
            4,
            "row 2, column 1 add up to infinity",
        ),
        ("1 1 1\n", 3, "ends after 1 of 2 entries"),
        ("1 1 1 0\n", 3, "unexpected \"0\" after the value"),
        ("1 1 1,5\n", 3, "\"1,5\" is not a number"),
        ("1 1 \x1b[2J\n", 3, r#""\u{1b}[2J""#),
        (
            &format!("1 1 {}", "x".repeat(5000)),
            3,
            "xxx\"... is not a number",
        ),
    ] {
        let text = market("coordinate real general", &format!("2 2 2\n{entries}"));
        assert_refused(text, Some(line), cause);
    }
}

#[test]
fn impossible_headers_are_refused() {
    let largest = format!("{0} {0}", usize::MAX);
    for (banner, size, line, cause) in [
        (
            "array pattern general",
            "1 1",
            1,
            "needs the coordinate format",
        ),
        (
            "array real symmetric",
            "2 3",
            2,
            "must be square, not 2 x 3",
        ),
        (
            "array real general",
            "2 2 4",
            2,
            "after the number of columns",
        ),
        (
            "coordinate real general",
            "2 2",
            2,
            "number of entries is missing",
        ),
        ("array real general", "0 3", 2, "empty (0 x 3)"),
        (
            "array real general",
            "100000000 100000000",
            2,
            "needs 80.0 PB of memory",
        ),
        ("array complex hermitian", &largest, 2, "needs 5.4e39 bytes"),
        (
            "array real general",
            "1 99999999999999999999",
            2,
            "is too large",
        ),
    ] {
        assert_refused(market(banner, size), Some(line), cause);
    }
}

#[test]
fn banners_that_other_programs_write_are_read() {
    let expected = Matrix::Real(array![[0.0, 0.0, 1500.0], [-2.0, 0.0, 0.0]]);
    for (usual, other) in [
        ("%%", "%"),
        ("%%", "%%%%"),
        ("%%MatrixMarket", " %matrixmarket"),
        ("general", "general written by Zoë"),
        ("general", "general % symmetric in part"),
        ("general", "asymmetric"),
        ("general", "unsymmetric"),
        ("real", "float"),
        (" matrix ", "\u{a0}matrix\u{a0} "),
    ] {
        assert_reads(CLEAN.replace(usual, other), &expected);
    }
    for extra in ["symmetric", "complex"] {
        let text = CLEAN.replace("general", &format!("general {extra}"));
        assert_refused(text, Some(1), "after the banner");
    }
}

#[test]
fn a_pattern_may_list_ones_but_no_other_values() {
    let pattern = |entries| market("coordinate pattern general", &format!("1 2 2\n{entries}"));
    assert_reads(
        pattern("1 1 1\n1 2 1.0\n"),
        &Matrix::Real(array![[1.0, 1.0]]),
    );
    assert_refused(
        pattern("1 1 1\n1 2 0.5\n"),
        Some(4),
        "say real in the banner",
    );
}

#[test]
fn a_damaged_or_missing_banner_does_not_make_a_table() {
    for tag in ["MatrixMarket", "%% Matrix Market", "%%MatrxMarket", "%%"] {
        assert_refused(
            CLEAN.replace("%%MatrixMarket", tag),
            Some(1),
            "expected a banner",
        );
    }
    let error = read_as("a.MTX", "2 2 1\n1 1 1\n").unwrap_err();
    assert!(
        error.to_string().contains("line 1: expected a banner"),
        "{error}"
    );
}
