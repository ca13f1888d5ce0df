//! The notes of lazy arrays, as they reach a trace.
#![cfg(not(loom))]

use std::time::Duration;

use anabranch_engine::{Config, Line, Note, NoteKind, Runtime};
use serde_json::{Value, json};

fn runtime(record_trace: bool) -> Runtime {
    let config = Config {
        threads: Some(1),
        record_trace,
        ..Config::default()
    };
    Runtime::new(config).unwrap()
}

fn note(kind: NoteKind, what: &str, lines: &[Line]) -> Note {
    Note {
        kind,
        what: what.into(),
        lines: lines.into(),
        time: Duration::from_nanos(1500),
    }
}

fn written(runtime: &Runtime) -> Value {
    let mut file = Vec::new();
    runtime.trace().unwrap().write_chrome(&mut file).unwrap();
    serde_json::from_slice(&file).unwrap()
}

#[test]
fn notes_are_summed_when_kind_text_and_lines_are_equal() {
    let runtime = runtime(true);
    assert!(runtime.is_traced());
    assert_eq!(written(&runtime).get("notes"), None);
    let [a, b] = [3, 4].map(|number| Line::foreign(r"c:\heat.py", number));
    for _ in 0..1000 {
        runtime.note(note(NoteKind::Kernel, "add ×4", &[a, b]));
        runtime.note(note(NoteKind::Kernel, "add ×4", &[a]));
    }
    runtime.note(note(NoteKind::Wait, "add ×4", &[a]));
    runtime.note(note(NoteKind::Fallback, "\"sort\"\n", &[]));
    runtime.note(note(NoteKind::Fallback, "fft", &[]));
    let (a, b) = (r"c:\heat.py:3", r"c:\heat.py:4");
    let expected = json!([
        {"kind": "kernel", "what": "add ×4", "lines": [a, b], "count": 1000, "dur": 1500.0},
        {"kind": "kernel", "what": "add ×4", "lines": [a], "count": 1000, "dur": 1500.0},
        {"kind": "wait", "what": "add ×4", "lines": [a], "count": 1, "dur": 1.5},
        {"kind": "fallback", "what": "\"sort\"\n", "lines": [], "count": 1, "dur": 1.5},
        {"kind": "fallback", "what": "fft", "lines": [], "count": 1, "dur": 1.5},
    ]);
    assert_eq!(written(&runtime)["notes"], expected);
}

#[test]
fn a_note_starts_no_trace() {
    let runtime = runtime(false);
    runtime.note(note(NoteKind::Wait, "an element was read", &[]));
    assert!(!runtime.is_traced() && runtime.trace().is_none());
}
