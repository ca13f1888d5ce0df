//! The Rust interface, against `ndarray`.

use anabranch::Runtime;
use anabranch::ndarray::{Array2, ArrayD, Axis, Ix1, Ix2, NewAxis, ShapeBuilder, SliceInfoElem, s};
use anabranch::num_complex::Complex64;
use anabranch_array::{Arrays, Error};

fn arrays(threads: usize) -> Arrays {
    Arrays::new(&Runtime::builder().threads(threads).build().unwrap())
}

/// Small whole numbers, whose sums and products are exact in any order.
fn whole_numbers(shape: (usize, usize), seed: u64) -> Array2<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array2::from_shape_simple_fn(shape.set_f(seed % 2 == 1), || random.i32(-9..10).into())
}

#[test]
fn operators_and_functions_agree_on_small_and_recorded_arrays() {
    for shape in [(3, 5), (150, 70)] {
        let (arrays, a, b) = (arrays(3), whole_numbers(shape, 0), whole_numbers(shape, 1));
        let (x, y) = (
            arrays.from_ndarray(a.clone()),
            arrays.from_ndarray(b.clone()),
        );
        let got = (2.0 * &x - &y / 3.0 + x.slice(s![0, ..])) * -y.abs().sqrt()
            + x.minimum(&y).maximum(-2.0);
        let least = ndarray::Zip::from(&a)
            .and(&b)
            .map_collect(|a, b| a.min(*b).max(-2.0));
        let wanted = (2.0 * &a - &b / 3.0 + a.row(0)) * -b.abs().sqrt() + least;
        assert_eq!(got.to_ndarray().unwrap(), wanted.into_dyn());

        let got = x.exp().ln() + x.sin().powf(2.0) + x.cos().powf(2.0) + x.tanh();
        let errors = got.to_ndarray().unwrap() - a.mapv(|a| a + 1.0 + a.tanh());
        assert!(errors.iter().all(|error| error.abs() < 1e-14));

        let wrapped = (x.cast::<i8>() * 100).to_ndarray().unwrap();
        assert_eq!(wrapped, a.mapv(|a| (a as i8).wrapping_mul(100)).into_dyn());
        let turned = (x.cast::<Complex64>() * Complex64::I).sum().unwrap();
        assert_eq!(turned, Complex64::new(0.0, a.sum()));
    }
}

#[test]
fn random_slices_and_reshapes_are_those_of_ndarray() {
    let (arrays, mut random) = (arrays(2), fastrand::Rng::with_seed(3));
    let plain = ArrayD::from_shape_vec(vec![6, 4, 10], (0..240).collect()).unwrap();
    let lazy = arrays.from_ndarray(plain.clone());
    for _ in 0..500 {
        let mut indices = Vec::from_iter(plain.shape().iter().map(|&length| {
            let (length, step) = (length as isize, [1, 1, 2, -1, -3][random.usize(..5)]);
            match random.u8(..4) {
                0 => SliceInfoElem::Index(random.isize(-length..length)),
                1 => SliceInfoElem::from(..),
                _ => SliceInfoElem::Slice {
                    start: random.isize(-length..=length),
                    end: random.bool().then(|| random.isize(-length..=length)),
                    step,
                },
            }
        }));
        indices.insert(random.usize(..4), NewAxis.into());
        let (got, wanted) = (lazy.slice(&indices), plain.slice(&indices[..]));
        assert_eq!(got.to_ndarray().unwrap(), wanted, "{indices:?}");
        let rows = (1..=6).rev().find(|rows| wanted.len() % rows == 0).unwrap();
        let shape = [rows, wanted.len() / rows];
        assert_eq!(
            got.t().reshape(&shape).to_ndarray().unwrap(),
            wanted.t().to_shape(&shape[..]).unwrap()
        );
    }
}

#[test]
fn views_alias_and_a_copy_does_not() {
    let arrays = arrays(2);
    let x = arrays.from_ndarray(ndarray::Array1::from_iter(0..10_000_i64));
    let (before, mut tail) = (x.copy(), x.slice(s![1..]));
    tail += x.slice(s![..-1]);
    x.slice(s![..;2]).assign(0).unwrap();
    let wanted = (0..10_000).map(|i| if i % 2 == 0 { 0 } else { 2 * i - 1 });
    assert!(x.to_ndarray().unwrap().into_iter().eq(wanted));
    assert!(before.to_ndarray().unwrap().into_iter().eq(0..10_000));
}

#[test]
fn reductions_and_products_agree() {
    for (rows, depth) in [(2, 3), (40, 2100), (1100, 33)] {
        let (arrays, a, b) = (
            arrays(3),
            whole_numbers((rows, depth), 2),
            whole_numbers((depth, 7), 3),
        );
        let (x, y) = (
            arrays.from_ndarray(a.clone()),
            arrays.from_ndarray(b.clone()),
        );
        assert_eq!(x.sum().unwrap(), a.sum());
        assert_eq!(
            (&x + 0.5).min().unwrap(),
            a.fold(9.0, |least, &it| it.min(least)) + 0.5
        );
        assert_eq!(x.max().unwrap(), a.fold(-9.0, |most, &it| it.max(most)));
        for axis in 0..2 {
            let [sums, least, most] = [x.sum_axis(axis), x.min_axis(axis), x.max_axis(axis)]
                .map(|it| it.to_ndarray().unwrap());
            assert_eq!(sums, a.sum_axis(Axis(axis)).into_dyn());
            assert_eq!(
                least,
                a.fold_axis(Axis(axis), 9.0, |least, it| it.min(*least))
                    .into_dyn()
            );
            assert_eq!(
                most,
                a.fold_axis(Axis(axis), -9.0, |most, it| it.max(*most))
                    .into_dyn()
            );
        }
        let (row, column) = (x.slice(s![1, ..]), y.slice(s![.., 2]));
        assert_eq!(
            x.dot(&y)
                .to_ndarray()
                .unwrap()
                .into_dimensionality::<Ix2>()
                .unwrap(),
            a.dot(&b)
        );
        assert_eq!(
            x.dot(&column)
                .to_ndarray()
                .unwrap()
                .into_dimensionality::<Ix1>()
                .unwrap(),
            a.dot(&b.column(2))
        );
        assert_eq!(
            row.dot(&y)
                .to_ndarray()
                .unwrap()
                .into_dimensionality::<Ix1>()
                .unwrap(),
            a.row(1).dot(&b)
        );
        assert_eq!(row.dot(&column).item().unwrap(), a.row(1).dot(&b.column(2)));
    }
    assert_eq!(
        arrays(1)
            .full(&[0, 3], 1.0)
            .sum_axis(0)
            .to_ndarray()
            .unwrap()
            .as_slice(),
        Some(&[0.0; 3][..])
    );
}

#[test]
fn a_sum_has_the_same_bits_on_any_threads_and_in_either_order() {
    let mut random = fastrand::Rng::with_seed(4);
    let a = Array2::from_shape_simple_fn((700, 1500), || random.f32());
    let mut turned = Array2::zeros((700, 1500).f());
    turned.assign(&a);
    let sums = [(1, &a), (5, &a), (2, &turned)]
        .map(|(threads, a)| arrays(threads).from_ndarray(a.clone()).sum().unwrap());
    assert_eq!(sums, [sums[0]; 3]);
    assert!((f64::from(sums[0]) / a.mapv(f64::from).sum() - 1.0).abs() < 2e-7);
}

#[test]
fn an_error_travels_with_its_result_and_names_its_line() {
    let arrays = arrays(1);
    let (mut x, y) = (arrays.full(&[3], 1.0), arrays.full(&[4], 1.0));
    let (sum, line) = (&x + &y, line!());
    let message = (sum.exp() * 2.0).sum().unwrap_err().to_string();
    assert!(
        message.starts_with("the shapes [3] and [4] cannot be broadcast together"),
        "{message}"
    );
    assert!(message.contains(&format!("typed.rs:{line}:")), "{message}");

    x += &y;
    assert!(y.sum().unwrap_err().to_string().contains("[4] and [3]"));
    assert_eq!(x.sum().unwrap(), 3.0);

    let other = self::arrays(1).full(&[3], 1.0);
    let refused = [
        (x.slice(s![..4]), "has no slice [..4]"),
        (x.slice(s![3]), "has no slice [3]"),
        (x.slice(s![.., ..]), "has no slice"),
        (x.reshape(&[2, 2]), "cannot have the shape [2, 2]"),
        (x.sum_axis(1), "has no axis 1"),
        (x.slice(s![..0]).max_axis(0), "has no max"),
        (x.dot(&y), "have no product"),
        (&x + &other, "different `Arrays`"),
        (arrays.full(&[usize::MAX, 2], 0.0), "too large"),
    ];
    for (array, words) in refused {
        let message = array.to_ndarray().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    assert!(x.item().unwrap_err().to_string().contains("3 elements"));
    let huge = arrays.full(&[1 << 58], 0.0).sum().unwrap_err();
    assert!(matches!(huge, Error::At { cause, .. } if matches!(*cause, Error::OutOfMemory { .. })));
}
