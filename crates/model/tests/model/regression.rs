//! Footprints that were never measured.

use crate::*;

/// Five runs of each size from 2¹⁰ to 2²⁰.
fn measured(mut cost: impl FnMut(f64) -> f64) -> Arc<Model> {
    let model = new_model();
    for size in (10..=20).map(|power| 2f64.powi(power)) {
        record(&sized(&model, size), &[(); 5].map(|()| cost(size)));
    }
    model
}

#[test]
fn it_finds_powers_with_and_without_an_overhead_in_noisy_timings() {
    let mut random = Random(2);
    for exponent in [0.5, 1.0, 1.2, 1.5, 2.0, 3.0] {
        for overhead in [0.0, 2e-3] {
            let cost = |size: f64| overhead + (size / 1e6).powf(exponent);
            let model = measured(|size| random.disturb(cost(size)));
            for size in [1500.0, 50_000.0, 700_000.0, 2e6] {
                let prediction = sized(&model, size).predict().unwrap();
                assert_eq!(sized(&model, size).samples(), 0);
                assert_near(prediction.seconds, cost(size), prediction.spread.min(0.1));
            }
        }
    }
}

#[test]
fn a_size_whose_runs_were_all_disturbed_does_not_bend_it() {
    for spoilt in [1024.0, 32768.0, 1048576.0] {
        let model = measured(|size| size * if size == spoilt { 3e-8 } else { 1e-9 });
        for size in [1100.0, 33_000.0, 1e6] {
            assert_near(seconds(&sized(&model, size)).unwrap(), size * 1e-9, 0.03);
        }
    }
}

#[test]
fn two_interrupted_runs_do_not_spoil_the_sizes_around_them() {
    let model = new_model();
    for size in (1..=40).map(f64::from) {
        sized(&model, size).record(if size > 38.0 { 10.0 * size } else { size });
    }
    assert_near(seconds(&sized(&model, 39.5)).unwrap(), 39.5, 0.03);
}

#[test]
fn it_follows_the_step_where_data_outgrows_a_cache() {
    let cost = |size: f64| size * if size > 40_000.0 { 3e-9 } else { 1e-9 };
    let model = measured(cost);
    for size in [3000.0, 12_000.0, 200_000.0, 700_000.0] {
        assert_near(seconds(&sized(&model, size)).unwrap(), cost(size), 0.25);
    }
}

#[test]
fn it_doubts_sizes_beyond_its_own_and_says_nothing_of_far_ones() {
    let model = measured(|size| size * 1e-9);
    let spread = |size| sized(&model, size).predict().map(|p| p.spread);
    assert!(spread(4e6).unwrap() > 3.0 * spread(5e5).unwrap());
    assert_eq!([spread(200.0), spread(5e6)], [None, None]);
}

#[test]
fn it_needs_three_sizes_and_gives_way_to_a_measurement() {
    let model = new_model();
    let unseen = sized(&model, 3000.0);
    for size in [1000.0, 2000.0, 4000.0] {
        assert_eq!(unseen.predict(), None);
        sized(&model, size).record(size);
    }
    assert_near(seconds(&unseen).unwrap(), 3000.0, 1e-6);
    unseen.record(7.0);
    assert_eq!(seconds(&unseen), Some(7.0));
}

#[test]
fn it_follows_a_machine_that_changes() {
    let model = measured(|size| size * 1e-9);
    let unseen = sized(&model, 50_000.0);
    assert_near(seconds(&unseen).unwrap(), 5e-5, 0.01);
    for size in (10..=20).map(|power| 2f64.powi(power)) {
        record(&sized(&model, size), &[size * 1.6e-9; 8]);
    }
    assert_near(seconds(&unseen).unwrap(), 8e-5, 0.01);
}

#[test]
fn wild_sizes_and_timings_give_finite_predictions_and_a_readable_file() {
    let edges = [0.0, -1.0, 1e-300, 1e300, f64::NAN, f64::INFINITY];
    for seed in 0..100 {
        let mut random = Random(seed);
        let reach = 10f64.powf(30.0 * random.unit());
        let mut wild = || match random.unit() < 0.1 {
            true => edges[(random.unit() * 6.0) as usize],
            false => random.between(1.0 / reach, reach),
        };
        let cache = tempfile::tempdir().unwrap();
        for _ in 0..2 {
            let store = Store::open(Some(cache.path()));
            let (model, link) = (store.model(KEY), store.link("a", "b"));
            for _ in 0..6 {
                sized(&model, wild()).record(wild());
                link.record(wild() as usize, wild());
                if let Some(p) = sized(&model, wild()).predict() {
                    let sane = p.seconds > 0.0 && p.seconds.is_finite() && p.spread.is_finite();
                    assert!(sane, "seed {seed}: {p:?}");
                }
                let transfer = link.predict(wild() as usize).unwrap_or(0.0);
                assert!((0.0..f64::INFINITY).contains(&transfer), "seed {seed}");
            }
            assert_eq!(store.warning(), None, "seed {seed}");
        }
    }
}
