//! What depends on a process's environment. Each test runs this binary again, as the `child`.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anabranch::{Device, ErrorKind, Runtime};

use crate::library::{churn, churned, saxpy};
use crate::models::stored;
use crate::{assert_fails, skip};

#[test]
#[ignore = "the other tests run it in a process of its own"]
fn child() {
    let (rt, together) = (Runtime::new().unwrap(), std::sync::Barrier::new(4));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let (mut x, mut y) = ([1; 100], [1.0_f32; 100]);
                together.wait();
                rt.launch(churn().forall(100), (&mut x, 3)).unwrap();
                rt.launch(saxpy().forall(100), (&mut y, &[2.0; 100], 3.0))
                    .unwrap();
                assert_eq!((x, y), ([churned(1, 3); 100], [7.0; 100]));
            });
        }
    });
}

#[test]
#[ignore = "another test runs it in a process of its own"]
fn timed_child() {
    let (rt, mut y) = (Runtime::new().unwrap(), vec![0.0_f32; 100]);
    rt.flow(|f| {
        let (y, x) = (
            f.array(&mut y),
            f.array(anabranch::ndarray::Array1::ones(100)),
        );
        // The first tasks are all submitted before one has been compiled.
        let gate = f.with().model("closure").task(y.update(), |_| ());
        for _ in 0..20 {
            f.with()
                .model("launch")
                .after(gate)
                .launch(saxpy().forall(100), (y, x, 1.0));
        }
        Ok(())
    })
    .unwrap();
    assert_eq!(y, [20.0; 100]);
}

#[test]
#[ignore = "another test runs it in a process of its own"]
fn starved_child() {
    let (rt, mut x) = (
        Runtime::builder().threads(1).build().unwrap(),
        vec![1; 1 << 24],
    );
    let launch = churn().forall(x.len()).on(Device::Checker);
    assert_fails(
        rt.launch(launch, (&mut x, 0)),
        ErrorKind::OutOfMemory,
        &["smaller arrays"],
    );
}

/// The warnings of the test `name`.
fn run_child(name: &str, compiler: &Path, cache: &Path) -> Vec<String> {
    run_as(
        Command::new(std::env::current_exe().unwrap()),
        name,
        compiler,
        cache,
    )
}

fn run_as(mut command: Command, name: &str, compiler: &Path, cache: &Path) -> Vec<String> {
    command.args([
        "--ignored",
        "--exact",
        &format!("processes::{name}"),
        "--nocapture",
    ]);
    let output = command
        .env("CC", compiler)
        .env("ANABRANCH_CACHE", cache)
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(stdout.contains("1 passed"), "{stdout}{stderr}");
    stderr.lines().map(str::to_owned).collect()
}

#[test]
fn without_a_compiler_kernels_are_interpreted_after_one_warning() {
    let folder = tempfile::tempdir().unwrap();
    let warnings = run_child(
        "child",
        &folder.path().join("no-cc"),
        &folder.path().join("cache"),
    );
    assert!(
        matches!(&warnings[..], [only] if only.contains("interpreter")),
        "{warnings:?}"
    );
}

#[test]
fn the_interpreters_times_are_not_stored_as_the_cpus() {
    for compiler in ["no-such-cc", "false"] {
        let cache = tempfile::tempdir().unwrap();
        run_child("timed_child", Path::new(compiler), cache.path());
        let stored = Vec::from_iter(stored(cache.path()));
        assert!(
            matches!(&stored[..], [only] if only.contains("closure")),
            "{stored:?}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_checker_that_runs_out_of_memory_gives_an_error() {
    let (mut shell, cache) = (Command::new("sh"), tempfile::tempdir().unwrap());
    shell.args(["-c", "ulimit -d 120000 && exec \"$0\" \"$@\""]);
    shell.arg(std::env::current_exe().unwrap());
    run_as(shell, "starved_child", Path::new("cc"), cache.path());
}

#[test]
fn a_kernel_is_compiled_once_by_all_threads_and_processes() {
    if Command::new("cc").arg("--version").output().is_err() {
        return skip("there is no C compiler");
    }
    let folder = tempfile::tempdir().unwrap();
    let [compiler, log, cache] = ["cc", "cc.log", "cache"].map(|name| folder.path().join(name));
    fs::write(
        &compiler,
        "#!/bin/sh\necho \"$@\" >> \"$0.log\"\nexec cc \"$@\"\n",
    )
    .unwrap();
    fs::set_permissions(&compiler, fs::Permissions::from_mode(0o700)).unwrap();
    for _ in 0..2 {
        assert_eq!(run_child("child", &compiler, &cache), [""; 0]);
        assert_eq!(
            fs::read_to_string(&log).unwrap().matches("-shared").count(),
            2
        );
    }
}
