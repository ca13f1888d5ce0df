//! Errors, panics, poison and cancellation.

use std::error::Error as _;
use std::num::ParseIntError;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anabranch::{Error, ErrorKind, Runtime};

use crate::{Gate, Log, assert_mentions, failure, runtime};

#[test]
fn an_error_keeps_its_source_name_and_line() {
    let error = failure(ErrorKind::TaskFailed, |f| {
        let options = f.with().name("parse");
        Ok(options.try_task((), |()| Ok("x".parse::<u8>().map(drop)?)))
    });
    assert_eq!(error.location().unwrap().line(), line!() - 3);
    assert_eq!(error.task_name(), Some("parse"));
    assert!(error.source().unwrap().is::<ParseIntError>());
    assert_mentions(&error, &["task \"parse\" failed: invalid digit"]);
}

#[test]
fn a_panic_skips_readers_and_spares_the_rest() {
    let (ran, witness) = (Log::default(), Arc::new(()));
    let error = failure(ErrorKind::TaskPanicked, |f| {
        let (input, broken, derived) = (f.own(0), f.own(0), f.own(0));
        f.task((input.read(), broken.write()), |_| panic!("row {}", 3));
        let held = witness.clone();
        f.task((broken.read(), derived.write()), move |_| {
            unreachable!("{held:?}")
        });
        f.task(derived.update(), |_| ran.add("second-hand reader"));
        f.task(input.update(), |_| ran.add("writer of the input"));
        f.task(broken.write(), |_| ran.add("overwriter"));
        f.task(broken.read(), |_| ran.add("reader of the new value"));
        Ok(())
    });
    assert_mentions(&error, &["panicked: row 3"]);
    let mut ran = ran.entries();
    ran.sort_unstable();
    assert_eq!(
        ran,
        [
            "overwriter",
            "reader of the new value",
            "writer of the input"
        ]
    );
    assert_eq!(Arc::strong_count(&witness), 1, "a skipped body is dropped");
}

#[test]
fn the_earliest_failure_wins_even_if_it_happens_last() {
    let later_failed = Gate::default();
    let error = failure::<()>(ErrorKind::TaskFailed, |f| {
        f.with().name("first").on_worker(1).try_task((), |()| {
            later_failed.wait_for(1);
            Err("slow".into())
        });
        let second = f.with().name("second").on_done(|_| later_failed.arrive());
        let second = second.try_task((), |()| Err("fast".into()));
        f.wait(second)
    });
    assert_eq!(error.task_name(), Some("first"));
}

#[test]
fn a_task_failure_comes_before_the_bodys_own_error() {
    failure::<()>(ErrorKind::Other, |_| Err(Error::other("mine")));
    failure::<()>(ErrorKind::TaskFailed, |f| {
        f.try_task((), |()| Err("the task's".into()));
        Err(Error::other("mine"))
    });
}

#[test]
fn a_handled_failure_ends_there_unless_its_poison_is_read_again() {
    let attempt = |read_again: bool| {
        runtime(2).flow(|f| {
            let x = f.own(0);
            let failed = f.try_task(x.write(), |_| Err("no".into()));
            let skipped = f.task(x.read(), |_| ());
            assert!(f.wait(failed).is_err() && f.wait(skipped).is_err());
            assert!(f.read(x, |_| ()).is_err());
            if read_again {
                f.task(x.read(), |_| ());
            }
            Ok(())
        })
    };
    assert!(attempt(false).is_ok());
    assert_eq!(attempt(true).unwrap_err().kind(), ErrorKind::TaskFailed);
}

#[test]
fn poison_outlasts_the_reuse_of_its_task() {
    failure(ErrorKind::TaskFailed, |f| {
        let x = f.own(0);
        f.try_task(x.write(), |_| Err("no".into()));
        assert!(f.wait_all().is_err());
        (0..1000).for_each(|_| _ = f.task((), |()| ()));
        Ok(f.task(x.read(), |_| unreachable!()))
    });
}

#[test]
fn panics_in_destructors_do_not_end_a_worker() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    failure(ErrorKind::TaskPanicked, |f| {
        let x = f.own(0);
        f.with()
            .on_worker(1)
            .task(x.write(), |_| std::panic::panic_any(Bomb));
        let bomb = Bomb;
        f.with().on_worker(1).task(x.read(), move |_| drop(bomb));
        Ok(f.with().on_worker(1).task((), |()| ()))
    });
}

#[test]
fn cancelling_lets_running_tasks_finish_and_skips_the_rest() {
    let mut x = 0;
    failure(ErrorKind::Cancelled, |f| {
        let (x, canceller) = (f.borrow_mut(&mut x), f.canceller());
        f.task(x.update(), move |x| {
            canceller.cancel();
            *x += 1;
        });
        f.read(x, |_| ())?;
        assert!(f.is_cancelled());
        (0..100).for_each(|_| _ = f.task(x.update(), |x| *x += 1));
        Ok(())
    });
    assert_eq!(x, 1);
}

#[test]
fn a_deadline_ends_a_wait_for_a_notifier_that_never_comes() {
    failure(ErrorKind::TimedOut, |f| {
        let _kept = f.notifier(1);
        f.set_deadline(Instant::now() + Duration::from_millis(10));
        f.wait_tag(1)
    });
}

#[test]
fn bad_settings_are_errors() {
    let builder = Runtime::builder;
    for bad in [
        builder().threads(0),
        builder().threads(usize::MAX),
        builder().window(0),
    ] {
        assert_eq!(bad.build().unwrap_err().kind(), ErrorKind::InvalidSetting);
    }
    let unbounded = builder()
        .threads(2)
        .window(usize::MAX)
        .window_bytes(0)
        .build()
        .unwrap();
    let count = unbounded.flow(|f| {
        let x = f.own(0);
        (0..1000).for_each(|_| _ = f.task(x.update(), |x| *x += 1));
        f.read(x, |x| *x)
    });
    assert_eq!(count.unwrap(), 1000);
}

#[test]
fn a_handled_failure_does_not_come_back_through_the_runtimes_own_tasks() {
    runtime(2)
        .flow(|f| {
            let x = f.own_slice([1, 0, 0]);
            assert!(
                f.map_reduce(x.read(), anabranch::Add, |x| 1 / x[0])
                    .is_err()
            );
            let failed = f.try_task(x.commute(), |_| Err("no".into()));
            assert!(f.wait(failed).is_err());
            f.task(x.write(), |x| x.fill(2));

            let released = f.own(0);
            f.release(released)?;
            let refused = f.task(released.reduce(anabranch::Add), |_| ());
            assert!(f.wait(refused).is_err());
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_tasks_error_is_dropped_by_the_time_its_flow_returns() {
    #[derive(Debug)]
    struct Holding(Arc<()>);
    impl std::fmt::Display for Holding {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "{} holders", Arc::strong_count(&self.0))
        }
    }
    impl std::error::Error for Holding {}

    let (witness, runtime) = (Arc::new(()), runtime(2));
    let outcome = runtime.flow(|f| {
        Ok(f.with()
            .on_worker(1)
            .try_task((), |()| Err(Holding(witness.clone()).into())))
    });
    assert!(outcome.is_err());
    drop(outcome);
    assert_eq!(Arc::strong_count(&witness), 1);
}
