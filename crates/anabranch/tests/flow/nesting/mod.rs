//! Flows that are opened inside tasks.

mod random;
mod rayon;
mod traces;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anabranch::{Codelet, Error, ErrorKind, Result, Runtime, current_worker};

use crate::{Gate, Log, assert_mentions, runtime};

/// Calls `leaf` in each of the 2^`depth` innermost tasks of a recursion.
fn recurse(runtime: &Runtime, depth: u32, leaf: &(impl Fn() -> Result + Sync)) -> Result {
    if depth == 0 {
        return leaf();
    }
    runtime.flow(|f| {
        for _ in 0..2 {
            f.try_task((), |()| Ok(recurse(runtime, depth - 1, leaf)?));
        }
        Ok(())
    })
}

/// Calls `code` in a task on `worker`.
fn in_task(runtime: &Runtime, worker: usize, code: impl FnOnce() + Send) {
    let flow = runtime.flow(|f| Ok(f.with().on_worker(worker).task((), |()| code())));
    flow.unwrap();
}

fn sum_in_flow(runtime: &Runtime) -> u32 {
    let sum = runtime.flow(|f| {
        let x = f.own(0);
        (1..=4).for_each(|term| _ = f.task(x.update(), move |x| *x += term));
        f.take(x)
    });
    sum.unwrap()
}

#[test]
fn a_task_opens_a_flow_on_any_thread_and_any_runtime() {
    let (runtime, other) = (runtime(2), runtime(3));
    for worker in [0, 1] {
        in_task(&runtime, worker, || {
            assert_eq!([&runtime, &other].map(sum_in_flow), [10, 10]);
            in_task(&other, 0, || {
                assert_eq!((current_worker(), sum_in_flow(&runtime)), (Some(0), 10));
            });
            assert_eq!(sum_in_flow(&crate::runtime(2)), 10);
            assert_eq!(current_worker(), Some(worker));
        });
    }
}

#[test]
fn a_task_that_runs_as_it_is_submitted_opens_a_flow() {
    let runtime = &runtime(1);
    let flow = runtime.flow(|f| {
        for position in 0..50_000 {
            f.task((), move |()| {
                assert!(position % 1000 != 999 || sum_in_flow(runtime) == 10)
            });
        }
        Ok(())
    });
    flow.unwrap();
}

#[test]
fn a_callback_and_each_share_of_a_team_open_flows() {
    let (runtime, sums) = (runtime(3), Arc::new(Log::default()));
    let (inner, log) = (runtime.clone(), sums.clone());
    let shared = Codelet::<()>::new("shared").parallel("team", move |(), (), team| {
        let gate = Gate::default();
        team.share(0..3, |_| {
            gate.meet(3);
            log.add(sum_in_flow(&inner));
        });
        Ok(())
    });
    let flow = runtime.flow(|f| {
        let on_done = |_: Result<(), &Error>| sums.add(sum_in_flow(&runtime));
        Ok(f.with().on_done(on_done).call(&shared, (), ()))
    });
    flow.unwrap();
    assert_eq!(sums.entries(), [10; 4]);
}

#[test]
fn a_recursion_keeps_every_thread_busy_under_an_index_of_its_own() {
    // Each opener keeps one half. Otherwise it might have nothing left that it may help with.
    fn halve(runtime: &Runtime, depth: u32, leaf: &(impl Fn() + Sync)) {
        if depth == 0 {
            return leaf();
        }
        let half = |()| halve(runtime, depth - 1, leaf);
        let flow = runtime.flow(|f| Ok([f.task((), half), f.with().on_worker(0).task((), half)]));
        flow.unwrap();
    }
    let runtime = runtime(8);
    for _ in 0..20 {
        let (gate, workers) = (Gate::default(), Log::default());
        let leaf = || {
            gate.meet(8);
            workers.add(current_worker().unwrap());
        };
        halve(&runtime, 3, &leaf);
        assert_eq!(BTreeSet::from_iter(workers.entries()), (0..8).collect());
    }
}

#[test]
fn a_sleeping_waiter_is_woken_for_a_task_far_below_it() {
    let (runtime, gate) = (runtime(2), Gate::default());
    let leaf = || {
        gate.meet(2);
        Ok(())
    };
    in_task(&runtime, 1, || {
        in_task(&runtime, 0, || {
            thread::sleep(Duration::from_millis(20));
            recurse(&runtime, 1, &leaf).unwrap();
        });
    });
}

#[test]
fn a_waiter_runs_no_task_of_an_outer_or_a_sibling_flow() {
    let (runtime, ran) = (runtime(1), Log::default());
    let flow = runtime.flow(|outer| {
        outer.try_task((), |()| {
            Ok(runtime.flow(|sibling| {
                sibling.task((), |()| ran.add("sibling"));
                runtime.flow(|inner| {
                    // The wait is idle for a while, with the other flows' tasks ready.
                    let notifier = inner.notifier(1);
                    thread::spawn(|| (thread::sleep(Duration::from_millis(20)), notifier.notify()));
                    inner.with().after_tag(1).task((), |()| ran.add("inner"));
                    Ok(())
                })
            })?)
        });
        Ok(outer.task((), |()| ran.add("outer")))
    });
    flow.unwrap();
    assert_eq!(ran.entries(), ["inner", "sibling", "outer"]);
}

#[test]
fn worker_0_of_a_nested_flow_is_its_opener_and_no_other_can_be_named() {
    let runtime = runtime(3);
    in_task(&runtime, 2, || {
        let opener = (thread::current().id(), Some(2));
        in_task(&runtime, 0, || {
            assert_eq!((thread::current().id(), current_worker()), opener)
        });
        for worker in [1, 2] {
            let placed = runtime.flow(|f| Ok(f.with().on_worker(worker).task((), |()| ())));
            let error = placed.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NoWorker);
            assert_mentions(&error, &["inside a task", "worker 0"]);
        }
    });
}

#[test]
fn the_window_bounds_the_tasks_and_the_bytes_of_a_nested_flow() {
    let builder = Runtime::builder().threads(1).window_bytes(4096);
    let (narrow, wide) = (
        builder.clone().window(5).build().unwrap(),
        builder.build().unwrap(),
    );
    for (runtime, bytes) in [(narrow, 0), (wide, 1024)] {
        let finished = AtomicUsize::new(0);
        in_task(&runtime, 0, || {
            let flow = runtime.flow(|f| {
                for submitted in 1..=200 {
                    let x = f.own_slice(vec![0_u8; bytes]);
                    f.task(x.update(), |_| _ = finished.fetch_add(1, SeqCst));
                    f.release(x)?;
                    assert!(submitted - finished.load(SeqCst) <= 5);
                }
                Ok(())
            });
            flow.unwrap();
        });
    }
}

/// Waits for a tag that is never notified, after arriving at `gate`.
fn wait_for_ever(runtime: &Runtime, gate: &Gate) -> Result {
    runtime.flow(|f| {
        let _unused = f.notifier(1);
        gate.arrive();
        f.wait_tag(1)
    })
}

#[test]
fn cancelling_a_flow_cancels_the_flows_in_its_tasks() {
    let (runtime, other, gate) = (runtime(4), runtime(1), Gate::default());
    let leaf = || {
        let open = wait_for_ever(&other, &gate).unwrap_err();
        assert_eq!(open.kind(), ErrorKind::Cancelled);
        recurse(&runtime, 1, &|| {
            panic!("a flow that opens later ran a task")
        })
    };
    let flow = thread::scope(|threads| {
        runtime.flow(|f| {
            let (canceller, gate) = (f.canceller(), &gate);
            threads.spawn(move || (gate.wait_for(2), canceller.cancel()));
            Ok(f.try_task((), |()| Ok(recurse(&runtime, 2, &leaf)?)))
        })
    });
    assert_eq!(flow.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_deadline_reaches_nested_waits_even_if_it_is_set_late() {
    for threads in [1, 2] {
        let (runtime, gate) = (runtime(threads), Gate::default());
        let leaf = || wait_for_ever(&runtime, &gate);
        let flow = runtime.flow(|f| {
            f.try_task((), |()| Ok(recurse(&runtime, 2, &leaf)?));
            gate.wait_for(threads - 1);
            f.set_deadline(Instant::now() + Duration::from_millis(10));
            Ok(())
        });
        assert_eq!(flow.unwrap_err().kind(), ErrorKind::TimedOut);
    }
}

#[test]
fn what_ends_a_nested_flow_leaves_the_outer_one_running() {
    let runtime = runtime(2);
    let flow = runtime.flow(|outer| {
        let kinds = outer.own(Vec::new());
        outer.task(kinds.update(), |kinds| {
            let errors = [
                runtime.flow(|f| Ok(_ = f.task((), |()| panic!("nested")))),
                runtime.flow(|f| f.wait_tag(1)),
                runtime.flow(|f| Ok(_ = (f.canceller().cancel(), f.task((), |()| ())))),
                runtime.flow(|f| {
                    f.set_deadline(Instant::now());
                    let _unused = f.notifier(1);
                    f.wait_tag(1)
                }),
            ];
            kinds.extend(errors.map(|flow| flow.unwrap_err().kind()));
        });
        // The tag is another than the nested flows', and waiting for it is no standstill.
        outer.with().tag(1).task(kinds.read(), |_| ());
        outer.wait_tag(1)?;
        outer.take(kinds)
    });
    use ErrorKind::{Cancelled, TagUnreachable, TaskPanicked, TimedOut};
    assert_eq!(
        flow.unwrap(),
        [TaskPanicked, TagUnreachable, Cancelled, TimedOut]
    );
}

#[test]
fn a_recursion_goes_deep_and_fails_before_the_stack_overflows() {
    fn descend(runtime: &Runtime, levels: u64) -> Result {
        runtime.flow(|f| {
            if levels > 0 {
                f.try_task((), move |()| Ok(descend(runtime, levels - 1)?));
            }
            Ok(())
        })
    }
    for threads in [1, 3] {
        let runtime = runtime(threads);
        let on_large_stack = thread::Builder::new().stack_size(8 << 20).spawn(move || {
            descend(&runtime, 300).unwrap();
            descend(&runtime, u64::MAX).unwrap_err()
        });
        let error = on_large_stack.unwrap().join().unwrap();
        assert_mentions(&error, &["nested too deeply"]);
        assert!(error.to_string().len() < 500, "{error}");
    }
}

#[test]
fn a_flow_in_a_task_of_a_distributed_flow_is_local() {
    let totals = anabranch::ranks::InProcess::new(3).run(|world| {
        let runtime = runtime(2);
        runtime.distributed_flow(world, |f| {
            let total = f.own(0_u32);
            for rank in 0..3 {
                f.with().on_rank(rank).try_task(total.update(), |total| {
                    *total += sum_in_flow(&runtime) * runtime.flow(|f| Ok(f.ranks() as u32))?;
                    Ok(())
                });
            }
            f.take(total)
        })
    });
    assert_eq!(totals.unwrap(), [30; 3]);
}
