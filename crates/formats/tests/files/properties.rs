//! Seeded random tests: what is written reads back, and no damage to a file causes a panic.

use anabranch_formats::{Field, Layout, Matrix, Output, Symmetry, read_matrix, write_matrix};
use ndarray::Array2;
use num_complex::Complex64;
use proptest::collection::vec;
use proptest::num::f64::{NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::npy::by_hand;
use crate::support::{gzip, read_as};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn any_matrix() -> impl Strategy<Value = Matrix> {
    let part = || {
        prop_oneof![
            POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO,
            (-9..2000).prop_map(f64::from)
        ]
    };
    (
        1..4usize,
        1..4usize,
        any::<bool>(),
        vec((part(), part()), 9),
    )
        .prop_map(|(rows, columns, complex, parts)| {
            let parts = Array2::from_shape_fn((rows, columns), |(i, j)| parts[3 * i + j]);
            match complex {
                true => Matrix::Complex(parts.mapv(|(re, im)| Complex64::new(re, im))),
                false => Matrix::Real(parts.mapv(|(re, _)| re)),
            }
        })
}

fn bits(matrix: Matrix) -> Array2<[u64; 2]> {
    matrix
        .into_complex()
        .mapv(|z| [z.re.to_bits(), z.im.to_bits()])
}

/// A matrix with the given field and symmetry, made from any square one of small integers.
fn conforming(seed: &Array2<Complex64>, field: Field, symmetry: Symmetry) -> Matrix {
    let full = match symmetry {
        Symmetry::Symmetric => seed + &seed.t(),
        Symmetry::SkewSymmetric => seed - &seed.t(),
        Symmetry::Hermitian => seed + &seed.t().mapv(|z| z.conj()),
        _ => seed.clone(),
    };
    match field {
        Field::Complex => Matrix::Complex(full),
        Field::Integer => Matrix::Real(full.mapv(|z| z.re)),
        Field::Pattern => Matrix::Real(full.mapv(|z| f64::from(z.re > 0.0))),
        _ => Matrix::Real(full.mapv(|z| z.re / 3.0)),
    }
}

fn samples() -> Vec<Vec<u8>> {
    let texts = [
        "%%MatrixMarket matrix coordinate complex hermitian\n3 3 2\n2 1 1.5 2\n3 3 1D2 0\n",
        "%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2.0+100\n3\n",
        "%%MatrixMarket vector coordinate pattern general\n4 1\n2\n",
        ",a,b\n0,\"1,5\",(2+3j)\n1,4,5 # note\n",
        "sep=;\n1,5;2\n3;4\n",
        "\ta\n0\t1\n",
        "1,2\n",
    ];
    let binary = [
        by_hand("'<f2'", "(2, 2)", &[1; 8]),
        gzip(texts[0]),
        b"\xff\xfe1\0\n\0".to_vec(),
    ];
    texts.map(Vec::from).into_iter().chain(binary).collect()
}

fn any_byte() -> impl Strategy<Value = u8> {
    prop_oneof![1 => any::<u8>(), 4 => select(&b"019 \t\r\n,;.\"'#%-+ej()"[..])]
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_format_keeps_every_bit(matrix in any_matrix()) {
        let folder = tempfile::tempdir()?;
        for name in ["x.mtx", "x.mtx.gz", "x.npy", "x.csv", "x.txt"] {
            let path = folder.path().join(name);
            write_matrix(&path, &matrix)?;
            let read = read_matrix(&path)?;
            prop_assert_eq!(&read, &matrix, "{}", name);
            prop_assert_eq!(bits(read), bits(matrix.clone()), "{}", name);
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn every_market_form_reads_back(n in 1..5usize, parts in vec((-2..3, -2..3), 16)) {
        use {Field::*, Layout::*, Symmetry::*};

        let folder = tempfile::tempdir()?;
        let path = folder.path().join("x.mtx");
        let seed = Array2::from_shape_fn((n, n), |(i, j)| parts[4 * i + j])
            .mapv(|(re, im): (i32, i32)| Complex64::new(re.into(), im.into()));
        for (field, layouts, symmetries) in [
            (Real, &[Array, Coordinate][..], &[General, Symmetric, SkewSymmetric][..]),
            (Integer, &[Array, Coordinate], &[General, Symmetric, SkewSymmetric]),
            (Complex, &[Array, Coordinate], &[General, Symmetric, SkewSymmetric, Hermitian]),
            (Pattern, &[Coordinate], &[General, Symmetric]),
        ] {
            for &symmetry in symmetries {
                let matrix = conforming(&seed, field, symmetry);
                for &layout in layouts {
                    let output = Output::new(&path)?.layout(layout).field(field);
                    output.symmetry(symmetry).write(&matrix)?;
                    prop_assert_eq!(&read_matrix(&path)?, &matrix);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn damage_gives_a_finite_matrix_or_one_line(
        mut bytes in select(samples()),
        edits in vec((any::<Index>(), 0..4usize, vec(any_byte(), 0..3)), 1..4),
    ) {
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed), inserted);
        }
        if let Ok(input) = read_as("input", &bytes) {
            let entries = input.into_matrix().into_complex();
            prop_assert!(!entries.is_empty() && entries.iter().all(|z| z.is_finite()));
        }
    }
}
