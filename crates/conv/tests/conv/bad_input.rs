//! Mistakes, and what they say.

use anabranch::ErrorKind;
use anabranch_conv::{Algorithm, Conv2d, Convolution};
use fastrand::Rng;
use ndarray::Array4;

use crate::case::{Case, DIRECTIONS, Direction, Shape};
use crate::variants::ERROR;
use crate::{assert_mentions, runtime};

#[test]
fn impossible_shapes_name_the_cause_and_the_line() {
    let (plain, x, w) = (Convolution::new(), [1, 4, 5, 5], [6, 4, 3, 3]);
    for (settings, input, weights, words) in [
        (plain.stride((1, 0)), &x[..], &w[..], "the stride is 0"),
        (plain.dilation(0), &x, &w, "the dilation is 0"),
        (plain.padding(usize::MAX), &x, &w, "the padding is"),
        (plain.groups(0), &x, &w, "into 0 equal groups"),
        (plain.groups(4), &x, &w, "6 filters cannot be cut into 4"),
        (plain.groups(2), &x, &w, "take 4 for each of 2 groups"),
        (
            plain.dilation((1, 3)),
            &x,
            &w,
            "spans 7 columns, but the input has 5",
        ),
        (plain, &x[1..], &w, "needs four axes"),
        (plain, &x, &w[1..], "need four axes"),
        (plain, &x, &[6, 4, 0, 3], "no axis may be empty"),
        (plain.padding(2), &[1, 4, 0, 5], &w, "no rows"),
        (plain, &[1, 4, usize::MAX, usize::MAX], &w, "too large"),
        (plain.dilation(9), &x, &[6, 4, usize::MAX, 1], "spans"),
    ] {
        let error = settings.output_shape(input, weights).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert_mentions(&error, &[words, "bad_input.rs"]);
    }
}

#[test]
fn an_output_of_another_shape_is_left_alone() {
    let layer = Conv2d::new(&Array4::ones((2, 1, 3, 3)), Convolution::new()).unwrap();
    let mut y = Array4::zeros((1, 2, 4, 4));
    let error = layer.apply_into(&runtime(1), &Array4::ones((1, 1, 5, 5)), &mut y);
    assert_mentions(
        &error.unwrap_err(),
        &["[1, 2, 3, 3], not [1, 2, 4, 4]", "bad_input.rs"],
    );
    assert_eq!(y.sum(), 0.0);
}

#[test]
fn an_output_beyond_any_memory_is_an_error() {
    let layer = Conv2d::new(
        &Array4::ones((60, 1, 1, 1)),
        Convolution::new().padding(1 << 20),
    );
    let error = layer
        .unwrap()
        .apply(&runtime(1), &Array4::ones((1, 1, 1, 1)));
    assert_mentions(&error.unwrap_err(), &["cannot allocate"]);
}

#[test]
fn an_algorithm_that_does_not_apply_is_named() {
    let case = Case::new(
        &mut Rng::with_seed(1),
        Shape::plain([1, 2, 9, 9], [3, 2, 3, 3], 2, 0),
    );
    let settings = case.settings.algorithm(Algorithm::Winograd4);
    let error = case
        .run(&runtime(1), settings, Direction::Forward)
        .unwrap_err();
    assert_mentions(&error, &["conv.forward", "winograd4", "case.rs"]);
    let layer = Conv2d::new(&case.w, settings).unwrap();
    assert_mentions(
        &layer.apply(&runtime(1), &case.x).unwrap_err(),
        &["bad_input.rs"],
    );
}

#[test]
fn a_workspace_limit_that_nothing_meets_says_the_least_that_would_do() {
    let case = Case::new(
        &mut Rng::with_seed(1),
        Shape::plain([2, 20, 19, 19], [30, 20, 3, 3], 1, 1),
    );
    let runtime = runtime(2);
    for direction in DIRECTIONS {
        let within = |bytes| case.run(&runtime, case.settings.workspace_limit(bytes), direction);
        let text = within(0).unwrap_err().to_string();
        let numbers = text
            .split(' ')
            .filter_map(|word| word.trim_matches(',').parse().ok());
        let least: usize = numbers.max().expect(&text);
        assert_eq!(
            within(least - 1).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );
        assert!(case.error(direction, &within(least).unwrap()) < ERROR);
    }
}
