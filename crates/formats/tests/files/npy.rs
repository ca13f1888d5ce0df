//! `.npy` files, against the independent implementation in `npyz`.

use anabranch_formats::{Matrix, Output};
use ndarray::array;
use npyz::WriterBuilder;
use num_complex::{Complex32, Complex64};

use crate::support::{assert_reads, assert_refused, gzip, read_as};

pub fn by_hand(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n");
    let length = u32::try_from(header.len()).unwrap().to_le_bytes();
    [b"\x93NUMPY\x02\x00", &length[..], header.as_bytes(), data].concat()
}

/// Checks a 2 x 3 array of one type in both byte orders and both memory orders.
fn assert_type_reads<T: npyz::Serialize + Copy>(code: &str, values: [T; 6], expected: &Matrix) {
    for byte_order in ['<', '>'] {
        for (order, sequence) in [
            (npyz::Order::C, [0, 1, 2, 3, 4, 5]),
            (npyz::Order::Fortran, [0, 3, 1, 4, 2, 5]),
        ] {
            let dtype = npyz::DType::Plain(format!("{byte_order}{code}").parse().unwrap());
            let options = npyz::WriteOptions::new()
                .dtype(dtype)
                .shape(&[2, 3])
                .order(order);
            let mut bytes = Vec::new();
            let mut writer = options.writer(&mut bytes).begin_nd().unwrap();
            writer.extend(sequence.map(|index| values[index])).unwrap();
            writer.finish().unwrap();
            assert_reads(gzip(&bytes), expected);
            assert_reads(bytes, expected);
        }
    }
}

fn real([a, b, c, d, e, f]: [f64; 6]) -> Matrix {
    Matrix::Real(array![[a, b, c], [d, e, f]])
}

#[test]
fn every_numeric_type_reads() {
    macro_rules! check {
        ($($code:literal: $type:ty),*) => {$(
            let values = [<$type>::MIN, <$type>::MAX, 1 as _, 2 as _, 3 as _, 4 as _];
            assert_type_reads($code, values, &real(values.map(|value| value as f64)));
        )*};
    }
    check!("i1": i8, "i2": i16, "i4": i32, "i8": i64, "f4": f32);
    check!("u1": u8, "u2": u16, "u4": u32, "u8": u64, "f8": f64);

    let flags = [true, true, false, false, true, false];
    assert_type_reads("b1", flags, &real(flags.map(f64::from)));

    let parts = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let expected = Matrix::Complex(real(parts).into_complex() * Complex64::new(1.0, -0.5));
    assert_type_reads("c16", parts.map(|x| Complex64::new(x, -x / 2.0)), &expected);
    assert_type_reads(
        "c8",
        parts.map(|x| Complex32::new(x as f32, -x as f32 / 2.0)),
        &expected,
    );
}

#[test]
fn half_precision_reads_from_subnormal_to_largest() {
    let bits = [0x0000u16, 0x0001, 0x0400, 0x3c00, 0xc100, 0x7bff].map(u16::to_be_bytes);
    let expected = real([0.0, 1.0 / 16_777_216.0, 1.0 / 16_384.0, 1.0, -2.5, 65_504.0]);
    assert_reads(by_hand("'>f2'", "(2L, 3L)", bits.as_flattened()), &expected);
}

#[test]
fn a_vector_goes_back_as_it_came() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    for (shape, lengths) in [("(2,)", &[2][..]), ("(2, 1)", &[2, 1])] {
        let input = read_as("b.npy", by_hand("'|u1'", shape, &[7, 8])).unwrap();
        let output = Output::new(&path).unwrap().vector(input.is_vector());
        output.write(&input.into_matrix()).unwrap();

        let bytes = std::fs::read(&path).unwrap();
        let written = npyz::NpyFile::new(&bytes[..]).unwrap();
        assert_eq!(written.shape(), lengths);
        assert_eq!(written.into_vec::<f64>().unwrap(), [7.0, 8.0]);
    }
}

#[test]
fn unusable_arrays_are_refused() {
    for (descr, shape, data, cause) in [
        (
            "'<f2'",
            "(1, 2)",
            &[0, 0, 1, 0x7c][..],
            "row 1, column 2 is NaN",
        ),
        (
            "'<f2'",
            "(2,)",
            &[0, 0, 0, 0xfc],
            "row 2, column 1 is infinite",
        ),
        ("'<i2'", "(2,)", &[0; 3], "ends after 1 of 2 entries"),
        ("'<i2'", "(2,)", &[0; 5], "more data follows"),
        ("'<f8'", "(-1,)", &[], "bad shape"),
        ("'<f8'", "()", &[0; 8], "0 dimensions"),
        ("'<f8'", "(1, 1, 1)", &[0; 8], "3 dimensions"),
        ("'<f8'", "(0,)", &[], "empty"),
        ("'<f16'", "(1,)", &[], "long double"),
        ("'|O'", "(1,)", &[], "Python objects"),
        ("'<U3'", "(1,)", &[], "\"<U3\" is not a numeric type"),
        ("[('x', '<f8')]", "(1,)", &[], "structured"),
        ("'<f8'", "(4294967296, 4294967296)", &[], "147.6 EB"),
    ] {
        assert_refused(by_hand(descr, shape, data), None, cause);
    }
    assert_refused(
        b"\x93NUMPY\x01\x00\x76",
        None,
        "ends inside the .npy header",
    );
    assert_refused(
        b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
        None,
        "4294967295 bytes",
    );
    assert_refused(b"\x93NUMPY\x09\x00", None, "version 9.0");
}
