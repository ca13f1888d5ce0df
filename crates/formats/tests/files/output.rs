//! What is written, what is refused, and what a failure leaves behind.

use std::path::Path;
use std::{fs, io};

use anabranch_formats::{
    Field, Layout, Matrix, Output, Symmetry, check_writable, write_atomically, write_matrix,
};
use ndarray::array;
use num_complex::Complex64;

fn files_in(folder: &Path) -> usize {
    folder.read_dir().unwrap().count()
}

#[test]
fn text_has_the_fewest_digits() {
    let folder = tempfile::tempdir().unwrap();
    let real = Matrix::Real(array![[0.1, 2.0], [-1e-300, 1e21]]);
    let complex = Matrix::Complex(array![[Complex64::new(1.0, 0.5), -Complex64::I]]);
    for (name, matrix, text) in [
        ("x.csv", &real, "0.1,2.0\n-1e-300,1e21\n"),
        ("x.TXT", &real, "0.1 2.0\n-1e-300 1e21\n"),
        (
            "x.mtx",
            &real,
            "%%MatrixMarket matrix array real general\n2 2\n0.1\n-1e-300\n2.0\n1e21\n",
        ),
        ("z.csv", &complex, "1.0+0.5j,-0.0-1.0j\n"),
    ] {
        let path = folder.path().join(name);
        write_matrix(&path, matrix).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
}

#[test]
fn bad_paths_fail_early_and_good_ones_leave_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("taken.csv")).unwrap();
    for (name, cause) in [
        ("x.xlsx", ".mtx, .mtx.gz, .npy, .csv, .txt"),
        ("absent/x.csv", "absent does not exist"),
        ("taken.csv", "is a directory"),
    ] {
        let error = Output::new(folder.path().join(name)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(check_writable("").is_err());
    assert!(check_writable(folder.path().join("absent/")).is_err());
    check_writable(folder.path().join("x.html")).unwrap();
    assert_eq!(files_in(folder.path()), 1);
}

#[test]
fn a_form_that_would_lose_data_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let output = || Output::new(folder.path().join("x.mtx")).unwrap();
    let matrix = Matrix::Real(array![[1.0, 2.0], [2.5, 0.0]]);
    for (output, cause) in [
        (output().symmetry(Symmetry::Symmetric), "row 1, column 2"),
        (
            output().symmetry(Symmetry::SkewSymmetric),
            "row 1, column 1",
        ),
        (
            output().symmetry(Symmetry::Hermitian),
            "needs the complex field",
        ),
        (output().field(Field::Integer), "row 2, column 1"),
        (
            output().field(Field::Pattern),
            "needs the coordinate layout",
        ),
        (
            output().field(Field::Pattern).layout(Layout::Coordinate),
            "row 1, column 2",
        ),
        (output().vector(true), "as a vector"),
    ] {
        let error = output.write(&matrix).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let error = output()
        .write(&Matrix::Real(array![[f64::NAN]]))
        .unwrap_err();
    assert!(error.to_string().contains("is NaN"), "{error}");
    assert_eq!(files_in(folder.path()), 0);
}

#[test]
fn a_failed_write_leaves_the_old_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x");
    fs::write(&path, "old").unwrap();
    let error = write_atomically(&path, |out| {
        out.write_all(&vec![b'x'; 1 << 20])?;
        Err(io::ErrorKind::StorageFull.into())
    });
    let cause = format!("cannot write: {}", io::ErrorKind::StorageFull);
    assert!(error.unwrap_err().to_string().ends_with(&cause));
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(files_in(folder.path()), 1);
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_modes_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [plain, link, target] = ["plain", "link", "target"].map(|name| folder.path().join(name));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "").unwrap();
    symlink("target", &link).unwrap();

    write_atomically(&link, |out| write!(out, "first")).unwrap();
    assert_eq!(mode(&target), mode(&plain));

    fs::set_permissions(&target, fs::Permissions::from_mode(0o604)).unwrap();
    write_atomically(&link, |out| write!(out, "second")).unwrap();
    assert_eq!(mode(&target), 0o604);
    assert_eq!(fs::read_to_string(&target).unwrap(), "second");
    assert!(link.is_symlink());
}
