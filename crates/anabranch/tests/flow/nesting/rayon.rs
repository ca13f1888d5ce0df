//! Flows in rayon's jobs, and rayon's jobs in tasks.

use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anabranch::{Codelet, Runtime};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Gate, runtime};

fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
}

/// The waiters of all pools are counted together, so other tests' would make this one's help.
fn in_own_process(name: &str, test: impl FnOnce()) {
    const CHILD: &str = "NESTING_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        return test();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", &format!("nesting::rayon::{name}")]);
    let output = child.env(CHILD, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("1 passed"), "{text}");
}

#[test]
fn flows_in_jobs_have_tasks_that_use_the_same_pool() {
    for (pool_threads, threads) in [(8, 1), (2, 8), (1, 2), (2, 2)] {
        let (pool, runtime) = (pool(pool_threads), runtime(threads));
        let work = |_| thread::sleep(Duration::from_micros(100));
        let task = |()| pool.install(|| (0..16).into_par_iter().for_each(work));
        let case = |_| runtime.flow(|f| Ok(f.task((), task))).err();
        let errors: Vec<_> = pool.install(|| (0..100).into_par_iter().filter_map(case).collect());
        assert!(errors.is_empty(), "{errors:?}");
    }
}

#[test]
fn the_only_thread_of_a_pool_serves_the_task_and_the_team_that_it_waits_for() {
    let (pool, runtime) = (std::sync::Arc::new(pool(1)), runtime(2));
    let inner = pool.clone();
    let shared = Codelet::<()>::new("shared").parallel("team", move |(), (), team| {
        let gate = Gate::default();
        team.share(0..2, |_| {
            gate.meet(2);
            inner.install(|| ());
        });
        Ok(())
    });
    let in_pool = |runtime: &Runtime| {
        runtime.flow(|f| {
            f.with()
                .on_worker(1)
                .synchronous()
                .task((), |()| pool.install(|| ()));
            Ok(f.call(&shared, (), ()))
        })
    };
    (0..20).for_each(|_| _ = pool.install(|| in_pool(&runtime)).unwrap());
}

#[test]
fn a_job_that_is_stolen_inside_a_task_is_not_cancelled_with_it() {
    let (pool, runtime) = (pool(1), runtime(1));
    pool.scope(|scope| {
        scope.spawn(|_| assert_eq!(super::sum_in_flow(&runtime), 10));
        let _cancelled = runtime.flow(|f| {
            let canceller = f.canceller();
            Ok(f.task((), move |()| {
                canceller.cancel();
                rayon::yield_now();
            }))
        });
    });
}

#[test]
fn a_waiter_runs_no_job_while_its_pool_has_another_thread() {
    in_own_process(
        "a_waiter_runs_no_job_while_its_pool_has_another_thread",
        || {
            let (pool, runtime, lock) = (pool(2), runtime(2), Mutex::new(()));
            let slow = |()| thread::sleep(Duration::from_millis(5));
            let case = |_| {
                let _held = lock.lock().unwrap();
                runtime.flow(|f| Ok(_ = f.with().on_worker(1).task((), slow)))
            };
            pool.install(|| (0..16).into_par_iter().try_for_each(case))
                .unwrap();
        },
    );
}
