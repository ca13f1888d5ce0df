//! Matrices on which partial pivoting grows the entries, and the warnings of a solve.

use std::process::Command;

use anabranch::ranks::InProcess;
use ndarray::{Array1, Array2, Axis};

use super::reference::{assert_solves, backward_error, positive_definite, random, widen};
use super::{runtime, runtime_with};
use crate::refinement::tolerance;
use crate::scalar::epsilon;
use crate::{Error, Scalar, Solver, TiledMatrix, lu_in_place, solve, solve_and_warn};

for_each_scalar!(
    refinement_makes_up_for_growth,
    growth_beyond_refinement_is_reported,
    only_a_nearly_singular_matrix_is_called_so
);

/// Its last column doubles at each step.
fn wilkinson<T: Scalar>(order: usize) -> Array2<T> {
    Array2::from_shape_fn((order, order), |(i, j)| match (i, j) {
        _ if i == j || j == order - 1 => T::one(),
        _ if i > j => T::from_real(-1.0),
        _ => T::zero(),
    })
}

/// The order at which that leaves no correct digit.
fn digits<T: Scalar>() -> usize {
    -epsilon::<T>().log2() as usize
}

fn solved<T: Scalar>(a: &Array2<T>, b: &Array2<T>) -> (Array2<T>, Option<String>) {
    let mut warning = None;
    let x = solve_and_warn(runtime(), a, b, |text| warning = Some(text));
    (x.unwrap(), warning)
}

fn refinement_makes_up_for_growth<T: Scalar>() {
    for (order, sides, scale) in [(20, 1, 1.0), (digits::<T>() + 2, 70, 1e-9), (26, 5, 3.0)] {
        let a = wilkinson::<T>(order).mapv(|value| value * T::from_real(scale));
        let mut b = random::<T>((order, sides + 1), 1);
        b.column_mut(0).fill(T::zero());
        let (x, warning) = solved(&a, &b);
        assert_solves(&widen(&a), &x, &b);
        assert_eq!(warning, None);

        let solution = Solver::new().solve(runtime(), &a, &b).unwrap();
        assert_eq!((solution.x(), solution.warning()), (x.view(), None));
        // The condition number is the order.
        let ratio = solution.reciprocal_condition() * order as f64;
        assert!((0.99..3.0).contains(&ratio), "{ratio}");

        let lu = TiledMatrix::new(runtime(), &a).unwrap();
        let lu = lu.lu(runtime()).unwrap();
        assert_eq!(lu.solve_refined(runtime(), &a, &b).unwrap(), x);
        let unrefined = lu.solve(runtime(), &b).unwrap();
        assert!(backward_error(&widen(&a), &unrefined, &b) > 100.0 * epsilon::<T>());
    }
}

fn growth_beyond_refinement_is_reported<T: Scalar>() {
    let order = 4 * digits::<T>();
    let a = wilkinson::<T>(order);
    let b = random::<T>((order, 2), 2);
    let warning = solved(&a, &b).1.unwrap();
    assert!(warning.contains("backward error") && warning.contains("shuffle"));
    let solution = Solver::new().solve(runtime(), &a, &b).unwrap();
    assert_eq!(solution.warning(), Some(warning));
    assert!(!solution.is_nearly_singular());

    // This one comes out exactly, so there is nothing to say.
    assert_eq!(solved(&a, &a.select(Axis(1), &[order - 1])).1, None);

    let shuffled = a.select(
        Axis(1),
        &Vec::from_iter((0..order).map(|j| (j * 7 + 30) % order)),
    );
    let (x, warning) = solved(&shuffled, &b);
    assert!(backward_error(&widen(&shuffled), &x, &b) <= tolerance::<T>(order));
    assert_eq!(warning, None);
}

fn only_a_nearly_singular_matrix_is_called_so<T: Scalar>() {
    for (seed, sides) in [0, 1, 2, 5, 13, 65].into_iter().enumerate() {
        let b = random::<T>((40, sides), 3);
        let general = random::<T>((40, 40), seed as u64);
        for (mut a, is_symmetric) in [(general, false), (positive_definite(40, 4), true)] {
            assert_eq!(solved(&a, &b).1, None);
            let small = T::from_real(epsilon::<T>() / 16.0);
            a.column_mut(7 * seed).mapv_inplace(|value| value * small);
            if is_symmetric {
                a.row_mut(7 * seed).mapv_inplace(|value| value * small);
            }
            assert!(solved(&a, &b).1.unwrap().contains("nearly singular"));
        }
    }
}

#[test]
fn a_pivot_that_growth_hides_is_not_called_zero() {
    // Wright's matrix of a boundary value problem is well conditioned, and two columns grow alike.
    let order = 1000;
    let step = [[0.99, 0.29], [0.29, 0.99]];
    let a = Array2::from_shape_fn((order, order), |(i, j)| match (i / 2, j / 2) {
        _ if i == j || j == i + order - 2 => 1.0,
        (down, across) if down == across + 1 => -step[i % 2][j % 2],
        _ => 0.0,
    });
    let error = solve(runtime(), &a, &Array1::ones(order)).unwrap_err();
    assert!(matches!(error, Error::PivotLost { pivot: 999 }), "{error}");
}

#[test]
fn ranks_refine_as_one_process_does() {
    for order in [60, 130] {
        let (a, b) = (wilkinson::<f64>(order), random::<f64>((order, 3), 5));
        let solver = || Solver::new().tile_size(16);
        let alone = solver().solve(runtime(), &a, &b).unwrap();
        assert_eq!(alone.warning().is_some(), order == 130);
        let job = InProcess::new(3).run(|world| {
            let (runtime, solver) = (runtime_with(1), solver().ranks(world));
            let own = Vec::from_iter((0..order).filter(|j| j / 16 % 3 == world.rank()));
            let stripes = solver.solve_stripes(&runtime, &a.select(Axis(1), &own), &b)?;
            for shared in [solver.solve(&runtime, &a, &b)?, stripes] {
                assert_eq!((shared.x(), shared.warning()), (alone.x(), alone.warning()));
            }
            Ok(())
        });
        job.unwrap();
    }
}

#[test]
#[ignore = "the next test runs it, to read its standard error"]
fn calls_that_warn() {
    let (a, b) = (wilkinson::<f64>(130), random::<f64>((130, 1), 6));
    let lu = |a: &Array2<f64>| TiledMatrix::new(runtime(), a)?.lu(runtime());
    for _ in 0..2 {
        solve(runtime(), &a, &b).unwrap();
        lu(&a).unwrap().solve(runtime(), &b).unwrap();
        lu(&a).unwrap().solve_refined(runtime(), &a, &b).unwrap();
        lu_in_place(runtime(), &mut a.clone()).unwrap();
        let ordinary = random::<f64>((130, 130), 7);
        lu(&ordinary).unwrap().solve(runtime(), &b).unwrap();
    }
}

#[test]
fn warnings_name_the_callers_line_once() {
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child
        .args(["--ignored", "calls_that_warn"])
        .output()
        .unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    let lines = Vec::from_iter(text.lines().filter(|line| line.contains(file!())));
    assert_eq!(lines.len(), 4, "{text}");
    for (line, words) in lines.iter().zip(["backward error", "grew"].iter().cycle()) {
        assert!(
            line.starts_with("warning: ") && line.contains(words),
            "{text}"
        );
    }
}
