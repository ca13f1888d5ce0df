//! One specialised kernel on one back end. This only passes its caller's promises on.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Once;
use std::time::Duration;

use anabranch_engine::Runtime;
use anabranch_kernel::ir::{self, Kernel, Statement};
use anabranch_kernel::launch::Grid;

use super::spread::Record;
use super::{Device, Failure};
use crate::cache::Cache;
use crate::interpreter::Interpreter;
use crate::{Argument, Error, Resident, cpu, driver};

pub(super) struct Executable {
    pub kernel: Kernel,
    pub shuffles: bool,
    pub record: Record,
    code: Code,
}

enum Code {
    Cpu(cpu::Loaded),
    Interpreter(Interpreter),
    Checker(Interpreter),
    Device(driver::Loaded),
}

impl Executable {
    pub fn build(kernel: &Kernel, device: Device, runtime: &Runtime) -> Result<Self, Error> {
        let code = match device {
            Device::Cpu => match cpu::Loaded::build(kernel, &open_cache(runtime)) {
                Err(Error::Unavailable(why) | Error::Build(why)) => {
                    static NO_COMPILER: Once = Once::new();
                    warn(
                        &NO_COMPILER,
                        format_args!("kernels run in the interpreter, which is slow: {why}"),
                    );
                    Code::Interpreter(Interpreter::new(kernel))
                }
                loaded => Code::Cpu(loaded?),
            },
            Device::Interpreter => Code::Interpreter(Interpreter::new(kernel)),
            Device::Checker => Code::Checker(Interpreter::new(kernel)),
            Device::OpenCl(_) | Device::Cuda(_) | Device::Hip(_) => {
                let driver = device.require(runtime).map_err(Error::Unavailable)?;
                let driver = driver.expect("a device has a driver");
                Code::Device(driver::Loaded::build(driver, kernel, &open_cache(runtime))?)
            }
        };
        let mut shuffles = false;
        ir::walk(&kernel.body, &mut |statement| {
            shuffles |= matches!(statement, Statement::Shuffle { .. });
        });
        Ok(Self {
            kernel: kernel.clone(),
            shuffles,
            record: Record::new(),
            code,
        })
    }

    /// The number of pieces that threads can share.
    #[inline]
    pub fn units(&self, grid: &Grid) -> u64 {
        match &self.code {
            Code::Cpu(loaded) => loaded.units(grid),
            Code::Interpreter(interpreter) => interpreter.units(grid),
            Code::Checker(_) | Code::Device(_) => 1,
        }
    }

    /// # Safety
    /// As for [`Plan::run`](super::Plan::run).
    #[inline]
    pub unsafe fn run(
        &self,
        grid: &Grid,
        arguments: &[Argument],
        units: Range<u64>,
    ) -> Result<(), Failure> {
        // SAFETY: the caller promises what each of these asks.
        let result = unsafe {
            match &self.code {
                Code::Cpu(loaded) => loaded.run(grid, arguments, units),
                Code::Interpreter(interpreter) => interpreter.run(grid, arguments, units),
                Code::Checker(interpreter) => interpreter.check(grid, arguments),
                Code::Device(loaded) => loaded.run(grid, arguments),
            }
        };
        let layout = |position: usize| match arguments[position] {
            Argument::Array(_, layout) => Some(layout),
            Argument::Scalar(_) => None,
        };
        result.map_err(|error| Failure::of(&self.kernel, error, &layout))
    }

    /// # Safety
    /// As for [`Plan::run_resident`](super::Plan::run_resident).
    pub unsafe fn run_resident(
        &self,
        grid: &Grid,
        arguments: &[Resident<'_>],
    ) -> Result<Duration, Failure> {
        let result = match &self.code {
            // SAFETY: the caller promises the same.
            Code::Device(loaded) => unsafe { loaded.run_resident(grid, arguments) },
            _ => Err(Error::Launch(
                "its arrays are on a device, but it was built for the host".into(),
            )),
        };
        let layout = |position: usize| match arguments[position] {
            Resident::Array(_, layout) => Some(layout),
            Resident::Scalar(_) => None,
        };
        result.map_err(|error| Failure::of(&self.kernel, error, &layout))
    }
}

pub(super) fn open_cache(runtime: &Runtime) -> Cache {
    static NO_CACHE: Once = Once::new();
    let cache = Cache::new(runtime.cache_folder());
    if let Err(why) = cache.folder() {
        warn(&NO_CACHE, why);
    }
    cache
}

fn warn(once: &Once, text: impl std::fmt::Display) {
    once.call_once(|| crate::warn(text));
}
