//! Reports on the notes of lazy arrays.

use std::fs;
use std::time::Duration;

use anabranch_engine::{Config, Line, Note, NoteKind, Runtime};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::{Folder, small_trace};

const HOSTILE: &str = "</script><img src=x onerror=fail()>";

/// A real trace with notes and no tasks.
fn noted_run() -> Folder {
    let folder = Folder::new();
    let config = Config {
        threads: Some(1),
        trace_file: Some(folder.path("run.json")),
        ..Config::default()
    };
    let runtime = Runtime::new(config).unwrap();
    let [a, b] = [3, 4].map(|number| Line::foreign("/home/heat.py", number));
    let odd = Line::foreign("<img src=x onerror=fail()>", 9);
    for (kind, what, lines, millis) in [
        (NoteKind::Kernel, "sqrt", vec![b], 5),
        (NoteKind::Kernel, "add ×4, multiply", vec![a, b], 4),
        (NoteKind::Kernel, "add ×4, multiply", vec![a, b], 4),
        (NoteKind::Wait, "an element was read", vec![b], 2),
        (NoteKind::Fallback, HOSTILE, vec![odd], 1),
    ] {
        runtime.note(Note {
            kind,
            what: what.into(),
            lines,
            time: Duration::from_millis(millis),
        });
    }
    folder
}

/// With `count` kernels, of which number `n` took `n` µs.
fn many_kernels(count: u32) -> Value {
    let mut trace = small_trace();
    let note =
        |n| json!({"kind": "kernel", "what": format!("k\n{n}"), "lines": [], "count": 2, "dur": n});
    trace["notes"] = (1..=count).map(note).collect();
    trace
}

#[test]
fn the_summary_names_the_most_costly() {
    let folder = noted_run();
    let (a, b) = ("/home/heat.py:3", "/home/heat.py:4");
    let odd = "<img src=x onerror=fail()>:9";
    let expected = json!({
        "kernels": [
            {"what": "add ×4, multiply", "lines": [a, b], "count": 2, "seconds": 0.008},
            {"what": "sqrt", "lines": [b], "count": 1, "seconds": 0.005},
        ],
        "waits": [{"what": "an element was read", "lines": [b], "count": 1, "seconds": 0.002}],
        "fallbacks": [{"what": HOSTILE, "lines": [odd], "count": 1, "seconds": 0.001}],
    });
    assert_eq!(folder.summary()["arrays"], expected);
    let text = folder.report(&[]);
    let expected = "
Fused kernels, 13.0 ms in all:
  8.00 ms, 2 times: “add ×4, multiply” at heat.py:3, 4
  5.00 ms, 1 time: “sqrt” at heat.py:4
Waits, 2.00 ms in all:
  2.00 ms, 1 time: “an element was read” at heat.py:4
Left to NumPy, 1.00 ms in all:
";
    assert!(text.contains(expected), "{text}");

    let text = Folder::with_trace(many_kernels(5).to_string()).report(&[]);
    let end = "  3.00 µs, 2 times: “k\\n3”\n  and 2 others\n";
    assert!(text.ends_with(end), "{text}");
}

#[test]
fn equal_notes_of_ranks_are_summed() {
    let folder = Folder::new();
    for (rank, name, kernels) in [(0, "run.json", 3), (1, "other.json", 2)] {
        let mut trace = many_kernels(kernels);
        trace["otherData"] = json!({"anabranch": 1, "rank": rank, "epoch_us": 0});
        fs::write(folder.path(name), trace.to_string()).unwrap();
    }
    let summary: Value = serde_json::from_str(&folder.report(&["other.json", "--json"])).unwrap();
    let expected = json!([
        {"what": "k\n2", "lines": [], "count": 4, "seconds": 4e-6},
        {"what": "k\n3", "lines": [], "count": 2, "seconds": 3e-6},
        {"what": "k\n1", "lines": [], "count": 4, "seconds": 2e-6},
    ]);
    assert_eq!(summary["arrays"]["kernels"], expected);
}

#[test]
fn the_page_shows_notes_as_text_even_without_tasks() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let script = "
        const shown = ['kernels', 'waits', 'fallbacks'].filter((id) => find(`#${id}`).offsetHeight);
        return [shown.flatMap(rows), findAll('#kernels .name')[1].title, findAll('img').length];";
    let odd = "<img src=x onerror=fail()>:9";
    let rows = [
        [
            "add ×4, multiply",
            "heat.py:3, 4",
            "2",
            "8.00 ms",
            "4.00 ms",
        ],
        ["sqrt", "heat.py:4", "1", "5.00 ms", "5.00 ms"],
        [
            "an element was read",
            "heat.py:4",
            "1",
            "2.00 ms",
            "2.00 ms",
        ],
        [HOSTILE, odd, "1", "1.00 ms", "1.00 ms"],
    ];
    let expected = json!([rows, "/home/heat.py:3\n/home/heat.py:4", 0]);
    assert_eq!(browser.evaluate(&noted_run(), script), expected);
}

#[test]
fn long_tables_are_cut_and_empty_ones_are_absent() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let script = "
        const shown = findAll('#arrays, #arrays table').filter((node) => node.checkVisibility());
        return [shown.map((node) => node.id), rows('kernels').slice(199)];";
    let seen = |trace: Value| browser.evaluate(&Folder::with_trace(trace.to_string()), script);
    let last = [
        ["k\n4", "", "2", "4.00 µs", "2.00 µs"],
        ["3 others", "", "6", "6.00 µs", "1.00 µs"],
    ];
    let expected = json!([["arrays", "kernels"], last]);
    assert_eq!(seen(many_kernels(203)), expected);
    assert_eq!(seen(small_trace()), json!([[], []]));
}
