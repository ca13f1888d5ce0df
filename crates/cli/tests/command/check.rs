//! `anabranch check`.

use std::path::Path;
use std::process::Command;

use anabranch_conformance::CASES;

use crate::{anabranch, run};

/// Shares its cache with the suite's own tests, so that each kernel is compiled once.
fn check(arguments: &[&str]) -> Command {
    let mut command = anabranch(&[&["check"], arguments].concat());
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("conformance");
    command
        .env("ANABRANCH_DEVICES", "cpu")
        .env("ANABRANCH_CACHE", cache);
    command
}

#[test]
fn every_case_passes_on_every_back_end_in_use() {
    let summary = run(&mut check(&["--json"])).json();
    assert_eq!(summary["passed"], 3 * CASES.len());
    assert_eq!(summary["failed"], 0);

    let table = run(&mut check(&[])).stdout;
    let rows: Vec<Vec<&str>> = table
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    let passed = &*CASES.len().to_string();
    assert_eq!(
        rows[1..],
        ["cpu", "interpreter", "checker"].map(|name| [name, passed, "0"])
    );
}

#[test]
fn without_a_compiler_the_interpreter_stands_in_with_one_warning() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = check(&["--json"]);
    command
        .env("CC", folder.path().join("absent"))
        .env("ANABRANCH_CACHE", folder.path().join("cache"));
    let outcome = run(&mut command);
    assert_eq!(outcome.json()["passed"], 3 * CASES.len());
    assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.stderr);
    assert!(outcome.stderr.contains("interpreter"), "{}", outcome.stderr);
}

#[test]
fn an_unknown_kind_of_device_is_refused() {
    run(check(&[]).env("ANABRANCH_DEVICES", "abacus"))
        .assert_fails_with(&["ANABRANCH_DEVICES", "abacus"]);
}
