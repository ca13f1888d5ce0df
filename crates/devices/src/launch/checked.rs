//! Runs a task on the checker, which is told what the task was to overwrite.

#![allow(unsafe_code)]

use anabranch_engine::{ErrorKind, Failure, Runtime, Stage};

use super::executable::Code;
use super::kernel::Plan;
use super::{Argument, Device, Extent, Kernel, Replaced};
use crate::Result;
use crate::interpreter::HostMemory;

impl Kernel {
    /// As a launch on [`Device::Checker`], which also fails unless the kernel stores every element of
    /// the arrays that are `replaced`, before it reads one that has no value.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`].
    pub unsafe fn check(
        &self,
        runtime: &Runtime,
        extent: Extent,
        arguments: &[Argument<*mut u8>],
        replaced: &[Replaced],
    ) -> Result {
        let Some(Plan {
            executable, grid, ..
        }) = self.plan(runtime, Device::Checker, &extent, arguments)?
        else {
            let mut positions = replaced.iter().map(|one| one.position);
            let Some(position) = positions.find(|&at| arguments[at].expect_array().bytes() > 0)
            else {
                return Ok(());
            };
            let why = format!("argument {position} is passed as `write`, but there are no items");
            return Err(Failure::new(ErrorKind::Hazard, Stage::Faulted, why).of_kernel(self.name()));
        };
        let Code::Checker(interpreter) = &executable.code else {
            unreachable!("the code is the checker's");
        };
        // SAFETY: the caller promises the same.
        let memory = unsafe { HostMemory::new(arguments) };
        let memory = (memory.at(extent.origin().unwrap_or_default())).replacing(replaced);
        executable.explain(interpreter.check_on(grid, &memory), arguments)
    }
}
