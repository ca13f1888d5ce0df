//! The result does not depend on how the caller stores a matrix.

use ndarray::{Array2, ArrayViewMut2, Axis, ShapeBuilder, s};

use super::reference::{assert_is_lu, positive_definite, random};
use super::runtime;
use crate::{Entries, Scalar, cholesky, cholesky_in_place, lu_in_place, matmul, solve};

for_each_scalar!(inputs_have_any_strides, factors_overwrite_any_strides);

const ORDER: usize = 107;

/// Calls `check` with copies of `matrix` that are row-major, column-major, gapped and reversed.
fn in_each_layout<T: Scalar>(matrix: &Array2<T>, mut check: impl FnMut(ArrayViewMut2<T>)) {
    let (rows, columns) = matrix.dim();
    for column_major in [false, true] {
        for (down, across) in [(1, 1), (2, 3), (-1, 1), (1, -1), (-2, -1)] {
            let shape = (
                rows * isize::unsigned_abs(down),
                columns * isize::unsigned_abs(across),
            );
            let mut storage = Array2::zeros(shape.set_f(column_major));
            let mut view = storage.slice_mut(s![..;down, ..;across]);
            view.assign(matrix);
            check(view);
        }
    }
}

fn inputs_have_any_strides<T: Scalar>() {
    let b = random::<T>((ORDER, 9), 1);
    for a in [
        random::<T>((ORDER, ORDER), 2),
        positive_definite::<T>(ORDER, 3),
    ] {
        let (x, product) = (
            solve(runtime(), &a, &b).unwrap(),
            matmul(runtime(), &a, &b).unwrap(),
        );
        in_each_layout(&a, |a| {
            assert_eq!(solve(runtime(), &a, &b).unwrap(), x);
            assert_eq!(matmul(runtime(), &a, &b).unwrap(), product);
        });
        in_each_layout(&b, |b| {
            assert_eq!(solve(runtime(), &a, &b).unwrap(), x);
            assert_eq!(solve(runtime(), &a, b.column(4)).unwrap(), x.column(4));
            assert_eq!(matmul(runtime(), &a, &b).unwrap(), product);
        });

        let function = Entries::from_fn(a.dim(), |row, column| a[[row, column]]);
        assert_eq!(solve(runtime(), &function, &b).unwrap(), x);
        assert_eq!(matmul(runtime(), &function, &b).unwrap(), product);

        let column = b.column(0).insert_axis(Axis(1));
        let repeated = solve(runtime(), &a, column.broadcast((ORDER, 3)).unwrap()).unwrap();
        assert_eq!(repeated.column(2), x.column(0));
    }
}

fn factors_overwrite_any_strides<T: Scalar>() {
    let mut a = positive_definite::<T>(ORDER, 4);
    let lower = cholesky(runtime(), &a).unwrap();
    a.indexed_iter_mut()
        .filter(|((i, j), _)| i < j)
        .for_each(|(_, value)| *value = T::from_real(f64::NAN));
    in_each_layout(&a, |mut a| {
        cholesky_in_place(runtime(), a.view_mut()).unwrap();
        for ((i, j), &value) in a.indexed_iter() {
            if i < j {
                assert!(!value.has_finite_parts() && lower[[i, j]].is_zero());
            } else {
                assert_eq!(value, lower[[i, j]]);
            }
        }
    });

    for a in [
        random::<T>((ORDER, ORDER), 5),
        positive_definite::<T>(ORDER, 6),
    ] {
        let mut factors = a.clone();
        let permutation = lu_in_place(runtime(), &mut factors).unwrap();
        assert_is_lu(&a, &factors, &permutation);
        in_each_layout(&a, |mut a| {
            assert_eq!(lu_in_place(runtime(), a.view_mut()).unwrap(), permutation);
            assert_eq!(a, factors);
        });
    }
}
