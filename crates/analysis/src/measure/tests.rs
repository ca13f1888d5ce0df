use super::*;
use crate::testing::{task, trace};

/// ```text
///      0   10  20  30  40  50  60  70  80  90  100
/// w0   [1 ][2 gemm    ][4 ]            [6 gemm]
/// w1       [3 ]            [5 copy    ]
/// ```
fn diamond() -> Trace {
    let tasks = [
        task(1, "fill", 0, 0..10),
        task(2, "gemm", 0, 10..40).after(&[1]),
        task(3, "gemm", 1, 10..20).after(&[1]),
        task(4, "merge", 0, 40..50)
            .after(&[2, 3])
            .field("cat", "runtime"),
        task(5, "copy", 1, 50..80)
            .after(&[3])
            .field("cat", "transfer"),
        task(6, "gemm", 0, 80..100).after(&[4, 5]),
    ];
    trace(2, tasks)
}

fn path_ids(trace: &Trace) -> Vec<u64> {
    let path = CriticalPath::of(trace).tasks;
    path.iter().map(|&index| trace.tasks[index].id).collect()
}

fn shares(compute: f64, transfer: f64, runtime: f64, idle: f64) -> Shares {
    Shares {
        compute,
        transfer,
        runtime,
        idle,
    }
}

#[test]
fn shares_are_fractions_of_the_workers_time() {
    let measures = Measures::of(&diamond());
    assert_eq!((measures.tasks, measures.makespan), (4, 100e3));
    assert_eq!(measures.overall, shares(0.35, 0.15, 0.05, 0.45));
    assert_eq!(
        measures.lanes,
        [shares(0.6, 0.0, 0.1, 0.3), shares(0.1, 0.3, 0.0, 0.6)]
    );
}

#[test]
fn a_worker_without_tasks_counts() {
    let measures = Measures::of(&trace(4, [task(1, "a", 2, 0..8)]));
    assert_eq!(measures.overall, shares(0.25, 0.0, 0.0, 0.75));
}

#[test]
fn codelets_come_in_order_of_total_time() {
    let trace = diamond();
    let row = |c: &Codelet| {
        (
            &*trace.strings[c.name],
            c.count,
            c.total,
            trace.tasks[c.longest].id,
        )
    };
    let rows: Vec<_> = Measures::of(&trace).codelets.iter().map(row).collect();
    let expected = [
        ("gemm", 3, 60e3, 2),
        ("copy", 1, 30e3, 5),
        ("fill", 1, 10e3, 1),
        ("merge", 1, 10e3, 4),
    ];
    assert_eq!(rows, expected);
}

#[test]
fn the_critical_path_is_the_longest_chain_and_not_the_latest() {
    let tasks = [
        task(1, "a", 0, 0..30),
        task(2, "b", 1, 50..60),
        task(3, "c", 1, 60..65).after(&[2]),
        task(4, "a", 0, 65..70).after(&[1, 3]),
        task(5, "d", 1, 70..100),
    ];
    let trace = trace(2, tasks);
    let measures = Measures::of(&trace);
    assert_eq!(path_ids(&trace), [1, 4]);
    assert_eq!(measures.critical_path.length, 35e3);
    assert_eq!(measures.critical_path.codelets.len(), 1);
    assert_eq!(measures.critical_share(), 0.35);
    assert_eq!(measures.parallelism(), 80.0 / 35.0);
}

#[test]
fn the_critical_path_follows_predecessors_with_larger_ids() {
    let tasks = [
        task(1, "a", 0, 20..30).after(&[3]),
        task(2, "b", 1, 0..25),
        task(3, "c", 0, 10..20).after(&[4]),
        task(4, "d", 0, 0..10),
    ];
    assert_eq!(path_ids(&trace(2, tasks)), [4, 3, 1]);
}

#[test]
fn idle_time_is_split_by_cause() {
    // Task 5 is ready from 20 to 50, and one worker is idle whenever the other has the only task.
    let expected = IdleCauses {
        ready: 0.15,
        dependencies: 0.3,
        ..IdleCauses::default()
    };
    assert_eq!(IdleCauses::of(&diamond()), expected);

    let tasks = [
        task(1, "a", 1, 0..20),
        task(2, "a", 1, 20..30),
        task(3, "a", 0, 70..100).arg("submitted", 60),
    ];
    let expected = IdleCauses {
        submitting: 0.1,      // w0 until 20, while task 2 is ready
        late_submission: 0.2, // one worker from 20 to 60
        ready: 0.05,          // one worker from 60 to 70
        dependencies: 0.35,   // the other from 30 on
        placement: 0.0,
        latest: Some(2),
    };
    assert_eq!(IdleCauses::of(&trace(2, tasks)), expected);
}

#[test]
fn a_run_of_no_time_has_zeros_for_ratios() {
    for trace in [
        trace(2, []),
        trace(0, []),
        trace(1, [task(1, "a", 0, 0..0)]),
    ] {
        let measures = Measures::of(&trace);
        assert_eq!(measures.overall, shares(0.0, 0.0, 0.0, 0.0));
        assert_eq!(measures.idle, IdleCauses::default());
        assert_eq!(
            (measures.parallelism(), measures.critical_share()),
            (0.0, 0.0)
        );
    }
}
