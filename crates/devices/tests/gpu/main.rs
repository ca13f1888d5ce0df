//! The OpenCL, CUDA and HIP back ends, against the interpreter.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod analysis;
mod case;
mod cases;
mod compilers;
mod contract;
mod failures;
mod generated;
mod launches;
mod opencl;
mod stand_in;

#[path = "../random_kernels/data.rs"]
mod data;
#[path = "../random_kernels/expressions.rs"]
mod expressions;
#[path = "../random_kernels/finished.rs"]
mod finished;
#[path = "../random_kernels/random.rs"]
mod random;
#[path = "../../../kernel/tests/support/shorthand.rs"]
mod shorthand;
#[path = "../random_kernels/statements.rs"]
mod statements;

use std::io::Write;
use std::process::Command;

use anabranch_engine::ErrorKind;
use anabranch_engine::Failure;

/// Says that a test lacks a tool. It bypasses the capture of a passing test's output.
fn skip(why: &str) {
    let line = format!("skipped: {why}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// The result, unless a tool is missing.
fn available<T>(result: Result<T, Failure>) -> Option<T> {
    match result {
        Ok(value) => return Some(value),
        Err(why) if why.kind() == ErrorKind::Unavailable => skip(&why.to_string()),
        Err(error) => panic!("{error}"),
    }
    None
}

/// Whether `result` is a failure of this `kind` whose message has these `words`.
fn fails<T>(result: &Result<T, Failure>, kind: ErrorKind, words: &str) -> bool {
    matches!(result, Err(why) if why.kind() == kind && why.to_string().contains(words))
}

/// Runs the ignored test `name` in a process of its own, since libraries are loaded only once.
fn in_process(name: &str, environment: &[(&str, &str)]) {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", name])
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    let [out, error] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(out.contains("1 passed"), "{}\n{out}{error}", output.status);
}
