//! Runs the suite on every back end that needs no GPU, and compiles it for those that do.

mod gpus;
mod large_numbers;
mod oclgrind;

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::{env, thread};

use anabranch::{Device, DeviceKind, Runtime};
use anabranch_conformance::{CASES, Trial};

const CHILD: &str = "ANABRANCH_TEST_CHILD";

/// Writes past the test harness, which would hide the line of a test that passes.
fn skip(why: impl std::fmt::Display) {
    let line = format!("skipped: {why}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

fn runtime() -> Runtime {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("conformance");
    let kinds = [DeviceKind::Cpu, DeviceKind::OpenCl];
    Runtime::builder()
        .threads(2)
        .cache(cache)
        .devices(&kinds)
        .build()
        .unwrap()
}

/// The first OpenCL device, if there is one.
fn opencl(runtime: &Runtime) -> Option<Device> {
    let found = runtime.devices().contains(&Device::OpenCl(0));
    if !found {
        skip("no OpenCL device; install PoCL");
    }
    found.then_some(Device::OpenCl(0))
}

fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// Runs the calling test in a new process, where it must pass, and gives its standard error.
fn rerun_as_child(variables: &[(&str, &OsStr)]) -> String {
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env(CHILD, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let [stdout, stderr] = [&child.stdout, &child.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(stdout.contains("ok. 1 passed"), "{stdout}{stderr}");
    stderr.into_owned()
}

#[track_caller]
fn assert_conforms(trial: &Trial<'_>) {
    let failures: Vec<String> = CASES
        .iter()
        .filter_map(|case| Some(format!("{}: {}", case.name, (case.run)(trial).err()?)))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_interpreter_conforms() {
    assert_conforms(&Trial::new(&runtime(), Device::Interpreter));
}

#[test]
fn the_checking_interpreter_conforms_and_finds_no_hazard() {
    assert_conforms(&Trial::new(&runtime(), Device::Checker));
}

/// A kernel that does not compile runs in the interpreter, and only a warning shows that.
#[test]
fn the_cpu_conforms() {
    if is_child() {
        assert_conforms(&Trial::new(&runtime(), Device::Cpu));
    } else if let Some(warning) = rerun_as_child(&[]).lines().next() {
        skip(format!("the suite as machine code: {warning}"));
    }
}

#[test]
fn opencl_conforms() {
    let runtime = runtime();
    if let Some(device) = opencl(&runtime) {
        assert_conforms(&Trial::new(&runtime, device));
    }
}
