//! Launching a kernel, on the caller's own arrays or on a flow's handles.
//!
//! Ownership: the borrows of a direct launch last until `launch` returns, and by then the kernel has
//! ended. A writable array is borrowed exclusively, so it overlaps no other.
#![allow(unsafe_code)]

use anabranch_devices::launch::devices;

use crate::{Arguments, Device, Flow, Launch, Result, Runtime, Task, TaskArguments, With};

impl Runtime {
    /// Runs a kernel on `arguments` and waits for it. A long launch is spread over the runtime's
    /// idle threads, and a short one runs on the calling thread.
    ///
    /// # Errors
    /// If the kernel is not valid, the launch is impossible, or an item fails a check. After a
    /// failed check, what the written arrays hold is unspecified.
    #[inline]
    #[track_caller]
    pub fn launch<P>(&self, launch: Launch<P>, arguments: impl Arguments<P>) -> Result {
        let (arguments, device) = (arguments.erase_all(), launch.device.unwrap_or_default());
        // SAFETY: see the module's rules.
        unsafe { (launch.kernel.code).run(&self.0, device, launch.extent, arguments.as_ref()) }
    }

    /// The devices in use, for [`Launch::on`]: the two interpreters, and those that
    /// `ANABRANCH_DEVICES` allows. By default those are the CPU, and every GPU that has a compiler.
    /// A rank's list includes the GPUs that it leaves to the other ranks of its node.
    pub fn devices(&self) -> Vec<Device> {
        devices(&self.0)
    }
}

impl Flow<'_> {
    /// Submits a kernel as a task that is named after it. The task reads the arrays that the kernel
    /// takes by `&`, and updates those it takes by `&mut`.
    ///
    /// The runtime chooses the device, unless [`Launch::on`] or [`With::on_kinds`] does. On the
    /// host, idle threads help with a long launch.
    ///
    /// Whatever [`Runtime::launch`] would return as an error makes the task fail, as does a written
    /// array that overlaps another.
    #[inline]
    #[track_caller]
    pub fn launch<P>(&mut self, launch: Launch<P>, arguments: impl TaskArguments<P>) -> Task {
        self.with().launch(launch, arguments)
    }
}

impl With<'_, '_> {
    /// Submits a kernel as the task. See [`Flow::launch`].
    pub fn launch<P>(mut self, launch: Launch<P>, arguments: impl TaskArguments<P>) -> Task {
        arguments.declare_reductions(&mut self.binder());
        let (data, device) = (launch.with_arguments(arguments.operands()), launch.device);
        let task = self.flow.core.launch(self.options, data, device);
        self.afterwards.apply(self.flow, task)
    }
}
