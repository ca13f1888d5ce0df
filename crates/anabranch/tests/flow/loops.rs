//! Parallel loops.

use anabranch::ndarray::Array2;
use anabranch::{Add, ErrorKind, Fold};

use crate::{assert_mentions, failure, runtime};

#[test]
fn for_each_visits_every_row_once() {
    for rows in [0, 1, 15, 17, 100_003] {
        let (mut indices, mut grid) = (vec![0; rows], Array2::<u64>::zeros((rows, 2)));
        runtime(3)
            .flow(|f| {
                let (indices, grid, scale) =
                    (f.borrow_mut(&mut indices[..]), f.array(&mut grid), f.own(3));
                f.for_each_at(indices.update(), |first, block| {
                    block
                        .iter_mut()
                        .zip(first as u64..)
                        .for_each(|(x, row)| *x += row);
                })?;
                f.for_each(
                    (scale.read(), indices.read(), grid.update()),
                    |(scale, indices, mut grid)| {
                        (grid.rows_mut().into_iter().zip(indices))
                            .for_each(|(mut row, i)| row += scale * i);
                    },
                )
            })
            .unwrap();
        assert_eq!(
            grid,
            Array2::from_shape_fn((rows, 2), |(i, _)| 3 * i as u64)
        );
    }
}

#[test]
fn map_reduce_combines_in_order_with_the_same_bits_on_any_number_of_threads() {
    let x: Vec<f32> = (0..200_000).map(|i| (i as f32).sin() * 1e3).collect();
    let run = |threads| {
        runtime(threads).flow(|f| {
            let x = f.borrow(&x[..]);
            let concat = Fold::new(Vec::new(), |all, part| all.extend(part));
            let sum = f.map_reduce(x.read(), Add, |x| x.iter().sum::<f32>())?;
            Ok((sum, f.map_reduce(x.read(), concat, <[f32]>::to_vec)?))
        })
    };
    let (sum, copy) = run(1).unwrap();
    assert_eq!(copy, x);
    assert!((f64::from(sum) - x.iter().map(|&x| f64::from(x)).sum::<f64>()).abs() < 1.0);
    assert_eq!(
        [2, 3, 8].map(|threads| run(threads).unwrap().0.to_bits()),
        [sum.to_bits(); 3]
    );
}

#[test]
fn lengths_must_agree() {
    let error = failure(ErrorKind::InvalidArgument, |f| {
        let (x, y) = (f.own_slice([0; 3]), f.own_slice([0; 4]));
        f.for_each((x.read(), y.write()), |_| ())
    });
    assert_mentions(&error, &["3 rows with 4", "loops.rs"]);
}

#[test]
fn a_failing_block_fails_map_reduce_at_the_callers_line() {
    let error = failure(ErrorKind::TaskPanicked, |f| {
        let x = f.own_slice([1, 0, 1]);
        f.map_reduce(x.read(), Add, |x| 1 / x[0])
    });
    assert_eq!(error.location().unwrap().line(), line!() - 2);
}

#[test]
fn every_block_can_read_a_whole_and_reduce() {
    let (a, x) = (
        Array2::from_shape_fn((40, 3), |(i, j)| (i + j) as f64),
        vec![1.0, 2.0, 3.0],
    );
    let (mut y, mut total) = (vec![0.0; 40], 0.0);
    runtime(2)
        .flow(|f| {
            let (a, x, y, total) = (
                f.array(&a),
                f.array(&x),
                f.array(&mut y),
                f.borrow_mut(&mut total),
            );
            f.for_each(
                (a.read(), x.read().whole(), y.write(), total.reduce(Add)),
                |(a, x, mut y, total)| {
                    y.assign(&a.dot(&x));
                    *total += y.sum();
                },
            )
        })
        .unwrap();
    assert_eq!(y, Vec::from_iter((0..40).map(|i| f64::from(6 * i + 8))));
    assert_eq!(total, 5000.0);
}
