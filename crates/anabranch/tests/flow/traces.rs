//! Traces and task graphs.

use anabranch::{Codelet, ErrorKind, Runtime};
use serde_json::{Value, json};

use crate::{Gate, assert_mentions, runtime};

const HOSTILE: &str = "\"]; \\N &amp; </script>\n\u{0}é";

fn diamond(runtime: &Runtime) {
    let codelet = Codelet::<()>::new("called")
        .color(0xff)
        .cpu("only", |(), ()| ());
    let outcome = runtime.flow(|f| {
        let x = f.own(0);
        f.with().name("top").synchronous().task(x.write(), |_| ());
        f.with()
            .name(HOSTILE)
            .color(0xff8000)
            .on_worker(1)
            .task(x.read(), |_| ());
        f.with()
            .name("right")
            .priority(3)
            .tag_only(u64::MAX)
            .after_tag(7)
            .task(x.read(), |_| ());
        f.with()
            .name("bottom")
            .try_task(x.update(), |_| Err("no".into()));
        f.with().tag(7).call(&codelet, (), ());
        Ok(f.task(x.read(), |_| ()))
    });
    assert!(outcome.is_err());
}

fn tasks_of(json: &[u8]) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(json).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    events.filter(|event| event["ph"] == "X").cloned().collect()
}

#[test]
fn the_file_appears_when_the_runtime_ends_and_holds_every_task() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.json");
    let runtime = Runtime::builder().threads(2).trace(&file).build().unwrap();
    diamond(&runtime);
    diamond(&runtime);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    drop(runtime);

    let tasks = tasks_of(&std::fs::read(file).unwrap());
    let column =
        |key: &str| Value::from_iter(tasks[..6].iter().map(|task| task["args"][key].clone()));
    assert_eq!(
        column("after"),
        json!([[], [1], [1, 5], [1, 2, 3], [], [4]])
    );
    assert_eq!(
        column("color"),
        json!([null, "#ff8000", null, null, "#0000ff", null])
    );
    assert_eq!(
        column("outcome"),
        json!([null, null, null, "failed", null, "skipped"])
    );
    assert_eq!(
        column("tag"),
        json!([null, null, u64::MAX.to_string(), null, "7", null])
    );
    assert_eq!(
        (&tasks[1]["name"], &tasks[1]["tid"]),
        (&json!(HOSTILE), &json!(1))
    );
    assert_eq!(
        (&tasks[4]["name"], &tasks[4]["args"]["variant"]),
        (&json!("called"), &json!("only"))
    );
    assert!(tasks[5]["name"].as_str().unwrap().starts_with("traces.rs:"));
    assert_eq!(
        (tasks.len(), &tasks[11]["args"]["after"]),
        (12, &json!([10]))
    );
    let nanos = |task: &Value, key: &str| (task[key].as_f64().unwrap() * 1e3).round();
    for task in &tasks {
        for earlier in task["args"]["after"].as_array().unwrap() {
            let earlier = &tasks[earlier.as_u64().unwrap() as usize - 1];
            assert!(nanos(earlier, "ts") + nanos(earlier, "dur") <= nanos(task, "ts"));
        }
    }
}

#[test]
fn the_graph_has_every_edge_and_names_stay_text() {
    let (runtime, mut dot) = (
        Runtime::builder()
            .threads(2)
            .record_trace()
            .build()
            .unwrap(),
        Vec::new(),
    );
    diamond(&runtime);
    runtime.trace().unwrap().write_dot(&mut dot).unwrap();
    let dot = String::from_utf8(dot).unwrap();
    let edges: Vec<_> = dot
        .lines()
        .filter(|line| line.contains("->"))
        .map(str::trim)
        .collect();
    assert_eq!(
        edges.join(" "),
        "t1 -> t2; t1 -> t3; t5 -> t3; t1 -> t4; t2 -> t4; t3 -> t4; t4 -> t6;"
    );
    assert!(
        dot.contains(r##"t2 [label="\"]; \\N &amp;amp; </script>\n�é", fillcolor="#ff8000"];"##)
    );
}

#[test]
fn flows_that_are_open_at_once_get_lanes_of_their_own() {
    let (runtime, gate) = (
        Runtime::builder()
            .threads(1)
            .record_trace()
            .build()
            .unwrap(),
        Gate::default(),
    );
    std::thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| runtime.flow(|f| Ok(f.task((), |()| gate.meet(2)))).unwrap());
        }
    });
    let mut json = Vec::new();
    runtime.trace().unwrap().write_chrome(&mut json).unwrap();
    let tasks = tasks_of(&json);
    assert_ne!(tasks[0]["tid"], tasks[1]["tid"]);
}

#[test]
fn a_file_that_cannot_be_written_is_an_error_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("missing/run.json"), folder.path().into()] {
        let error = Runtime::builder().trace(&path).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::System);
        assert_mentions(&error, &["ANABRANCH_TRACE", path.to_str().unwrap()]);
    }
    assert!(runtime(1).trace().is_none());
}
