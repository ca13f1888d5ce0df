//! Values of very different sizes, which the transforms of a tile would mix.

use anabranch::{ErrorKind, Runtime};
use anabranch_conv::Algorithm::{self, Direct, Fft, Im2col, Winograd2, Winograd4};
use anabranch_conv::Convolution;
use fastrand::Rng;
use ndarray::{Array4, Zip, s};

use crate::case::{Case, Direction, Shape};
use crate::runtime;

/// Changes the images that are convolved, and the weights.
type Change = fn(&mut Array4<f32>, &mut Array4<f32>);

const CHANGES: [(&str, Change); 18] = [
    ("a fill value", |x, _| x[[1, 2, 9, 7]] = 9.97e36),
    ("a modest outlier", |x, _| x[[0, 1, 0, 13]] = -3e4),
    ("a NaN", |x, _| x[[1, 0, 15, 3]] = f32::NAN),
    ("an infinity", |x, _| x[[0, 3, 4, 4]] = f32::INFINITY),
    ("a large row", |x, _| {
        x.slice_mut(s![.., .., 6, ..]).fill(1e20)
    }),
    ("a large row that one filter steps over", |x, w| {
        w.slice_mut(s![0, .., 1, ..]).fill(0.0);
        x.slice_mut(s![.., .., 6, ..]).fill(1e20)
    }),
    ("large values beside pruned weights", |x, w| {
        w.iter_mut().step_by(5).for_each(|weight| *weight = 0.0);
        x.slice_mut(s![.., 1, ..;3, ..;3]).fill(1e15)
    }),
    ("a faint half", |x, _| {
        x.slice_mut(s![.., .., .., 9..]).mapv_inplace(|v| v * 1e-7)
    }),
    ("a blank half", |x, _| {
        x.slice_mut(s![1, .., 9.., ..]).fill(0.0)
    }),
    ("a checkerboard", |x, _| {
        x.slice_mut(s![.., 0, ..;8, ..;8]).fill(1e12)
    }),
    ("huge images", |x, w| {
        x.mapv_inplace(|v| v.abs() * 1e38);
        *w *= 1e-3;
    }),
    ("huge weights", |x, w| {
        w.mapv_inplace(|v| v.abs() * 3e38);
        *x *= 1e-6;
    }),
    ("subnormal weights", |x, w| {
        *w *= 1e-41;
        *x *= 1e30;
    }),
    ("one large weight", |x, w| {
        x.mapv_inplace(|v| v.max(0.0));
        w[[1, 2, 0, 0]] = 1e9;
    }),
    ("a large tap", |_, w| {
        w.slice_mut(s![.., .., 0, 0]).fill(1e9)
    }),
    ("an infinite weight", |_, w| w[[1, 2, 0, 1]] = f32::INFINITY),
    ("an outlier beside a channel in other units", |x, w| {
        x.slice_mut(s![.., 0, .., ..]).fill(1e9);
        w.slice_mut(s![.., 0, .., ..]).mapv_inplace(|v| v * 1e-9);
        x[[0, 1, 8, 8]] = 1e7;
    }),
    ("filters that pick one value", |x, w| {
        w.fill(0.0);
        (0..4).for_each(|k| w[[k, k, 1, 1]] = 1.0);
        x.slice_mut(s![.., 1, ..;2, ..;2]).fill(1e12);
    }),
];

fn shapes() -> [(Shape, &'static [Algorithm]); 4] {
    [
        (
            Shape::plain([2, 20, 21, 19], [18, 20, 3, 3], 1, 1),
            &[Winograd2, Winograd4],
        ),
        (
            Shape::plain([2, 8, 70, 18], [8, 4, 3, 3], 1, 0),
            &[Winograd2, Winograd4],
        ),
        (Shape::plain([2, 6, 33, 25], [5, 6, 7, 7], 1, 3), &[Fft]),
        (Shape::plain([2, 4, 24, 40], [4, 4, 4, 9], 1, 2), &[Fft]),
    ]
}

fn same_bits(a: &Array4<f32>, b: &Array4<f32>) -> bool {
    Zip::from(a)
        .and(b)
        .all(|a, b| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan())
}

#[test]
fn each_output_is_that_of_direct_to_rounding() {
    let runtimes = [1, 3].map(runtime);
    for (shape, algorithms) in shapes() {
        for direction in [Direction::Forward, Direction::BackwardData] {
            for (name, change) in CHANGES {
                let mut case = Case::new(&mut Rng::with_seed(5), shape);
                match direction {
                    Direction::Forward => change(&mut case.x, &mut case.w),
                    _ => change(&mut case.dy, &mut case.w),
                }
                let run = |case: &Case, runtime: &Runtime, settings| {
                    case.run(runtime, settings, direction).unwrap()
                };
                let by = |algorithm| case.settings.algorithm(algorithm);
                let direct = run(&case, &runtimes[0], by(Direct));
                let mut results = vec![run(&case, &runtimes[0], by(Im2col))];
                results.push(run(&case, &runtimes[1], case.settings));
                for &algorithm in algorithms {
                    let [one, three] = runtimes.each_ref().map(|r| run(&case, r, by(algorithm)));
                    assert!(same_bits(&one, &three), "{name}: {algorithm}");
                    results.push(one);
                }
                let settings = by(Direct);
                for array in [&mut case.x, &mut case.w, &mut case.dy] {
                    array.mapv_inplace(f32::abs);
                }
                let sizes = run(&case, &runtimes[0], settings);
                for (which, found) in results.iter().enumerate() {
                    Zip::indexed(found).and(&direct).and(&sizes).for_each(|at, &a, &b, &size| {
                        let is_close = b.is_finite() && (a - b).abs() <= 3e-5 * size;
                        assert!(
                            is_close || a == b || a.is_nan() && b.is_nan(),
                            "{name}: {a} and not {b} at {at:?} of result {which}, {direction:?}, {shape:?}"
                        );
                    });
                }
            }
        }
    }
}

/// What is computed again has the bits of `direct`, and what a transform gives seldom has.
#[test]
fn only_the_rows_around_an_outlier_are_computed_again() {
    let runtime = runtime(2);
    for (filter, algorithm, step) in [(3, Winograd2, 2), (3, Winograd4, 4), (7, Fft, 10)] {
        let shape = Shape::plain([2, 32, 40, 24], [16, 32, filter, filter], 1, filter / 2);
        let mut case = Case::new(&mut Rng::with_seed(6), shape);
        case.x.mapv_inplace(|v| v.max(0.0));
        // Half of the weights are pruned.
        case.w.mapv_inplace(|v| if v.abs() < 0.5 { 0.0 } else { v });
        let repaired =
            |case: &Case| {
                let by = |algorithm| {
                    case.run(
                        &runtime,
                        case.settings.algorithm(algorithm),
                        Direction::Forward,
                    )
                };
                let (found, direct) = (by(algorithm).unwrap(), by(Direct).unwrap());
                let rows = ndarray::indices((2, 40)).into_iter();
                Vec::from_iter(rows.filter(|&(n, y)| {
                    found.slice(s![n, .., y, ..]) == direct.slice(s![n, .., y, ..])
                }))
            };
        assert_eq!(repaired(&case), []);
        case.x[[1, 5, 20, 11]] = 1e30;
        let rows = Vec::from_iter((20 - step..20 + step).map(|row| (1, row)));
        assert_eq!(repaired(&case), rows);
    }
}

#[test]
fn a_convolution_that_has_started_ends_with_its_flow() {
    let x = Array4::<f32>::ones((1, 1, 1, 1));
    let (x, w) = (
        x.broadcast((1, 16, 1200, 1200)).unwrap(),
        Array4::ones((16, 16, 301, 301)),
    );
    let mut y = Array4::from_elem((1, 16, 900, 900), f32::NAN);
    let outcome = runtime(1).flow(|f| {
        let accesses = (
            f.array(x).read(),
            f.array(&w).read(),
            f.array(&mut y).write(),
        );
        let canceller = f.canceller();
        std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            canceller.cancel();
        });
        Convolution::new().algorithm(Direct).forward(f, accesses)
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(y[[0, 15, 899, 899]].is_nan());
}
