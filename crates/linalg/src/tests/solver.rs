//! The solver's choice of method, and what it reports.

use std::sync::Mutex;

use anabranch_simd::Real;
use ndarray::{Array1, Array2, array};
use num_traits::Float;

use super::reference::{self, hermitian, one_norm, positive_definite, random, widen};
use super::{runtime, runtime_with};
use crate::scalar::epsilon;
use crate::{Method, Scalar, Solver, Stage, TiledMatrix, cholesky, lu_in_place, matmul, solve};

for_each_scalar!(
    reports_match_the_references,
    threads_do_not_change_a_bit,
    extreme_scales_are_solved
);

/// A matrix for each way that `Auto` can go, with the method it ends at and whether it falls back.
fn routes<T: Scalar>(order: usize) -> [(Array2<T>, Method, bool); 4] {
    let mut almost_hermitian = positive_definite::<T>(order, 1);
    almost_hermitian[[order - 2, order - 1]] = T::zero();
    [
        (positive_definite(order, 2), Method::Cholesky, false),
        (hermitian(order, 3), Method::Lu, true),
        (random((order, order), 4), Method::Lu, false),
        (almost_hermitian, Method::Lu, false),
    ]
}

fn reports_match_the_references<T: Scalar>() {
    for (a, method, fell_back) in routes::<T>(75) {
        let b = random::<T>((75, 3), 5);
        let solution = Solver::new()
            .tile_size(32)
            .solve(runtime(), &a, &b)
            .unwrap();
        assert_eq!(
            (solution.method(), solution.fell_back()),
            (method, fell_back)
        );

        let a = widen(&a);
        reference::assert_solves(&a, &solution.x(), &b);
        // The residual is itself rounded, so only its size can be compared.
        let ratio = solution.residual() / reference::backward_error(&a, &solution.x(), &b);
        assert!((0.25..4.0).contains(&ratio), "{ratio}");

        let (inverse, log_abs_det) = reference::inverse(&a);
        let condition = one_norm(&a) * one_norm(&inverse);
        assert!((solution.log_abs_det() - log_abs_det).abs() < 100.0 * condition * epsilon::<T>());
        let ratio = solution.reciprocal_condition() * condition;
        assert!((0.99..1.5).contains(&ratio), "{ratio}");
        assert!(!solution.is_nearly_singular());
    }
}

fn threads_do_not_change_a_bit<T: Scalar>() {
    let runtimes = [1, 2, 8].map(runtime_with);
    let b = random::<T>((211, 40), 6);
    for (a, ..) in routes::<T>(211) {
        let [one, two, eight] = runtimes.each_ref().map(|runtime| {
            let solution = Solver::new().tile_size(32).solve(runtime, &a, &b).unwrap();
            let figures = [
                solution.residual(),
                solution.log_abs_det(),
                solution.reciprocal_condition(),
            ];
            let bytes = |matrix: Array2<T>| {
                bytemuck::cast_slice::<T, u8>(matrix.as_slice().unwrap()).to_vec()
            };
            (
                figures,
                bytes(solution.into_x()),
                bytes(matmul(runtime, &a, &a).unwrap()),
            )
        });
        assert!(one == two && one == eight);
    }
}

fn extreme_scales_are_solved<T: Scalar>() {
    // Small integers stay exact even among the subnormal numbers.
    let tiny = T::Real::min_positive_value().widen() / 1024.0;
    let huge = 2f64.powi(T::Real::max_value().widen().log2().round() as i32 - 4);
    let definite = array![[9.0, 6.0, 3.0], [6.0, 8.0, 4.0], [3.0, 4.0, 11.0]];
    let general = array![[1.0, 0.0, 12.0], [-1.0, 1.0, 12.0], [-1.0, -1.0, 12.0]];
    let x = array![0.5, -0.25, 0.25];
    for a in [definite, general] {
        let solve = |scale: f64| {
            let convert = |value: f64| T::from_real(value * scale);
            Solver::new()
                .solve(runtime(), &a.mapv(convert), &a.dot(&x).mapv(convert))
                .unwrap()
        };
        let plain = solve(1.0);
        for scale in [tiny, huge] {
            let solution = solve(scale);
            assert_eq!(solution.x(), x.mapv(T::from_real));
            assert_eq!(solution.residual(), 0.0);
            assert!(
                (solution.reciprocal_condition() / plain.reciprocal_condition() - 1.0).abs() < 1e-5
            );
            assert!((solution.log_abs_det() - plain.log_abs_det() - 3.0 * scale.ln()).abs() < 1e-5);
        }
    }
}

#[test]
fn factors_of_extreme_matrices_are_returned_at_their_own_scale() {
    for root in [2f64.powi(-530), 2f64.powi(508)] {
        let mut a = array![[4.0, 2.0], [2.0, 10.0]] * (root * root);
        assert_eq!(
            cholesky(runtime(), &a).unwrap(),
            array![[2.0, 0.0], [1.0, 3.0]] * root
        );
        lu_in_place(runtime(), &mut a).unwrap();
        let square = root * root;
        assert_eq!(a, array![[4.0 * square, 2.0 * square], [0.5, 9.0 * square]]);
    }
}

#[test]
fn huge_and_tiny_entries_can_share_a_matrix() {
    let diagonal = array![2f64.powi(1022), 2f64.powi(-1000)];
    let x = solve(runtime(), &Array2::from_diag(&diagonal), &diagonal).unwrap();
    assert_eq!(x, array![1.0, 1.0]);
}

#[test]
fn a_subnormal_pivot_is_divided_by() {
    let tiny = 2f64.powi(-1060);
    let a = array![[2.0 * tiny, 0.0], [tiny, 1.0]];
    let solution = Solver::new()
        .solve(runtime(), &a, &array![2.0 * tiny, 1.0])
        .unwrap();
    assert_eq!(solution.x(), array![1.0, 1.0]);
    assert!(solution.is_nearly_singular());
}

#[test]
fn a_nearly_singular_matrix_is_solved_and_flagged() {
    let hilbert = Array2::from_shape_fn((12, 12), |(i, j)| 1.0 / (i + j + 1) as f64);
    let last_bit = array![[1.0, 1.0], [1.0, 1.0 + f64::EPSILON]];
    for a in [hilbert, last_bit] {
        for method in [Method::Auto, Method::Lu] {
            let solution = Solver::new()
                .method(method)
                .solve(runtime(), &a, &Array1::ones(a.nrows()))
                .unwrap();
            assert!(solution.is_nearly_singular() && solution.reciprocal_condition() > 0.0);
            assert!(solution.residual() < 1e-15);
        }
    }
}

#[test]
fn empty_systems_are_solved() {
    let solution = Solver::new()
        .solve(runtime(), &Array2::<f64>::eye(0), &Array1::zeros(0))
        .unwrap();
    assert!(solution.x().is_empty());
    assert_eq!(
        (
            solution.residual(),
            solution.log_abs_det(),
            solution.reciprocal_condition()
        ),
        (0.0, 0.0, 1.0)
    );
    assert_eq!(
        solve(runtime(), &Array2::<f64>::eye(3), &Array2::zeros((3, 0)))
            .unwrap()
            .dim(),
        (3, 0)
    );
}

#[test]
fn factors_answer_as_the_solver_does() {
    let (a, b) = (positive_definite::<f64>(50, 7), random::<f64>((50, 2), 8));
    let tiled = || TiledMatrix::with_tile_size(runtime(), &a, 20).unwrap();
    let by_solver = |method| {
        let solution = Solver::new()
            .method(method)
            .tile_size(20)
            .solve(runtime(), &a, &b)
            .unwrap();
        assert_eq!((solution.method(), solution.fell_back()), (method, false));
        (
            solution.log_abs_det(),
            solution.reciprocal_condition(),
            solution.into_x(),
        )
    };
    let (cholesky, lu) = (
        tiled().cholesky(runtime()).unwrap(),
        tiled().lu(runtime()).unwrap(),
    );
    assert_eq!(
        (
            cholesky.log_abs_det(),
            cholesky.reciprocal_condition(runtime()).unwrap(),
            cholesky.solve(runtime(), &b).unwrap()
        ),
        by_solver(Method::Cholesky)
    );
    assert_eq!(
        (
            lu.log_abs_det(),
            lu.reciprocal_condition(runtime()).unwrap(),
            lu.solve(runtime(), &b).unwrap()
        ),
        by_solver(Method::Lu)
    );
}

/// Each stage of a solve, with the fractions that it reported.
fn stages(a: &Array2<f64>) -> Vec<(Stage, Vec<f64>)> {
    let stages = Mutex::new(Vec::new());
    let record = |stage, fraction| {
        let mut stages = stages.lock().unwrap();
        if fraction == 0.0 {
            stages.push((stage, Vec::new()));
        }
        let (current, fractions) = stages.last_mut().unwrap();
        assert_eq!(*current, stage);
        fractions.push(fraction);
    };
    Solver::new()
        .tile_size(16)
        .progress(record)
        .solve(runtime(), a, a.column(0))
        .unwrap();
    stages.into_inner().unwrap()
}

#[test]
fn the_tasks_of_each_stage_add_up_to_one() {
    for (a, factor) in [
        (positive_definite(100, 9), Stage::Cholesky),
        (random((100, 100), 9), Stage::Lu),
    ] {
        let (names, fractions): (Vec<_>, Vec<_>) = stages(&a).into_iter().unzip();
        assert_eq!(
            names,
            [
                Stage::Fill,
                factor,
                Stage::Solve,
                Stage::Condition,
                Stage::Residual
            ]
        );
        for fractions in fractions {
            let [.., before_last_task, last_task, end] = fractions[..] else {
                panic!("{fractions:?}")
            };
            assert!(
                fractions.is_sorted()
                    && before_last_task < 0.9999
                    && last_task > 0.9999
                    && end == 1.0
            );
        }
    }
}

#[test]
fn cholesky_stops_working_at_a_failed_pivot() {
    let mut a = positive_definite::<f64>(100, 10);
    a[[3, 3]] = -1.0;
    let stages = stages(&a);
    // The start, and the one task that failed.
    assert_eq!((stages[1].0, stages[1].1.len()), (Stage::Cholesky, 2));
    assert_eq!(stages[3].0, Stage::Lu);
}
