//! The engine's protocols under loom, which tries every interleaving and reordering that the
//! memory model allows. Run with `RUSTFLAGS="--cfg loom"`; `scripts/test` does.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::{AtomicBool, AtomicUsize};
use loom::thread;

use crate::origin::Origin;
use crate::sched::{NodePool, Ready, SharedNodes, Sleep, TaskRef};
use crate::task::{Activity, Need};
use crate::{Access, Config, Datum, Flow, Mode, Runtime, TaskOptions};

fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 100_000;
    builder.check(model);
}

/// Adds a task after `earlier`, as submission does.
fn add(pool: &mut NodePool, seq: u64, earlier: &[TaskRef]) -> (TaskRef, Option<Ready>) {
    let mut draft = pool.claim(seq, || 0, &SharedNodes::default());
    draft.describe(Origin::here(""), 0);
    let task = draft.task();
    let (mut edges, mut ready) = draft.into_edges(earlier.len());
    for earlier in earlier {
        if let Some(edge) = earlier.precede(edges.next(Need::Value)) {
            ready = edge.release(None);
        }
    }
    (task, ready)
}

/// Writes `result`, completes `task`, and returns the successors that this made ready.
fn run(task: Ready, result: &AtomicUsize) -> Vec<Ready> {
    result.fetch_add(1, Relaxed);
    let mut ready = Vec::new();
    task.close(|edge| ready.extend(edge.release(None)));
    ready
}

#[test]
fn adding_an_edge_against_completion_readies_the_successor_once() {
    check(4, || {
        let (mut pool, results) = (NodePool::default(), Arc::new(AtomicUsize::new(0)));
        let (a, a_ready) = add(&mut pool, 1, &[]);
        let (b, b_ready) = add(&mut pool, 2, &[]);
        let workers = [a_ready, b_ready].map(|task| {
            let results = results.clone();
            thread::spawn(move || {
                let ready = run(task.unwrap(), &results);
                assert!(ready.is_empty() || results.load(Relaxed) == 2);
                ready.len()
            })
        });
        let mut draft_pool = NodePool::default();
        let (_, ready) = add(&mut draft_pool, 3, &[a, b]);
        assert!(ready.is_none() || results.load(Relaxed) == 2);
        let by_workers: usize = workers.into_iter().map(|w| w.join().unwrap()).sum();
        assert_eq!(by_workers + usize::from(ready.is_some()), 1);
    });
}

#[test]
fn a_reused_node_is_not_mistaken_for_its_earlier_task() {
    check(4, || {
        let (mut pool, result) = (NodePool::default(), Arc::new(AtomicUsize::new(0)));
        let (old, old_ready) = add(&mut pool, 1, &[]);
        // This takes the pool's only other node for good.
        let (_, _never_run) = add(&mut pool, 2, &[old]);
        let worker = {
            let result = result.clone();
            thread::spawn(move || run(old_ready.unwrap(), &result).len())
        };
        let new = loop {
            match pool.claim_if_free(3) {
                Some(draft) => break draft.task(),
                None => thread::yield_now(),
            }
        };
        assert_eq!(result.load(Relaxed), 1);
        let mut other_pool = NodePool::default();
        let (_, ready) = add(&mut other_pool, 4, &[old]);
        assert!(ready.is_some(), "it waits for the node's new task");
        // This writes the list of successors that the worker has just emptied.
        assert!(add(&mut other_pool, 5, &[new]).1.is_none());
        assert_eq!(worker.join().unwrap(), 1);
    });
}

/// Loom reports it if the origin is read while it is written.
#[test]
fn the_watchdog_reads_a_running_task_against_linking_completion_and_reuse() {
    check(3, || {
        let (mut pool, shared) = (NodePool::default(), Arc::new(SharedNodes::default()));
        let mut draft = pool.claim(1, || 0, &shared);
        draft.describe(Origin::here("first"), 0);
        let first = draft.task();
        let ready = draft.into_edges(0).1.unwrap();
        let watchdog = thread::spawn(move || shared.started());
        let running = Activity::Running { queue: 1 };
        ready.set_activity(Some(running));
        let mut other_pool = NodePool::default();
        assert!(add(&mut other_pool, 2, &[first]).1.is_none());
        assert_eq!(run(ready, &AtomicUsize::new(0)).len(), 1);
        assert!(pool.claim_if_free(3).is_some());
        for (activity, origin) in watchdog.join().unwrap() {
            assert_eq!((activity, origin.name.as_str()), (running, "first"));
        }
    });
}

/// A lost wake-up shows as a deadlock, which loom reports.
#[test]
fn publishing_against_sleep_wakes_the_worker() {
    check(5, || {
        let (sleep, work) = (Arc::new(Sleep::new(2)), Arc::new(AtomicBool::new(false)));
        let worker = {
            let (sleep, work) = (sleep.clone(), work.clone());
            thread::spawn(move || {
                sleep.start_searching();
                while !work.load(Relaxed) {
                    sleep.sleep(1, || work.load(Relaxed));
                }
            })
        };
        work.store(true, Relaxed);
        sleep.published();
        worker.join().unwrap();
    });
}

/// Two tasks are published with one call, and each worker stays busy with the one it takes.
#[test]
fn the_last_searcher_wakes_a_replacement() {
    check(3, || {
        let (sleep, tasks) = (Arc::new(Sleep::new(3)), Arc::new(AtomicUsize::new(0)));
        let workers = [1, 2].map(|worker| {
            let (sleep, tasks) = (sleep.clone(), tasks.clone());
            thread::spawn(move || {
                let has_work = || tasks.load(Relaxed) > 0;
                sleep.start_searching();
                while (tasks.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))).is_err() {
                    sleep.sleep(worker, has_work);
                }
                sleep.stop_searching(has_work);
            })
        });
        tasks.fetch_add(2, Relaxed);
        sleep.published();
        workers.into_iter().for_each(|w| w.join().unwrap());
        assert_eq!(tasks.load(Relaxed), 0);
    });
}

fn runtime(threads: usize) -> Runtime {
    let (threads, window) = (Some(threads), Some(2));
    Runtime::new(Config {
        threads,
        window,
        ..Config::default()
    })
    .unwrap()
}

#[test]
fn a_chain_through_a_full_window_runs_in_order() {
    check(2, || {
        let (runtime, count) = (runtime(2), Arc::new(AtomicUsize::new(0)));
        let mut flow = runtime.flow().unwrap();
        let accesses = [Access::new(flow.register(Datum::default()), Mode::Update)];
        for position in 0..3 {
            let count = count.clone();
            flow.submit(&accesses, TaskOptions::new(""), move |_| {
                assert_eq!(count.load(Relaxed), position);
                count.store(position + 1, Relaxed);
                Ok(())
            });
        }
        flow.wait_all().unwrap();
        assert_eq!(count.load(Relaxed), 3);
    });
}

#[test]
fn a_notification_is_never_taken_for_a_deadlock() {
    check(4, || {
        let runtime = runtime(1);
        let mut flow = runtime.flow().unwrap();
        let notifier = flow.notifier(7);
        let outside = thread::spawn(move || notifier.notify());
        flow.wait_tag(7).unwrap();
        outside.join().unwrap();
    });
}

/// Submits a task, and blocks without helping until another thread has run it.
fn run_elsewhere(flow: &mut Flow) {
    let (send, ran) = loom::sync::mpsc::channel();
    flow.submit(&[], TaskOptions::new(""), move |_| {
        send.send(()).unwrap();
        Ok(())
    });
    ran.recv().unwrap();
}

#[test]
fn a_waiter_is_woken_for_a_task_of_a_nested_flow() {
    check(2, || {
        let runtime = runtime(2);
        let (mut outer, mut options) = (runtime.flow().unwrap(), TaskOptions::new(""));
        options.set_worker(1);
        outer.submit(&[], options, move |_| {
            run_elsewhere(&mut runtime.flow().unwrap());
            Ok(())
        });
        outer.wait_all().unwrap();
    });
}

/// Under loom two flows make the list long, so the worker removes the first as it is refilled.
#[test]
fn shortening_the_active_list_against_publishing_loses_no_flow() {
    check(2, || {
        let runtime = runtime(2);
        let mut flows = [(); 2].map(|()| runtime.flow().unwrap());
        for index in [0, 1, 0] {
            run_elsewhere(&mut flows[index]);
        }
    });
}
