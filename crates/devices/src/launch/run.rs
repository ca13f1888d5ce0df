//! Runs a launch: directly, as a task on the host, or on arrays that are on a device.
//!
//! Ownership: the caller lends the arrays until the call returns, or until its task completes.
//! Helpers keep that task from completing until they have all returned.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anabranch_base::{Counter, ElementType};
use anabranch_engine::device::{Queueing, Report};
use anabranch_engine::{
    self as engine, ErrorKind, Failure, Name, Running, Runtime, Stage, TaskOptions,
};
use anabranch_kernel::launch::Grid;

use super::executable::{Code, Executable};
use super::kernel::Plan;
use super::spread::{self, Remainder, Threads};
use super::{Argument, Device, Extent, Kernel, Pointer};
use crate::{Result, driver, stop};

/// The last helper usually ends sooner than a sleeping thread wakes.
const SPIN_TIME: Duration = Duration::from_micros(50);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Kernel {
    /// Runs a launch to its end. On the host, a long one also uses `runtime`'s idle workers. On a
    /// device, the arrays are copied there and back.
    ///
    /// # Safety
    ///
    /// Each array holds aligned, initialised elements wherever its layout says. Nothing else writes
    /// any of them meanwhile, or reads a writable one. A writable one overlaps no other, and has each
    /// element at an address of its own.
    #[inline]
    #[track_caller]
    pub unsafe fn run(
        &self,
        runtime: &Runtime,
        device: Device,
        extent: Extent,
        arguments: &[Argument<*mut u8>],
    ) -> Result<(), engine::Error> {
        let threads = Threads::of_direct(runtime);
        // SAFETY: the caller promises the same, and every helper ends before we return.
        match unsafe { self.start(runtime, device, &extent, arguments, threads) } {
            Ok(None) => Ok(()),
            Ok(Some(parallel)) => parallel.finish(runtime),
            Err(failure) => Err(failure.at_caller()),
        }
    }

    /// Runs a launch on the host as the task that is `running`, on up to `threads` threads. The task
    /// may complete after this returns.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], until the task completes.
    #[inline]
    pub unsafe fn run_as_task(
        &self,
        runtime: &Runtime,
        device: Device,
        extent: Extent,
        arguments: &[Argument<*mut u8>],
        running: &mut Running<'_>,
        threads: usize,
    ) -> Result<(), engine::Fault> {
        let threads = Threads::asleep(threads);
        // SAFETY: the caller promises the same.
        let started = unsafe { self.start(runtime, device, &extent, arguments, threads) };
        (started.map_err(Failure::of_task)?).map_or(Ok(()), |parallel| parallel.share(running))
    }

    /// Queues a launch on a device, behind the copies that have been. Any number of threads may do this at once.
    ///
    /// # Safety
    ///
    /// Each array is on `device`, and a user's own source gets them packed in allocations of their
    /// own. Until the launch has ended they and the kernel last, and only work that is ordered with
    /// it writes any of them, or uses a writable one.
    pub unsafe fn queue(
        &self,
        runtime: &Runtime,
        device: Device,
        extent: Extent,
        arguments: &[Argument<Pointer<'_>>],
        queueing: &mut Queueing<'_>,
    ) -> Result<Queued> {
        if let Some(function) = self.function() {
            return function.queue(runtime, device, arguments, queueing);
        }
        let Some(Plan {
            executable, grid, ..
        }) = self.plan(runtime, device, &extent, arguments)?
        else {
            return Ok(Queued::default());
        };
        let Code::Device(loaded) = &executable.code else {
            return Err(self.invalid(format_args!("its arrays are on a device, not on {device}")));
        };
        Counter::Launches.add(1);
        with_origin(&extent, arguments, |arguments| {
            // SAFETY: the code was built for these arguments, and the caller vouches for the rest.
            unsafe { loaded.queue(grid, arguments, queueing) }
        })
        .map_err(|failure| failure.of_kernel(self.name()))?;
        Ok(match loaded.can_fault() {
            true => Queued(Faults::Kernel(executable.clone())),
            false => Queued::default(),
        })
    }

    /// Runs on this thread until the launch ends, or proves long enough to share.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], for as long as any thread works on the result.
    unsafe fn start(
        &self,
        runtime: &Runtime,
        device: Device,
        extent: &Extent,
        arguments: &[Argument<*mut u8>],
        threads: Threads,
    ) -> Result<Option<Arc<ParallelRun>>> {
        let Some(Plan {
            executable, grid, ..
        }) = self.plan(runtime, device, extent, arguments)?
        else {
            return Ok(None);
        };
        Counter::Launches.add(1);
        with_origin(extent, arguments, |arguments| {
            let units = match &executable.code {
                Code::Cpu(loaded) => loaded.units(grid),
                Code::Interpreter(interpreter) => interpreter.units(grid),
                Code::Checker(_) => 1,
                Code::Device(loaded) => {
                    // SAFETY: the code was built for these arguments, for which the caller vouches.
                    let outcome = unsafe { loaded.run_with_copies(runtime, grid, arguments) };
                    return executable.explain(outcome, arguments).map(|()| None);
                }
            };
            // SAFETY: likewise.
            let run = |units| unsafe { run_units(executable, grid, arguments, units) };
            let remainder = spread::start(executable.times.of(grid), units, threads, run)?;
            Ok(remainder.map(|remainder| {
                let (code, grid, arguments) = (executable.clone(), *grid, Vec::from(arguments));
                // SAFETY: likewise.
                let run = move |units| unsafe { run_units(&code, &grid, &arguments, units) };
                // SAFETY: the arrays are lent to the whole launch, and every back end that splits one into
                // units lets them run on several threads at once.
                unsafe { ParallelRun::new(executable, grid, remainder, Box::new(run)) }
            }))
        })
    }
}

/// A launch that has been queued on a device.
#[derive(Default)]
pub struct Queued(pub(super) Faults);

/// What puts its fault into words.
#[derive(Default)]
pub(super) enum Faults {
    #[default]
    None,
    Kernel(Arc<Executable>),
    /// The only launch of a library variant that can fault, and the shapes of its arguments.
    OneOfLibrary(Arc<Executable>, Vec<Argument<()>>),
    /// They share one report, which does not say whose fault it holds.
    SeveralOfLibrary,
}

impl Queued {
    /// How it has ended, once its `report` has been fetched. `arguments` give the shapes of its arrays.
    pub fn outcome<M>(&self, report: Option<&Report>, arguments: &[Argument<M>]) -> Result {
        match (&self.0, report.and_then(driver::fault_in)) {
            (Faults::Kernel(code), Some(fault)) => code.explain(Ok(Err(fault)), arguments),
            (Faults::OneOfLibrary(code, own), Some(fault)) => code.explain(Ok(Err(fault)), own),
            (Faults::SeveralOfLibrary, Some(_)) => {
                let why = "a kernel that its library variant launched has failed a check";
                Err(Failure::new(ErrorKind::KernelFault, Stage::Faulted, why))
            }
            _ => Ok(()),
        }
    }
}

/// Calls `run` with `arguments`, and after them the origin if there is one, as the kernel takes it.
#[inline]
fn with_origin<M: Clone, T>(
    extent: &Extent,
    arguments: &[Argument<M>],
    run: impl FnOnce(&[Argument<M>]) -> T,
) -> T {
    let mut extended = Vec::new();
    run(extent.origin().map_or(arguments, |origin| {
        extended.extend(arguments.iter().cloned());
        extended.extend(origin.map(|first| Argument::Number {
            element: ElementType::U64,
            bits: [first, 0],
        }));
        &extended
    }))
}

/// Runs some of a launch's units on this thread.
///
/// # Safety
///
/// As for [`Kernel::run`], and `executable` was built for these arguments.
#[inline]
unsafe fn run_units(
    executable: &Executable,
    grid: &Grid,
    arguments: &[Argument<*mut u8>],
    units: Range<u64>,
) -> Result {
    // SAFETY: the caller promises what each of these asks.
    let outcome = unsafe {
        match &executable.code {
            Code::Cpu(loaded) => loaded.run(grid, arguments, units),
            Code::Interpreter(interpreter) => interpreter.run(grid, arguments, units),
            Code::Checker(interpreter) => interpreter.check(grid, arguments),
            Code::Device(_) => unreachable!("a launch on a device is not cut into units"),
        }
    };
    executable.explain(outcome, arguments)
}

/// What the threads of a long launch on the host share.
pub(super) struct ParallelRun {
    executable: Arc<Executable>,
    grid: Grid,
    run: Box<dyn Fn(Range<u64>) -> Result>,
    remainder: Remainder,
    /// The caller of a direct launch, if it may be interrupted while it waits for the helpers.
    watcher: OnceLock<Thread>,
}

// SAFETY: its maker has vouched for `run`.
unsafe impl Send for ParallelRun {}
// SAFETY: as for `Send`.
unsafe impl Sync for ParallelRun {}

impl ParallelRun {
    /// # Safety
    ///
    /// Any threads may call `run` at once, on different units.
    pub unsafe fn new(
        executable: &Arc<Executable>,
        grid: Grid,
        remainder: Remainder,
        run: Box<dyn Fn(Range<u64>) -> Result>,
    ) -> Arc<Self> {
        Arc::new(Self {
            executable: executable.clone(),
            grid,
            run,
            remainder,
            watcher: OnceLock::new(),
        })
    }

    /// Runs the remainder with idle workers, and waits for them.
    #[track_caller]
    pub fn finish(self: Arc<Self>, runtime: &Runtime) -> Result<(), engine::Error> {
        let remainder = &self.remainder;
        if stop::can_be_interrupted() {
            self.watcher.get_or_init(thread::current);
        }
        // The remainder keeps a failure.
        let work = || drop(self.work());
        if !runtime.fork_join(remainder.threads() - 1, remainder.is_long(), &work) {
            let shared = self.clone().run_in_flow(runtime);
            if shared
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::TaskPanicked)
            {
                return shared;
            }
            // A launch runs to its end, although its flow was cancelled with an outer one or could
            // not be opened. Otherwise nothing is left to do.
            work();
        }
        match remainder.failure() {
            Some(failure) => Err(failure.at_caller()),
            None => Ok(()),
        }
    }

    #[track_caller]
    fn run_in_flow(self: Arc<Self>, runtime: &Runtime) -> Result<(), engine::Error> {
        let mut options = TaskOptions::new("");
        options.origin.name = Name::Shared(self.executable.name.clone());
        options.set_worker(0);
        let mut flow = runtime.flow()?;
        flow.submit(&[], options, move |running| self.share(running));
        flow.wait_all()
    }

    fn share(self: Arc<Self>, running: &mut Running<'_>) -> Result<(), engine::Fault> {
        let helpers = self.remainder.threads() - 1;
        let work = Arc::new(move || self.work().map_err(Failure::of_task));
        running.share(helpers, work.clone());
        work()
    }

    fn work(&self) -> Result {
        let _wake = WakeWatcher(self);
        self.remainder
            .work(self.executable.times.of(&self.grid), &self.run)?;
        if (self.watcher.get()).is_some_and(|watcher| watcher.id() == thread::current().id()) {
            self.watch_helpers();
        }
        Ok(())
    }

    fn watch_helpers(&self) {
        let started = Instant::now();
        while !self.remainder.has_ended() {
            if started.elapsed() < SPIN_TIME {
                std::hint::spin_loop();
            } else if stop::is_requested() {
                (self.remainder).fail(stop::failure().of_kernel(&self.executable.name));
            } else {
                thread::park_timeout(POLL_INTERVAL);
            }
        }
    }
}

/// Tells the watcher that a thread has left the launch, even by a panic.
struct WakeWatcher<'a>(&'a ParallelRun);

impl Drop for WakeWatcher<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.remainder.fail(stop::failure());
        }
        self.0.watcher.get().inspect(|watcher| watcher.unpark());
    }
}
