//! Where a launch can run.

use std::fmt;
use std::sync::Arc;

use anabranch_engine::device::DeviceInfo;
use anabranch_engine::{Runtime, WorkerKind};

use crate::driver::{Driver, chosen, installed, why_unused, why_unwanted};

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
    /// The NVIDIA GPU with this number, counted from 0.
    Cuda(usize),
    /// The AMD GPU with this number, counted from 0.
    Hip(usize),
}

impl Backend {
    /// The back end that runs on a device.
    #[doc(hidden)]
    pub fn of(info: &DeviceInfo) -> Self {
        match info.kind {
            WorkerKind::OpenCl => Self::OpenCl(info.number),
            WorkerKind::Cuda => Self::Cuda(info.number),
            WorkerKind::Hip => Self::Hip(info.number),
            _ => Self::Cpu,
        }
    }

    /// The kind and the number of its device, unless it runs on the host.
    #[inline]
    pub fn device(self) -> Option<(WorkerKind, usize)> {
        match self {
            Self::Cpu | Self::Interpreter | Self::Checker => None,
            Self::OpenCl(number) => Some((WorkerKind::OpenCl, number)),
            Self::Cuda(number) => Some((WorkerKind::Cuda, number)),
            Self::Hip(number) => Some((WorkerKind::Hip, number)),
        }
    }

    /// The device's name, as its driver gives it. Only a device that is present has one.
    pub fn device_name(self) -> Option<String> {
        let (kind, number) = self.device()?;
        Some(installed(kind).ok()?.get(number)?.info().name.clone())
    }

    /// Its driver, or why `runtime` cannot launch here. The host has none, and can always be used.
    #[inline]
    pub(super) fn require(
        self,
        runtime: &Runtime,
    ) -> Result<Option<&'static Arc<dyn Driver>>, String> {
        match self.device() {
            None => Ok(None),
            Some((kind, number)) => (driver(runtime, kind, number).map(Some))
                .map_err(|why| format!("cannot run on {self}: {why}")),
        }
    }
}

fn driver(
    runtime: &Runtime,
    kind: WorkerKind,
    number: usize,
) -> Result<&'static Arc<dyn Driver>, String> {
    why_unwanted(runtime, kind).map_or(Ok(()), Err)?;
    let drivers = installed(kind)?;
    let count = || format!("the number of {kind} devices is {}", drivers.len());
    let driver = drivers.get(number).ok_or_else(count)?;
    why_unused(runtime, &**driver).map_or(Ok(driver), Err)
}

/// The back ends that `runtime` uses.
pub fn backends(runtime: &Runtime) -> Vec<Backend> {
    let mut backends = vec![Backend::Interpreter, Backend::Checker];
    if why_unwanted(runtime, WorkerKind::Cpu).is_none() {
        backends.insert(0, Backend::Cpu);
    }
    backends.extend(chosen(runtime).map(|device| Backend::of(device.info())));
    backends
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.device()) {
            (_, Some((kind, number))) => f.pad(&format!("{kind}:{number}")),
            (Self::Interpreter, _) => f.pad("interpreter"),
            (Self::Checker, _) => f.pad("checker"),
            _ => f.pad("cpu"),
        }
    }
}
