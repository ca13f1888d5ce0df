//! Where a launch can run.

use std::fmt;
use std::sync::{Arc, Mutex};

use anabranch_engine::device::DeviceInfo;
use anabranch_engine::{DeviceKind, Runtime};

use crate::driver::{Driver, chosen, installed, title, why_unused, why_unwanted};
use crate::{Failure, Result, lock, warn};

/// Where a launch runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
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

impl Device {
    /// The one that `info` describes.
    #[doc(hidden)]
    pub fn of(info: &DeviceInfo) -> Self {
        match info.kind {
            DeviceKind::OpenCl => Self::OpenCl(info.number),
            DeviceKind::Cuda => Self::Cuda(info.number),
            DeviceKind::Hip => Self::Hip(info.number),
            _ => Self::Cpu,
        }
    }

    /// The interpreters count as the CPU.
    #[inline]
    pub fn kind(self) -> DeviceKind {
        match self {
            Self::Cpu | Self::Interpreter | Self::Checker => DeviceKind::Cpu,
            Self::OpenCl(_) => DeviceKind::OpenCl,
            Self::Cuda(_) => DeviceKind::Cuda,
            Self::Hip(_) => DeviceKind::Hip,
        }
    }

    /// Its number within its kind, unless it runs on the host.
    #[inline]
    fn number(self) -> Option<usize> {
        match self {
            Self::Cpu | Self::Interpreter | Self::Checker => None,
            Self::OpenCl(number) | Self::Cuda(number) | Self::Hip(number) => Some(number),
        }
    }

    /// The device's name, as its driver gives it. Only a device that is present has one.
    pub fn name(self) -> Option<String> {
        let driver = installed(self.kind()).ok()?.get(self.number()?)?;
        Some(driver.info().name.clone())
    }

    /// Its driver, or why `runtime` cannot launch here. The host has none, and can always be used.
    #[inline]
    pub(super) fn require(self, runtime: &Runtime) -> Result<Option<&'static Arc<dyn Driver>>> {
        let driver = self.number().map(|number| self.driver(runtime, number));
        (driver.transpose())
            .map_err(|why| Failure::unavailable(format!("cannot run on {self}: {why}")))
    }

    fn driver(self, runtime: &Runtime, number: usize) -> Result<&'static Arc<dyn Driver>, String> {
        let kind = self.kind();
        why_unwanted(runtime, kind).map_or(Ok(()), Err)?;
        let drivers = installed(kind)?;
        let count = || format!("the number of {kind} devices is {}", drivers.len());
        let driver = drivers.get(number).ok_or_else(count)?;
        why_unused(runtime, &**driver).map_or(Ok(driver), Err)
    }
}

/// The devices that `runtime` can launch on, including those that it leaves to other ranks.
pub fn devices(runtime: &Runtime) -> Vec<Device> {
    let mut devices = vec![Device::Interpreter, Device::Checker];
    if why_unwanted(runtime, DeviceKind::Cpu).is_none() {
        devices.insert(0, Device::Cpu);
    }
    let usable = chosen(runtime).filter(|driver| has_compiler(&***driver));
    devices.extend(usable.map(|driver| Device::of(driver.info())));
    devices
}

/// Warns once of each device that has none, since a program would otherwise just be slow.
fn has_compiler(driver: &dyn Driver) -> bool {
    static WARNED: Mutex<Vec<Device>> = Mutex::new(Vec::new());
    let Err(why) = driver.check_compiler() else {
        return true;
    };
    let (device, mut warned) = (Device::of(driver.info()), lock(&WARNED));
    if !warned.contains(&device) {
        warned.push(device);
        warn(format_args!("{} is left out: {why}", title(driver.info())));
    }
    false
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.number()) {
            (_, Some(number)) => f.pad(&format!("{}:{number}", self.kind())),
            (Self::Interpreter, _) => f.pad("interpreter"),
            (Self::Checker, _) => f.pad("checker"),
            _ => f.pad("cpu"),
        }
    }
}
