//! Choosing by a network's estimates, and correcting them.

use anabranch_model::{Estimate, Origin, should_try};

use crate::*;

const VARIANTS: [&str; 4] = ["a", "b", "c", "d"];
/// What the network says, in milliseconds.
const PREDICTED: [f64; 4] = [1.0, 1.6, 5.0, 20.0];

fn entries(store: &Store, shape: usize, spread: f64, origin: Origin) -> Vec<Arc<Entry>> {
    let variant = |(variant, time): (&str, f64)| {
        let model = store.model(Key { variant, ..KEY });
        (model, Estimate::new(1e-3 * time, spread))
    };
    let variants: Vec<_> = VARIANTS.into_iter().zip(PREDICTED).map(variant).collect();
    Entry::guided(&variants, &format!("shape={shape}"), 1.0, origin)
}

/// Runs `tasks` as a scheduler does, and counts each variant's runs. A first run is cold.
fn run(entries: &[Arc<Entry>], tasks: usize, milliseconds: [f64; 4]) -> [usize; 4] {
    let mut runs = [0; 4];
    for _ in 0..tasks {
        let predicted = (0..4).filter_map(|index| Some((index, seconds(&entries[index])?)));
        let (best, time) = predicted.min_by(|a, b| a.1.total_cmp(&b.1)).unzip();
        let rivals = || (0..4).filter(|&index| Some(index) != best);
        let trial = rivals().find(|&index| should_try(&entries[index], time));
        match trial {
            Some(index) => entries[index].trying(),
            None => rivals().for_each(|index| entries[index].passed_over(time.unwrap())),
        }
        let chosen = trial.or(best).unwrap();
        let cold = if entries[chosen].samples() == 0 {
            1.5
        } else {
            1.0
        };
        entries[chosen].record(1e-3 * cold * milliseconds[chosen]);
        runs[chosen] += 1;
    }
    runs
}

#[test]
fn a_sure_prediction_is_not_checked_against_its_rivals() {
    let store = Store::in_memory();
    let entries = entries(&store, 0, 0.1, Origin::Tuned);
    let first = entries[1].predict().unwrap();
    assert_eq!(first.seconds, 1.6e-3);
    assert_eq!(run(&entries, 200, PREDICTED), [200, 0, 0, 0]);
}

#[test]
fn only_rivals_within_the_doubt_are_measured() {
    let store = Store::in_memory();
    let entries = entries(&store, 0, 0.4, Origin::Tuned);
    assert_eq!(run(&entries, 100, PREDICTED), [98, 2, 0, 0]);
}

#[test]
fn far_from_the_training_data_all_are_measured() {
    let store = Store::in_memory();
    let entries = entries(&store, 0, 1.0, Origin::Tuned);
    assert_eq!(seconds(&entries[0]), None);
    assert_eq!(run(&entries, 100, [9.0, 9.0, 9.0, 1.0]), [5, 5, 5, 85]);
}

#[test]
fn shapes_that_never_repeat_go_to_the_favourite() {
    let store = Store::in_memory();
    let once = |shape| run(&entries(&store, shape, 0.4, Origin::Tuned), 1, PREDICTED)[0];
    let favoured: usize = (0..1000).map(once).sum();
    assert!((985..1000).contains(&favoured), "{favoured}");
}

#[test]
fn a_machine_of_another_speed_costs_few_trials() {
    for factor in [0.2, 3.0] {
        let store = Store::in_memory();
        let mut runs = [0; 4];
        for shape in 0..20 {
            let entries = entries(&store, shape, 0.1, Origin::Borrowed);
            let more = run(&entries, 10, PREDICTED.map(|time| factor * time));
            runs = std::array::from_fn(|index| runs[index] + more[index]);
        }
        assert!(runs[1] <= 8 && runs[2..] == [0, 0], "{factor}: {runs:?}");
        let unseen = entries(&store, 99, 0.1, Origin::Borrowed);
        assert_near(seconds(&unseen[3]).unwrap(), factor * 20e-3, 0.05);
    }
}

#[test]
fn a_wrong_favourite_is_corrected_for_other_shapes_and_processes() {
    let (cache, actual) = (tempfile::tempdir().unwrap(), [4.0, 1.6, 5.0, 20.0]);
    let store = Store::open(Some(cache.path()));
    let runs = run(&entries(&store, 0, 0.1, Origin::Tuned), 50, actual);
    assert!(runs[0] == 2 && runs[1] >= 46 && runs[3] == 0, "{runs:?}");
    drop(store);
    let store = Store::open(Some(cache.path()));
    let entries = entries(&store, 1, 0.1, Origin::Tuned);
    assert_eq!(run(&entries, 2, actual), [0, 2, 0, 0]);
}

#[test]
fn sure_losers_share_one_percent_so_a_hidden_winner_is_found() {
    let store = Store::in_memory();
    let runs = run(&entries(&store, 0, 0.1, Origin::Tuned), 30_000, PREDICTED);
    let trials: f64 = (1..4)
        .map(|index| runs[index] as f64 * PREDICTED[index])
        .sum();
    assert!((200.0..330.0).contains(&trials), "{runs:?}");

    let store = Store::in_memory();
    let entries = entries(&store, 0, 0.1, Origin::Tuned);
    let runs = run(&entries, 3000, [1.0, 1.6, 0.5, 20.0]);
    // A third of 1% pays for a trial of 5 ms after 1500 tasks.
    assert!(
        (1400..1700).contains(&runs[0]) && runs[2] > 1290,
        "{runs:?}"
    );
}
