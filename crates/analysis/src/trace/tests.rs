use serde_json::{Value, json};

use super::*;
use crate::testing::{Event, document, task, trace};

fn refusal(file: impl AsRef<[u8]>) -> String {
    parse(file.as_ref()).err().expect("the file is refused")
}

#[track_caller]
fn assert_refused(tasks: impl IntoIterator<Item = Event>, cause: &str) {
    let refusal = refusal(document(2, tasks).to_string());
    assert!(refusal.starts_with(cause), "{refusal}");
}

fn ids(trace: &Trace, indices: &[TaskIndex]) -> Vec<u64> {
    indices.iter().map(|&i| trace.tasks[i].id).collect()
}

#[test]
fn times_are_exact_nanoseconds_since_the_first_submission() {
    let event = task(1, "a", 0, 0..0)
        .field("ts", 86_400_000_000.007)
        .field("dur", 0.001);
    let trace = trace(1, [event.arg("submitted", 86_400_000_000.004)]);
    let task = &trace.tasks[0];
    assert_eq!((task.submitted, task.start, task.end), (0, 3, 4));
    assert_eq!(trace.makespan, 4);
}

#[test]
fn events_may_come_in_any_order_with_gaps_in_ids_and_lanes() {
    let tasks = [
        task(70, "a", 9, 0..1),
        task(5, "b", 9, 2..3).after(&[6, 70]),
        task(6, "c", 0, 1..2).after(&[70]),
    ];
    let trace = trace(1, tasks);
    assert_eq!(ids(&trace, &trace.dependency_order), [70, 6, 5]);
    assert_eq!(ids(&trace, &trace.lanes[1].tasks), [70, 5]);
    assert_eq!(
        [&trace.lanes[0].name, &trace.lanes[1].name],
        ["w0", "worker 9"]
    );
}

#[test]
fn unknown_fields_and_phases_are_ignored() {
    let counter = task(2, "memory", 0, 0..1).field("ph", "C");
    let trace = trace(1, [task(1, "a", 0, 0..1).arg("predicted", 1.5), counter]);
    assert_eq!(trace.tasks.len(), 1);
}

#[test]
fn a_long_chain_of_later_predecessors_needs_no_deep_stack() {
    let last = 50_000;
    let link = |id| task(id, "a", 0, last - id..last - id + 1).after(&[id + 1]);
    let trace = trace(1, (0..last).map(link).chain([task(last, "a", 0, 0..1)]));
    assert!(
        ids(&trace, &trace.dependency_order)
            .into_iter()
            .eq((0..=last).rev())
    );
}

#[test]
fn every_truncation_is_refused() {
    let file = document(1, [task(1, "é", 0, 0..1)])
        .to_string()
        .into_bytes();
    for length in 1..file.len() {
        assert_eq!(refusal(&file[..length]), "the file is cut short at line 1");
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let cases: [(&[u8], &str); 12] = [
        (b"", "the file is empty"),
        (b"\xef\xbb\xbf", "the file is empty"),
        (b"\x1f\x8b\x08", "the file is compressed"),
        (b"\xff\xfe{\0", "the file is UTF-16"),
        (b"digraph tasks {}", "this is a DOT graph"),
        (b"<!doctype html>", "the file is not valid JSON"),
        (b"{}{}", "the file is not valid JSON: trailing"),
        (b"[]", "this is not an Anabranch trace"),
        (br#"{"traceEvents":[]}"#, "this is not an Anabranch trace"),
        (
            br#"{"traceEvents":[{"ph":"X"}]}"#,
            "this is not an Anabranch trace",
        ),
        (
            br#"{"otherData":{"anabranch":1}}"#,
            "the trace has no traceEvents",
        ),
        (
            br#"{"otherData":{"anabranch":2},"traceEvents":7}"#,
            "the trace has format version 2",
        ),
    ];
    for (file, cause) in cases {
        assert!(refusal(file).starts_with(cause), "{}", refusal(file));
    }
}

#[test]
fn bad_fields_are_refused() {
    let a = || task(1, "a", 0, 5..6);
    assert_refused(
        [a().field("ts", -1)],
        "task 1 has a negative ts, -1.0 at line 1",
    );
    assert_refused([a().field("dur", -0.5)], "task 1 has a negative dur");
    assert_refused(
        [a().field("dur", 1e300)],
        "task 1 has a dur of over 25 days",
    );
    assert_refused([a().field("dur", ())], "task 1 has no dur");
    assert_refused([a().field("ts", "5")], "invalid type: string");
    assert_refused([a().field("cat", "gc")], "task 1 has the cat \"gc\"");
    assert_refused([a().arg("color", "#+12345")], "task 1 has the color");
    assert_refused([a().arg("outcome", "lost")], "unknown variant `lost`");
    assert_refused([a().arg("id", ())], "a task has no args.id");
    assert_refused(
        [a().arg("id", u64::MAX)],
        "task 18446744073709551615 has an id above",
    );
}

#[test]
fn impossible_runs_are_refused() {
    let (a, b) = (|| task(1, "a", 0, 0..2), || task(2, "b", 1, 1..3));
    assert_refused([a(), a()], "two tasks have the id 1");
    assert_refused([a().after(&[9])], "task 1 follows task 9, which is not in");
    assert_refused([a().after(&[0])], "task 1 follows task 0, which is not in");
    assert_refused([a().after(&[1])], "task 1 follows itself");
    assert_refused([a().after(&[2]), b().after(&[1])], "task 1 follows itself");
    assert_refused(
        [a(), b().after(&[1])],
        "task 2 starts before its predecessor 1 ends",
    );
    assert_refused(
        [a().arg("submitted", 1)],
        "task 1 starts before it is submitted",
    );
    assert_refused([a(), b().field("tid", 0)], "tasks 1 and 2 overlap on “w0”");
}

#[test]
fn bad_notes_are_refused() {
    let with = |key: &str, value: Value| {
        let mut note = json!({"kind": "wait", "what": "a", "lines": [], "count": 1, "dur": 2});
        note[key] = value;
        // The version comes first, as in a file that the runtime wrote.
        format!(r#"{{"otherData":{{"anabranch":1}},"traceEvents":[],"notes":[{note}]}}"#)
    };
    for (key, value, cause) in [
        ("dur", json!(-1), "a note has the dur -1.0, not 0 to"),
        ("dur", json!(1e308), "a note has the dur 1e308, not 0 to"),
        ("count", json!(0), "a note has the count 0, not 1 to"),
        ("count", json!(u64::MAX), "a note has the count 1844"),
        ("count", json!(-1), "invalid value: integer `-1`"),
        ("lines", json!("a.py:1"), "invalid type: string"),
        ("what", json!(null), "invalid type: null"),
    ] {
        let refusal = refusal(with(key, value));
        assert!(refusal.starts_with(cause), "{refusal}");
    }
    let first = |file: String| parse(file.as_bytes()).unwrap().array_notes.remove(0);
    let a_year = 365 * 86_400_000_000;
    assert_eq!(first(with("dur", json!(a_year))).time, a_year * 1000);
    assert!(first(with("kind", json!("later"))).kind == NoteKind::Unknown);
}
