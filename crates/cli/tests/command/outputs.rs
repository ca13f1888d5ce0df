//! No command destroys an input, and none leaves part of a file.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::netcdf::{Case, File};
use crate::{anabranch, networks, run, simulate};

/// Each command up to its output's name, and the inputs that it reads.
const COMMANDS: [(&str, &[&str]); 6] = [
    ("solve a.csv --rhs b.csv -o", &["a.csv", "b.csv"]),
    ("regrid 0.nc --to grid.nc -o", &["0.nc", "grid.nc"]),
    ("report trace.json -o", &["trace.json"]),
    ("model train timings.csv -o", &["timings.csv"]),
    ("model export model.json --lang c++ -o", &["model.json"]),
    (
        "simulate --starpu . --host h --cholesky 2 --trace",
        &["bus/h.config", "codelets/chol_model_gemm.h"],
    ),
];

fn command(folder: &Path, line: &str) -> Command {
    let mut command = anabranch(&Vec::from_iter(line.split(' ')));
    command.current_dir(folder).env("ANABRANCH_DEVICES", "cpu");
    command
}

/// A folder with the inputs of all [`COMMANDS`].
fn inputs() -> TempDir {
    let folder = simulate::machine();
    let path = |name| folder.path().join(name);
    let case =
        Case::onto_point(&[File::small()
            .hours(&[0.0, 99.0])
            .uniform("T2D", "K", &[280.0; 2])]);
    for name in ["0.nc", "grid.nc"] {
        fs::copy(case.path(name), path(name)).unwrap();
    }
    fs::copy(networks::SAMPLE, path("model.json")).unwrap();
    fs::write(path("timings.csv"), networks::timings()).unwrap();
    fs::write(path("a.csv"), "3 1\n1 7\n").unwrap();
    fs::write(path("b.csv"), "1 2\n3 4\n").unwrap();
    let trace = format!("{} trace.json --json", COMMANDS[5].0);
    run(&mut command(folder.path(), &trace)).json();
    folder
}

/// Every file and folder, hidden or not, with what it holds.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            all.extend(contents(&path));
        }
        all.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    all
}

#[test]
fn an_input_is_no_output_under_any_name() {
    let folder = inputs();
    let folder = folder.path();
    for (line, inputs) in COMMANDS {
        for input in inputs {
            symlink(input, folder.join("soft.csv")).unwrap();
            fs::hard_link(folder.join(input), folder.join("hard.csv")).unwrap();
            let before = contents(folder);
            for name in [*input, &format!("./bus/../{input}"), "soft.csv", "hard.csv"] {
                run(&mut command(folder, &format!("{line} {name}")))
                    .assert_fails_with(&["also an input", input]);
            }
            assert!(contents(folder) == before, "{line}");
            for link in ["soft.csv", "hard.csv"] {
                fs::remove_file(folder.join(link)).unwrap();
            }
        }
    }
}

#[test]
fn a_trace_or_a_folder_of_outputs_replaces_no_other_file() {
    let folder = inputs();
    let folder = folder.path();
    let forcing = "202106210000.LDASIN_DOMAIN1";
    fs::copy(folder.join("0.nc"), folder.join(forcing)).unwrap();
    fs::write(folder.join("cudnn6.0-5_2-forward.pickle"), "}.").unwrap();
    let before = contents(folder);
    for (line, trace, problem) in [
        ("solve a.csv", "./a.csv", "also an input"),
        ("solve a.csv -o x.csv", "./x.csv", "the same file"),
        ("regrid 0.nc --to grid.nc -o x", "grid.nc", "also an input"),
        (
            "regrid 0.nc --to grid.nc -o x --ldasin x",
            "",
            "the same file",
        ),
        (
            &format!("regrid 0.nc --to grid.nc -o new/{forcing} --ldasin new"),
            "",
            "the same file",
        ),
        (
            &format!("regrid {forcing} --to grid.nc --ldasin ."),
            "",
            "input",
        ),
        (
            "model import . -o cudnn6.0-5_2-forward.pickle",
            "",
            "also an input",
        ),
        ("tune conv -o new", "new/conv.forward.json", "the same file"),
    ] {
        run(command(folder, line).env("ANABRANCH_TRACE", trace)).assert_fails_with(&[problem]);
        assert!(contents(folder) == before, "{line}");
    }
}

#[test]
fn a_size_limit_is_an_error_that_leaves_the_earlier_output() {
    let (folder, cache) = (inputs(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("out.csv"), "earlier").unwrap();
    let before = contents(folder.path());
    let lines = COMMANDS.map(|(line, _)| format!("exec \"$0\" {line} out.csv"));
    let traced = "ANABRANCH_TRACE=out.csv exec \"$0\" solve a.csv".to_owned();
    for line in lines.iter().chain([&traced]) {
        let mut shell = Command::new("bash");
        let script = format!("ulimit -f 0; {line}");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_anabranch")]);
        shell
            .env("ANABRANCH_CACHE", cache.path())
            .env("ANABRANCH_DEVICES", "cpu");
        let outcome = run(shell.current_dir(&folder));
        let said = outcome.stderr.to_lowercase();
        assert!(
            said.contains("out.csv") && said.contains("file too large"),
            "{line}: {said}"
        );
        assert!(outcome.status == 1 || *line == traced, "{line}");
        assert!(contents(folder.path()) == before, "{line}");
    }
    let is_hidden = |path: &PathBuf| path.to_string_lossy().contains("/.anabranch-");
    assert!(!contents(cache.path()).keys().any(is_hidden));
}

/// Whether it has written to a draft in `folder`, with a name or without.
fn is_writing(child: &Child, folder: &Path, before: &BTreeMap<PathBuf, Vec<u8>>) -> bool {
    let is_new = |path: PathBuf| path.starts_with(folder) && !before.contains_key(&path);
    let is_draft = |link: PathBuf| {
        link.read_link().is_ok_and(is_new) && link.metadata().is_ok_and(|file| file.len() > 0)
    };
    let open = fs::read_dir(format!("/proc/{}/fd", child.id()));
    (open.into_iter().flatten().flatten()).any(|entry| is_draft(entry.path()))
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it looks in /proc")]
fn a_signal_during_a_write_leaves_nothing() {
    let inputs = inputs();
    let folder = &inputs.path().canonicalize().unwrap();
    fs::write(
        folder.join("b.csv"),
        ("1 ".repeat(200_000) + "\n").repeat(2),
    )
    .unwrap();
    fs::write(folder.join("out.csv"), "earlier").unwrap();
    let before = contents(folder);
    let solve = "solve a.csv --rhs b.csv -o out.csv";
    let regrid = "regrid 0.nc --to grid.nc --every 1s -o out.csv";
    let forcing = "regrid 0.nc --to grid.nc --every 1min --ldasin .";
    let (kill, user, terminate) = (9, 10, 15);
    for (line, signal) in [
        (solve, terminate),
        (solve, kill),
        (regrid, terminate),
        (forcing, terminate),
        (forcing, user),
    ] {
        let mut child = command(folder, line).stdout(Stdio::null()).spawn().unwrap();
        while !is_writing(&child, folder, &before) {
            assert_eq!(child.try_wait().unwrap(), None, "{line}");
            std::thread::sleep(Duration::from_millis(1));
        }
        let send = format!("kill -{signal} {}", child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &send])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(child.wait().unwrap().signal(), Some(signal), "{line}");
        assert!(contents(folder) == before, "{line}, signal {signal}");
    }
}
