//! Random matrices, and textbook algorithms in double precision to check results against.

use anabranch_simd::Real;
use ndarray::{Array2, ArrayRef2};
use num_complex::Complex64;

use crate::fill::largest;
use crate::scalar::epsilon;
use crate::{Diagonal, Scalar, Triangle};

pub type Wide = Array2<Complex64>;

/// Entries with parts between -1/2 and 1/2.
pub fn random<T: Scalar>(shape: (usize, usize), seed: u64) -> Array2<T> {
    let mut state = seed;
    let mut part = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        Real::narrow((state >> 11) as f64 / 2f64.powi(53) - 0.5)
    };
    Array2::from_shape_simple_fn(shape, || T::from_parts(part(), part()))
}

pub fn hermitian<T: Scalar>(order: usize, seed: u64) -> Array2<T> {
    let a = random::<T>((order, order), seed);
    Array2::from_shape_fn(a.dim(), |(i, j)| a[[i, j]] + a[[j, i]].conjugate())
}

/// The shift is beyond the spectrum of [`hermitian`], but far from making it diagonally dominant.
pub fn positive_definite<T: Scalar>(order: usize, seed: u64) -> Array2<T> {
    let mut a = hermitian::<T>(order, seed);
    a.diag_mut()
        .mapv_inplace(|value| value + T::from_real(2.0 * (order as f64).sqrt()));
    a
}

pub fn widen<T: Scalar>(matrix: &ArrayRef2<T>) -> Wide {
    matrix.mapv(|value| Complex64::new(value.parts().0.widen(), value.parts().1.widen()))
}

pub fn product(a: &Wide, b: &Wide) -> Wide {
    Array2::from_shape_fn((a.nrows(), b.ncols()), |(i, j)| {
        (0..a.ncols()).map(|k| a[[i, k]] * b[[k, j]]).sum()
    })
}

pub fn triangle(a: &Wide, triangle: Triangle) -> Wide {
    Array2::from_shape_fn(a.dim(), |(i, j)| match triangle {
        Triangle::Lower(Diagonal::Unit) | Triangle::Upper(Diagonal::Unit) if i == j => {
            Complex64::ONE
        }
        Triangle::Lower(_) if i >= j => a[[i, j]],
        Triangle::Upper(_) if i <= j => a[[i, j]],
        _ => Complex64::ZERO,
    })
}

pub fn cholesky(a: &Wide) -> Wide {
    let mut l = Wide::zeros(a.dim());
    for j in 0..a.ncols() {
        for i in j..a.nrows() {
            let rest = a[[i, j]]
                - (0..j)
                    .map(|k| l[[i, k]] * l[[j, k]].conj())
                    .sum::<Complex64>();
            l[[i, j]] = if i == j {
                rest.re.sqrt().into()
            } else {
                rest / l[[j, j]]
            };
        }
    }
    l
}

/// The inverse and `ln |det|`, by Gauss-Jordan elimination.
pub fn inverse(a: &Wide) -> (Wide, f64) {
    let order = a.nrows();
    let mut both = ndarray::concatenate![ndarray::Axis(1), *a, Wide::eye(order)];
    let mut log_abs_det = 0.0;
    for k in 0..order {
        let best = (k..order).max_by(|&i, &j| both[[i, k]].norm().total_cmp(&both[[j, k]].norm()));
        for j in 0..2 * order {
            both.swap([k, j], [best.unwrap(), j]);
        }
        log_abs_det += both[[k, k]].norm().ln();
        let row = &both.row(k) / both[[k, k]];
        for mut other in both.rows_mut() {
            let multiplier = other[k];
            other.scaled_add(-multiplier, &row);
        }
        both.row_mut(k).assign(&row);
    }
    (both.slice(ndarray::s![.., order..]).to_owned(), log_abs_det)
}

pub fn one_norm(a: &Wide) -> f64 {
    largest(
        a.columns()
            .into_iter()
            .map(|column| column.iter().map(|value| value.norm()).sum()),
    )
}

/// Asserts that the matrices agree to a few roundings of `T` for each of `terms` terms of size one.
#[track_caller]
pub fn assert_close<T: Scalar>(found: &Wide, expected: &Wide, terms: usize) {
    assert_eq!(found.dim(), expected.dim());
    let error = largest((found - expected).iter().map(|value| value.norm()));
    let bound = 4.0 * (terms + 1) as f64 * epsilon::<T>();
    assert!(
        error <= bound,
        "{:?}: error {error:e} is above {bound:e}",
        found.dim()
    );
}

/// The normwise backward error of the worst column, in the infinity norm.
pub fn backward_error<T: Scalar>(a: &Wide, x: &ArrayRef2<T>, b: &ArrayRef2<T>) -> f64 {
    let (x, b) = (widen(x), widen(b));
    let (residual, norm) = (product(a, &x) - &b, one_norm(&a.t().to_owned()));
    largest((0..if a.is_empty() { 0 } else { b.ncols() }).map(|column| {
        let [residual, x, b] =
            [&residual, &x, &b].map(|m| largest(m.column(column).map(|v| v.norm())));
        // A column of zeros is solved exactly.
        residual / (norm * x + b).max(f64::MIN_POSITIVE)
    }))
}

#[track_caller]
pub fn assert_solves<T: Scalar>(a: &Wide, x: &ArrayRef2<T>, b: &ArrayRef2<T>) {
    assert_eq!(x.dim(), b.dim());
    let error = backward_error(a, x, b);
    assert!(
        error <= 16.0 * epsilon::<T>(),
        "{:?}: backward error {error:e}",
        b.dim()
    );
}

/// Asserts that `factors` are those of `a`, and that the largest pivot was always chosen.
#[track_caller]
pub fn assert_is_lu<T: Scalar>(a: &ArrayRef2<T>, factors: &ArrayRef2<T>, permutation: &[usize]) {
    let l = triangle(&widen(factors), Triangle::Lower(Diagonal::Unit));
    let u = triangle(&widen(factors), Triangle::Upper(Diagonal::Stored));
    let mut rows = permutation.to_vec();
    rows.sort_unstable();
    assert_eq!(rows, Vec::from_iter(0..a.nrows()));
    assert_close::<T>(
        &product(&l, &u),
        &widen(a).select(ndarray::Axis(0), permutation),
        a.nrows(),
    );
    let bound = if T::IS_COMPLEX { 2f64.sqrt() } else { 1.0 };
    assert!(l.iter().all(|multiplier| multiplier.norm() <= bound));
}
