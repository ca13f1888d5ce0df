//! Every operation on every instruction set that this processor has, against the references.

use ndarray::Array2;

use super::reference::{
    self, assert_close, assert_is_lu, assert_solves, positive_definite, random, widen,
};
use super::runtime;
use crate::context::Context;
use crate::product::product;
use crate::{Cholesky, Diagonal, Entries, Lu, Scalar, TiledMatrix, Triangle};

for_each_scalar!(
    products,
    cholesky,
    lu,
    triangular_solves,
    factors_do_not_depend_on_the_blocking
);

/// Orders and tile sizes on either side of a panel, a register block and a tile.
const CASES: [(usize, usize); 10] = [
    (0, 16),
    (1, 16),
    (2, 1),
    (7, 4),
    (16, 16),
    (17, 16),
    (33, 7),
    (65, 1000),
    (100, 48),
    (151, 80),
];

fn contexts<T: Scalar>() -> impl Iterator<Item = Context<'static, T>> {
    T::kernels().into_iter().map(|kernels| Context {
        kernels,
        ..Context::new(runtime())
    })
}

fn tiled<T: Scalar>(context: Context<T>, a: &Array2<T>, tile: usize) -> TiledMatrix<T> {
    TiledMatrix::from_entries(
        context,
        &a.into(),
        Some(tile),
        crate::tiles::Dealing::Square,
    )
    .unwrap()
}

#[test]
fn every_instruction_set_of_the_processor_is_offered() {
    let level = fearless_simd::Level::new();
    let vector_paths: &[bool] = &[
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        level.as_avx512().is_some(),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        level.as_avx2().is_some(),
        #[cfg(target_arch = "aarch64")]
        level.as_neon().is_some(),
    ];
    let expected = 1 + vector_paths.iter().filter(|&&present| present).count();
    assert_eq!(contexts::<f64>().count(), expected, "{level:?}");
}

fn products<T: Scalar>() {
    let shapes = [
        (0, 3, 2),
        (3, 0, 2),
        (3, 2, 0),
        (1, 1, 1),
        (17, 9, 31),
        (64, 50, 13),
        (200, 101, 3),
        (99, 130, 110),
    ];
    for (rows, depth, columns) in shapes {
        let (a, b) = (
            random::<T>((rows, depth), 1),
            random::<T>((depth, columns), 2),
        );
        let expected = reference::product(&widen(&a), &widen(&b));
        for context in contexts() {
            let (a, b) = (&Entries::from(&a), &Entries::from(&b));
            let c = product(context, a, b, None, 1.0).unwrap();
            assert_close::<T>(&widen(&c), &expected, depth);
        }
    }
}

fn cholesky<T: Scalar>() {
    for (order, tile) in CASES {
        let (a, b) = (
            positive_definite::<T>(order, 3),
            random::<T>((order, 35), 4),
        );
        let expected = reference::cholesky(&widen(&a));
        for context in contexts() {
            let factor = Cholesky::factor(context, tiled(context, &a, tile)).unwrap();
            assert_close::<T>(
                &widen(&factor.to_array(runtime()).unwrap()),
                &expected,
                order,
            );
            assert_solves(
                &widen(&a),
                &factor.apply_inverse(context, b.view(), 1.0).unwrap(),
                &b,
            );
        }
    }
}

fn lu<T: Scalar>() {
    for (order, tile) in CASES {
        let (a, b) = (random::<T>((order, order), 5), random::<T>((order, 35), 6));
        for context in contexts() {
            let lu = Lu::factor(context, tiled(context, &a, tile)).unwrap();
            assert_is_lu(&a, &lu.to_array(runtime()).unwrap(), lu.permutation());
            assert_solves(
                &widen(&a),
                &lu.apply_inverse(context, b.view(), 1.0).unwrap(),
                &b,
            );
        }
    }
}

fn triangular_solves<T: Scalar>() {
    for (order, columns) in [(0, 2), (5, 0), (1, 1), (19, 3), (97, 1), (200, 100)] {
        let mut a = random::<T>((order, order), 7).mapv(|value| value.scaled(0.25));
        a.diag_mut().mapv_inplace(|value| value + T::from_real(2.0));
        let b = random::<T>((order, columns), 8);
        for diagonal in [Diagonal::Stored, Diagonal::Unit] {
            for triangle in [Triangle::Lower(diagonal), Triangle::Upper(diagonal)] {
                let used = reference::triangle(&widen(&a), triangle);
                let masked = Entries::from_fn(a.dim(), |i, j| {
                    let is_used =
                        used[[i, j]].norm() > 0.0 && (i != j || diagonal == Diagonal::Stored);
                    if is_used {
                        a[[i, j]]
                    } else {
                        T::from_real(f64::NAN)
                    }
                });
                for context in contexts() {
                    assert_solves(
                        &used,
                        &triangle.solve(context, &masked, b.view()).unwrap(),
                        &b,
                    );
                }
            }
        }
    }
}

fn factors_do_not_depend_on_the_blocking<T: Scalar>() {
    let (definite, general) = (positive_definite::<T>(130, 9), random::<T>((130, 130), 10));
    let factors = |context, tile| {
        let cholesky = Cholesky::factor(context, tiled(context, &definite, tile)).unwrap();
        let lu = Lu::factor(context, tiled(context, &general, tile)).unwrap();
        (
            cholesky.to_array(runtime()).unwrap(),
            lu.to_array(runtime()).unwrap(),
        )
    };
    let contexts: Vec<_> = contexts().collect();
    for (index, &context) in contexts.iter().enumerate() {
        // Only the portable path, which comes last, rounds its products.
        let is_fused = index + 1 < contexts.len();
        let expected = factors(if is_fused { contexts[0] } else { context }, 200);
        for tile in [16, 48, 112] {
            assert!(
                factors(context, tile) == expected,
                "path {index}, tile {tile}"
            );
        }
    }
}
