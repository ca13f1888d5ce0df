//! The command, run as people and scripts run it.

mod bench;
mod check;
mod collection;
mod devices;
#[allow(dead_code, reason = "it also serves the library's tests")]
#[path = "../../../anabranch/tests/ranks/launch.rs"]
mod launch;
mod libraries;
mod model;
#[allow(dead_code, reason = "it also serves the library's tests")]
#[path = "../../../regrid/tests/regrid/support.rs"]
mod netcdf;
mod networks;
mod outputs;
mod ranks;
mod regrid;
mod shares;
mod simulate;
mod solve;
mod tune;

use std::ffi::OsStr;
use std::process::Command;

use serde_json::Value;

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

fn anabranch(arguments: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_anabranch"));
    command
        .args(arguments)
        .env_remove("ANABRANCH_THREADS")
        .env_remove("ANABRANCH_TRACE");
    command
}

fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Outcome {
    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, 0, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// It failed with one line, and printed no result.
    #[track_caller]
    fn assert_fails_with(&self, words: &[&str]) {
        let Self {
            status,
            stdout,
            stderr,
        } = self;
        assert_eq!(
            (*status, stdout.as_str(), stderr.lines().count()),
            (1, "", 1),
            "{stderr}"
        );
        assert!(words.iter().all(|word| stderr.contains(word)), "{stderr}");
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let cases: [&[&str]; 8] = [
        &[],
        &["solve"],
        &["solve", "a.mtx", "--random", "3"],
        &["solve", "--random", "0"],
        &["solve", "--random", "3", "--tile", "0"],
        &["solve", "--random", "3", "--method", "qr"],
        &["bench", "tasks", "ring", "1", "0", "1"],
        &["bench", "tasks", "chain", "0", "0", "1"],
    ];
    for arguments in cases {
        let outcome = run(&mut anabranch(arguments));
        assert_eq!(
            (outcome.status, outcome.stdout.as_str()),
            (2, ""),
            "{arguments:?}"
        );
    }
}

#[test]
fn the_help_lists_every_variable_that_the_manual_names() {
    let (help, mut named) = (run(&mut anabranch(&["--help"])).stdout, 0);
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
    for text in pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()) {
        let words = text.split(|c: char| !c.is_ascii_uppercase() && c != '_');
        for name in words.filter_map(|word| word.strip_prefix("ANABRANCH_")) {
            let is_for_users = !name.is_empty() && !name.starts_with("TEST_");
            assert!(
                !is_for_users || help.contains(&format!("  ANABRANCH_{name} ")),
                "{name}"
            );
            named += 1;
        }
    }
    assert!(named > 13);
}

#[test]
fn the_environment_sets_the_threads_and_a_bad_value_is_named() {
    let with_threads = |value| {
        run(anabranch(&["solve", "--random", "4", "--json"]).env("ANABRANCH_THREADS", value))
    };
    assert_eq!(with_threads("3").json()["threads"], 3);
    for bad in ["0", "many", "-1", "1.5", "100000"] {
        with_threads(bad).assert_fails_with(&["ANABRANCH_THREADS", bad, "whole number"]);
    }
}

#[test]
fn the_environment_asks_for_a_trace_or_a_graph() {
    let folder = tempfile::tempdir().unwrap();
    for (name, start) in [("run.json", "{\"displayTimeUnit\""), ("run.dot", "digraph")] {
        let file = folder.path().join(name);
        run(anabranch(&["solve", "--random", "200", "--json"]).env("ANABRANCH_TRACE", &file))
            .json();
        let text = std::fs::read_to_string(file).unwrap();
        assert!(
            text.starts_with(start) && text.contains("\"trsm\""),
            "{text}"
        );
    }
}
