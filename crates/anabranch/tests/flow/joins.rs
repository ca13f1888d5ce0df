//! Data with so many parts or readers that empty tasks stand in for them. The oracle's is too small.

use std::ops::Range;

use anabranch::{ErrorKind, Runtime};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{Gate, Log, failure, runtime};

const LENGTH: usize = 600;
const WIDE: [Range<usize>; 3] = [0..LENGTH, 0..300, 250..LENGTH];

#[derive(Clone, Debug)]
enum Step {
    Read(usize),
    Add { at: usize, commutes: bool },
    SetOnHost(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        40 => (0..WIDE.len()).prop_map(Step::Read),
        4 => (0..LENGTH, any::<bool>()).prop_map(|(at, commutes)| Step::Add { at, commutes }),
        1 => (0..LENGTH).prop_map(Step::SetOnHost),
    ];
    proptest::collection::vec(step, 0..200)
}

proptest! {
    #![proptest_config(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn wide_reads_see_what_a_serial_run_does(steps in steps(), threads in 1..4_usize) {
        let mut serial = [0; LENGTH];
        let runtime = Runtime::builder().threads(threads).inline(false).build().unwrap();
        let outcome = runtime.flow(|f| {
            let x = f.own_slice(serial);
            f.split(x, LENGTH / 2)?;
            for (position, step) in steps.into_iter().enumerate() {
                // Later tasks go first, unless something orders them.
                let priority = position as i32;
                match step {
                    Step::Read(which) => {
                        let range = WIDE[which].clone();
                        let part = f.part(x, range.start, range.len())?;
                        let expected = serial[range].to_vec();
                        f.with().priority(priority).task(part.read(), move |x| assert_eq!(x, expected));
                    }
                    Step::Add { at, commutes } => {
                        serial[at] += 1;
                        let part = f.part(x, at, 1)?;
                        let task = f.with().priority(priority).sequential_consistency(!commutes);
                        task.task(part.update(), |x| x[0] += 1);
                    }
                    Step::SetOnHost(at) => {
                        serial[at] = position;
                        let part = f.part(x, at, 1)?;
                        f.write(part, |x| x[0] = position)?;
                    }
                }
            }
            f.release(x)
        });
        outcome.unwrap();
    }
}

#[test]
fn a_frequent_wide_read_is_refused_like_any_other() {
    for kind in [ErrorKind::AliasedAccess, ErrorKind::UnwrittenData] {
        failure(kind, |f| {
            let x = f.own_slice([0; LENGTH]);
            let parts = f.split(x, LENGTH)?;
            (0..10).for_each(|_| _ = f.task(x.read(), |_| ()));
            if kind == ErrorKind::AliasedAccess {
                f.task((x.read(), parts[5].write()), |_| ());
            } else {
                f.invalidate(parts[5])?;
                f.task(x.read(), |_| ());
            }
            Ok(())
        });
    }
}

#[test]
fn poison_reaches_every_wide_reader_until_it_is_overwritten() {
    let log = Log::default();
    failure(ErrorKind::TaskFailed, |f| {
        let x = f.own_slice([0; LENGTH]);
        let parts = f.split(x, LENGTH)?;
        f.try_task(parts[5].update(), |_| Err("no".into()));
        (0..10).for_each(|_| _ = f.task(x.read(), |_| log.add("poisoned")));
        f.task(parts[5].write(), |x| x[0] = 1);
        (0..10).for_each(|_| _ = f.task(x.read(), |_| log.add("mended")));
        Ok(())
    });
    assert_eq!(log.entries(), ["mended"; 10]);
}

#[test]
fn a_reader_after_a_cut_does_not_wait_for_those_before_it() {
    let gate = Gate::default();
    let outcome = runtime(2).flow(|f| {
        let x = f.own_slice([0; 8]);
        (0..10).for_each(|_| _ = f.with().after_tag(1).task(x.read(), |_| gate.arrive()));
        let parts = f.split(x, 8)?;
        f.with().tag(1).task(parts[0].read(), |_| ());
        f.task(parts[1].write(), |_| gate.wait_for(10));
        Ok(())
    });
    outcome.unwrap();
}
