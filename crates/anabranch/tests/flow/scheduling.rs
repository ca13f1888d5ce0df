//! Parallelism, priorities, waits and the window.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use anabranch::{Runtime, current_worker};

use crate::{Gate, Log, runtime};

#[test]
fn every_thread_takes_a_task_even_after_sleeping() {
    let runtime = runtime(8);
    for _ in 0..20 {
        let gate = Gate::default();
        runtime
            .flow(|f| {
                let x = f.own(0);
                f.task(x.write(), |_| std::thread::sleep(Duration::from_millis(2)));
                (0..8).for_each(|_| _ = f.task(x.read(), |_| gate.meet(8)));
                Ok(())
            })
            .unwrap();
    }
}

#[test]
fn a_task_starts_without_a_wait() {
    let started = Gate::default();
    runtime(2)
        .flow(|f| {
            f.task((), |()| started.arrive());
            started.wait_for(1);
            Ok(())
        })
        .unwrap();
}

#[test]
fn priorities_order_ready_tasks_but_never_dependent_ones() {
    let order = &Log::default();
    runtime(1)
        .flow(|f| {
            let x = f.own(0);
            for (name, priority) in [
                ("low", i32::MIN),
                ("plain", 0),
                ("high", 2),
                ("also high", 2),
                ("raised", 1),
            ] {
                f.with()
                    .priority(priority)
                    .task((), move |()| order.add(name));
            }
            f.with()
                .priority(-1)
                .task(x.write(), |_| order.add("writer"));
            f.with().priority(9).task(x.read(), |_| order.add("reader"));
            Ok(())
        })
        .unwrap();
    assert_eq!(
        order.entries(),
        [
            "high",
            "also high",
            "raised",
            "plain",
            "writer",
            "reader",
            "low"
        ]
    );
}

#[test]
fn waiting_for_a_task_or_a_datum_leaves_the_rest_running() {
    let released = Gate::default();
    runtime(2)
        .flow(|f| {
            let (x, y) = (f.own(1), f.own(0));
            f.with()
                .on_worker(1)
                .task(x.read(), |_| released.wait_for(1));
            let copy = f.task((x.read(), y.write()), |(x, y)| *y = *x);
            f.wait(copy)?;
            f.task(y.update(), |y| *y += 1);
            assert_eq!((f.read(x, |x| *x)?, f.read(y, |y| *y)?), (1, 2));
            released.arrive();
            Ok(())
        })
        .unwrap();
}

#[test]
fn the_window_bounds_unfinished_tasks() {
    for (threads, window) in [(1, 1), (1, 100), (2, 100), (4, 3)] {
        let finished = AtomicUsize::new(0);
        let runtime = Runtime::builder()
            .threads(threads)
            .window(window)
            .build()
            .unwrap();
        runtime
            .flow(|f| {
                let x = f.own(());
                for submitted in 1..=2000 {
                    f.task(x.update(), |_| _ = finished.fetch_add(1, SeqCst));
                    assert!(submitted - finished.load(SeqCst) <= window);
                }
                Ok(())
            })
            .unwrap();
    }
}

#[test]
fn a_slow_task_and_its_dependents_do_not_stall_the_window() {
    let (started, others) = (Gate::default(), Gate::default());
    let runtime = Runtime::builder().threads(2).window(16).build().unwrap();
    runtime
        .flow(|f| {
            let x = f.own(0);
            f.task(x.write(), |_| {
                started.arrive();
                others.wait_for(5000);
            });
            started.wait_for(1);
            (0..10).for_each(|_| _ = f.task(x.update(), |_| ()));
            (0..5000).for_each(|_| _ = f.task((), |()| others.arrive()));
            Ok(())
        })
        .unwrap();
}

#[test]
fn long_tasks_run_in_parallel_after_a_flood_of_tiny_ones() {
    let gate = Gate::default();
    runtime(3)
        .flow(|f| {
            (0..50_000).for_each(|_| _ = f.task((), |()| ()));
            f.wait_all()?;
            (0..3).for_each(|_| _ = f.task((), |()| gate.meet(3)));
            Ok(())
        })
        .unwrap();
}

#[test]
fn many_threads_share_one_runtime() {
    let runtime = runtime(3);
    std::thread::scope(|threads| {
        for step in 1..=6 {
            let runtime = runtime.clone();
            threads.spawn(move || {
                for _ in 0..20 {
                    let mut x = [0; 8];
                    runtime
                        .flow(|f| {
                            let x = f.borrow_mut(&mut x[..]);
                            (0..50).try_for_each(|_| f.for_each(x.update(), move |x| x[0] += step))
                        })
                        .unwrap();
                    assert_eq!(x, [50 * step; 8]);
                }
            });
        }
    });
}

#[test]
fn a_submitter_runs_no_task_of_another_flow() {
    let (runtime, ran) = (runtime(1), Log::default());
    runtime
        .flow(|outer| {
            outer.task((), |()| ran.add("outer"));
            runtime.flow(|inner| Ok(inner.task((), |()| ran.add("inner"))))?;
            assert_eq!((ran.entries(), current_worker()), (vec!["inner"], None));
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_hundred_thousand_dependent_additions() {
    for inline in [true, false] {
        let mut x = [0.0; 10];
        let runtime = Runtime::builder()
            .threads(2)
            .inline(inline)
            .build()
            .unwrap();
        runtime
            .flow(|f| {
                let x = f.borrow_mut(&mut x[..]);
                for _ in 0..100_000 {
                    f.task(x.update(), |x| x.iter_mut().for_each(|x| *x += 1.0));
                }
                Ok(())
            })
            .unwrap();
        assert_eq!(x, [100_000.0; 10]);
    }
}
