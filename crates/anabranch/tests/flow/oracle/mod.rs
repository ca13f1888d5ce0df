//! Random programs must give what running them one by one gives: the same values, the same poison
//! and the same error.

mod parallel;
mod program;
mod serial;

use anabranch::Runtime;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use program::Step;

fn config() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(0x616e_6162),
        failure_persistence: None,
        ..Config::default()
    }
}

/// More threads than most test machines have cores, and windows that are nearly always full.
fn runtimes() -> impl Strategy<Value = (usize, usize, bool)> {
    let pick = proptest::sample::select;
    (
        pick(&[1, 2, 3, 16][..]),
        pick(&[1, 2, 7, 4096][..]),
        any::<bool>(),
    )
}

fn agree(steps: &[Step], (threads, window, traced): (usize, usize, bool), failures: bool) {
    let (steps, expected) = serial::run(steps, failures);
    let builder = Runtime::builder().threads(threads).window(window);
    let builder = if traced {
        builder.record_trace()
    } else {
        builder
    };
    assert_eq!(parallel::run(&builder.build().unwrap(), &steps), expected);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn programs_equal_a_serial_run(steps in program::steps(), runtime in runtimes()) {
        agree(&steps, runtime, false);
    }

    #[test]
    fn failures_spread_as_in_a_serial_run(steps in program::steps(), runtime in runtimes()) {
        agree(&steps, runtime, true);
    }
}
