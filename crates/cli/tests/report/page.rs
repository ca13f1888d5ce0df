//! What the page shows and does.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::json;

use crate::browser::Browser;
use crate::support::{Folder, small_trace};

const GREEN: &str = "#00ff00";
const BLUE: &str = "#0000ff";

fn small() -> Folder {
    Folder::with_trace(small_trace().to_string())
}

#[test]
fn tasks_are_drawn_in_their_colors_and_summed_in_tables() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let script = "
        const across = [0.07, 0.25, 0.57, 0.77, 0.93];
        const colors = (worker, down) => across.map((x) => colorAt(worker, x, down));
        const seen = {
            path: colors(-1), first: colors(0), second: colors(1).toSpliced(2, 1),
            underlines: [colors(0, 0.87), colors(1, 0.87)], flag: colorAt(1, 0.57, 0.1),
            byName: [colorAt(1, 0.57), findAll('#codelets .swatch')[2].style.background],
            figures: texts('#figures dd'), findings: texts('#findings strong')[0],
            codelets: rows('codelets'), critical: rows('path'), workers: rows('workers'),
            idle: rows('idle').map((row) => row[1]),
        };
        press('c');
        return {...seen, dimmed: [colorAt(0, 0.25), colorAt(1, 0.25) !== '#ff00ff']};";
    let mut seen = browser.evaluate(&small(), script);

    let by_name = seen["byName"].take();
    let rgb = u32::from_str_radix(&by_name[0].as_str().unwrap()[1..], 16).unwrap();
    let [_, r, g, b] = rgb.to_be_bytes();
    assert_eq!(by_name[1], format!("rgb({r}, {g}, {b})"));
    let expected = json!({
        "path": [GREEN, BLUE, "#9aa3af", "idle", BLUE],
        "first": [GREEN, BLUE, "#9aa3af", "idle", BLUE],
        "second": ["idle", "#ff00ff", "idle", "idle"],
        "underlines": [["ink", "ink", "ink", "blank", "ink"], ["blank", "blank", "blank", "blank", "blank"]],
        "flag": "failed",
        "byName": null,
        "dimmed": [BLUE, true],
        "figures": ["4", "2", "100 ms", "45.0%", "80.0 ms", "1.5"],
        "findings": "The run had 1 failed task and 0 skipped tasks.",
        "codelets": [
            ["gemm", "2", "60.0 ms", "30.0 ms", "40.0 ms", "50.0%"],
            ["copy transfer", "1", "20.0 ms", "20.0 ms", "20.0 ms", "16.7%"],
            ["check", "1", "20.0 ms", "20.0 ms", "20.0 ms", "16.7%"],
            ["fill", "1", "10.0 ms", "10.0 ms", "10.0 ms", "8.3%"],
            ["merge runtime", "1", "10.0 ms", "10.0 ms", "10.0 ms", "8.3%"],
        ],
        "critical": [
            ["gemm", "2", "60.0 ms", "30.0 ms", "40.0 ms", "75.0%"],
            ["fill", "1", "10.0 ms", "10.0 ms", "10.0 ms", "12.5%"],
            ["merge runtime", "1", "10.0 ms", "10.0 ms", "10.0 ms", "12.5%"],
        ],
        "workers": [
            ["All", "6", "45.0%", "10.0%", "5.0%", "40.0%"],
            ["worker 0", "4", "70.0%", "0.0%", "10.0%", "20.0%"],
            ["worker 1", "2", "20.0%", "20.0%", "0.0%", "60.0%"],
        ],
        "idle": ["20.0%", "0.0%", "0.0%", "20.0%", "0.0%"],
    });
    assert_eq!(seen, expected);
}

#[test]
fn wheel_drag_keys_and_buttons_move_the_view() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let script = "
        const after = (action) => (action(), [range(), colorAt(0, 0.23)]);
        return [
            after(() => point('wheel', 0, 0, {deltaY: -200})),
            after(() => point('wheel', 0, 0, {deltaY: -200})),
            after(() => press('ArrowRight')),
            after(() => {
                point('pointerdown', 0, 0.6);
                point('pointermove', 0, 0.2);
                point('pointerup', 0, 0.2);
                point('pointermove', 0, 0.9);
            }),
            after(() => press('0')),
            after(() => press('+')),
            after(() => find('#zoom-in').click()),
            after(() => find('#reset').click()),
            after(() => press('-')),
        ];";
    let expected = json!([
        ["0.0 ms to 50.0 ms", BLUE],
        ["0.0 ms to 25.0 ms", GREEN],
        ["5.0 ms to 30.0 ms", BLUE],
        ["15.0 ms to 40.0 ms", BLUE],
        ["0 ms to 100 ms", BLUE],
        ["25.0 ms to 75.0 ms", BLUE],
        ["37.5 ms to 62.5 ms", BLUE],
        ["0 ms to 100 ms", BLUE],
        ["0 ms to 100 ms", BLUE],
    ]);
    assert_eq!(browser.evaluate(&small(), script), expected);
}

#[test]
fn a_task_is_described_on_hover_and_selection() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let script = "
        point('pointermove', 0, 0.3);
        const hovered = [find('#tooltip').hidden, texts('#tooltip h3')[0], facts('tooltip')];
        point('pointermove', 1, 0.9);
        const overNothing = find('#tooltip').hidden;
        const selected = [
            () => point('click', 0, 0.55),
            () => findAll('#details .link')[1].click(),
            () => press('.'),
            () => press(']'),
            () => press(']'),
            () => find('#findings .link').click(),
        ].map((action) => (action(), facts('details').Task));
        const outcome = facts('details').Outcome;
        press('Escape');
        return [hovered, overNothing, selected, outcome, find('#details').hidden];";
    let gemm = json!({
        "Task": "#2, on the critical path", "Variant": "avx2", "Worker": "worker 0",
        "Duration": "40.0 ms", "Submitted": "0.0 ms", "Started": "10.0 ms, ready for 0 ns",
        "Priority": "-3", "Tag": "18446744073709551615", "Line": "src/main.rs:7:9",
        "After": "fill #1",
    });
    let selected = [
        "#4, runtime, on the critical path",
        "#3, transfer",
        "#5",
        "#1, on the critical path",
        "#2, on the critical path",
        "#5",
    ];
    let expected = json!([[false, "gemm", gemm], true, selected, "failed", true]);
    assert_eq!(browser.evaluate(&small(), script), expected);
}

#[test]
fn names_stay_text() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let long = "long ".repeat(20_000);
    let names = [
        "<img src=x onerror=problems.push('ran')>",
        "</script><script>problems.push('ran')</script>",
        "<!--<script>",
        "</head></style></title>",
        r#"" ' ` \ \u003c \"#,
        "&amp; &lt; ${problems.push('ran')} {{data}} {head} $& %s",
        "a\u{2028}b\u{2029}c\r\n\0\u{202e}é😀",
        "__proto__",
        &long,
    ];
    let folder = Folder::with_run(|f| {
        let chain = f.own(());
        for name in names {
            // The first fails, which puts its name in the diagnosis too.
            (f.with().name(name.to_owned())).try_task(chain.update(), |_| Err("no".into()));
        }
        Ok(())
    });
    let script = "
        const details = rows('codelets').map(() => (press(']'), texts('#details h3')[0]));
        return {
            details,
            table: texts('#codelets .name'),
            finding: texts('#findings li')[0],
            elements: [findAll('img').length, findAll('script').length],
            fits: document.documentElement.scrollWidth <= innerWidth,
        };";
    let seen = browser.evaluate(&folder, script);
    assert!(seen["details"] == json!(names));
    let table = seen["table"].as_array().unwrap();
    assert!(names.iter().all(|name| table.contains(&json!(name))));
    assert!(seen["finding"].as_str().unwrap().contains(names[0]));
    // The scripts are the page's one and the test's two.
    assert_eq!(seen["elements"], json!([0, 3]));
    assert_eq!(seen["fits"], true);
}

#[test]
fn a_trace_without_tasks_says_so() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let script = "return [texts('#figures dd'), texts('#findings strong'), find('main').hidden];";
    let seen = browser.evaluate(&Folder::with_run(|_| Ok(())), script);
    assert_eq!(seen, json!([["0", "2"], ["The trace has no tasks."], true]));
}

/// 128 workers each run a chain of tasks that take 9 µs in every 10, under 300 names. The first
/// half are green and the rest blue, and one has failed.
fn write_million_tasks(path: &Path) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    write!(out, r#"{{"otherData":{{"anabranch":1}},"traceEvents":["#)?;
    for id in 0..1_000_000_u32 {
        let (comma, name, lane, start) = (
            if id > 0 { "," } else { "" },
            id % 300,
            id % 128,
            id / 128 * 10,
        );
        let after = id
            .checked_sub(128)
            .map_or(String::new(), |id| id.to_string());
        let color = if id < 500_000 { GREEN } else { BLUE };
        let outcome = if id == 640_064 {
            r#","outcome":"failed""#
        } else {
            ""
        };
        write!(
            out,
            r#"{comma}{{"ph":"X","cat":"compute","name":"n{name}","tid":{lane},"#
        )?;
        write!(
            out,
            r#""ts":{start},"dur":9,"args":{{"id":{id},"submitted":0,"#
        )?;
        write!(out, r#""after":[{after}],"color":"{color}"{outcome}}}}}"#)?;
    }
    write!(out, "]}}")?;
    out.flush()
}

#[test]
fn a_million_tasks_on_128_workers_zoom_down_to_one() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let folder = Folder::new();
    write_million_tasks(&folder.path("run.json")).unwrap();
    let script = "
        const whole = [0, 127].flatMap((worker) => [colorAt(worker, 0.45), colorAt(worker, 0.55)]);
        const flag = colorAt(64, 0.64);
        find('#findings .link').click();
        point('pointermove', 127, 0.64);
        return {
            figures: texts('#figures dd'), whole, flag, range: range(),
            zoomed: [colorAt(5, 0.53), colorAt(5, 0.567)],
            selected: facts('details').Task, hovered: facts('tooltip').After,
            lastRow: rows('codelets').at(-1).slice(0, 2),
        };";
    let expected = json!({
        "figures": ["1,000,000", "128", "78.1 ms", "90.0%", "70.3 ms", "128.0"],
        "whole": [GREEN, BLUE, GREEN, BLUE],
        "flag": "failed",
        "range": "49.9685 ms to 50.0405 ms",
        "zoomed": [BLUE, "idle"],
        "selected": "#640064",
        "hovered": "n227 #640127",
        "lastRow": ["100 other names", "333,300"],
    });
    assert_eq!(browser.evaluate(&folder, script), expected);
    assert!(folder.path("run.html").metadata().unwrap().len() < 20_000_000);
}
