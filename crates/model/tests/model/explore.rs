//! What trying rivals costs, and what it finds.

use anabranch_model::should_try;

use crate::*;

/// Chooses between two variants as a scheduler does.
fn choose(entries: &[Arc<Entry>; 2]) -> usize {
    let predicted = [0, 1].map(|index| seconds(&entries[index]));
    let time = |index: usize| predicted[index].unwrap_or(f64::INFINITY);
    let best = usize::from(time(1) < time(0));
    let rival = &entries[1 - best];
    if should_try(rival, predicted[best]) {
        rival.trying();
        return 1 - best;
    }
    if let Some(seconds) = predicted[best] {
        rival.passed_over(seconds);
    }
    best
}

/// The time that tasks of these sizes take, over that of always choosing right.
fn run(
    store: &Store,
    sizes: impl IntoIterator<Item = f64>,
    costs: impl Fn(f64) -> [f64; 2],
    random: &mut Random,
) -> f64 {
    let models = ["first", "second"].map(|variant| store.model(Key { variant, ..KEY }));
    let (mut taken, mut least) = (0.0, 0.0);
    for size in sizes {
        let (entries, costs) = (models.each_ref().map(|m| sized(m, size)), costs(size));
        let chosen = choose(&entries);
        entries[chosen].record(random.disturb(costs[chosen]));
        taken += costs[chosen];
        least += costs[0].min(costs[1]);
    }
    taken / least
}

/// The second has an overhead, and wins from a size of about 10⁵.
fn crossing(size: f64) -> [f64; 2] {
    [size * 1e-9, 1e-4 + size * 1e-10]
}

#[test]
fn a_slower_rival_costs_about_a_hundredth() {
    for slower in [1.2, 2.0, 10.0, 100.0] {
        let (store, mut random) = (Store::in_memory(), Random(4));
        let mut run = |tasks| run(&store, vec![1.0; tasks], |_| [1.0, slower], &mut random);
        run(20);
        let ratio = run(12_000);
        assert!(1.0 < ratio && ratio < 1.012, "{slower}: {ratio}");
    }
}

#[test]
fn a_second_process_does_not_calibrate_again() {
    let (cache, mut random) = (tempfile::tempdir().unwrap(), Random(5));
    let [first, second] = [(); 2].map(|()| {
        let store = Store::open(Some(cache.path()));
        run(&store, [1.0; 50], |_| [1e-3, 1e-2], &mut random)
    });
    assert!(first > 1.5 && second == 1.0, "{first}, {second}");
}

#[test]
fn a_hopeless_rival_gets_only_two_long_runs() {
    let ratio = run(
        &Store::in_memory(),
        [1.0; 100],
        |_| [1.0, 51.0],
        &mut Random(6),
    );
    assert_eq!(ratio, 2.0);
}

#[test]
fn a_rival_that_has_become_faster_is_found_even_by_short_processes() {
    let (cache, mut random) = (tempfile::tempdir().unwrap(), Random(7));
    let mut process = |rival: f64| {
        let store = Store::open(Some(cache.path()));
        run(&store, [1.0; 10], |_| [1e-3, rival], &mut random)
    };
    process(2e-3);
    let ratios: Vec<_> = (0..30).map(|_| process(5e-4)).collect();
    assert_eq!((ratios[0], ratios[29]), (2.0, 1.0), "{ratios:?}");
}

#[test]
fn the_best_variant_is_found_for_each_of_a_few_sizes() {
    for seed in 0..10 {
        let (cache, mut random) = (tempfile::tempdir().unwrap(), Random(seed));
        let [_, second] = [(); 2].map(|()| {
            let sizes = [1e3, 1e4, 5e4, 2e5, 1e6, 4e6].repeat(30);
            run(
                &Store::open(Some(cache.path())),
                sizes,
                crossing,
                &mut random,
            )
        });
        assert!(second < 1.05, "seed {seed}: {second}");
    }
}

#[test]
fn the_best_variant_is_found_for_sizes_that_never_repeat() {
    for seed in 0..10 {
        let (cache, mut random) = (tempfile::tempdir().unwrap(), Random(seed));
        let [_, second] = [(); 2].map(|()| {
            let sizes: Vec<_> = (0..200).map(|_| random.between(1e3, 4e6)).collect();
            run(
                &Store::open(Some(cache.path())),
                sizes,
                crossing,
                &mut random,
            )
        });
        assert!(second < 1.05, "seed {seed}: {second}");
    }
}

#[test]
fn a_burst_sends_two_tasks_to_an_unknown_device_and_a_lost_trial_is_made_up_for() {
    let entry = sized(&new_model(), 1.0);
    let offer = |_: &u32| {
        let wanted = should_try(&entry, Some(1.0));
        match wanted {
            true => entry.trying(),
            false => entry.passed_over(1.0),
        }
        wanted
    };
    let trials: Vec<_> = (0..1000).filter(offer).collect();
    assert!(matches!(trials[..], [0, 1, 300..500]), "{trials:?}");
}
