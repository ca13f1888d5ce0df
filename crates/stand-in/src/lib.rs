//! Stand-ins for the GPU drivers, for tests.
//!
//! One library, compiled against the vendors' headers, plays CUDA and HIP with two GPUs each, plays
//! their compilers and their BLAS, and forwards OpenCL to two PoCL devices. Kernels really run, on the
//! host. It ends the process at the first misuse, counts live objects, and can make any call fail.
//!
//! ```no_run
//! anabranch_stand_in::with_drivers(|drivers| {
//!     drivers.fail_each_call(usize::MAX, |_| { /* use devices, and check the outcome */ });
//!     assert_eq!(drivers.live(), Default::default());
//! });
//! ```

mod build;
mod control;
mod sweep;

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

pub use control::{Counts, Drivers, Failure};

/// Set in the process that has the stand-ins.
const CHILD: &str = "ANABRANCH_TEST_STAND_IN";
/// A test that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(240);

/// The variables that make a process use the stand-ins, and all four kinds of device. If a tool is
/// missing, it prints `skipped:` and gives `None`.
pub fn environment() -> Option<Vec<(&'static str, OsString)>> {
    let folder = build::folder().map_err(skip).ok()?;
    let libraries = [
        "ANABRANCH_CUDA",
        "ANABRANCH_NVRTC",
        "ANABRANCH_CUBLAS",
        "ANABRANCH_HIP",
        "ANABRANCH_HIP_COMPILER",
        "ANABRANCH_ROCBLAS",
        "OPENCL_DYLIB_PATH",
    ];
    let mut variables = libraries
        .map(|name| (name, library(folder).into()))
        .to_vec();
    variables.extend([
        (CHILD, folder.into()),
        ("ANABRANCH_CACHE", folder.join("cache").into()),
        ("ANABRANCH_DEVICES", "cpu,cuda,hip,opencl".into()),
        ("OCL_ICD_VENDORS", build::POCL.into()),
        ("POCL_DEVICES", "pthread pthread".into()),
        ("POCL_MAX_PTHREAD_COUNT", "2".into()),
    ]);
    Some(variables)
}

/// Runs the calling test again in a process with the [`environment`], where it calls `test` and
/// must pass. Only the first process gets something back: the second one's standard error.
#[track_caller]
pub fn with_drivers(test: impl FnOnce(&Drivers)) -> Option<String> {
    let (passed, output) = in_child(test)?;
    let last_plan = output.rfind(sweep::PLAN).unwrap_or(0);
    assert!(passed, "{}", &output[last_plan..]);
    Some(output)
}

/// As [`with_drivers`], but also says whether it passed.
fn in_child(test: impl FnOnce(&Drivers)) -> Option<(bool, String)> {
    if let Some(folder) = env::var_os(CHILD) {
        test(&Drivers::open(&library(folder.as_ref())));
        return None;
    }
    let name = thread::current().name().expect("it is a test").to_owned();
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", &name, "--include-ignored", "--nocapture"])
        .envs(environment()?)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let stdout = read_to_end(child.stdout.take().unwrap());
    let stderr = read_to_end(child.stderr.take().unwrap());
    let summary = stdout.recv_timeout(PATIENCE);
    if summary.is_err() {
        child.kill().unwrap();
    }
    let (status, mut output) = (child.wait().unwrap(), stderr.recv().unwrap());
    let passed = status.success() && summary.as_ref().is_ok_and(|s| s.contains("ok. 1 passed"));
    if !passed {
        output += &summary.map_or("it hung".into(), |_| status.to_string());
    }
    Some((passed, output))
}

fn read_to_end(mut stream: impl Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    receiver
}

fn library(folder: &Path) -> PathBuf {
    folder.join(build::LIBRARY)
}

/// Goes past the test harness, which hides what a passing test prints.
fn skip(why: &str) {
    let line = format!("skipped: {why}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

#[cfg(test)]
mod tests;
