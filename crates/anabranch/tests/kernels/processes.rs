//! What depends on a process's environment. Each test runs this binary again, as the `child`.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anabranch::Runtime;

use crate::library::{churn, churned, saxpy};
use crate::skip;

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

/// The child's warnings.
fn run_child(compiler: &Path, cache: &Path) -> Vec<String> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "processes::child", "--nocapture"]);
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
    let warnings = run_child(&folder.path().join("no-cc"), &folder.path().join("cache"));
    assert!(
        matches!(&warnings[..], [only] if only.contains("interpreter")),
        "{warnings:?}"
    );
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
        assert_eq!(run_child(&compiler, &cache), [""; 0]);
        assert_eq!(
            fs::read_to_string(&log).unwrap().matches("-shared").count(),
            2
        );
    }
}
