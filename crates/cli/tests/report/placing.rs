//! Reports on runs with devices, links and ranks.

use std::fs;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::Folder;

const HOSTILE: &str = "<img src=x onerror=fail()>";

/// ```text
/// ms        0   10  20  30  40  50  60  70  80  90  100
/// worker 0  [1     ]
/// cuda:0                    [2 gemm            ]
/// bus               [fetch ]                    [back]
/// ```
fn placed_trace() -> Value {
    let lane = |tid: u32, args| json!({"ph": "M", "name": "thread_name", "tid": tid, "args": args});
    let span = |cat: &str, name: &str, tid: u32, [start, end]: [u32; 2], args| {
        let (ts, dur) = (1000 * (start + 5), 1000 * (end - start));
        json!({"ph": "X", "cat": cat, "name": name, "tid": tid, "ts": ts, "dur": dur, "args": args})
    };
    let fill = json!({"id": 1, "submitted": 5000, "after": [], "why": HOSTILE, "predicted": null});
    let gemm = json!({
        "id": 2, "submitted": 5000, "after": [1], "variant": "kernel",
        "why": "it would finish first here", "predicted": 30_000,
        "options": [
            {"worker": "cpu", "variant": HOSTILE, "predicted": null, "transfer": 0},
            {"worker": "cuda:0", "variant": "kernel", "predicted": 30_000, "transfer": 15_000},
        ],
    });
    let fetched = json!({"bytes": 4_000_000, "task": 2, "color": "#ff00ff"});
    let events = [
        span("transfer", "fetch", 2, [20, 40], fetched),
        span(
            "transfer",
            "write-back",
            2,
            [90, 100],
            json!({"bytes": 500_000}),
        ),
        span("compute", "fill", 0, [0, 20], fill),
        span("compute", "gemm", 1, [40, 90], gemm),
        lane(1, json!({"name": "cuda:0", "kind": "device"})),
        lane(2, json!({"name": "bus", "kind": "link"})),
    ];
    json!({"otherData": {"anabranch": 1, "scheduler": "auto"}, "traceEvents": events})
}

/// With a trace for each file name, rank and Unix time in microseconds.
fn ranks(stamps: &[(&str, u32, u64)]) -> Folder {
    let folder = Folder::new();
    for &(name, rank, epoch) in stamps {
        let mut trace = placed_trace();
        trace["otherData"]["rank"] = rank.into();
        trace["otherData"]["epoch_us"] = (1_800_000_000_000_000 + epoch).into();
        // Its names then get other numbers.
        (trace["traceEvents"].as_array_mut().unwrap()).rotate_left(rank as usize);
        fs::write(folder.path(name), trace.to_string()).unwrap();
    }
    folder
}

#[test]
fn links_are_no_workers_and_waiting_for_data_is_put_down_to_placement() {
    let mut summary = Folder::with_trace(placed_trace().to_string()).summary();
    let findings = summary["findings"].take();
    let causes = Vec::from_iter(findings.as_array().unwrap().iter().map(|f| &f["cause"]));
    assert_eq!(causes, ["critical_path", "placement", "predictions"]);
    let expected = json!({
        "tasks": 2, "workers": 2, "ranks": 1, "scheduler": "auto", "findings": null,
        "makespan_seconds": 0.1, "critical_path_seconds": 0.07, "parallelism": 1.0,
        "transferred_bytes": 4_500_000, "prediction_error": 0.4,
        "shares": {"compute": 0.35, "transfer": 0.0, "runtime": 0.0, "idle": 0.65},
        "arrays": {"kernels": [], "waits": [], "fallbacks": []},
        "idle_causes": {
            "dependencies": 0.55, "late_submission": 0.0, "submitting": 0.0, "ready": 0.0,
            "placement": 0.1,
        },
    });
    assert_eq!(summary, expected);
}

#[test]
fn ranks_are_merged_by_their_clocks_in_any_order() {
    let folder = ranks(&[("a", 0, 60_000), ("b", 1, 0), ("stale", 2, 9_000_000)]);
    let summary = |files: [&str; 2]| -> Value {
        let output = folder.run(&[files[0], files[1], "-o", "run.html", "--json"]);
        serde_json::from_slice(&output.stdout).unwrap()
    };
    let merged = summary(["a", "b"]);
    assert_eq!(merged, summary(["b", "a"]));
    let counts = ["ranks", "tasks", "workers", "transferred_bytes"].map(|key| &merged[key]);
    assert_eq!(counts, [2, 4, 4, 9_000_000]);
    assert_eq!(merged["makespan_seconds"], 0.16);
    assert_eq!(merged["idle_causes"]["late_submission"], 60.0 / 640.0);
    for (file, name) in [("a", "send"), ("b", "receive")] {
        fs::write(folder.path(file), folder.read(file).replace("fetch", name)).unwrap();
    }
    assert_eq!(summary(["a", "b"])["transferred_bytes"], 5_000_000);
    assert_ne!(merged["findings"][0]["cause"], "ranks_apart");
    assert_eq!(
        summary(["a", "stale"])["findings"][0]["cause"],
        "ranks_apart"
    );
}

#[test]
fn traces_that_do_not_belong_together_are_refused() {
    let folder = ranks(&[("a", 0, 0), ("again", 0, 0), ("late", 1, 1 << 42)]);
    fs::write(folder.path("lone"), placed_trace().to_string()).unwrap();
    for (second, page, error) in [
        ("again", "p", "again: an earlier trace is also of rank 0"),
        ("late", "p", "late: it starts over 25 days after"),
        ("lone", "p", "lone: only the traces of a run's ranks"),
        ("lone", "lone", "would overwrite the trace"),
    ] {
        let output = folder.run(&["a", second, "-o", page]);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.contains(error), "{message}");
        assert_eq!((output.status.code(), folder.file_count()), (Some(1), 4));
    }
}

#[test]
fn the_page_of_two_ranks_explains_tasks_and_transfers() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let folder = ranks(&[("run.json", 0, 0), ("other.json", 1, 100_000)]);
    let script = "
        point('click', 3, 0.8);
        const task = [facts('details'), texts('#details .choices td')];
        findAll('#details .link').at(-1).click();
        const transfer = facts('details');
        press('Escape');
        press('0');
        return {
            task, transfer, colors: [colorAt(4, 0.14), colorAt(5, 0.14), colorAt(5, 0.66)],
            figures: texts('#figures dd').slice(-3), predictions: rows('predictions')[0],
            reasons: rows('reasons').sort(), traffic: rows('traffic')[1],
        };";
    let task = json!({
        "Task": "#2, on the critical path", "Variant": "kernel", "Worker": "rank 1 cuda:0",
        "Why here": "it would finish first here", "Duration": "50.0 ms", "Predicted": "30.0 ms",
        "Submitted": "100.0 ms", "Started": "140.0 ms, ready for 20.0 ms", "After": "fill #1",
        "Transfers": "fetch 4.00 MB",
    });
    let on_cpu = format!("cpu, {HOSTILE}");
    let expected = json!({
        "task": [task, [on_cpu, "unmeasured", "none", "cuda:0, kernel", "30.0 ms", "15.0 ms"]],
        "transfer": {
            "Link": "rank 1 bus", "Duration": "20.0 ms", "Size": "4.00 MB at 200 MB/s",
            "For": "gemm #2", "Started": "120.0 ms",
        },
        "colors": ["#ff00ff", "idle", "#ff00ff"],
        "figures": ["9.00 MB", "40.0%", "auto"],
        "predictions": ["gemm kernel on rank 0 cuda:0", "1", "30.0 ms", "50.0 ms", "50.0 ms", "40.0%"],
        "reasons": [[HOSTILE, "2", "0"], ["it would finish first here", "0", "2"]],
        "traffic": ["rank 1 bus", "2", "4.50 MB", "150 MB/s", "15.0%"],
    });
    folder.report(&["other.json"]);
    assert_eq!(browser.evaluate_page(&folder, script), expected);
}
