//! Every operator on every element type, and the order of rounding.

use anabranch::half::f16;
use anabranch::ndarray::Array1;
use anabranch::num_complex::{Complex32, Complex64};
use anabranch::ranks::{Communicator, Op};
use anabranch::{Element, ErrorKind, Result};

use crate::{assert_error, on_ranks};

const OPS: [Op; 8] = [
    Op::Add,
    Op::Mean,
    Op::Mul,
    Op::Min,
    Op::Max,
    Op::And,
    Op::Or,
    Op::SquareAdd,
];

/// `totals` follow [`OPS`], with `None` for an operator that is refused.
fn check<E: Element>(world: &Communicator, values: [E; 3], totals: [Option<E>; 8]) -> Result {
    // In the test mode the first length travels with the opening, and the second does not.
    for len in [1, 67] {
        let input = Array1::from_elem(len, values[world.rank()]);
        for (op, total) in OPS.into_iter().zip(totals) {
            match (world.all_reduce(&input, op), total) {
                (result, Some(total)) => assert_eq!(result?.to_vec(), vec![total; len], "{op}"),
                (result, None) => {
                    let words = [&op.to_string(), "is not defined for"];
                    assert_error(&result.unwrap_err(), ErrorKind::InvalidArgument, &words);
                }
            }
        }
    }
    Ok(())
}

#[test]
fn every_operator_on_every_type() {
    on_ranks(3, |world| {
        macro_rules! integers {
            ($($t:ty),*) => {$(
                check::<$t>(world, [6, 3, 7], [16, 5, 126, 3, 7, 2, 7, 94].map(Some))?;
                // Sums wrap, but a mean does not.
                let top = <$t>::MAX;
                assert_eq!(world.all_reduce_scalar(top, Op::Add)?, top.wrapping_mul(3));
                assert_eq!(world.all_reduce_scalar(top, Op::Mean)?, top);
            )*};
        }
        integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
        assert_eq!(
            world.all_reduce_scalar([-7, 0, 0][world.rank()], Op::Mean)?,
            -2
        );

        macro_rules! inexact {
            ($($real:ty, $complex:ty);*) => {$(
                let [add, mean, mul, min, max, squares] = [1.5, 0.5, -3.0, -2.0, 3.0, 13.25].map(Some);
                check::<$real>(world, [0.5, -2.0, 3.0], [add, mean, mul, min, max, None, None, squares])?;
                for (op, rank) in [(Op::Min, 0), (Op::Min, 2), (Op::Max, 0), (Op::Max, 2)] {
                    let value = if world.rank() == rank { <$real>::NAN } else { 1.0 };
                    assert!(world.all_reduce_scalar(value, op)?.is_nan());
                }
                let z = |(re, im)| <$complex>::new(re, im);
                let values = [(1.0, 1.0), (0.0, 2.0), (2.0, 0.0)].map(z);
                let totals = [(3.0, 3.0), (1.0, 1.0), (-4.0, 4.0), (0.0, 2.0)];
                let [add, mean, mul, squares] = totals.map(z).map(Some);
                check(world, values, [add, mean, mul, None, None, None, None, squares])?;
            )*};
        }
        inexact!(f32, Complex32; f64, Complex64);

        let (no, yes) = (Some(false), Some(true));
        check(
            world,
            [true, false, true],
            [yes, None, no, no, yes, no, yes, None],
        )?;
        check(world, [true; 3], [yes, None, yes, yes, yes, yes, yes, None])
    });
}

#[test]
fn f16_is_rounded_once_and_overflows_only_at_the_end() {
    on_ranks(3, |world| {
        let of = f16::from_f32;
        let [add, mean, mul, min, max, squares] =
            [1.5, 0.5, -3.0, -2.0, 3.0, 13.25].map(of).map(Some);
        let totals = [add, mean, mul, min, max, None, None, squares];
        check(world, [0.5, -2.0, 3.0].map(of), totals)?;
        let tiny = 2_f32.powi(-13);
        for (op, values, total) in [
            (Op::Add, [2048.0, 1.0, 1.0], 2050.0),
            (Op::Add, [65504.0, 65504.0, -65504.0], 65504.0),
            (Op::Add, [65504.0; 3], f32::INFINITY),
            (Op::Mean, [65504.0; 3], 65504.0),
            (Op::Mul, [1024.0, 1024.0, tiny], 128.0),
            (Op::SquareAdd, [tiny; 3], 2_f32.powi(-24)),
            (Op::SquareAdd, [256.0, 0.0, 0.0], f32::INFINITY),
        ] {
            let input = Array1::from_elem(500, of(values[world.rank()]));
            let wanted = Array1::from_elem(500, of(total));
            assert_eq!(world.all_reduce(&input, op)?, wanted, "{op}");
            let shard = world.reduce_scatter(&input, op)?;
            assert_eq!(world.all_gather(&shard, 0)?.into_flat(), wanted, "{op}");
        }
        let value = [f16::ONE, f16::NAN, f16::ONE][world.rank()];
        assert!(world.all_reduce_scalar(value, Op::Min)?.is_nan());
        assert!(world.all_reduce_scalar(value, Op::Max)?.is_nan());
        Ok(())
    });
}

/// The documented order: the first ranks pair up until a power of two is left, then neighbours do.
fn sum_in_pairs(mut terms: Vec<f32>) -> f32 {
    let pairs = terms.len() - (1 << terms.len().ilog2());
    for index in 0..pairs {
        terms[index] += terms.remove(index + 1);
    }
    while terms.len() > 1 {
        terms = terms.chunks(2).map(|pair| pair[0] + pair[1]).collect();
    }
    terms[0]
}

/// Sums arrays of these lengths, whose elements round differently in every order.
pub fn rounding_is_fixed(world: &Communicator, lengths: &[usize]) -> Result {
    const PERIOD: usize = 61;
    let term = |rank: usize, index: usize| {
        let mut rng = fastrand::Rng::with_seed((1000 * rank + index) as u64);
        (rng.f32() - 0.5) * 2_f32.powi(rng.i32(0..8))
    };
    let total = |index| sum_in_pairs((0..world.size()).map(|rank| term(rank, index)).collect());
    let repeated = |period: Vec<f32>, len: usize| period.repeat(len / PERIOD + 1)[..len].to_vec();
    for &len in lengths {
        let input = Array1::from(repeated(
            (0..PERIOD).map(|i| term(world.rank(), i)).collect(),
            len,
        ));
        let expected = repeated((0..PERIOD).map(total).collect(), len);
        let shard = world.reduce_scatter(&input, Op::Add)?;
        assert!(world.all_gather(&shard, 0)?.as_slice() == Some(&expected[..]));
        assert!(world.all_reduce(&input, Op::Add)?.as_slice() == Some(&expected[..]));
    }
    Ok(())
}

#[test]
fn rounding_depends_only_on_the_number_of_ranks() {
    for ranks in 1..=8 {
        on_ranks(ranks, |world| rounding_is_fixed(world, &[1, 8, 9, 500]));
    }
    let large = anabranch::ranks::InProcess::new(3);
    large
        .run(|world| rounding_is_fixed(world, &[5000, 700_001]))
        .unwrap();
}
