//! `anabranch model`.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use super::*;

const SCALE: &str = "models/scale-6aacb9fbb71a1d91.json";

/// A cache folder with the sample files of the first format.
fn samples() -> TempDir {
    let cache = tempfile::tempdir().unwrap();
    fs::create_dir(cache.path().join("models")).unwrap();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../model/tests/version-1");
    for file in [SCALE, "models/links.json"] {
        fs::copy(samples.join(file), cache.path().join(file)).unwrap();
    }
    cache
}

fn model(cache: &TempDir, arguments: &[&str]) -> Outcome {
    run(anabranch(&["model"])
        .args(arguments)
        .env("ANABRANCH_CACHE", cache.path()))
}

/// The numbers of codelets and of links.
fn listed(cache: &TempDir) -> [usize; 2] {
    let list = model(cache, &["list", "--json"]).json();
    ["models", "transfers"].map(|key| list[key].as_array().unwrap().len())
}

#[test]
fn the_manual_shows_what_the_commands_print() {
    let (manual, cache) = (include_str!("../../../../docs/cost-models.md"), samples());
    for arguments in [&["list"][..], &["show", "scale"]] {
        let printed = model(&cache, arguments).stdout;
        let example = format!("$ anabranch model {}\n{printed}```", arguments.join(" "));
        assert!(manual.contains(&example), "{example}");
    }
}

#[test]
fn json_has_the_stored_figures() {
    let cache = samples();
    let near =
        |value: &Value, expected: f64| (value.as_f64().unwrap() / expected - 1.0).abs() < 1e-6;
    let list = model(&cache, &["list", "--json"]).json();
    let scale = json!({
        "name": "scale", "variants": ["kernel", "rust"], "devices": ["cpu", "cuda:0"],
        "footprints": 3, "runs": 55,
    });
    assert_eq!(list["models"], json!([scale]));
    let link = &list["transfers"][0];
    assert!(near(&link["latency_seconds"], 1e-5) && near(&link["bytes_per_second"], 1e10));

    let shown = model(&cache, &["show", "scale", "--json"]).json();
    let (kernel, rust) = (&shown["models"][0], &shown["models"][1]);
    assert_eq!(kernel["regression"], Value::Null);
    assert_eq!(rust["code"], "f00dfeed00000001");
    assert!(
        near(&rust["regression"]["factor"], 5e-10) && near(&rust["entries"][0]["seconds"], 3e-6)
    );
}

#[test]
fn an_empty_store_is_listed_and_reset_without_being_made() {
    let cache = tempfile::tempdir().unwrap();
    assert_eq!(listed(&cache), [0, 0]);
    assert!(
        model(&cache, &["list"])
            .stdout
            .starts_with("no cost models in ")
    );
    assert_eq!(model(&cache, &["reset", "--json"]).json()["removed"], 0);
    assert_eq!(cache.path().read_dir().unwrap().count(), 0);
}

#[test]
fn reset_removes_what_is_named_and_no_strangers_file() {
    let cases: [(&[&str], _); 3] = [
        (&["reset"], [0, 0]),
        (&["reset", "scale"], [0, 1]),
        (&["reset", "--transfers"], [1, 0]),
    ];
    for (arguments, left) in cases {
        let cache = samples();
        let notes = cache.path().join("models/notes.json");
        fs::write(&notes, "mine").unwrap();
        assert_eq!(model(&cache, arguments).status, 0);
        assert_eq!((listed(&cache), notes.exists()), (left, true));
    }
}

#[test]
fn an_unknown_name_is_an_error_and_removes_nothing() {
    let cache = samples();
    for name in ["scal", "", "links", "../models/links.json", "two\nlines"] {
        for command in ["show", "reset"] {
            model(&cache, &[command, name])
                .assert_fails_with(&[&format!("{name:?}"), "model list"]);
        }
    }
    assert_eq!(listed(&cache), [1, 1]);
}

#[test]
fn a_damaged_or_newer_file_is_named_and_can_be_reset() {
    for (contents, why) in [
        ("{\"version\":1,", "damaged"),
        ("{\"version\":3}", "version 3"),
    ] {
        let cache = samples();
        fs::write(cache.path().join(SCALE), contents).unwrap();
        let warning = model(&cache, &["list"]).stderr;
        assert!(
            warning.starts_with("warning: ") && warning.contains(why),
            "{warning}"
        );
        assert_eq!(listed(&cache), [0, 1]);
        model(&cache, &["show", "scale"]).assert_fails_with(&[SCALE, why]);
        assert_eq!(
            fs::read_to_string(cache.path().join(SCALE)).unwrap(),
            contents
        );
        assert_eq!(
            model(&cache, &["reset", "scale", "--json"]).json()["removed"],
            1
        );
        assert_eq!(model(&cache, &["list"]).stderr, "");
    }
}

#[test]
fn stored_text_cannot_control_the_terminal_or_break_the_table() {
    let cache = samples();
    let text = fs::read_to_string(cache.path().join(SCALE)).unwrap();
    let text = text.replace("cuda:0", "\\u001b[2J");
    let text = text.replace("f32[10000]", &"a\\n".repeat(40_000));
    fs::write(cache.path().join(SCALE), text).unwrap();
    let shown = model(&cache, &["show", "scale"]).stdout;
    assert!(shown.contains(r"kernel on \u{1b}[2J"));
    assert_eq!(shown.lines().count(), 10);
}
