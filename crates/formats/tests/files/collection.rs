//! Public matrices, against SciPy's reading of them.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anabranch_formats::{Input, Matrix, read_matrix};
use ndarray::{Array2, array};
use num_complex::Complex64;

use crate::support::assert_blames;

/// The files to refuse: name, line and cause.
#[rustfmt::skip]
const REFUSED: [(&str, Option<u64>, &str); 21] = [
    ("matrix_coordinate_real_general.mtx.bz2", None, "bzip2 compression is not supported"),
    ("invalid_bad_banner_2.mtx", Some(1), "expected a banner"),
    ("invalid_bad_field.mtx", Some(1), "unknown Matrix Market field \"____\""),
    ("invalid_bad_format.mtx", Some(1), "unknown Matrix Market format \"____\""),
    ("invalid_bad_object.mtx", Some(1), "unknown Matrix Market object \"___\""),
    ("invalid_bad_value_2.mtx", Some(5), "\"foooooo\" is not a number"),
    ("invalid_bad_value_4.mtx", Some(4), "row index \"ffsafdsafas\""),
    ("invalid_dimensions_out_of_range_2.mtx", Some(3), "number of columns \"-3\""),
    ("invalid_indices_out_of_range_1.mtx", Some(5), "row index \"5000\""),
    ("invalid_indices_out_of_range_2.mtx", Some(6), "column index \"2000\""),
    ("invalid_indices_out_of_range_3.mtx", Some(5), "row index \"0\""),
    ("invalid_indices_out_of_range_4.mtx", Some(6), "column index \"0\""),
    ("invalid_indices_out_of_range_6.mtx", Some(6), "column index \"-2\""),
    ("invalid_matrix_coord_too_long.mtx", Some(7), "more entries than the 3"),
    ("invalid_symmetry_vector.mtx", Some(1), "a vector cannot be symmetric"),
    ("invalid_truncated_header_1.mtx", Some(2), "ends before the size line"),
    ("invalid_truncated_header_2.mtx", Some(1), "banner ends before its symmetry"),
    ("invalid_truncated_line_1.mtx", Some(5), "the value is missing"),
    ("invalid_vector_array_too_long.mtx", Some(7), "more entries than the 4"),
    ("invalid_vector_index_out_of_range_1.mtx", Some(4), "row index \"0\""),
    ("invalid_vector_index_out_of_range_2.mtx", Some(4), "row index \"200\""),
];

fn matrices() -> Option<PathBuf> {
    let data = std::env::var_os("ANABRANCH_TEST_DATA").unwrap_or("../shared/data".into());
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap();
    let folder = workspace.join(data).join("matrices");
    if !folder.is_dir() {
        // The test harness would hide `eprintln!`.
        let note = format!(
            "skipped: no {}; set ANABRANCH_TEST_DATA\n",
            folder.display()
        );
        std::io::stderr().write_all(note.as_bytes()).unwrap();
        return None;
    }
    Some(folder)
}

#[test]
fn every_file_is_read_or_refused_as_expected() {
    let Some(folder) = matrices() else { return };
    let mut table = csv::Reader::from_path(folder.join("expected.csv")).unwrap();
    let mut files = 0;
    for record in table.deserialize() {
        let expected: HashMap<String, String> = record.unwrap();
        let path = folder.join(&expected["file"]);
        files += 1;
        if let Some((_, line, cause)) = REFUSED.iter().find(|(name, ..)| path.ends_with(name)) {
            let error = read_matrix(&path).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
            assert_blames(&error, path.to_str().unwrap(), *line);
        } else if expected["scipy"] == "ok" {
            assert_summary(&read_matrix(&path).unwrap(), &expected);
        } else {
            assert_beyond_scipy(&path);
        }
    }
    let on_disk = folder
        .read_dir()
        .unwrap()
        .filter_map(|group| group.unwrap().path().read_dir().ok());
    assert_eq!(files, on_disk.flatten().count());
}

fn assert_summary(matrix: &Matrix, expected: &HashMap<String, String>) {
    let file = &expected["file"];
    let number = |key: &str| expected[key].parse::<f64>().unwrap();
    let nonzeros: Vec<Complex64> = match matrix {
        Matrix::Real(a) => a
            .t()
            .iter()
            .filter(|&&x| x != 0.0)
            .map(Complex64::from)
            .collect(),
        Matrix::Complex(a) => a
            .t()
            .iter()
            .filter(|&&z| z != Complex64::ZERO)
            .copied()
            .collect(),
    };
    let (rows, columns) = matrix.dim();
    assert_eq!(
        [rows, columns, nonzeros.len()].map(|n| n as f64),
        ["rows", "cols", "nonzeros"].map(number),
        "{file}"
    );
    assert_eq!(
        matches!(matrix, Matrix::Complex(_)),
        expected["field"] == "complex",
        "{file}"
    );

    let sum: Complex64 = nonzeros.iter().sum();
    let norm = nonzeros.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
    for (key, value) in [("sum_re", sum.re), ("sum_im", sum.im), ("frobenius", norm)] {
        assert!(
            (value - number(key)).abs() <= 1e-11 * norm,
            "{file}: {key} is {value}"
        );
    }
}

/// The files that SciPy refuses: vectors, and lines that end in a bare CR.
fn assert_beyond_scipy(path: &Path) {
    let name = path.file_name().unwrap().to_str().unwrap();
    let real = array![[101.0], [202.0], [0.0], [404.0]];
    let expected = match name {
        "windows_newlines.mtx" => Matrix::Real(Array2::eye(3)),
        "vector_array.mtx" | "vector_coordinate.mtx" => Matrix::Real(real),
        "vector_coordinate_complex.mtx" | "vector_coordinate_complex_dupes.mtx" => {
            let mut complex = real.mapv(Complex64::from);
            complex[(1, 0)].im = 1.0;
            Matrix::Complex(complex)
        }
        _ => panic!("nothing is expected of {name}"),
    };
    let input = Input::read(path).unwrap();
    assert_eq!(input.is_vector(), name.starts_with("vector"), "{name}");
    assert_eq!(input.into_matrix(), expected, "{name}");
}

/// Sums and norms cannot tell a matrix from its transpose; a twin written in full can.
#[test]
fn symmetries_expand_to_their_general_twins() {
    let Some(folder) = matrices() else { return };
    let read = |name: String| read_matrix(folder.join("format").join(name)).unwrap();
    for stem in [
        "array_hermitian",
        "array_skew-symmetric",
        "array_symmetric",
        "coordinate_hermitian_row",
        "coordinate_pattern_symmetric_row",
        "coordinate_symmetric_row",
    ] {
        assert_eq!(
            read(format!("{stem}.mtx")),
            read(format!("{stem}_general.mtx")),
            "{stem}"
        );
    }
}
