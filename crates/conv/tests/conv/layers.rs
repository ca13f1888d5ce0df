//! Layers, flows and the tape.

use anabranch_conv::{Algorithm, Conv2d, Convolution};
use anabranch_grad::{Loss, Tape};
use fastrand::Rng;
use ndarray::{Array4, Axis, ShapeBuilder, s};

use crate::case::{Case, Direction, Shape, uniform};
use crate::runtime;
use crate::variants::ERROR;

#[test]
fn prepared_weights_serve_inputs_of_every_shape() {
    let (runtime, mut random) = (runtime(2), Rng::with_seed(5));
    for (algorithm, weights, groups) in [
        (Algorithm::Im2col, [30, 20, 3, 3], 1),
        (Algorithm::Pointwise, [30, 10, 1, 1], 2),
        (Algorithm::Direct, [30, 10, 3, 3], 2),
        (Algorithm::Depthwise, [20, 1, 3, 3], 20),
        (Algorithm::Winograd2, [30, 20, 3, 3], 1),
        (Algorithm::Winograd4, [30, 10, 3, 3], 2),
        (Algorithm::Fft, [30, 20, 5, 5], 1),
    ] {
        let (settings, w) = (
            Convolution::new().groups(groups).algorithm(algorithm),
            uniform(&mut random, weights),
        );
        let layer = Conv2d::new(&w, settings).unwrap();
        for input in [[1, 20, 5, 5], [3, 20, 31, 18], [0, 20, 7, 7]] {
            let x = uniform(&mut random, input);
            let fresh = Conv2d::new(&w, settings)
                .unwrap()
                .apply(&runtime, &x)
                .unwrap();
            assert!(
                layer.apply(&runtime, &x).unwrap() == fresh,
                "{algorithm} on {input:?}"
            );
        }
    }
}

#[test]
fn arrays_may_have_any_strides() {
    let (runtime, shape) = (runtime(2), Shape::plain([2, 5, 9, 8], [6, 5, 3, 3], 1, 1));
    let case = Case::new(&mut Rng::with_seed(6), shape);
    let (mut x, mut w) = (Array4::zeros(shape.input.f()), Array4::zeros(shape.weights));
    x.assign(&case.x);
    w.invert_axis(Axis(0));
    w.assign(&case.w);
    let mut wide = Array4::from_elem((2, 6, 9, 16), 7.0);
    let layer = Conv2d::new(&w, case.settings).unwrap();
    layer
        .apply_into(&runtime, &x, wide.slice_mut(s![.., .., .., ..;2]))
        .unwrap();
    let y = wide.slice(s![.., .., .., ..;2]).to_owned();
    assert!(case.error(Direction::Forward, &y) < ERROR);
    assert!(
        wide.slice(s![.., .., .., 1..;2])
            .iter()
            .all(|&between| between == 7.0)
    );
}

#[test]
fn layers_chain_in_a_flow_on_parts_of_a_batch() {
    let (runtime, mut random) = (runtime(3), Rng::with_seed(7));
    let settings = Convolution::new()
        .padding(1)
        .algorithm(Algorithm::Winograd4);
    let layer = Conv2d::new(&uniform(&mut random, [8, 8, 3, 3]), settings).unwrap();
    let x = uniform(&mut random, [6, 8, 20, 20]);
    let mut y = Array4::zeros(x.raw_dim());
    let result = runtime.flow(|f| {
        let (x, y) = (f.array(&x), f.array(&mut y));
        for (x, y) in f.split(x, 6)?.into_iter().zip(f.split(y, 6)?) {
            let hidden = f.empty_array((1, 8, 20, 20))?;
            layer.forward(f, (x.read(), hidden.write()))?;
            layer.forward(f, (hidden.read(), y.write()))?;
        }
        Ok(())
    });
    let twice = layer.apply(&runtime, &layer.apply(&runtime, &x).unwrap());
    assert!(result.is_ok() && y == twice.unwrap());
}

#[test]
fn the_tape_gives_both_gradients() {
    let (runtime, mut random) = (runtime(2), Rng::with_seed(8));
    for _ in 0..10 {
        let shape = Shape::random(&mut random);
        let (case, tape) = (
            Case::new(&mut random, shape),
            Tape::new(&runtime, Loss::Shared),
        );
        let (x, w) = (tape.watch(case.x.clone()), tape.watch(case.w.clone()));
        let y = case.settings.record(&x, &w).unwrap();
        let loss = y.mul(&tape.constant(case.dy.clone())).unwrap().sum();
        let mut found = tape.gradient(&loss, &[&x, &w]).unwrap();
        found.insert(0, y.value().to_owned());
        for (direction, found) in crate::case::DIRECTIONS.into_iter().zip(found) {
            let error = case.error(direction, &found.into_dimensionality().unwrap());
            assert!(error < ERROR, "{direction:?}: {shape:?}");
        }
    }
}

#[test]
fn no_images_give_no_output_and_a_gradient_of_zero() {
    let case = Case::new(
        &mut Rng::with_seed(9),
        Shape::plain([0, 2, 5, 5], [3, 2, 3, 3], 1, 0),
    );
    let run = |direction| case.run(&runtime(2), case.settings, direction).unwrap();
    assert_eq!(run(Direction::Forward).dim(), (0, 3, 3, 3));
    assert_eq!(
        run(Direction::BackwardFilter),
        Array4::<f32>::zeros((3, 2, 3, 3))
    );
}
