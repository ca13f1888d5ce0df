//! `solve` under real launchers.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::launch::{self, Mpi};
use crate::{anabranch, run};

const PROGRAM: &str = env!("CARGO_BIN_EXE_anabranch");

fn on_ranks(mpi: &Mpi, ranks: usize, arguments: &[&str], folder: &Path) -> Command {
    let mut command = mpi.command(ranks, PROGRAM);
    command
        .args(arguments)
        .current_dir(folder)
        .env_remove("ANABRANCH_THREADS");
    command
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    let outcome = launch::run(command);
    assert!(outcome.succeeded, "{outcome:#?}");
    serde_json::from_str(&outcome.stdout).expect("only rank 0 prints")
}

#[test]
fn ranks_write_the_solution_that_one_process_does() {
    let folder = tempfile::tempdir().unwrap();
    let entry = |i: usize, j: usize| ((i * 37 + j * j * 11) % 101).to_string();
    let row = |i: usize| Vec::from_iter((0..50).map(|j| entry(i * i + j, j + i))).join(" ") + "\n";
    std::fs::write(
        folder.path().join("a.txt"),
        String::from_iter((0..50).map(row)),
    )
    .unwrap();
    std::fs::write(folder.path().join("b.txt"), "1\n".repeat(50)).unwrap();
    let systems = [&["--random", "300"][..], &["a.txt", "--rhs", "b.txt"]];
    for (mpi, ranks) in Mpi::installed().zip([4, 3]) {
        for system in systems {
            let to = |output| [&["solve", "--json", "--tile", "16", "-o", output], system].concat();
            let alone = run(anabranch(&to("alone.npy")).current_dir(&folder)).json();
            let shared = json(&mut on_ranks(&mpi, ranks, &to("shared.npy"), folder.path()));
            assert_eq!(
                (&alone["ranks"], &shared["ranks"]),
                (&1.into(), &ranks.into())
            );
            assert_eq!(alone["log_abs_det"], shared["log_abs_det"]);
            let cores = std::thread::available_parallelism().unwrap().get();
            assert_eq!(shared["threads"], (cores / ranks).max(1));
            let written = |name| std::fs::read(folder.path().join(name)).unwrap();
            assert_eq!(written("alone.npy"), written("shared.npy"));
        }
    }
}

#[test]
fn no_rank_holds_the_whole_matrix() {
    const ORDER: u64 = 2400;
    let Some(mpi) = Mpi::installed().next() else {
        return;
    };
    let peak = "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], \
                sys.argv[1:]), 0); os.write(2, b'%d\\n' % (usage.ru_maxrss * 1024)); sys.exit(status > 0)";
    let largest = |order: u64| {
        let mut command = mpi.command(4, "python3");
        command.args([
            "-c", peak, PROGRAM, "solve", "--method", "lu", "--tile", "96", "--random",
        ]);
        let outcome = launch::run(
            command
                .arg(order.to_string())
                .env("ANABRANCH_DEVICES", "cpu"),
        );
        assert!(outcome.succeeded, "{outcome:#?}");
        let peaks = outcome
            .stderr
            .lines()
            .map(|line| line.parse::<u64>().unwrap());
        peaks.max().unwrap()
    };
    let (growth, matrix) = (largest(ORDER) - largest(1), ORDER * ORDER * 8);
    assert!(
        (matrix / 4..matrix * 6 / 10).contains(&growth),
        "{growth} of {matrix}"
    );
}

#[test]
fn the_traces_of_all_ranks_make_one_report() {
    let (folder, Some(mpi)) = (tempfile::tempdir().unwrap(), Mpi::installed().next()) else {
        return;
    };
    let mut solve = on_ranks(
        &mpi,
        2,
        &["solve", "--random", "300", "--json"],
        folder.path(),
    );
    json(solve.env("ANABRANCH_TRACE", "run.json"));
    let arguments = ["report", "run.0.json", "run.1.json", "-o", "run.html"];
    let outcome = run(anabranch(&arguments).current_dir(&folder));
    assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""));
    let page = std::fs::read_to_string(folder.path().join("run.html")).unwrap();
    assert!(
        ["rank 1", "to other ranks", "potrf"]
            .iter()
            .all(|word| page.contains(word))
    );
}

#[test]
fn a_failure_on_one_rank_ends_them_all() {
    let folder = tempfile::tempdir().unwrap();
    for mpi in Mpi::installed() {
        let arguments = ["solve", "--random", "300", "-o", "missing/x.npy"];
        let outcome = launch::run(&mut on_ranks(&mpi, 2, &arguments, folder.path()));
        let told = outcome
            .stderr
            .lines()
            .filter(|line| line.contains("missing/x.npy"));
        assert!(!outcome.succeeded && told.count() == 2, "{outcome:#?}");
    }
}
