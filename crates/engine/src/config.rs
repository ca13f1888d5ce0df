//! A runtime's settings, from the program and from the environment.

use std::path::PathBuf;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Fault};
use crate::policy::Scheduler;

const MAX_THREADS: usize = 4096;
const WINDOW_PER_THREAD: usize = 512;
const MIN_DEFAULT_WINDOW: usize = 4096;
/// More than any memory holds, and far from overflowing a sum.
const MAX_WINDOW: usize = 1 << 31;
const DEFAULT_WINDOW_BYTES: usize = 1 << 30;
const DEFAULT_STALL_WARNING: Duration = Duration::from_secs(60);

/// What runs a task or a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A thread on the host.
    Cpu,
    /// An OpenCL device.
    OpenCl,
    /// An NVIDIA GPU.
    Cuda,
    /// An AMD GPU.
    Hip,
}

impl DeviceKind {
    /// Every kind but [`Cpu`](Self::Cpu).
    pub const DEVICES: &[Self] = &[Self::OpenCl, Self::Cuda, Self::Hip];
}

/// The word that `ANABRANCH_DEVICES` uses.
impl std::fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::OpenCl => "opencl",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
        })
    }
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
    pub devices: Option<Vec<DeviceKind>>,
    /// What chooses among devices.
    pub scheduler: Option<Scheduler>,
    /// The most bytes to use on each device.
    pub device_memory: Option<usize>,
    /// Whether every run has to give the same bits.
    pub deterministic: Option<bool>,
    /// Whether devices always use their vendors' BLAS, or never. By default GPUs do, for large work.
    pub blas: Option<bool>,
    /// In a job of several ranks: this one, and how many share this machine.
    pub rank: Option<(usize, usize)>,
    /// If the launcher says: this rank's number among those of its machine, and how many they are.
    pub rank_on_node: Option<(usize, usize)>,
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
    pub(crate) devices: Option<Vec<DeviceKind>>,
    pub(crate) scheduler: Scheduler,
    pub(crate) device_memory: Option<usize>,
    pub(crate) deterministic: bool,
    pub(crate) blas: Option<bool>,
    pub(crate) rank: Option<usize>,
    pub(crate) rank_on_node: Option<(usize, usize)>,
    /// How long a flow may stand still before that is reported.
    pub(crate) stall_warning: Option<Duration>,
}

impl Config {
    pub(crate) fn resolve(self) -> Result<Settings, Error> {
        let threads = match (self.threads, variable("ANABRANCH_THREADS")) {
            (Some(threads), _) => thread_count("threads", &threads.to_string())?,
            (None, Some(text)) => thread_count("ANABRANCH_THREADS", &text.to_string_lossy())?,
            (None, None) => crate::cores::share(self.rank.map_or(1, |(_, neighbours)| neighbours)),
        };
        let default_window = MIN_DEFAULT_WINDOW.max(WINDOW_PER_THREAD * threads);
        let window = self.window.unwrap_or(default_window).min(MAX_WINDOW);
        if window == 0 {
            return Err(invalid("window", "0", "a positive number of tasks"));
        }
        let trace_file = (self.trace_file).or_else(|| variable("ANABRANCH_TRACE").map(Into::into));
        let rank = self.rank.map(|(rank, _)| rank);
        let trace_file = trace_file.map(|file| rank.into_iter().fold(file, trace_file_of_rank));
        let stall_warning = setting(None, "ANABRANCH_STALL_WARNING", seconds)?;
        let stall_warning = stall_warning.unwrap_or(DEFAULT_STALL_WARNING);
        Ok(Settings {
            rank,
            rank_on_node: self.rank_on_node,
            // A thread that wakes by the clock has no place in the model checks.
            stall_warning: (!stall_warning.is_zero() && !cfg!(loom)).then_some(stall_warning),
            cache: (self.cache).or_else(|| variable("ANABRANCH_CACHE").map(Into::into)),
            devices: setting(self.devices, "ANABRANCH_DEVICES", device_kinds)?,
            scheduler: setting(self.scheduler, "ANABRANCH_SCHEDULER", scheduler)?
                .unwrap_or_default(),
            device_memory: setting(self.device_memory, "ANABRANCH_DEVICE_MEMORY", byte_count)?,
            deterministic: setting(self.deterministic, "ANABRANCH_DETERMINISTIC", switch)?
                .unwrap_or(false),
            blas: setting(self.blas, "ANABRANCH_BLAS", switch)?,
            threads,
            window,
            window_bytes: self.window_bytes.unwrap_or(DEFAULT_WINDOW_BYTES),
            inline: self.inline.unwrap_or(true),
            record_trace: self.record_trace || trace_file.is_some(),
            trace_file,
        })
    }

    /// Sets `name` from `text`, which is what its environment variable would hold.
    pub fn set(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let (word, refuse) = (text.trim().to_ascii_lowercase(), |accepted| {
            invalid(name, text, accepted)
        });
        match name {
            "threads" => self.threads = Some(thread_count(name, text)?),
            "devices" => self.devices = Some(device_kinds(&word).map_err(refuse)?),
            "scheduler" => self.scheduler = Some(scheduler(&word).map_err(refuse)?),
            "device_memory" => self.device_memory = Some(byte_count(&word).map_err(refuse)?),
            "deterministic" => self.deterministic = Some(switch(&word).map_err(refuse)?),
            "blas" => self.blas = Some(switch(&word).map_err(refuse)?),
            "cache" => self.cache = Some(text.into()),
            "trace" => self.trace_file = Some(text.into()),
            _ => {
                let names = "threads, devices, scheduler, device_memory, deterministic, blas, cache or trace";
                return Err(invalid("a setting's name", name, names));
            }
        }
        Ok(())
    }
}

/// `run.json` becomes `run.3.json`.
pub fn trace_file_of_rank(file: PathBuf, rank: usize) -> PathBuf {
    let mut extension = std::ffi::OsString::from(rank.to_string());
    if let Some(own) = file.extension() {
        extension.extend([".".as_ref(), own]);
    }
    file.with_extension(extension)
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

/// What the program `chose`, or else the variable `name`. `parse` fails with what it accepts.
fn setting<T>(
    chosen: Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T, &'static str>,
) -> Result<Option<T>, Error> {
    let (None, Some(text)) = (&chosen, variable(name)) else {
        return Ok(chosen);
    };
    let text = text.to_string_lossy();
    let parsed = parse(&text.trim().to_ascii_lowercase());
    (parsed.map(Some)).map_err(|accepted| invalid(name, &text, accepted))
}

fn device_kinds(text: &str) -> Result<Vec<DeviceKind>, &'static str> {
    let kinds = || DeviceKind::DEVICES.iter().copied().chain([DeviceKind::Cpu]);
    let kind = |word: &str| kinds().find(|kind| kind.to_string() == word.trim());
    let named: Option<_> = text.split(',').map(kind).collect();
    named.ok_or("a comma list of cpu, opencl, cuda and hip")
}

fn scheduler(text: &str) -> Result<Scheduler, &'static str> {
    let named = Scheduler::ALL.iter().find(|(_, name)| *name == text);
    (named.map(|(scheduler, _)| *scheduler)).ok_or("one of auto, eager, steal, dmda and dmdas")
}

fn byte_count(text: &str) -> Result<usize, &'static str> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let shift = match &text[digits.len()..] {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    let number = digits.trim_end().parse::<f64>().ok();
    let bytes = number.zip(shift).map(|(n, shift)| n * 2f64.powi(shift));
    let bytes = bytes.filter(|bytes| (0.0..=isize::MAX as f64).contains(bytes));
    (bytes.map(|bytes| bytes as usize)).ok_or("a number of bytes, such as 65536, 64M or 1.5G")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<u32>().map(u64::from);
    (seconds.map(Duration::from_secs)).map_err(|_| "a whole number of seconds, or 0 for never")
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err("1 or 0"),
    }
}

fn invalid(setting: &str, value: &str, accepted: &str) -> Error {
    let message = format!("{setting} is {value:?}, but must be {accepted}");
    Fault::new(ErrorKind::InvalidSetting, message).into()
}
