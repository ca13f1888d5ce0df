//! One footprint's timings.

use crate::*;

fn after(timings: &[f64]) -> Arc<Entry> {
    let entry = sized(&new_model(), 1000.0);
    record(&entry, timings);
    entry
}

#[test]
fn one_timing_gives_a_prediction_and_more_narrow_it() {
    assert_eq!(after(&[]).predict(), None);
    let [first, later] = [1, 10].map(|runs| after(&vec![2.0; runs]).predict().unwrap());
    assert_eq!(first.seconds, 2.0);
    assert!(first.spread > 0.2 && later.spread < 0.01);
}

#[test]
fn the_spread_follows_the_noise() {
    let noisy = after(&[1.0, 1.2, 0.8].repeat(5)).predict().unwrap();
    assert_eq!(noisy.seconds, 1.0);
    assert!((0.15..0.35).contains(&noisy.spread), "{noisy:?}");
}

#[test]
fn a_cold_start_and_interruptions_do_not_count() {
    assert_eq!(seconds(&after(&[900.0, 100.0])), Some(100.0));
    let disturbed = after(&[900.0, 100.0, 110.0, 400.0, 90.0]);
    assert_eq!((seconds(&disturbed), disturbed.samples()), (Some(100.0), 5));

    let (entry, mut random) = (after(&[1.0; 15]), Random(1));
    for _ in 0..2000 {
        entry.record(random.disturb(1.0));
        assert_near(seconds(&entry).unwrap(), 1.0, 0.05);
    }
}

#[test]
fn a_speed_up_is_believed_at_the_third_run_and_a_slowdown_at_the_eighth() {
    for (now, runs) in [(0.1, 3), (10.0, 8)] {
        let entry = after(&[1.0; 1000]);
        record(&entry, &vec![now; runs - 1]);
        assert_eq!(seconds(&entry), Some(1.0));
        entry.record(now);
        assert_eq!(seconds(&entry), Some(now));
    }
}

#[test]
fn impossible_timings_are_ignored_and_a_prediction_is_never_zero() {
    let entry = after(&[f64::NAN, -1.0, f64::INFINITY, f64::NEG_INFINITY]);
    assert_eq!((entry.samples(), entry.predict()), (0, None));
    for zero in [0.0, -0.0] {
        assert_eq!(seconds(&after(&[zero])), Some(1e-12));
    }
}

#[test]
fn each_part_of_a_key_and_the_footprint_keep_timings_apart() {
    let store = Store::in_memory();
    entry(&store, KEY).record(1.0);
    assert_eq!(seconds(&entry(&store, KEY)), Some(1.0));
    let (name, variant, device, code) = ("other", "other", "other", 2);
    for other in [
        Key { name, ..KEY },
        Key { variant, ..KEY },
        Key { device, ..KEY },
        Key { code, ..KEY },
    ] {
        assert_eq!(entry(&store, other).predict(), None, "{other:?}");
    }
    assert_eq!(store.model(KEY).entry("i8[1000]", 1000.0).predict(), None);
}

#[test]
fn threads_lose_no_timing() {
    let model = new_model();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..1000 {
                    let entry = sized(&model, 1000.0);
                    entry.record(2.0);
                    assert_eq!(seconds(&entry), Some(2.0));
                }
            });
        }
    });
    assert_eq!(sized(&model, 1000.0).samples(), 4000);
}

#[test]
fn endless_shapes_push_out_old_ones_but_not_rare_sizes_or_those_in_use() {
    let model = new_model();
    sized(&model, 10.0).record(1.0);
    let held = sized(&model, 100_000.0);
    for size in 100_001..102_000 {
        sized(&model, size.into()).record(1.0);
    }
    held.record(1.0);
    let samples = [10.0, 100_000.0, 100_001.0, 101_999.0].map(|n| sized(&model, n).samples());
    assert_eq!(samples, [1, 1, 0, 1]);
}
