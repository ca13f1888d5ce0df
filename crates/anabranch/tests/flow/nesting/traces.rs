//! Nested flows in traces and reports.

use std::thread;
use std::time::Duration;

use anabranch::{Result, Runtime};
use anabranch_analysis::Report;
use serde_json::Value;

use super::recurse;

const LEAF: Duration = Duration::from_millis(2);

fn leaf() -> Result {
    thread::sleep(LEAF);
    Ok(())
}

/// The report refuses tasks that overlap on a worker, or start before a predecessor has ended.
fn summary(runtime: &Runtime) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.json");
    runtime.trace().unwrap().save(&file).unwrap();
    serde_json::from_str(&Report::read(file).unwrap().summary_json()).unwrap()
}

fn traced(threads: usize) -> Runtime {
    Runtime::builder()
        .threads(threads)
        .record_trace()
        .build()
        .unwrap()
}

#[test]
fn each_task_and_each_moment_of_a_recursion_counts_once() {
    for threads in [1, 2, 5] {
        let runtime = traced(threads);
        (0..2).for_each(|_| recurse(&runtime, 4, &leaf).unwrap());
        let summary = summary(&runtime);
        assert_eq!(
            (&summary["tasks"], &summary["workers"]),
            (&60.into(), &threads.into())
        );
    }
}

#[test]
fn the_critical_path_runs_through_nested_flows() {
    fn chain(runtime: &Runtime, depth: u32) -> Result {
        if depth == 0 {
            return leaf();
        }
        runtime.flow(|f| {
            let x = f.own(());
            let first = f.try_task(x.update(), move |_| Ok(chain(runtime, depth - 1)?));
            f.wait(first)?;
            f.try_task(x.update(), move |_| Ok(chain(runtime, depth - 1)?));
            Ok(())
        })
    }
    let runtime = traced(3);
    chain(&runtime, 3).unwrap();
    let length = summary(&runtime)["critical_path_seconds"].as_f64().unwrap();
    assert!(length >= 8.0 * LEAF.as_secs_f64(), "{length}");
}

#[test]
fn a_trace_that_is_taken_midway_leaves_out_unfinished_trees() {
    let runtime = traced(2);
    let flow = runtime.flow(|f| {
        let task = f.try_task((), |()| Ok(recurse(&runtime, 2, &|| Ok(()))?));
        f.wait(task)?;
        assert_eq!(summary(&runtime)["tasks"], 0);
        let on_done = |_: Result<(), &_>| recurse(&runtime, 1, &|| Ok(())).unwrap();
        Ok(f.with().on_done(on_done).task((), |()| ()))
    });
    flow.unwrap();
    assert_eq!(summary(&runtime)["tasks"], 10);
}
