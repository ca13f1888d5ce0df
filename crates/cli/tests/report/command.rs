//! What the command prints, writes and refuses.

use std::fs;

use anabranch::Add;
use serde_json::{Value, json};

use crate::support::{Folder, small_trace};

#[track_caller]
fn assert_fails(folder: &Folder, arguments: &[&str], start: &str) {
    let files = folder.file_count();
    let output = folder.run(arguments);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.starts_with(start), "{message}");
    assert!(
        message.lines().count() == 1 && message.len() < 400,
        "{message}"
    );
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert_eq!(folder.file_count(), files);
}

fn causes(summary: &Value) -> Vec<&Value> {
    let findings = summary["findings"].as_array().unwrap();
    findings.iter().map(|finding| &finding["cause"]).collect()
}

#[test]
fn the_summary_comes_as_text_or_json() {
    let folder = Folder::with_trace(small_trace().to_string());
    let text = folder.report(&[]);
    let start = "\
        4 tasks on 2 workers in 100 ms: 45.0% compute, 10.0% transfer, 5.0% runtime, 40.0% idle\n\
        Critical path 80.0 ms (80.0% of the run), parallelism 1.5\n\
        The run had 1 failed task";
    assert!(text.starts_with(start), "{text}");

    let mut summary = folder.summary();
    assert_eq!(
        causes(&summary),
        ["failure", "ready_tasks", "critical_path", "transfers"]
    );
    summary["findings"].take();
    let expected = json!({
        "tasks": 4, "workers": 2, "makespan_seconds": 0.1, "critical_path_seconds": 0.08,
        "parallelism": 1.5, "findings": null,
        "ranks": 1, "scheduler": null, "transferred_bytes": 0, "prediction_error": null,
        "shares": {"compute": 0.45, "transfer": 0.1, "runtime": 0.05, "idle": 0.4},
        "arrays": {"kernels": [], "waits": [], "fallbacks": []},
        "idle_causes": {
            "dependencies": 0.2, "late_submission": 0.0, "submitting": 0.0, "ready": 0.2,
            "placement": 0.0,
        },
    });
    assert_eq!(summary, expected);
}

#[test]
fn a_real_run_with_every_kind_of_order_is_read() {
    let folder = Folder::with_run(|f| {
        let (sum, count) = (f.own(0.0), f.own(0));
        f.with().after_tag(7).task((), |()| {});
        f.with().tag(7).on_worker(1).task((), |()| {});
        for _ in 0..500 {
            f.task(sum.reduce(Add), |sum| *sum += 1.0);
            f.task(count.commute(), |count| *count += 1);
        }
        f.wait_tag(7)?;
        f.release(sum)?;
        f.try_task(count.update(), |_| Err("no".into()));
        f.task(count.read(), |_| {});
        // A deadlock, which the runtime resolves by failing this task.
        f.with().after_tag(8).task((), |()| {});
        Ok(())
    });
    let summary = folder.summary();
    assert_eq!([&summary["tasks"], &summary["workers"]], [1005, 2]);
    let headline = "The run had 2 failed tasks and 1 skipped task";
    assert_eq!(summary["findings"][0]["headline"], headline);
    let sum = |key: &str| -> f64 {
        let parts = summary[key].as_object().unwrap().values();
        parts.map(|part| part.as_f64().unwrap()).sum()
    };
    assert!((sum("shares") - 1.0).abs() < 1e-9);
    assert!((sum("idle_causes") - summary["shares"]["idle"].as_f64().unwrap()).abs() < 1e-9);
}

#[test]
fn flows_from_several_threads_get_a_lane_each() {
    let folder = Folder::new();
    let builder = anabranch::Runtime::builder().threads(2);
    let runtime = builder.trace(folder.path("run.json")).build().unwrap();
    let all_open = std::sync::Barrier::new(3);
    let chain = |f: &mut anabranch::Flow<'_>| {
        all_open.wait();
        let count = f.own(0);
        for _ in 0..300 {
            f.task(count.update(), |count| *count += 1);
        }
        f.with().on_worker(0).task((), |()| {});
        Ok(())
    };
    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| runtime.flow(chain).unwrap());
        }
    });
    drop(runtime);
    let summary = folder.summary();
    assert_eq!([&summary["tasks"], &summary["workers"]], [903, 4]);
}

#[test]
fn a_byte_order_mark_and_indents_change_nothing() {
    let page = |trace: String| {
        let folder = Folder::with_trace(trace);
        (folder.report(&[]), folder.read("run.html"))
    };
    let resaved = format!("\u{feff}{:#}\n", small_trace()).replace('\n', "\r\n");
    assert!(page(resaved) == page(small_trace().to_string()));
}

#[test]
fn a_bad_trace_gives_one_line_and_leaves_the_old_page() {
    let good = small_trace().to_string();
    let cases = [
        (String::new(), "the file is empty"),
        (good[..good.len() / 2].into(), "the file is cut short"),
        ("time,name\n".into(), "the file is not valid JSON"),
        (
            r#"{"traceEvents":[]}"#.into(),
            "this is not an Anabranch trace",
        ),
        (
            good.replace(r#""anabranch":1"#, r#""anabranch":2"#),
            "the trace has format version 2",
        ),
        (good.replace("[2,3]", "[2,6]"), "task 4 follows itself"),
        (good.replace("[2,3]", "[99]"), "task 4 follows task 99"),
        (good.replace("80000", "-80000"), "task 6 has a negative ts"),
        (
            good.replace("failed", &r"a\n".repeat(9999)),
            "unknown variant",
        ),
    ];
    for (trace, cause) in cases {
        let folder = Folder::with_trace(trace);
        fs::write(folder.path("run.html"), "old").unwrap();
        let start = format!("error: run.json: {cause}");
        assert_fails(&folder, &["run.json", "-o", "run.html", "--json"], &start);
        assert_eq!(folder.read("run.html"), "old");
    }
}

#[test]
fn bad_paths_are_named_and_the_output_is_checked_first() {
    let folder = Folder::new();
    assert_fails(
        &folder,
        &["no.json", "-o", "a.html"],
        "error: no.json: cannot read",
    );
    assert_fails(&folder, &[".", "-o", "a.html"], "error: .: cannot read");
    assert_fails(
        &folder,
        &["no.json", "-o", "no/a.html"],
        "error: no/a.html: cannot write",
    );
    assert_eq!(folder.run(&["no.json"]).status.code(), Some(2));
}

#[test]
fn the_trace_is_never_overwritten() {
    let trace = small_trace().to_string();
    let folder = Folder::with_trace(&trace);
    let refused = |page: &str| {
        let start = format!("error: -o {page} is also an input");
        assert_fails(&folder, &["run.json", "-o", page], &start);
    };
    refused("./run.json");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("run.json", folder.path("link.html")).unwrap();
        refused("link.html");
    }
    assert_eq!(folder.read("run.json"), trace);
}

#[test]
fn a_name_cannot_command_the_terminal() {
    let folder = Folder::with_run(|f| {
        (f.with().name("a\x1b[2J\nb")).try_task((), |()| Err("no".into()));
        Ok(())
    });
    let text = folder.report(&[]);
    assert!(
        text.contains(r"“a\u{1b}[2J\nb”") && !text.contains('\x1b'),
        "{text}"
    );
}

#[test]
fn a_trace_too_large_for_the_memory_is_refused_unread() {
    let folder = Folder::with_trace("");
    let sparse = fs::File::create(folder.path("run.json")).unwrap();
    sparse.set_len(1 << 42).unwrap();
    let start = "error: a report of run.json needs";
    assert_fails(&folder, &["run.json", "-o", "a.html"], start);
}
