//! Training networks on made-up costs.

use std::sync::LazyLock;

use anabranch_model::{Network, NetworkKey, Samples};

use crate::*;

const VARIANTS: [&str; 3] = ["lean", "wide", "by fours"];

/// One has no overhead, one is faster on much work, and one is fastest if 4 divides the width.
fn costs([width, _, work]: [f64; 3]) -> [f64; 3] {
    let by_fours = if width % 4.0 == 0.0 { 0.5 } else { 3.0 };
    let wide = 2e-5 + work * 2e-10;
    [work * 1e-9, wide, by_fours * wide]
}

fn case(random: &mut Random) -> [f64; 3] {
    let [width, height] = [(); 2].map(|()| random.between(8.0, 2000.0).round());
    [width, height, width * height]
}

fn empty(features: &[&str]) -> Samples {
    let names = features.iter().map(|&name| name.to_owned()).collect();
    Samples::new(NetworkKey::default(), names).unwrap()
}

fn samples(cases: usize, mut add: impl FnMut(&mut Samples, &[f64], usize, f64)) -> Samples {
    let (mut samples, mut random) = (empty(&["width", "height", "work"]), Random(cases as u64));
    for _ in 0..cases {
        let values = case(&mut random);
        for (variant, seconds) in costs(values).into_iter().enumerate() {
            add(&mut samples, &values, variant, seconds);
        }
    }
    samples
}

fn exact(cases: usize) -> Samples {
    samples(cases, |s, x, v, time| s.add(x, VARIANTS[v], time).unwrap())
}

static TRAINED: LazyLock<Network> = LazyLock::new(|| {
    let mut noise = Random(1);
    let noisy = samples(600, |samples, values, variant, seconds| {
        (samples.add(values, VARIANTS[variant], noise.disturb(seconds))).unwrap();
    });
    noisy.train(0).unwrap()
});

#[test]
fn it_learns_crossings_and_divisibility_through_noise_and_spikes() {
    let regret = TRAINED.regret(&exact(500)).unwrap();
    assert!(regret.mean < 0.01 && regret.time_error < 0.06, "{regret:?}");
    assert_eq!(
        TRAINED.choose(&[640.0, 500.0, 32e4], |_| true),
        Some("by fours")
    );
    assert_eq!(
        TRAINED.choose(&[641.0, 500.0, 32e4], |_| true),
        Some("wide")
    );
    assert_eq!(
        TRAINED.choose(&[641.0, 100.0, 64e3], |v| v != "wide"),
        Some("lean")
    );
    assert_eq!(TRAINED.choose(&[641.0, 500.0, 32e4], |_| false), None);
}

#[test]
fn the_spread_covers_the_errors_and_grows_away_from_the_data() {
    let (mut random, mut covered) = (Random(7), 0);
    for _ in 0..200 {
        let values = case(&mut random);
        for (estimate, actual) in TRAINED.predict(&values).unwrap().iter().zip(costs(values)) {
            assert!(estimate.spread < 0.6, "{values:?}: {estimate:?}");
            covered += usize::from((estimate.seconds / actual).ln().abs() < 2.0 * estimate.spread);
        }
    }
    assert!(covered > 540, "{covered} of 600");
    let at = |width: f64| TRAINED.predict(&[width, 100.0, 100.0 * width]).unwrap()[0];
    assert!(at(1e3).spread < 0.15 && at(6e3).spread > 0.4 && !at(6e3).is_far());
    assert!(at(1e5).is_far() && at(0.2).is_far() && at(1e25).is_far());
}

#[test]
fn a_variant_that_is_cut_short_never_looks_fast() {
    let censored = samples(300, |samples, values, variant, seconds| {
        let best = costs(values.try_into().unwrap())
            .into_iter()
            .fold(1.0, f64::min);
        match seconds > 1.5 * best {
            true => samples.add_at_least(values, VARIANTS[variant], 1.5 * best),
            false => samples.add(values, VARIANTS[variant], seconds),
        }
        .unwrap();
    });
    let network = censored.train(0).unwrap();
    let regret = network.regret(&exact(500)).unwrap();
    assert!(regret.mean < 0.01, "{regret:?}");
    // A bound is not taken for a measurement.
    let estimates = network.predict(&[1001.0, 1000.0, 1001e3]).unwrap();
    assert!(
        estimates[0].seconds > 2.0 * estimates[1].seconds,
        "{estimates:?}"
    );
}

#[test]
fn a_seed_fixes_every_bit_and_a_file_keeps_them() {
    let samples = exact(8);
    let [first, again, other] = [5, 5, 6].map(|seed| samples.train(seed).unwrap());
    assert!(first == again && first != other);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    TRAINED.save(&path).unwrap();
    assert!(Network::read_all(path).unwrap() == [TRAINED.clone()]);
}

#[test]
fn extreme_samples_give_a_network_that_can_be_read_again() {
    let mut samples = empty(&["x", "constant", "work"]);
    for (index, x) in [0.0, 1e-300, -1e30, 1e30, 1.0, -1.0, 5e-324, 0.5]
        .into_iter()
        .enumerate()
    {
        let (work, seconds) = [(1e-12, 1e9), (1e30, 1e-12)][index % 2];
        samples.add(&[x, 7.0, work], "whole", seconds).unwrap();
        samples.add_at_least(&[x, 7.0, work], "cut", 1.0).unwrap();
    }
    let (folder, network) = (tempfile::tempdir().unwrap(), samples.train(0).unwrap());
    network.save(folder.path().join("model")).unwrap();
    assert!(Network::read_all(folder.path().join("model")).unwrap() == [network.clone()]);
    assert!(network.predict(&[1.0, 8.0, 1.0]).unwrap()[0].is_far());
}

#[test]
fn bad_samples_are_refused_and_leave_nothing_behind() {
    let mut samples = empty(&["n", "work"]);
    let cases: [(&[f64], &str, f64, &str); 8] = [
        (&[1.0], "a", 1.0, "1 values were given"),
        (&[f64::NAN, 1.0], "a", 1.0, "\"n\" is NaN"),
        (&[1.0, 0.0], "a", 1.0, "must be positive"),
        (&[1.0, 1.0], "a", 0.0, "not positive"),
        (&[1.0, 1.0], "a", f64::NAN, "not positive"),
        (&[1.0, 1.0], "a", f64::INFINITY, "not between"),
        (&[1.0, 1.0], "", 1.0, "no name"),
        (&[1.0, 1.0], "a\nb", 1.0, "control character"),
    ];
    for (values, variant, seconds, why) in cases {
        let error = samples.add(values, variant, seconds).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
    assert_eq!(samples.cases(), 0);
    let error = exact(7).train(0).unwrap_err().to_string();
    assert!(
        error.contains("needs 8 cases") && error.contains("have 7"),
        "{error}"
    );
    for values in [&[1.0, 1.0][..], &[1.0, f64::NAN, 1.0], &[1.0, 1.0, 0.0]] {
        assert_eq!(TRAINED.predict(values), None);
    }
}

#[test]
fn of_repeated_timings_the_most_telling_counts() {
    let mut samples = empty(&["n, m"]);
    for seconds in [3e-3, 2e-3, 4e-3] {
        samples.add(&[0.0], "whole", seconds).unwrap();
        samples.add_at_least(&[-0.0], "cut", seconds).unwrap();
        samples.add_at_least(&[0.0], "whole", 1.0).unwrap();
    }
    let expected = "\"n, m\",algorithm,time_ms,cut_short\n0,whole,2,0\n0,cut,4,1\n";
    assert_eq!(samples.table(), expected);
}
