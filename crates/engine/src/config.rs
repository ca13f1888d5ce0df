//! A runtime's settings, from the program and from the environment.

use std::path::PathBuf;

use crate::error::{Error, ErrorKind, Fault};

const MAX_THREADS: usize = 4096;
const WINDOW_PER_THREAD: usize = 512;
const MIN_DEFAULT_WINDOW: usize = 4096;
/// More than any memory holds, and far from overflowing a sum.
const MAX_WINDOW: usize = 1 << 31;
const DEFAULT_WINDOW_BYTES: usize = 1 << 30;

/// What runs a task or a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WorkerKind {
    /// A thread on the host.
    Cpu,
    /// An OpenCL device.
    OpenCl,
    /// An NVIDIA GPU.
    Cuda,
    /// An AMD GPU.
    Hip,
}

/// What the program asks for. The environment, then a default, fills in the rest.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Threads that run tasks, the submitting one included.
    pub threads: Option<usize>,
    /// Unfinished tasks that a flow may have before submitting waits.
    pub window: Option<usize>,
    /// Bytes that released data may still hold before allocating waits.
    pub window_bytes: Option<usize>,
    /// Whether very short tasks may run as they are submitted.
    pub inline: Option<bool>,
    /// Whether to record a trace even without a file to write it to.
    pub record_trace: bool,
    /// Where the trace goes when the runtime ends.
    pub trace_file: Option<PathBuf>,
    /// The folder of compiled kernels.
    pub cache: Option<PathBuf>,
    /// The kinds of device to use.
    pub devices: Option<Vec<WorkerKind>>,
}

/// A checked [`Config`] with no gaps.
pub(crate) struct Settings {
    pub(crate) threads: usize,
    pub(crate) window: usize,
    pub(crate) window_bytes: usize,
    pub(crate) inline: bool,
    pub(crate) record_trace: bool,
    pub(crate) trace_file: Option<PathBuf>,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) devices: Option<Vec<WorkerKind>>,
}

impl Config {
    pub(crate) fn resolve(self) -> Result<Settings, Error> {
        let threads = match (self.threads, variable("ANABRANCH_THREADS")) {
            (Some(threads), _) => thread_count("threads", &threads.to_string())?,
            (None, Some(text)) => thread_count("ANABRANCH_THREADS", &text.to_string_lossy())?,
            (None, None) => std::thread::available_parallelism().map_or(1, usize::from),
        };
        let default_window = MIN_DEFAULT_WINDOW.max(WINDOW_PER_THREAD * threads);
        let window = self.window.unwrap_or(default_window).min(MAX_WINDOW);
        if window == 0 {
            return Err(invalid("window", "0", "a positive number of tasks"));
        }
        let trace_file = (self.trace_file).or_else(|| variable("ANABRANCH_TRACE").map(Into::into));
        let devices = match (self.devices, variable("ANABRANCH_DEVICES")) {
            (None, Some(text)) => Some(device_kinds(&text.to_string_lossy())?),
            (devices, _) => devices,
        };
        Ok(Settings {
            cache: self
                .cache
                .or_else(|| variable("ANABRANCH_CACHE").map(Into::into)),
            devices,
            threads,
            window,
            window_bytes: self.window_bytes.unwrap_or(DEFAULT_WINDOW_BYTES),
            inline: self.inline.unwrap_or(true),
            record_trace: self.record_trace || trace_file.is_some(),
            trace_file,
        })
    }
}

/// An empty variable counts as unset, as in a shell.
fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn thread_count(setting: &str, text: &str) -> Result<usize, Error> {
    let count = text.trim().parse().ok();
    count
        .filter(|count| (1..=MAX_THREADS).contains(count))
        .ok_or_else(|| {
            let accepted = format!("a whole number from 1 to {MAX_THREADS}");
            invalid(setting, text, &accepted)
        })
}

fn device_kinds(text: &str) -> Result<Vec<WorkerKind>, Error> {
    let kind = |word: &str| match word.trim().to_ascii_lowercase().as_str() {
        "cpu" => Ok(WorkerKind::Cpu),
        "opencl" => Ok(WorkerKind::OpenCl),
        "cuda" => Ok(WorkerKind::Cuda),
        "hip" => Ok(WorkerKind::Hip),
        _ => Err(invalid(
            "ANABRANCH_DEVICES",
            text,
            "a comma list of cpu, opencl, cuda and hip",
        )),
    };
    text.split(',').map(kind).collect()
}

fn invalid(setting: &str, value: &str, accepted: &str) -> Error {
    let message = format!("{setting} is {value:?}, but must be {accepted}");
    Fault::new(ErrorKind::InvalidSetting, message).into()
}
