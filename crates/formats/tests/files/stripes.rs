//! Readers that each keep some columns have the whole matrix between them.

use anabranch_formats::{Input, Matrix, Stripes, read_matrix, write_matrix};
use ndarray::{Array2, Axis};

#[test]
fn each_reader_keeps_its_own_columns_of_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let dense = Matrix::Real(Array2::from_shape_fn((4, 7), |(i, j)| (10 * i + j) as f64));
    for name in ["a.npy", "a.mtx", "a.csv"] {
        write_matrix(folder.path().join(name), &dense).unwrap();
    }
    let repeats = "%%MatrixMarket matrix coordinate complex hermitian\n5 5 4\n\
                   4 1 1 2\n4 1 10 20\n5 3 -1 1\n2 2 7 0\n";
    std::fs::write(folder.path().join("repeats.mtx"), repeats).unwrap();
    std::fs::write(folder.path().join("late.txt"), "1 2 3\n4 5 6+1j\n").unwrap();

    for file in std::fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let whole = read_matrix(&file).unwrap();
        for (reader, readers) in [(0, 2), (1, 2), (3, 4), (4, 5)] {
            let width = &|_| 2;
            let part = Input::read_stripes(
                &file,
                Stripes {
                    width,
                    reader,
                    readers,
                },
            )
            .unwrap();
            assert_eq!(part.dim(), whole.dim());
            let part = part.into_matrix();
            assert_eq!(
                std::mem::discriminant(&part),
                std::mem::discriminant(&whole),
                "{file:?}"
            );
            let own = Vec::from_iter((0..whole.dim().1).filter(|j| j / 2 % readers == reader));
            let expected = whole.clone().into_complex().select(Axis(1), &own);
            assert_eq!(part.into_complex(), expected, "{file:?}");
        }
    }
}
