//! Every algorithm against the definition.

use std::collections::BTreeMap;
use std::io::Write;

use anabranch::{Device, DeviceKind, ErrorKind, Runtime};
use anabranch_conv::Algorithm;
use fastrand::Rng;

use crate::case::{Case, DIRECTIONS, Direction, Shape};
use crate::{builder, runtime, variants_run};

/// The bound of the manual.
pub const ERROR: f64 = 1e-5;

type Counts = BTreeMap<(Direction, &'static str), usize>;

/// Runs each algorithm that applies on one thread and on three, which must give the same bits.
fn check_all(runtimes: &[Runtime; 2], random: &mut Rng, shape: Shape, counts: &mut Counts) {
    let case = Case::new(random, shape);
    for direction in DIRECTIONS {
        for &algorithm in Algorithm::ALL.iter().filter(|a| **a != Algorithm::Kernel) {
            let settings = case.settings.algorithm(algorithm);
            let found = match case.run(&runtimes[0], settings, direction) {
                Err(error) if error.kind() == ErrorKind::NoWorker => continue,
                result => result.unwrap_or_else(|error| panic!("{error}: {shape:?}")),
            };
            let error = case.error(direction, &found);
            assert!(
                error < ERROR,
                "{direction:?} by {algorithm} is off by {error}: {shape:?}"
            );
            let shared = case.run(&runtimes[1], settings, direction).unwrap();
            assert!(
                shared == found,
                "{direction:?} by {algorithm} depends on the threads: {shape:?}"
            );
            *counts.entry((direction, algorithm.name())).or_default() += 1;
        }
    }
}

#[test]
fn every_algorithm_matches_the_definition_on_random_shapes() {
    let (runtimes, mut random, mut counts) =
        ([1, 3].map(runtime), Rng::with_seed(1), Counts::new());
    for _ in 0..300 {
        let shape = Shape::random(&mut random);
        check_all(&runtimes, &mut random, shape, &mut counts);
    }
    assert!(
        counts.len() == 15 && counts.values().all(|&runs| runs >= 10),
        "{counts:?}"
    );
}

#[test]
fn shapes_of_many_blocks_and_extreme_settings_match_too() {
    let (runtimes, mut random, mut counts) =
        ([1, 3].map(runtime), Rng::with_seed(2), Counts::new());
    let far_apart = |stride, dilation, padding| Shape {
        dilation: [dilation; 2],
        ..Shape::plain([2, 3, 5, 6], [4, 3, 3, 3], stride, padding)
    };
    for shape in [
        Shape::plain([1, 300, 9, 10], [70, 300, 3, 3], 1, 1),
        Shape::plain([1, 17, 3, 1100], [18, 17, 3, 3], 1, 1),
        Shape::plain([1, 18, 300, 1], [5, 18, 3, 3], 1, 1),
        Shape::plain([23, 20, 5, 4], [33, 20, 3, 3], 1, 1),
        Shape::plain([2, 530, 13, 11], [140, 530, 1, 1], 1, 0),
        Shape::plain([2, 40, 61, 59], [50, 40, 1, 1], 2, 0),
        Shape::plain([1, 3, 97, 101], [25, 3, 7, 7], 2, 3),
        Shape::plain([2, 35, 70, 45], [35, 1, 3, 3], 1, 1),
        Shape::plain([1, 18, 5, 1500], [18, 1, 5, 5], 2, 2),
        Shape::plain([1, 2, 75, 80], [3, 2, 31, 17], 1, 4),
        Shape::plain([1, 5, 1, 1], [7, 5, 3, 3], 1, 40),
        far_apart(1 << 20, 1, 1),
        far_apart(1, 1 << 20, 1 << 20),
        far_apart(1 << 19, 3, 1 << 20),
        far_apart(16, 500, 510),
    ] {
        check_all(&runtimes, &mut random, shape, &mut counts);
    }
    assert_eq!(counts.len(), 15);
}

fn check_kernel(runtime: &Runtime, settings: impl Fn(&Case) -> anabranch_conv::Convolution) {
    let mut random = Rng::with_seed(3);
    // Each axis of length 1 could make another specialisation to compile.
    let shapes = std::iter::repeat_with(|| Shape::random(&mut random));
    let is_plain = |shape: &Shape| shape.weights[3] > 1 && shape.input[3] > 20;
    for shape in Vec::from_iter(shapes.filter(is_plain).take(12)) {
        let case = Case::new(&mut Rng::with_seed(4), shape);
        for direction in DIRECTIONS {
            let found = case.run(runtime, settings(&case), direction).unwrap();
            assert!(
                case.error(direction, &found) < ERROR,
                "{direction:?}: {shape:?}"
            );
        }
    }
}

#[test]
fn the_kernels_match_the_definition_on_the_cpu() {
    check_kernel(&runtime(2), |case| {
        case.settings.algorithm(Algorithm::Kernel)
    });
}

#[test]
fn a_device_runs_the_kernels_unasked() {
    let runtime = builder(2)
        .devices(&[DeviceKind::OpenCl])
        .record_trace()
        .build()
        .unwrap();
    if !runtime.devices().contains(&Device::OpenCl(0)) {
        return writeln!(
            std::io::stderr(),
            "skipped: convolution on a device needs PoCL"
        )
        .unwrap();
    }
    check_kernel(&runtime, |case| case.settings);
    assert_eq!(variants_run(&runtime), ["kernel"; 36]);
}

#[test]
fn blas_matches_the_definition_on_the_stand_ins() {
    anabranch_stand_in::with_drivers(|drivers| {
        let runtime = builder(2).devices(&[DeviceKind::Cuda]).build().unwrap();
        check_kernel(&runtime, |case| case.settings.algorithm(Algorithm::Blas));
        assert!(drivers.calls()["cublasSgemm_v2"] >= 36);
        // Its padding makes the images too large to be taken together.
        let shape = Shape::plain([3, 64, 2, 3], [1, 64, 3, 3], 1, 53);
        let case = Case::new(&mut Rng::with_seed(5), shape);
        for direction in DIRECTIONS {
            drivers.reset();
            let found = case.run(
                &runtime,
                case.settings.algorithm(Algorithm::Blas),
                direction,
            );
            assert!(
                case.error(direction, &found.unwrap()) < ERROR,
                "{direction:?}"
            );
            assert_eq!(drivers.calls()["cublasSgemm_v2"], 2);
        }
    });
}
