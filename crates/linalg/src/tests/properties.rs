//! Random sizes and tile sizes, from a fixed seed.

use ndarray::Array2;
use num_complex::Complex32;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::reference::{
    self, assert_close, assert_is_lu, assert_solves, hermitian, positive_definite, random, widen,
};
use super::runtime;
use crate::{Solver, TiledMatrix, matmul};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn products_match(rows in 0..130usize, depth in 0..130usize, columns in 0..130usize, seed: u64) {
        let (a, b) = (random::<f32>((rows, depth), seed), random::<f32>((depth, columns), !seed));
        let expected = reference::product(&widen(&a), &widen(&b));
        assert_close::<f32>(&widen(&matmul(runtime(), &a, &b)?), &expected, depth);
    }

    #[test]
    fn lu_reproduces_its_matrix(order in 0..120usize, tile in 0..130usize, seed: u64) {
        let a = random::<Complex32>((order, order), seed);
        let lu = TiledMatrix::with_tile_size(runtime(), &a, tile)?.lu(runtime())?;
        assert_is_lu(&a, &lu.to_array(runtime())?, lu.permutation());
    }

    #[test]
    fn solutions_and_estimates_hold(order in 1..120usize, tile in 0..130usize, columns in 1..40usize, seed: u64) {
        let b = random::<f64>((order, columns), !seed);
        let matrices: [Array2<f64>; 3] = [positive_definite(order, seed), hermitian(order, seed), random((order, order), seed)];
        for a in matrices {
            let solution = Solver::new().tile_size(tile).solve(runtime(), &a, &b)?;
            let a = widen(&a);
            assert_solves(&a, &solution.x(), &b);
            let condition = reference::one_norm(&a) * reference::one_norm(&reference::inverse(&a).0);
            let ratio = solution.reciprocal_condition() * condition;
            prop_assert!((0.999..3.0).contains(&ratio), "{ratio}");
        }
    }
}
