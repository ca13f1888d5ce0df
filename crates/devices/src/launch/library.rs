//! Library variants: functions on the host that queue another library's work on a device's stream.
//!
//! Ownership: a function is lent the stream and its task's arrays for one call. Whatever it queues
//! there ends before the arrays are freed, since a failure that may follow queued work has a stage
//! for which the engine waits.
#![allow(unsafe_code)]

use anabranch_engine::device::Queueing;
use anabranch_engine::{BoxError, Failure, Runtime, Stage};

use super::run::Faults;
use super::{Argument, Device, Extent, Kernel, Pointer, Queued};
use crate::Result;
use crate::blas::{self, Operation, Routine};
use crate::driver::Driver;

type Body = dyn Fn(&mut LentStream, &[Argument<Pointer<'_>>]) -> Result<(), BoxError> + Send + Sync;

/// One call of a library variant.
pub struct Function {
    /// It gets the launch's arguments. Any error but a [`Failure`] is its own.
    pub body: Box<Body>,
    /// What its times are kept under.
    pub code: u64,
    /// Whether it is one of ours, which queue only our kernels and the vendor's BLAS.
    pub uses_blas: bool,
    /// Whether each array must have an allocation to itself, with no gaps.
    pub is_packed: bool,
}

/// A stream of a device, while a library variant has it.
pub struct LentStream {
    runtime: Runtime,
    driver: &'static dyn Driver,
    queueing: Queueing<'static>,
    handle: usize,
    has_queued: bool,
    faults: Faults,
}

impl Function {
    /// Loads the BLAS that it needs, while no stream is locked and nothing is timed.
    pub(super) fn prepare(&self, runtime: &Runtime, device: Device) -> Result {
        let driver = driver_of(runtime, device)?;
        match self.uses_blas {
            true => driver.blas().map(drop),
            false => Ok(()),
        }
    }

    pub(super) fn queue(
        &self,
        runtime: &Runtime,
        device: Device,
        arguments: &[Argument<Pointer<'_>>],
        queueing: &mut Queueing<'_>,
    ) -> Result<Queued> {
        if !queueing.guards.is_empty() {
            // Nothing could keep it from using what a kernel that has faulted left behind.
            return Err(Failure::too_early());
        }
        let (driver, on) = (driver_of(runtime, device)?, queueing.stream);
        driver.copy_order().follow(driver, on)?;
        let (is_foreign, mut outcome) = (!self.uses_blas, Ok(Queued::default()));
        driver.lend(on, is_foreign, &mut |handle| {
            let mut stream = LentStream {
                runtime: runtime.clone(),
                driver,
                queueing: Queueing {
                    stream: on,
                    guards: &[],
                    report: queueing.report.take(),
                },
                handle,
                has_queued: is_foreign,
                faults: Faults::None,
            };
            let called = Failure::catch(|| (self.body)(&mut stream, arguments));
            queueing.report = stream.queueing.report;
            outcome = match called {
                Ok(()) => Ok(Queued(stream.faults)),
                Err(failure) if stream.has_queued => Err(failure.after_queueing()),
                Err(failure) => Err(failure),
            };
        })?;
        outcome
    }
}

fn driver_of(runtime: &Runtime, device: Device) -> Result<&'static dyn Driver> {
    let on_host = || Failure::invalid_launch("a library variant runs only on a device");
    Ok(&**device.require(runtime)?.ok_or_else(on_host)?)
}

impl LentStream {
    /// That of the variant's flow.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The device that has it.
    pub fn device(&self) -> Device {
        Device::of(self.driver.info())
    }

    /// A `CUstream`, a `hipStream_t` or a `cl_command_queue`.
    pub fn handle(&self) -> usize {
        self.handle
    }

    /// It knows where the variant's arrays are.
    pub fn driver(&self) -> &'static dyn Driver {
        self.driver
    }

    /// Queues one of our kernels.
    ///
    /// # Safety
    /// Each array lies within one that the variant was given, which is writable if it is. A writable
    /// one overlaps no other.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        extent: Extent,
        arguments: &[Argument<Pointer<'_>>],
    ) -> Result {
        let (device, queueing) = (self.device(), &mut self.queueing);
        // SAFETY: the caller promises the same.
        let queued = unsafe { kernel.queue(&self.runtime, device, extent, arguments, queueing) };
        if let Ok(Queued(Faults::Kernel(code))) = &queued {
            let shapes = arguments
                .iter()
                .flat_map(|one| one.try_map(|_| Ok::<_, ()>(())));
            self.faults = match self.faults {
                Faults::None => Faults::OneOfLibrary(code.clone(), shapes.collect()),
                _ => Faults::SeveralOfLibrary,
            };
        }
        self.note(queued.map(drop))
    }

    /// Queues a routine of the vendor's BLAS.
    ///
    /// # Safety
    /// As for [`Self::launch`].
    pub unsafe fn blas(&mut self, operation: &Operation<'_>) -> Result {
        let routine = Routine::of(operation, self.driver)?;
        // SAFETY: the routine touches only the operation's arrays, for which the caller vouches.
        let queued = unsafe { self.driver.blas()?.queue(self.queueing.stream, &routine) };
        if let Err(failure) = &queued
            && failure.is_unfit()
        {
            blas::note_refusal(self.driver.info(), failure);
        }
        self.note(queued)
    }

    fn note(&mut self, queued: Result) -> Result {
        let has_begun = |failure: &Failure| failure.stage() == Stage::Interrupted;
        self.has_queued |= queued.as_ref().err().is_none_or(has_begun);
        queued
    }
}
