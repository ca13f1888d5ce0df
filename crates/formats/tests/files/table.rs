//! Tables as people, spreadsheets and data frames save them.

use anabranch_formats::Matrix;
use ndarray::array;
use num_complex::Complex64;

use crate::support::{assert_reads, assert_refused, read_as};

#[test]
fn every_convention_gives_the_same_table() {
    for text in [
        "1.5,-2\n3,4.25\n",
        "1.5, -2,\r\n3, 4.25,\r\n,,\r\n",
        "  1.5   -2\n  3 \t4.25",
        "1.5|-2\n3|4.25\n",
        "1,5;-2\n3;4,25\n",
        "1,5\t-2\n3\t4,25\n",
        "1,5 -2,0\n3 4,25\n",
        "\"1,5\",\"-2\"\n\"3\",\"4,25\"\n",
        "\u{feff}sep=;\na;b\n1.5;-2\n3;4.25\n",
        "Load case 3\n\n\"wind, kN\",snow #2\n1.5,-2\n3,4.25\n",
        "\"wind\nload\",snow\n1.5,-2\n3,4.25\n",
        "# made today\n15D-1 -2 # first\n% more\n3 4.25\n",
        ",,\n,a,b\n,1.5,-2\n,3,4.25\n",
        ",a,b\n0,1.5,-2\n1,3,4.25\n",
        ",0,1\n0,1.5,-2\n1,3,4.25\n",
        "\ta\tb\n0\t1.5\t-2\n1\t3\t4.25\n",
        "\t0\t1\n0\t1.5\t-2\n1\t3\t4.25\n",
        "\"\",\"a\",\"b\"\n\"1\",1.5,-2\n\"2\",3,4.25\n",
        "\"a\" \"b\"\n\"1\" 1.5 -2\n\"2\" 3 4.25\n",
    ] {
        assert_reads(text, &Matrix::Real(array![[1.5, -2.0], [3.0, 4.25]]));
    }
}

#[test]
fn one_column_is_a_vector() {
    assert!(read_as("b.txt", "1\n2\n").unwrap().is_vector());
    assert!(!read_as("b.txt", "1 2\n").unwrap().is_vector());
}

#[test]
fn one_complex_cell_makes_the_table_complex() {
    let expected = array![
        [1.0.into(), Complex64::new(2.0, -0.5)],
        [Complex64::I, 4.0.into()]
    ];
    assert_reads("1 (2-5e-1j)\n1i 4\n", &Matrix::Complex(expected));
}

#[test]
fn a_lone_comma_needs_evidence() {
    assert_refused("1,5\n2,5\n", Some(1), "\"1,5\" may be two numbers or one");
    assert_refused("1\n2,5\n", Some(2), "decimal comma");
    assert_refused("1,5\n2\n", Some(1), "decimal comma");
    assert_reads("b\n1,5\n2\n", &Matrix::Real(array![[1.5], [2.0]]));
    assert_reads("a,b\n1,5\n", &Matrix::Real(array![[1.0, 5.0]]));
    assert_reads(
        "1,5\n2,-5\n",
        &Matrix::Real(array![[1.0, 5.0], [2.0, -5.0]]),
    );
}

#[test]
fn thousands_separators_are_not_taken_for_decimal_marks() {
    assert_refused("b\n7\n\"1,234\"\n", Some(3), "thousands separator");
    assert_refused("1.234;5\n", Some(1), "thousands separator");
    assert_refused("1,5;2\n1.234;5\n", Some(2), "mix of points and commas");
    assert_refused("1.234,5;2\n", Some(1), "\"1.234,5\" is not a number");
    assert_reads("1,234\t0,500\n", &Matrix::Real(array![[1.234, 0.5]]));
    assert_reads("1,234;5\n", &Matrix::Real(array![[1.234, 5.0]]));
}

#[test]
fn a_bad_first_row_is_not_dropped_as_a_header() {
    for first in [
        "1.O,2",
        "x,2",
        "x 2",
        "NA,NA",
        "#N/A,#N/A",
        "$5,$6",
        "１．５",
    ] {
        assert_refused(format!("{first}\n3.5,4\n"), Some(1), "is not a number");
    }
    assert_refused("nan\n1\n", Some(1), "\"nan\" is not finite");
}

#[test]
fn an_indented_zero_is_not_taken_for_a_column_number() {
    for text in ["\t0\n\t1.5\n", ",0\n,1.5\n"] {
        assert_reads(text, &Matrix::Real(array![[0.0], [1.5]]));
    }
}

#[test]
fn bad_rows_name_their_line() {
    for (text, line, cause) in [
        ("1 2\n\n3\n", 3, "\"3\" has 1 cell, but line 1 has 2"),
        ("1,2,3\n4,,6\n", 2, "column 2 is empty"),
        (",2.5\n3,4\n", 2, "column 1 is filled here"),
        ("a,b\n,2\n", 2, "column 1 is empty"),
        ("a,b\n1,5,2,5\n", 2, "has 4 cells, but the header has 2"),
        ("a\tb\n1\t\n\t2\n", 2, "has 1 cell, but the header has 2"),
        ("1\n#DIV/0!\n", 2, "\"#DIV/0!\" is not a number"),
        ("b\n\"\"\n1\n", 2, "value is missing"),
        ("1\n\"\"\n", 2, "value is missing"),
        ("1\n1e999\n", 2, "too large"),
        ("1\n1+infj\n", 2, "not finite"),
        (",b\n0,1.5\n7,2.5\n", 3, "column with no name"),
    ] {
        assert_refused(text, Some(line), cause);
    }
}

#[test]
fn records_may_end_early_or_in_empty_cells_but_have_limits() {
    let folder = tempfile::tempdir().unwrap();
    let read = |text: String| {
        let path = folder.path().join("a.csv");
        std::fs::write(&path, text).unwrap();
        anabranch_formats::Records::read(path, "a", |name| name == "a").map_err(|e| e.to_string())
    };
    let empty = ",".repeat(20_000);
    let ragged = read(format!(",a,b{empty}\n0,é\n,a,b\n1,,y{empty}\n2\n")).unwrap();
    let columns = [0, 1].map(|column| Vec::from_iter(ragged.texts(column)));
    assert_eq!(columns, [["é", "", ""], ["", "y", ""]]);

    let long = "1".repeat(1 << 20);
    for (text, cause) in [
        (format!("a{empty}b"), "line 1: there are over 1024 columns"),
        (format!("a,{long}"), "line 1: the line is longer than 1 MiB"),
        (
            format!("a,b\n1,{long}"),
            "line 2: the line is longer than 1 MiB",
        ),
        (
            format!("a,b\n1,\"\n{long}\""),
            "line 2: a quotation mark is never closed",
        ),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.ends_with(cause), "{error}");
    }
}

/// It runs itself again under the limit, where a plain allocation would abort.
#[test]
fn long_lines_are_refused_where_memory_is_short() {
    if std::env::var_os("IS_LIMITED").is_some() {
        let error = anabranch_formats::read_matrix("/dev/stdin").unwrap_err();
        return assert!(error.to_string().contains("of memory"), "{error}");
    }
    let script = "ulimit -v 80000; yes 1 | tr -d '\\n' | IS_LIMITED=1 \"$0\" where_memory_is_short";
    let mut shell = std::process::Command::new("sh");
    let outcome = shell
        .args(["-c", script])
        .arg(std::env::current_exe().unwrap())
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&outcome.stdout).contains("1 passed"),
        "{outcome:?}"
    );
}

#[test]
fn an_empty_cell_under_a_title_is_no_lost_value() {
    let column = Matrix::Real(array![[1.5], [-2.0]]);
    assert_reads("Loads in May\n\"\"\nb\n1.5\n-2\n", &column);
    assert_refused("b\n\"\"\n1.5\n-2\n", Some(2), "value is missing");
}
