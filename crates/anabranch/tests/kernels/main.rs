//! Writing and launching kernels, as a program would. One binary, because linking many is slow.

mod allocation;
mod compiling;
mod crates;
mod direct;
mod edits;
mod errors;
mod hazards;
mod library;
mod models;
mod names;
mod processes;
mod races;
mod reductions;
mod tasks;

use std::io::Write;

use anabranch::{Device, DeviceKind, Error, ErrorKind, Result, Runtime, RuntimeBuilder};

/// The back ends that every machine has.
const HOST: [Device; 3] = [Device::Cpu, Device::Interpreter, Device::Checker];

fn builder(threads: usize) -> RuntimeBuilder {
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/kernels");
    let devices = [DeviceKind::Cpu, DeviceKind::OpenCl];
    Runtime::builder()
        .threads(threads)
        .cache(cache)
        .devices(&devices)
}

fn runtime(threads: usize) -> Runtime {
    builder(threads).build().unwrap()
}

/// How many runs of tasks called `name` the trace holds. Each helper counts as one.
fn pieces_of(runtime: &Runtime, name: &str) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.json");
    runtime.trace().unwrap().save(&file).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    events
        .filter(|event| event["ph"] == "X" && event["name"] == name)
        .count()
}

/// Goes past the test harness, which hides what a passing test prints.
fn skip(why: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "skipped: {why}");
}

#[track_caller]
fn assert_fails(result: Result, kind: ErrorKind, words: &[&str]) -> Error {
    let error = result.unwrap_err();
    let text = error.to_string();
    assert_eq!(error.kind(), kind, "{text}");
    assert!(
        words.iter().all(|word| text.contains(word)),
        "{words:?} in {text}"
    );
    error
}

/// How errors name the line of the calling file that ends in the comment `$mark`.
macro_rules! marked_line {
    ($file:literal, $mark:literal) => {{
        let mut lines = include_str!($file).lines();
        let index = lines.position(|line| line.ends_with(concat!("// ", $mark)));
        format!("{}:{}", $file, index.unwrap() + 1)
    }};
}
use marked_line;
