//! Where a launch can run.

use std::fmt;

use anabranch_engine::{Runtime, WorkerKind};

use crate::opencl;

/// Where a launch runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Machine code on the runtime's threads, or the interpreter without a working C compiler.
    #[default]
    Cpu,
    /// The interpreter, on the runtime's threads.
    Interpreter,
    /// The interpreter on one thread. It also reports data races and reads of unset shared memory.
    Checker,
    /// The OpenCL device with this number, counted from 0. Devices that are CPUs come last.
    OpenCl(usize),
}

impl Backend {
    /// The device's name, as its driver gives it. Only an OpenCL device that is present has one.
    pub fn device_name(self) -> Option<String> {
        match self {
            Self::OpenCl(number) => Some(opencl_devices().get(number)?.name().to_owned()),
            _ => None,
        }
    }

    /// Says why `runtime` cannot launch here. The host can always be used.
    #[inline]
    pub(super) fn require(self, runtime: &Runtime) -> Result<(), String> {
        let Self::OpenCl(number) = self else {
            return Ok(());
        };
        if backends(runtime).contains(&self) {
            return Ok(());
        }
        let why = match opencl::devices() {
            Err(error) => error.to_string(),
            Ok(devices) if number >= devices.len() => {
                format!("the number of OpenCL devices is {}", devices.len())
            }
            Ok(_) => "it is not in use; add `opencl` to ANABRANCH_DEVICES".to_owned(),
        };
        Err(format!("cannot run on {self}: {why}"))
    }
}

/// The back ends that `runtime` uses.
pub fn backends(runtime: &Runtime) -> Vec<Backend> {
    let kinds = runtime.device_kinds();
    let wanted = |kind| kinds.is_none_or(|kinds| kinds.contains(&kind));
    let mut backends = vec![Backend::Interpreter, Backend::Checker];
    if wanted(WorkerKind::Cpu) {
        backends.insert(0, Backend::Cpu);
    }
    if wanted(WorkerKind::OpenCl) {
        let devices = opencl_devices().into_iter().enumerate();
        let usable = devices.filter(|(_, device)| kinds.is_some() || !device.is_cpu());
        backends.extend(usable.map(|(number, _)| Backend::OpenCl(number)));
    }
    backends
}

pub(super) fn opencl_devices() -> Vec<opencl::Device> {
    opencl::devices().unwrap_or_default()
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("cpu"),
            Self::Interpreter => f.pad("interpreter"),
            Self::Checker => f.pad("checker"),
            Self::OpenCl(number) => f.pad(&format!("opencl:{number}")),
        }
    }
}
