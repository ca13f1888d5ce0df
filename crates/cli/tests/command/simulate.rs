//! `anabranch simulate`, on a machine with one core and one GPU for tasks.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Outcome, anabranch, run};

const TILE_BYTES: u64 = 4 * 960 * 960;

/// A tile takes 1 ms over the bus, and any task 1 ms on the GPU and 100 ms on the core.
pub fn machine() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    for name in ["bus", "codelets"] {
        fs::create_dir(folder.path().join(name)).unwrap();
    }
    let config = "2 # Number of CPUs\n1 # Number of CUDA devices\n";
    write("bus/h.config", config);
    write("bus/h.bandwidth", "0 3686.4\n3686.4 0\n");
    write("bus/h.latency", "0 0\n0 0\n");
    for (name, tiles) in [("potrf", 1), ("trsm", 2), ("syrk", 2), ("gemm", 3)] {
        let bytes = tiles * TILE_BYTES;
        let [cpu, gpu] = [(0, 100_000), (1, 1000)].map(|(device, micros)| {
            let regressions = "0 0 0 0 nan nan 0 0 0  nan nan nan  0";
            format!("1 {device} 0 1  1  1 {regressions} 0000abcd {bytes} 0 {micros} 0 0 0 10")
        });
        let name = format!("codelets/chol_model_{name}.h");
        write(&name, &format!("45 2 {cpu} {gpu}"));
    }
    folder
}

fn simulate(folder: &TempDir, options: &str) -> Outcome {
    let mut command = anabranch(&["simulate", "--json", "--starpu", "."]);
    run(command.args(options.split(' ')).current_dir(folder))
}

#[test]
fn one_tile_is_fetched_and_factorised() {
    let result = simulate(&machine(), "--host h --cholesky 1").json();
    let millis = |key: &str| (result[key].as_f64().unwrap() * 1e9).round() / 1e6;
    assert_eq!(result["scheduler"], "auto");
    assert_eq!(result["tasks"], 1);
    assert_eq!(result["transferred_bytes"], TILE_BYTES);
    assert_eq!(millis("makespan_seconds"), 2.0);
    assert_eq!(millis("lower_bound_seconds"), 1.0);
}

#[test]
fn the_report_of_the_trace_agrees() {
    let folder = machine();
    for scheduler in ["auto", "eager", "steal", "dmda", "dmdas"] {
        let options = format!("--host h --cholesky 8 --scheduler {scheduler} --trace run.json");
        let simulated = simulate(&folder, &options).json();
        let mut report = anabranch(&["report", "run.json", "-o", "run.html", "--json"]);
        let reported = run(report.current_dir(&folder)).json();
        for key in ["tasks", "scheduler", "transferred_bytes"] {
            assert_eq!(reported[key], simulated[key], "{key}");
        }
        let makespan = |result: &Value| result["makespan_seconds"].as_f64().unwrap();
        assert!((makespan(&reported) - makespan(&simulated)).abs() < 1e-8);
    }
}

#[test]
fn a_failure_is_explained_and_leaves_the_old_trace() {
    let folder = machine();
    let path = |name| folder.path().join(name);
    for options in ["0", "201", "2 --scheduler heft"] {
        let options = format!("--host h --cholesky {options}");
        assert_eq!(simulate(&folder, &options).status, 2);
    }
    simulate(&folder, "--host g --cholesky 2").assert_fails_with(&["“g”", "only h"]);
    fs::write(path("run.json"), "old").unwrap();
    fs::remove_file(path("codelets/chol_model_syrk.h")).unwrap();
    simulate(&folder, "--host h --cholesky 2 --trace run.json")
        .assert_fails_with(&["chol_model_syrk.h", "cannot read"]);
    assert_eq!(fs::read_to_string(path("run.json")).unwrap(), "old");
}
