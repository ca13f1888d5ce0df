//! Each refusal names its cause.

use std::fmt::Debug;

use ndarray::{Array1, Array2, array};
use num_complex::Complex64;

use super::reference::{positive_definite, random};
use super::runtime;
use crate::{Diagonal, Entries, Error, Method, Result, Scalar, Solver, TiledMatrix, Triangle};
use crate::{cholesky, cholesky_in_place, lu_in_place, matmul, solve, solve_triangular};

for_each_scalar!(
    a_singular_matrix_names_its_pivot,
    an_indefinite_matrix_names_its_pivot
);

fn message<R: Debug>(result: Result<R>) -> String {
    result.unwrap_err().to_string()
}

fn solve_by<T: Scalar>(method: Method, a: &Array2<T>) -> Result<Array1<T>> {
    let solver = Solver::new().method(method).tile_size(16);
    Ok(solver
        .solve(runtime(), a, &Array1::ones(a.nrows()))?
        .into_x())
}

#[test]
fn shapes_must_agree() {
    let (wide, square) = (Array2::<f64>::ones((2, 3)), Array2::<f64>::eye(3));
    let not_square = "the matrix is not square: it is 2 by 3";
    assert_eq!(message(solve_by(Method::Auto, &wide)), not_square);
    assert_eq!(message(cholesky(runtime(), &wide)), not_square);
    assert_eq!(
        message(solve(runtime(), &square, &wide)),
        "the right-hand side has length 2, but the matrix is 3 by 3"
    );
    assert_eq!(
        message(matmul(runtime(), &square, &wide)),
        "cannot multiply a 3 by 3 matrix with a 2 by 3 one"
    );
}

#[test]
fn nan_and_infinity_are_located() {
    for (row, column) in [(0, 0), (37, 5), (5, 37), (39, 39), (20, 0)] {
        for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            let expected = format!(
                "the matrix holds {value} at row {}, column {}",
                row + 1,
                column + 1
            );
            let mut a = positive_definite::<f64>(40, 1);
            a[[row, column]] = value;
            for method in [Method::Auto, Method::Cholesky, Method::Lu] {
                assert_eq!(message(solve_by(method, &a)), expected);
            }
            let triangle = if row < column {
                Triangle::Upper
            } else {
                Triangle::Lower
            };
            let b = Array1::zeros(40);
            assert_eq!(
                message(solve_triangular(
                    runtime(),
                    &a,
                    triangle(Diagonal::Stored),
                    &b
                )),
                expected
            );
            if row >= column {
                assert_eq!(message(cholesky(runtime(), &a)), expected);
            }
        }
    }

    let b = array![Complex64::ONE, Complex64::new(1.0, f64::NAN)];
    assert_eq!(
        message(solve(runtime(), &Array2::eye(2), &b)),
        "the right-hand side holds NaN at row 2, column 1"
    );
}

fn a_singular_matrix_names_its_pivot<T: Scalar>() {
    for pivot in [0, 15, 16, 49] {
        let mut a = random::<T>((50, 50), 2);
        a.column_mut(pivot).fill(T::zero());
        let result = solve_by(Method::Auto, &a);
        assert!(
            matches!(result, Err(Error::Singular { pivot: found }) if found == pivot),
            "{result:?}"
        );

        let before = a.clone();
        assert!(lu_in_place(runtime(), &mut a).is_err());
        assert_eq!(a, before);

        let result = solve_triangular(runtime(), &a, Triangle::Upper(Diagonal::Stored), &a);
        assert!(
            matches!(result, Err(Error::Singular { pivot: found }) if found == pivot),
            "{result:?}"
        );
    }
}

#[test]
fn a_pivot_that_is_only_rounding_error_is_singular() {
    let counting = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]];
    let skew = array![[0.0, -22.0, -33.0], [22.0, 0.0, -44.0], [33.0, 44.0, 0.0]];
    let semidefinite = array![[1.0, 0.0, 0.0], [0.0, 2.0, 2.0], [0.0, 2.0, 2.0]];
    for a in [counting, skew, semidefinite] {
        assert_eq!(
            message(solve_by(Method::Auto, &a)),
            "the matrix is singular: pivot 3 is zero to working precision"
        );
    }
}

fn an_indefinite_matrix_names_its_pivot<T: Scalar>() {
    for pivot in [0, 15, 16, 49] {
        let mut a = positive_definite::<T>(50, 3);
        a[[pivot, pivot]] = T::zero();
        let result = solve_by(Method::Cholesky, &a);
        assert!(
            matches!(result, Err(Error::NotPositiveDefinite { pivot: found }) if found == pivot),
            "{result:?}"
        );

        let before = a.clone();
        assert!(cholesky_in_place(runtime(), &mut a).is_err());
        assert_eq!(a, before);
    }
}

#[test]
fn cholesky_names_an_asymmetry() {
    let mut a = positive_definite::<f64>(50, 4);
    a[[18, 41]] += 1e-12;
    assert_eq!(
        message(solve_by(Method::Cholesky, &a)),
        "Cholesky needs a symmetric or Hermitian matrix, but entry (42, 19) is not the mirror image of entry (19, 42)"
    );

    let mut a = positive_definite::<Complex64>(50, 4);
    a[[30, 30]].im = 1.0;
    assert!(matches!(
        solve_by(Method::Cholesky, &a),
        Err(Error::NotHermitian {
            row: 30,
            column: 30
        })
    ));
}

#[test]
fn overflow_is_not_a_result() {
    let a = array![[1e-200, 0.0], [0.0, 1e-200]];
    let b = array![[1.0, 1e200], [1.0, 1.0]];
    assert_eq!(
        message(solve(runtime(), &a, &b)),
        "the solution for right-hand side 2 overflows"
    );

    // Partial pivoting doubles the last column of this matrix at every step.
    let growing = Array2::from_shape_fn((140, 140), |(i, j)| match (i, j) {
        _ if i == j || j == 139 => 1.0f32,
        _ if i > j => -1.0,
        _ => 0.0,
    });
    assert_eq!(
        message(solve_by(Method::Lu, &growing)),
        "the factorisation overflows in column 140"
    );
}

#[test]
fn a_matrix_beyond_memory_is_refused_before_it_is_read() {
    for order in [1 << 28, usize::MAX] {
        let a = Entries::<f64>::from_fn((order, order), |_, _| unreachable!());
        let expected =
            format!("not enough memory for a {order} by {order} matrix of 8-byte numbers");
        assert_eq!(message(TiledMatrix::new(runtime(), &a)), expected);
        assert_eq!(message(matmul(runtime(), &a, &a)), expected);
    }
}

#[test]
fn a_panic_in_an_entry_function_is_an_error() {
    let a = Entries::from_fn((40, 40), |row, column| {
        assert!((row, column) != (30, 20), "no such entry");
        1.0
    });
    for text in [
        message(TiledMatrix::new(runtime(), &a)),
        message(matmul(runtime(), &a, &a)),
        message(solve(runtime(), &a, &Array2::ones((40, 1)))),
    ] {
        assert!(
            text.starts_with(file!()) && text.contains("no such entry"),
            "{text}"
        );
    }
}
