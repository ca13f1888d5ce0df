//! `anabranch solve` on files made here.

use std::fs;

use anabranch_formats::{Input, Matrix, read_matrix};
use ndarray::array;
use num_complex::Complex64;
use tempfile::TempDir;

use crate::{Outcome, anabranch, run};

const BANNER: &str = "%%MatrixMarket matrix array real general\n";

struct Folder(TempDir);

impl Folder {
    /// `a.mtx` holds `entries`: a line of sizes, then the values column by column.
    fn with_matrix(entries: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.add("a.mtx", &format!("{BANNER}{}", entries.replace(", ", "\n")));
        folder
    }

    fn add(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn solve(&self, arguments: &str) -> Outcome {
        run(anabranch(&["solve"])
            .args(arguments.split(' '))
            .current_dir(self.0.path()))
    }

    fn read(&self, name: &str) -> Matrix {
        read_matrix(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn the_random_matrix_is_the_baselines_and_the_keys_are_all_there() {
    let result = run(&mut anabranch(&["solve", "--random", "300", "--json"])).json();
    assert_eq!(
        (&result["n"], &result["method"], &result["ranks"]),
        (&300.into(), &"cholesky".into(), &1.into())
    );
    let number = |key: &str| result[key].as_f64().unwrap();
    // NumPy's `slogdet` of the same entries.
    assert!((number("log_abs_det") - 1711.08298901123).abs() < 1e-9);
    assert!(number("residual") < 1e-14 && number("factor_seconds") < number("seconds"));
    assert!((number("gflops") * number("factor_seconds") - 0.009).abs() < 1e-9);
}

#[test]
fn the_summary_is_short_and_says_when_cholesky_gave_way() {
    let folder = Folder::with_matrix("2 2, 1, 2, 2, 1");
    let Outcome {
        status,
        stdout,
        stderr,
    } = folder.solve("a.mtx -o x.txt");
    assert_eq!(
        (status, stderr.as_str(), stdout.lines().count()),
        (0, "", 6)
    );
    assert!(
        stdout.contains("2 x 2 system by LU (it is not positive definite)"),
        "{stdout}"
    );
    assert_eq!(folder.read("x.txt"), Matrix::Real(array![[1.0], [1.0]]));
    folder
        .solve("a.mtx --method cholesky")
        .assert_fails_with(&["a.mtx", "pivot 2", "--method lu"]);
}

#[test]
fn right_hand_sides_come_as_columns_tables_and_complex_numbers() {
    let folder = Folder::with_matrix("2 2, 4, 0, 0, 16");
    folder.add("column.txt", "\u{feff}4\r\n\r\n4.8D+01\r\n");
    folder.add("table.csv", "first,second\n4,8\n16,-32\n");
    folder.add("complex.txt", "4+4j\n16j\n");
    folder
        .solve("a.mtx --rhs column.txt -o x.npy --json")
        .json();
    assert_eq!(folder.read("x.npy"), Matrix::Real(array![[1.0], [3.0]]));
    assert!(
        Input::read(folder.0.path().join("x.npy"))
            .unwrap()
            .is_vector()
    );
    folder
        .solve("a.mtx --rhs table.csv -o x.mtx.gz --method lu --json")
        .json();
    assert_eq!(
        folder.read("x.mtx.gz"),
        Matrix::Real(array![[1.0, 2.0], [1.0, -2.0]])
    );
    folder
        .solve("a.mtx --rhs complex.txt -o x.mtx --method lu --json")
        .json();
    assert_eq!(
        folder.read("x.mtx"),
        Matrix::Complex(array![[Complex64::new(1.0, 1.0)], [Complex64::I]])
    );
}

#[test]
fn bad_systems_get_one_line_and_leave_the_output_alone() {
    let cases: [(&str, &[&str]); 7] = [
        ("2 2, 1, 2, 2, 4", &["singular", "pivot 2"]),
        ("1 2, 1, 2", &["not square", "1 by 2"]),
        ("2 2, 1, NaN, 0, 1", &["line 4", "NaN"]),
        ("2 2, 1, 0, -inf, 1", &["line 5", "inf"]),
        ("2 2, 1, 0, 0", &["3", "4"]),
        ("2 2, 1e308, 1, 1e308, 2", &["row 1 overflows", "--rhs"]),
        ("2000000000 2000000000, 1", &["line 2", "memory"]),
    ];
    for (entries, words) in cases {
        let folder = Folder::with_matrix(entries);
        folder.add("x.txt", "earlier");
        folder
            .solve("a.mtx -o x.txt --json")
            .assert_fails_with(&[words, &["a.mtx"]].concat());
        assert_eq!(
            fs::read_to_string(folder.0.path().join("x.txt")).unwrap(),
            "earlier"
        );
        assert_eq!(folder.0.path().read_dir().unwrap().count(), 2);
    }
}

#[test]
fn bad_arguments_name_their_file() {
    let folder = Folder::with_matrix("2 2, 1, 0, 0, 1");
    folder.add("b.txt", "1\n2\n3\n");
    folder
        .solve("a.mtx --rhs b.txt")
        .assert_fails_with(&["b.txt", "length 3", "2 by 2"]);
    folder
        .solve("absent.mtx")
        .assert_fails_with(&["absent.mtx"]);
    folder
        .solve("a.mtx -o x.xls")
        .assert_fails_with(&["x.xls", ".npy"]);
    folder
        .solve("a.mtx -o nowhere/x.txt")
        .assert_fails_with(&["nowhere"]);
    folder
        .solve("--random 4000000000")
        .assert_fails_with(&["memory"]);
}

#[test]
fn a_nearly_singular_matrix_is_solved_with_a_warning() {
    let outcome = Folder::with_matrix("2 2, 1, 0, 0, 1e-20").solve("a.mtx --method lu --json");
    assert_eq!(outcome.json()["residual"], 0.0);
    assert!(
        outcome.stderr.starts_with("warning: a.mtx: ") && outcome.stderr.contains("1.0e20"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn the_solution_has_the_same_bits_on_1_2_and_8_threads() {
    let folder = tempfile::tempdir().unwrap();
    for method in ["cholesky", "lu"] {
        let solutions = ["1", "2", "8"].map(|threads| {
            let mut command = anabranch(&["solve", "--random", "700", "--tile", "64", "--json"]);
            command
                .args(["--method", method, "-o", "x.npy"])
                .current_dir(&folder);
            run(command.env("ANABRANCH_THREADS", threads)).json();
            fs::read(folder.path().join("x.npy")).unwrap()
        });
        assert!(solutions[0] == solutions[1] && solutions[0] == solutions[2]);
    }
}
