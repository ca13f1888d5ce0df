//! Solves that are shared out among ranks give what one process does.

use anabranch::ranks::InProcess;
use ndarray::{Array2, Axis, Ix2};
use num_complex::Complex32;

use super::reference::{hermitian, positive_definite, random};
use super::runtime_with;
use crate::{Error, Method, Scalar, Solution, Solver};

const ORDER: usize = 75;

fn solver(method: Method) -> Solver<'static> {
    Solver::new().method(method).tile_size(16)
}

/// What has to be the same, bit for bit.
fn facts<T: Scalar>(
    solved: crate::Result<Solution<T, Ix2>>,
) -> Result<impl PartialEq + std::fmt::Debug + Send + Sync, String> {
    let solution = solved.map_err(|error| error.to_string())?;
    assert!(solution.residual() < 1e-5 && solution.reciprocal_condition() > 0.0);
    let how = (
        solution.method(),
        solution.fell_back(),
        solution.log_abs_det(),
    );
    Ok((how, solution.into_x()))
}

/// Returns whether it has a solution.
fn check<T: Scalar>(a: &Array2<T>, method: Method, ranks: usize) -> bool {
    let b = &random::<T>((ORDER, 19), 9);
    let expected = facts(solver(method).solve(&runtime_with(1), a, b));
    let job = InProcess::new(ranks).run(|world| {
        let (runtime, solver) = (runtime_with(1), solver(method).ranks(world));
        assert_eq!(facts(solver.solve(&runtime, a, b)), expected);
        let width = solver.stripe_width(ORDER);
        let own = Vec::from_iter((0..ORDER).filter(|j| j / width % ranks == world.rank()));
        assert_eq!(
            facts(solver.solve_stripes(&runtime, &a.select(Axis(1), &own), b)),
            expected
        );
        Ok(())
    });
    job.unwrap();
    expected.is_ok()
}

#[test]
fn every_method_gives_the_same_bits_on_any_number_of_ranks() {
    for ranks in [2, 4, 6] {
        let definite = positive_definite::<f64>(ORDER, 1);
        assert!(check(&definite, Method::Auto, ranks) && check(&definite, Method::Lu, ranks));
        assert!(check(&hermitian::<f64>(ORDER, 2), Method::Auto, ranks));
        assert!(check(
            &random::<f64>((ORDER, ORDER), 3),
            Method::Auto,
            ranks
        ));
    }
    assert!(check(
        &positive_definite::<Complex32>(ORDER, 4),
        Method::Cholesky,
        3
    ));
}

#[test]
fn every_rank_gets_the_error_that_one_process_would() {
    let changed = |change: fn(&mut Array2<f64>)| {
        let mut a = positive_definite(ORDER, 5);
        change(&mut a);
        a
    };
    let cases = [
        (changed(|a| a[[60, 60]] = -1.0), Method::Cholesky),
        (changed(|a| a[[70, 20]] += 1.0), Method::Cholesky),
        (changed(|a| a[[5, 40]] = f64::NEG_INFINITY), Method::Auto),
        (changed(|a| a.column_mut(50).fill(0.0)), Method::Lu),
    ];
    for (a, method) in cases {
        assert!(!check(&a, method, 4));
    }
}

#[test]
fn a_rank_with_the_wrong_stripes_ends_the_solve() {
    let errors = InProcess::new(2).run(|world| {
        let (own, b) = (Array2::<f64>::ones((20, 16)), Array2::ones((20, 1)));
        let solved = solver(Method::Lu)
            .ranks(world)
            .solve_stripes(&runtime_with(1), &own, &b);
        Ok(solved.unwrap_err())
    });
    let errors = errors.unwrap();
    assert!(matches!(
        errors[1],
        Error::StripeColumns {
            expected: 4,
            found: 16
        }
    ));
    assert!(
        errors[0].to_string().contains("rank 1 failed"),
        "{}",
        errors[0]
    );
}
