//! Placement, callbacks, explicit dependencies and scopes.

use anabranch::{Data, DeviceKind, Error, ErrorKind, Flow, Result, current_worker};

use crate::{Gate, Log, assert_mentions, failure, runtime};

#[test]
fn a_placed_task_runs_on_its_worker() {
    let seen = Log::default();
    runtime(4)
        .flow(|f| {
            let chain = f.own(());
            for worker in [3, 0, 1, 2, 0, 3] {
                let options = f
                    .with()
                    .on_worker(worker)
                    .on_kinds(&[DeviceKind::Cuda, DeviceKind::Cpu]);
                options.task(chain.update(), |_| seen.add(current_worker().unwrap()));
            }
            Ok(())
        })
        .unwrap();
    assert_eq!(seen.entries(), [3, 0, 1, 2, 0, 3]);
}

#[test]
fn a_task_that_no_worker_can_run_is_an_error() {
    let error = failure(ErrorKind::NoWorker, |f| {
        Ok(f.with().name("far").on_worker(2).task((), |()| ()))
    });
    assert_mentions(&error, &["\"far\"", "worker 2", "options.rs"]);
    let error = failure(ErrorKind::NoWorker, |f| {
        let x = f.own(0);
        f.with()
            .on_kinds(&[DeviceKind::Cuda])
            .task(x.write(), |_| ());
        (0..100).for_each(|_| _ = f.task(x.update(), |_| unreachable!()));
        Ok(())
    });
    assert_mentions(&error, &["Cuda"]);
}

#[test]
fn a_synchronous_task_is_done_when_submitting_returns() {
    let ran = Log::default();
    failure(ErrorKind::TaskFailed, |f| {
        let x = f.own(0);
        f.task(x.write(), |_| ran.add(1));
        f.with().synchronous().task(x.read(), |_| ran.add(2));
        assert_eq!(ran.entries(), [1, 2]);
        Ok(f.with()
            .synchronous()
            .try_task((), |()| Err("still reported".into())))
    });
}

#[test]
fn explicit_dependencies_add_up_repeat_and_may_be_finished() {
    let order = Log::default();
    runtime(1)
        .flow(|f| {
            let done = f.with().synchronous().task((), |()| order.add(0));
            let a = f.with().priority(-2).task((), |()| order.add(2));
            let b = f.with().priority(-1).task((), |()| order.add(1));
            f.with()
                .after(a)
                .after(b)
                .after(a)
                .after(done)
                .task((), |()| order.add(3));
            Ok(())
        })
        .unwrap();
    assert_eq!(order.entries(), [0, 1, 2, 3]);
}

#[test]
fn then_can_submit_until_the_data_says_stop() {
    fn halve_until_small(f: &mut Flow, x: Data<f64>) -> Result {
        if f.read(x, |x| *x > 1.0)? {
            let next = f.with().then(move |f| halve_until_small(f, x));
            next.task(x.update(), |x| *x /= 2.0);
        }
        Ok(())
    }
    let mut x = 17.0;
    runtime(2)
        .flow(|f| {
            let x = f.borrow_mut(&mut x);
            halve_until_small(f, x)
        })
        .unwrap();
    assert_eq!(x, 17.0 / 32.0);
}

#[test]
fn then_enters_the_order_at_the_wait_not_when_its_task_ends() {
    let mut order = Vec::new();
    anabranch::Runtime::builder()
        .threads(2)
        .window(2)
        .build()
        .unwrap()
        .flow(|f| {
            let order = f.borrow_mut(&mut order);
            let push = move |f: &mut Flow, entry| {
                f.task(order.update(), move |order| order.push(entry));
                Ok(())
            };
            f.with()
                .synchronous()
                .then(move |f| push(f, "first's"))
                .task((), |()| ());
            let second = f
                .with()
                .then(move |f| push(f, "second's"))
                .then(move |f| push(f, "again"));
            let second = second.task((), |()| ());
            (0..3).try_for_each(|_| push(f, "plain"))?;
            f.wait(second)?;
            f.wait(second)?;
            push(f, "after the wait")
        })
        .unwrap();
    assert_eq!(
        order,
        [
            "plain",
            "plain",
            "plain",
            "second's",
            "again",
            "after the wait",
            "first's"
        ]
    );
}

#[test]
fn then_is_dropped_if_its_task_fails_and_its_own_error_is_returned() {
    failure(ErrorKind::TaskFailed, |f| {
        Ok(f.with()
            .then(|_| unreachable!())
            .try_task((), |()| Err("no".into())))
    });
    failure(ErrorKind::Other, |f| {
        Ok(f.with()
            .then(|_| Err(Error::other("mine")))
            .task((), |()| ()))
    });
}

#[test]
fn on_done_runs_on_the_worker_before_successors_and_sees_failures() {
    let seen = Log::default();
    failure(ErrorKind::TaskFailed, |f| {
        let x = f.own(0);
        let note = |outcome: Result<(), &Error>| seen.add((current_worker(), outcome.is_ok()));
        f.with().on_worker(1).on_done(note).task(x.write(), |_| ());
        f.with()
            .on_worker(0)
            .on_done(note)
            .try_task(x.update(), |_| Err("no".into()));
        Ok(f.with().on_worker(1).on_done(note).task(x.read(), |_| ()))
    });
    assert_eq!(
        seen.entries(),
        [(Some(1), true), (Some(0), false), (Some(1), false)]
    );
    failure(ErrorKind::TaskPanicked, |f| {
        Ok(f.with().on_done(|_| panic!("late")).task((), |()| ()))
    });
}

#[test]
fn a_scope_waits_for_its_own_tasks_and_callbacks_only() {
    let (released, ran) = (Gate::default(), Log::default());
    runtime(2)
        .flow(|f| {
            let outside = f.with().on_worker(1).then(|_| {
                ran.add("outer callback");
                Ok(())
            });
            outside.task((), |()| released.wait_for(1));
            f.scope(|f| {
                f.scope(|f| Ok(f.task((), |()| ran.add("innermost"))))?;
                assert_eq!(ran.entries(), ["innermost"]);
                f.with()
                    .then(|f| Ok(_ = f.task((), |()| ran.add("from a callback"))))
                    .task((), |()| ());
                Ok(())
            })?;
            assert_eq!(ran.entries(), ["innermost", "from a callback"]);
            released.arrive();
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_scope_returns_its_own_failures_only() {
    let error = failure(ErrorKind::TaskFailed, |f| {
        f.with()
            .name("outside")
            .synchronous()
            .try_task((), |()| Err("no".into()));
        f.scope(|f| Ok(f.task((), |()| ()))).unwrap();
        let inner = f.scope(|f| Ok(f.with().name("inside").try_task((), |()| Err("no".into()))));
        assert_eq!(inner.unwrap_err().task_name(), Some("inside"));
        Ok(())
    });
    assert_eq!(error.task_name(), Some("outside"));
}

#[test]
fn callbacks_that_wait_do_not_nest() {
    let ran = Log::default();
    runtime(2)
        .flow(|f| {
            for _ in 0..20_000 {
                let options = f.with().then(|f| {
                    f.task((), |()| ran.add(()));
                    f.wait_all()
                });
                options.task((), |()| ());
            }
            Ok(())
        })
        .unwrap();
    assert_eq!(ran.entries().len(), 20_000);
}

#[test]
fn a_scope_does_not_wait_for_the_users_of_what_it_releases() {
    runtime(2)
        .flow(|f| {
            let x = f.own(0);
            f.with().after_tag(1).task(x.update(), |_| ());
            f.scope(|f| f.release(x))?;
            Ok(f.with().tag(1).task((), |()| ()))
        })
        .unwrap();
}
