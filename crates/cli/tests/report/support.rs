//! Traces to report on, and a folder to do it in.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use anabranch::{Flow, Runtime};
use serde_json::{Value, json};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_trace(trace: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        fs::write(folder.path("run.json"), trace).unwrap();
        folder
    }

    /// Traces a real flow on two threads, whether or not it fails.
    pub fn with_run(body: impl FnOnce(&mut Flow<'_>) -> anabranch::Result) -> Self {
        let folder = Self::new();
        let builder = Runtime::builder().threads(2).trace(folder.path("run.json"));
        let _ = builder.build().unwrap().flow(body);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn file_count(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_anabranch"));
        command.current_dir(&self.0).arg("report").args(arguments);
        command.output().unwrap()
    }

    /// Turns `run.json` into `run.html`, and returns what that printed.
    pub fn report(&self, options: &[&str]) -> String {
        let output = self.run(&[&["run.json", "-o", "run.html"], options].concat());
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.report(&["--json"])).unwrap()
    }
}

/// Six tasks whose critical path is 1, 2, 4, 6. Task 5 failed.
///
/// ```text
/// ms   0   10  20  30  40  50  60  70  80  90  100
/// 0    [1 ][2 gemm        ][4 ]        [6 gemm]
/// 1        [3 copy]        [5 check]
/// ```
pub fn small_trace() -> Value {
    let task = |name: &str, cat: &str, lane: u32, [start, end]: [u32; 2], mut args: Value| {
        (args["submitted"], args["at"]) = (0.into(), "src/main.rs:7:9".into());
        let (ts, dur) = (1000 * start, 1000 * (end - start));
        json!({"ph": "X", "cat": cat, "name": name, "tid": lane, "ts": ts, "dur": dur, "args": args})
    };
    let gemm = json!({
        "id": 2, "after": [1], "color": "#0000ff", "variant": "avx2", "priority": -3,
        "tag": "18446744073709551615",
    });
    let events = [
        task(
            "fill",
            "compute",
            0,
            [0, 10],
            json!({"id": 1, "after": [], "color": "#00ff00"}),
        ),
        task("gemm", "compute", 0, [10, 50], gemm),
        task(
            "copy",
            "transfer",
            1,
            [10, 30],
            json!({"id": 3, "after": [1], "color": "#ff00ff"}),
        ),
        task(
            "merge",
            "runtime",
            0,
            [50, 60],
            json!({"id": 4, "after": [2, 3]}),
        ),
        task(
            "check",
            "compute",
            1,
            [50, 70],
            json!({"id": 5, "after": [3], "outcome": "failed"}),
        ),
        task(
            "gemm",
            "compute",
            0,
            [80, 100],
            json!({"id": 6, "after": [4], "color": "#0000ff"}),
        ),
    ];
    json!({"otherData": {"anabranch": 1}, "traceEvents": events})
}
