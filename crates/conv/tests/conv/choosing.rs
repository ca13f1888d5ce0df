//! What the models choose, and tuning them.

use std::ops::ControlFlow;
use std::time::Duration;

use anabranch_conv::{Algorithm, Conv2d, Convolution, Tuned, Tuning};
use ndarray::Array4;

use crate::{builder, variants_run};

#[test]
fn the_default_model_knows_the_clear_cases() {
    let cache = tempfile::tempdir().unwrap();
    let runtime = builder(2).cache(cache.path()).build().unwrap();
    let plain = Convolution::new();
    for (input, weights, settings, expected) in [
        (
            [4, 128, 56, 56],
            [128, 128, 3, 3],
            plain.padding(1),
            Algorithm::Winograd4,
        ),
        (
            [1, 3, 224, 224],
            [64, 3, 7, 7],
            plain.stride(2),
            Algorithm::Im2col,
        ),
        (
            [1, 96, 28, 28],
            [96, 1, 3, 3],
            plain.groups(96),
            Algorithm::Depthwise,
        ),
        (
            [2, 64, 64, 64],
            [64, 64, 7, 7],
            plain.padding(3),
            Algorithm::Fft,
        ),
    ] {
        let layer = Conv2d::new(&Array4::zeros(weights), settings).unwrap();
        assert_eq!(layer.predict(&runtime, &input).unwrap(), Some(expected));
    }
}

#[test]
fn a_new_shape_runs_what_is_predicted_and_tries_nothing_first() {
    let cache = tempfile::tempdir().unwrap();
    let runtime = builder(2)
        .cache(cache.path())
        .record_trace()
        .build()
        .unwrap();
    let layer = Conv2d::new(&Array4::ones((32, 3, 3, 3)), Convolution::new()).unwrap();
    for side in 60..70 {
        layer
            .apply(&runtime, &Array4::ones((1, 3, side, side)))
            .unwrap();
    }
    assert_eq!(variants_run(&runtime), ["im2col"; 10]);
}

#[test]
fn each_gradient_has_a_default_model() {
    let runtime = builder(2)
        .deterministic(true)
        .record_trace()
        .build()
        .unwrap();
    let (x, mut dx) = (
        Array4::ones((1, 64, 56, 56)),
        Array4::zeros((1, 64, 56, 56)),
    );
    let (w, mut dw) = (Array4::ones((64, 64, 3, 3)), Array4::zeros((64, 1, 3, 3)));
    let plain = Convolution::new().padding(1);
    let flow = runtime.flow(|f| {
        let (x, w, dx, dw) = (f.array(&x), f.array(&w), f.array(&mut dx), f.array(&mut dw));
        plain.backward_data(f, (x.read(), w.read(), dx.write()))?;
        plain
            .groups(64)
            .backward_filter(f, (x.read(), x.read(), dw.write()))
    });
    flow.unwrap();
    // Without a model, both would be the first algorithm, im2col.
    assert_eq!(variants_run(&runtime), ["winograd4", "depthwise"]);
}

#[test]
fn a_deterministic_runtime_keeps_to_one_algorithm() {
    let runtime = builder(2)
        .deterministic(true)
        .record_trace()
        .build()
        .unwrap();
    let layer = Conv2d::new(&Array4::ones((32, 32, 3, 3)), Convolution::new()).unwrap();
    let x = Array4::ones((1, 32, 12, 12));
    (0..30).for_each(|_| drop(layer.apply(&runtime, &x).unwrap()));
    let mut variants = variants_run(&runtime);
    assert_eq!(variants.len(), 30);
    variants.dedup();
    assert_eq!(variants.len(), 1, "{variants:?}");
}

#[test]
fn a_stopped_tuning_keeps_its_samples_for_the_next() {
    let cache = tempfile::tempdir().unwrap();
    let runtime = || builder(2).cache(cache.path()).build().unwrap();
    let shapes = |tuned: &[Tuned]| tuned.iter().map(Tuned::shapes).sum::<usize>();
    let stop_after = |tuning: Tuning, mut left: usize| {
        let progress = |_| {
            left -= 1;
            if left == 0 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        tuning.run(&runtime(), progress).unwrap()
    };
    let tuning = Tuning::new(Duration::from_millis(1));
    let first = stop_after(tuning.clone(), 20);
    assert!(shapes(&first) >= 20 && first.iter().all(|each| each.network().is_none()));
    assert!(shapes(&stop_after(tuning.clone(), 1)) > shapes(&first));
    assert!(shapes(&stop_after(tuning.afresh(true), 1)) <= 2);
}
