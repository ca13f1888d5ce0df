//! `anabranch model train`, `eval`, `predict`, `import`, `export` and `install`.

mod export;
mod public;
mod tables;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::*;

pub const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../model/tests/version-1/networks.json"
);

/// A folder to run commands in, which is also their cache.
struct WorkFolder(TempDir);

impl WorkFolder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn copy(&self, from: impl AsRef<Path>, name: &str) {
        self.write(name, fs::read(from).unwrap());
    }

    /// The words of `line` follow `anabranch model`.
    fn model(&self, line: &str) -> Outcome {
        let mut command = anabranch(&["model"]);
        let command = command.args(line.split(' ')).current_dir(&self.0);
        run(command.env("ANABRANCH_CACHE", self.0.path()))
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.model(&format!("{line} --json")).json()
    }
}

/// The test harness would hide `eprintln!`.
fn skip(why: &str) {
    let _ = writeln!(std::io::stderr(), "skipped: {why}");
}

fn public_data(name: &str) -> Option<PathBuf> {
    let data = std::env::var_os("ANABRANCH_TEST_DATA").unwrap_or("../shared/data".into());
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(data)
        .join("conv")
        .join(name);
    if !path.exists() {
        skip("the public convolution timings and weights; set ANABRANCH_TEST_DATA");
    }
    path.exists().then_some(path)
}

/// Sorting by insertion wins below 111 items, or 222 that are nearly sorted.
pub fn timings() -> String {
    let mut table = String::from("n,order,algorithm,solver,time_ms,split_n\n");
    for step in 0..=30 {
        let n = 10f64.powf(1.0 + f64::from(step) / 10.0).round();
        let part = if step % 5 == 2 { "test" } else { "train" };
        for (order, ease) in [("random", 1.0), ("sorted", 0.55)] {
            table += &format!("{n},{order},insertion,plain,{:.2},{part}\n", ease * n);
            table += &format!("{n},{order},radix,bytes,{:.2},{part}\n", 100.0 + n / 10.0);
        }
    }
    table
}

fn times(prediction: &Value) -> Vec<f64> {
    let variants = prediction["variants"].as_array().unwrap();
    variants
        .iter()
        .map(|v| v["time_ms"].as_f64().unwrap())
        .collect()
}

#[test]
fn a_table_is_learned_judged_and_asked() {
    let work_folder = WorkFolder::new();
    work_folder.write("sort.csv", timings());
    let trained = work_folder.json("train sort.csv --split split_n -o sort.model");
    assert_eq!(trained["rows"], 100);
    assert!(trained["seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(
        trained["features"],
        serde_json::json!(["n", "order=random", "order=sorted"])
    );
    let judged = work_folder.json("eval sort.model sort.csv --split split_n");
    assert_eq!(
        [
            &judged["cases"],
            &judged["regret_mean"],
            &judged["regret_p95"]
        ],
        [12.0, 0.0, 0.0]
    );
    assert_eq!(work_folder.json("eval sort.model sort.csv")["cases"], 62);
    work_folder.write("renamed.csv", timings().replace("radix", "bucket"));
    let warnings = work_folder.model("eval sort.model renamed.csv").stderr;
    assert!(warnings.contains("has no variant \"bucket\""), "{warnings}");
    let warnings = work_folder.model("install sort.model").stderr;
    assert!(warnings.contains("train it with --device"), "{warnings}");

    let predict = |rest: &str| work_folder.model(&format!("predict sort.model {rest}"));
    for (case, choice) in [
        ("n=50 order=random", "insertion"),
        ("n=160 order=random", "radix"),
        ("order=sorted N=160", "insertion"),
        ("n=500 order=sorted", "radix"),
        ("n=500 order=sorted --among insertion", "insertion"),
    ] {
        let outcome = predict(&format!("{case} --json"));
        assert_eq!(
            (&outcome.json()["choice"], &*outcome.stderr),
            (&choice.into(), "")
        );
    }
    let found = times(&predict("n=500 order=random --json").json());
    assert!((found[0] / 500.0 - 1.0).abs() < 0.05 && (found[1] / 150.0 - 1.0).abs() < 0.05);
    assert!(
        predict("n=1e9 order=random")
            .stderr
            .contains("far from the training data")
    );
    for (case, why) in [
        ("n=5", "needs values for [\"order\"]"),
        ("n=5 m=1", "no feature \"m\""),
        ("n=5 n=6", "given twice"),
        ("n=nan order=sorted", "not a finite number"),
        ("n=5 order=reversed", "knows only [\"random\", \"sorted\"]"),
        ("n=5 order=sorted --among heap", "no variant \"heap\""),
    ] {
        predict(case).assert_fails_with(&[why]);
    }
    assert_eq!(predict("n").status, 2);
    work_folder.write(
        "other.csv",
        "n,order,algorithm,time_ms\n5,reversed,radix,1\n",
    );
    (work_folder.model("eval sort.model other.csv")).assert_fails_with(&["line 2", "knows only"]);
}

#[test]
fn an_installed_network_is_listed_and_reset() {
    let work_folder = WorkFolder::new();
    work_folder.copy(SAMPLE, "sort.model");
    let installed = work_folder.json("install sort.model");
    assert_eq!(installed["models"][0]["library"], "sorting 2");
    assert_eq!(work_folder.json("list")["networks"], installed["models"]);
    assert_eq!(work_folder.json("reset sort")["removed"], 1);
    assert_eq!(work_folder.json("list")["networks"], serde_json::json!([]));
}

#[test]
fn a_failed_command_leaves_its_output_alone() {
    let work_folder = WorkFolder::new();
    work_folder.copy(SAMPLE, "good");
    work_folder.write("cut", &work_folder.read("good")[..300]);
    work_folder.write("out", "precious");
    for (line, why) in [
        (
            "export good cut --lang c -o out",
            "cut: the file is damaged",
        ),
        (
            "export good good --lang c -o out",
            "two models are for \"sort\"",
        ),
        ("export good --lang c -o ./good", "also an input"),
        ("export good --lang c -o nowhere/out", "does not exist"),
        ("import good -o out", "not a pickle"),
        ("import . -o out", "no .pickle files"),
        ("train missing.csv -o out", "missing.csv"),
        ("predict good --operation scan n=1", "no model has that key"),
    ] {
        work_folder.model(line).assert_fails_with(&[why]);
    }
    assert_eq!(work_folder.read("out"), "precious");
}
