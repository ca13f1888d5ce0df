//! Choosing a codelet's variant: by limits, by name, and by a network.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anabranch::{Codelet, Data, ErrorKind, Result, Runtime, RuntimeBuilder, With, Write};

use crate::assert_mentions;

/// Its variants write their names. The parameter is a size.
type Marker = Codelet<Write<Data<&'static str>>, usize>;

fn marker() -> Marker {
    Marker::new("mark").features(["n"], |_, &n| [n as f64])
}

fn add(codelet: Marker, name: &'static str) -> Marker {
    codelet.cpu(name, move |mark, _| *mark = name)
}

fn builder(cache: &Path) -> RuntimeBuilder {
    Runtime::builder().threads(1).cache(cache)
}

fn call_with(
    runtime: &Runtime,
    (codelet, n): (&Marker, usize),
    options: impl for<'f, 'e> FnOnce(With<'f, 'e>) -> With<'f, 'e>,
) -> Result<&'static str> {
    runtime.flow(|f| {
        let mark = f.own("");
        options(f.with()).call(codelet, mark.write(), n);
        f.read(mark, |mark| *mark)
    })
}

fn call(runtime: &Runtime, codelet: &Marker, n: usize) -> &'static str {
    call_with(runtime, (codelet, n), |with| with).unwrap()
}

/// A default network that predicts these milliseconds at any size, with little doubt.
fn expecting<const N: usize>(codelet: Marker, names: [&str; N], times: [f64; N]) -> Marker {
    codelet.default_network(&["n"], &names, move |_, seconds, spreads| {
        seconds.copy_from_slice(&times.map(|time| 1e-3 * time));
        spreads.fill(0.05);
        true
    })
}

#[test]
fn a_winner_does_not_run_where_it_does_not_apply() {
    let cache = tempfile::tempdir().unwrap();
    let runtime = builder(cache.path()).build().unwrap();
    let codelet = add(add(marker(), "plain"), "by fours").when(|_, n| n % 4 == 0);
    let codelet = expecting(codelet, ["by fours", "plain"], [1.0, 9.0]);
    assert_eq!(
        [8, 7].map(|n| call(&runtime, &codelet, n)),
        ["by fours", "plain"]
    );

    let forced = |n, name| call_with(&runtime, (&codelet, n), |with| with.variant(name));
    assert_eq!(forced(8, "plain").unwrap(), "plain");
    for (name, why) in [("by fours", "does not apply"), ("other", "has no variant")] {
        let error = forced(7, name).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoWorker);
        assert_mentions(&error, &[name, why]);
    }
}

#[test]
fn the_fastest_variant_within_the_workspace_limit_runs() {
    let cache = tempfile::tempdir().unwrap();
    let runtime = builder(cache.path()).build().unwrap();
    let mut codelet = marker();
    for (name, time, bytes) in [("first", 1, 1000), ("second", 2, 100), ("third", 5, 0)] {
        let costed = add(codelet, name).cost(move |_, _, _| Duration::from_millis(time));
        codelet = costed.workspace(move |_, _| bytes);
    }
    let codelet = codelet.when(|_, &n| n > 0);
    let within =
        |codelet, n, limit| call_with(&runtime, (codelet, n), |w| w.workspace_limit(limit));
    let chosen = [1000, 100, 99, 0].map(|limit| within(&codelet, 1, limit).unwrap());
    assert_eq!(chosen, ["first", "second", "third", "third"]);
    let limited = codelet.clone().workspace_limit(100);
    assert_eq!(call(&runtime, &limited, 1), "second");
    assert_eq!(within(&limited, 1, 5000).unwrap(), "second");

    let error = within(&codelet, 0, 99).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert_mentions(&error, &["limit is 99 bytes", "at least 100", "second"]);
}

#[test]
fn alternating_shapes_are_each_settled_once() {
    let slow = |mark: &mut &str, _: &usize| {
        std::thread::sleep(Duration::from_millis(5));
        *mark = "slow";
    };
    let measured = add(marker().cpu("slow", slow), "fast");
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let guided = (measured.clone()).default_network(&["n"], &["slow", "fast"], move |_, s, d| {
        counter.fetch_add(1, Relaxed);
        s.copy_from_slice(&[5e-3, 1e-5]);
        d.fill(0.1);
        true
    });
    // Five trials a shape, and room for one of the fast variant that is interrupted.
    for (codelet, trials) in [(measured, 10..=14), (guided, 0..=4)] {
        let cache = tempfile::tempdir().unwrap();
        let runtime = builder(cache.path()).build().unwrap();
        let marks = (0..2000).map(|turn| call(&runtime, &codelet, 1 + turn % 2));
        let slow_runs = marks.filter(|&mark| mark == "slow").count();
        assert!(trials.contains(&slow_runs), "{slow_runs}");
    }
    assert_eq!(asked.load(Relaxed), 2);
}

#[test]
fn calls_that_differ_only_in_a_feature_are_timed_apart() {
    let slow_at = |name, size| {
        move |mark: &mut &str, &n: &usize| {
            std::thread::sleep(Duration::from_millis(if n == size { 10 } else { 0 }));
            *mark = name;
        }
    };
    let codelet = (marker().cpu("even", slow_at("even", 1))).cpu("odd", slow_at("odd", 2));
    let cache = tempfile::tempdir().unwrap();
    let runtime = builder(cache.path()).build().unwrap();
    let marks: Vec<_> = (0..20)
        .map(|_| [1, 2].map(|n| call(&runtime, &codelet, n)))
        .collect();
    assert_eq!(marks[19], ["odd", "even"]);
}

#[test]
fn a_deterministic_runtime_goes_by_the_default_network_among_exact_variants() {
    let cache = tempfile::tempdir().unwrap();
    let runtime = builder(cache.path()).deterministic(true).build().unwrap();
    let racy = add(marker(), "racy").nondeterministic();
    let codelet = add(add(racy.clone(), "first"), "second");
    assert_eq!(call(&runtime, &codelet, 1), "first");
    let codelet = expecting(codelet, ["racy", "first", "second"], [1.0, 2.01, 2.0]);
    assert!((0..50).all(|_| call(&runtime, &codelet, 1) == "second"));
    assert_eq!(codelet.choose(&runtime, &[1.0], |_| true), Some("second"));
    let error = call_with(&runtime, (&racy, 1), |with| with).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Nondeterministic);
}

#[test]
fn a_network_with_other_features_or_variants_does_no_harm() {
    let cache = tempfile::tempdir().unwrap();
    let runtime = builder(cache.path()).build().unwrap();
    let codelet = add(add(marker(), "known"), "new");
    let partial = expecting(codelet.clone(), ["gone", "known"], [1.0, 2.0]);
    assert_eq!(partial.choose(&runtime, &[1.0], |_| true), Some("known"));
    assert_eq!(call(&runtime, &partial, 1), "new", "it has to be measured");
    let foreign = (codelet.clone()).default_network(&["m"], &["new"], |_, _, _| unreachable!());
    let broken = codelet.default_network(&["n"], &["new"], |_, seconds, _| {
        seconds.fill(f64::NAN);
        true
    });
    for (codelet, n) in [(foreign, 2), (broken, 3)] {
        assert_eq!(codelet.choose(&runtime, &[1.0], |_| true), None);
        assert_eq!(call(&runtime, &codelet, n), "known");
    }
}

#[test]
fn tuning_outlives_its_runtime_and_serves_sizes_that_it_never_saw() {
    let cache = tempfile::tempdir().unwrap();
    let start = |settings: fn(RuntimeBuilder) -> RuntimeBuilder| {
        settings(builder(cache.path())).build().unwrap()
    };
    let codelet = add(add(marker(), "first"), "second").work(|_, &n| n as f64);
    let codelet = expecting(codelet.library("marks 1"), ["first", "second"], [1.0, 9.0]);
    // It is interrupted halfway, and goes on from what it saved.
    for half in [0..16, 16..31] {
        let runtime = start(|same| same);
        let mut tuner = codelet.tuner(&runtime).unwrap();
        assert_eq!(tuner.cases(), half.start);
        for n in half.map(|step| 10f64.powf(1.0 + step as f64 / 10.0).round()) {
            tuner.add(&[n, n], "first", 1e-3 * n).unwrap();
            tuner.add(&[n, n], "second", 0.1 + 1e-4 * n).unwrap();
        }
        tuner.save().unwrap();
    }
    let runtime = start(|same| same);
    let mut tuner = codelet.tuner(&runtime).unwrap();
    assert_mentions(
        &tuner.add(&[1.0, 1.0], "third", 1.0).unwrap_err(),
        &["third"],
    );
    assert_eq!(call(&runtime, &codelet, 500), "first");
    let network = tuner.train(0).unwrap();
    tuner.install(&network).unwrap();
    assert_eq!(call(&runtime, &codelet, 500), "second");
    let newer = codelet.clone().library("marks 2");
    assert!(newer.tuner(&runtime).unwrap().install(&network).is_err());

    // These runtimes stay, since dropping one would save the times of these empty bodies.
    let later = [(); 2].map(|()| start(|same| same));
    assert_eq!(call(&later[0], &codelet, 50), "first");
    assert_eq!(call(&later[1], &codelet, 500), "second");
    let choice = |codelet: &Marker, runtime| {
        let choice = codelet.choose(&runtime, &[700.0, 700.0], |_| true);
        choice.unwrap().to_owned()
    };
    assert_eq!(choice(&codelet, start(|same| same)), "second");
    assert_eq!(choice(&newer, start(|same| same)), "first");
    assert_eq!(choice(&codelet, start(|other| other.threads(2))), "first");
    assert_eq!(
        choice(&codelet, start(|other| other.deterministic(true))),
        "first"
    );
    assert_eq!(codelet.choose(&runtime, &[1e9, 1e9], |_| true), None);
}
