//! Launching on the caller's own arrays.
//!
//! Ownership: the arguments' borrows last until `launch` returns, and by then the kernel has ended.
//! A writable array is borrowed exclusively, so it overlaps no other.
#![allow(unsafe_code)]

use anabranch_devices::launch::devices;

use crate::{Arguments, Device, Launch, Result, Runtime};

impl Runtime {
    /// Runs a kernel on `arguments` and waits for it. A long launch is spread over the runtime's
    /// threads. A short one, and any inside a task, runs on the calling thread.
    ///
    /// # Errors
    /// If the kernel is not valid, the launch is impossible, or an item fails a check. After a
    /// failed check, what the written arrays hold is unspecified.
    #[inline]
    #[track_caller]
    pub fn launch<P>(&self, launch: Launch<P>, arguments: impl Arguments<P>) -> Result {
        let (parameters, arguments) = arguments.erase_all();
        match launch.plan(&self.0, parameters.as_ref()) {
            // SAFETY: the parameters were made from these arguments; see the module's rules.
            Ok(Some(plan)) => unsafe { plan.run(&self.0, arguments.as_ref()) },
            Ok(None) => Ok(()),
            Err(failure) => Err(failure.at_caller()),
        }
    }

    /// The devices in use, for [`Launch::on`]: the two interpreters, and those that
    /// `ANABRANCH_DEVICES` allows. By default those are the CPU, and every GPU.
    pub fn devices(&self) -> Vec<Device> {
        devices(&self.0)
    }
}
