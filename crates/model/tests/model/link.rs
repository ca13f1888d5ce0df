//! Transfers.

use crate::*;

fn cost(bytes: usize) -> f64 {
    1e-5 + bytes as f64 / 1e10
}

#[test]
fn latency_and_bandwidth_come_from_noisy_transfers_and_are_kept() {
    let (cache, mut random) = (tempfile::tempdir().unwrap(), Random(3));
    for process in 0..2 {
        let store = Store::open(Some(cache.path()));
        let link = store.link("host", "gpu");
        if process == 0 {
            assert_eq!(link.predict(1000), None);
            for _ in 0..100 {
                let bytes = random.between(1e2, 1e8) as usize;
                link.record(bytes, random.disturb(cost(bytes)));
            }
        }
        for bytes in [0, 4096, 1 << 20, 1 << 30] {
            assert_near(link.predict(bytes).unwrap(), cost(bytes), 0.03);
        }
        assert_eq!(store.link("gpu", "host").predict(4096), None);
    }
}

#[test]
fn small_transfers_say_nothing_of_bandwidth() {
    let link = Store::in_memory().link("host", "gpu");
    link.record(64, cost(64));
    assert_near(link.predict(512).unwrap(), cost(512), 0.01);
    assert_eq!(link.predict(1 << 20), None);
}

#[test]
fn one_large_transfer_scales_to_others() {
    let link = Store::in_memory().link("host", "gpu");
    link.record(3_686_400, cost(3_686_400));
    for bytes in [3_686_400, 1 << 21, 1 << 30] {
        assert_near(link.predict(bytes).unwrap(), cost(bytes), 0.05);
    }
}

#[test]
fn a_cold_first_transfer_is_forgotten() {
    let link = Store::in_memory().link("host", "gpu");
    link.record(1 << 20, 0.5);
    assert_near(link.predict(1 << 20).unwrap(), 0.5, 1e-9);
    link.record(1 << 20, cost(1 << 20));
    assert_near(link.predict(1 << 20).unwrap(), cost(1 << 20), 1e-9);
}
