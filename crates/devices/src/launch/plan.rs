//! Runs a valid launch, directly or as a task.
//!
//! Ownership: the caller lends the arrays until `run` returns, or until its task completes. Helpers
//! keep that task from completing until they have all returned.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::{self as engine, Name, Running, Runtime, TaskOptions, current_worker};
use anabranch_kernel::launch::Grid;

use super::Failure;
use super::executable::Executable;
use super::spread::{Crowd, Rest, start};
use crate::{Argument, Resident};

/// A valid launch with at least one item, and its code.
#[derive(Clone, Copy)]
pub struct Plan<'k> {
    pub(super) executable: &'k Arc<Executable>,
    pub(super) grid: Grid,
}

/// What the threads of a large launch share.
struct Job {
    executable: Arc<Executable>,
    grid: Grid,
    arguments: Box<[Argument]>,
    rest: Rest,
}

// SAFETY: the arrays are lent to the whole launch, and every back end that splits one into units
// lets them run on several threads at once.
unsafe impl Send for Job {}
// SAFETY: as for `Send`.
unsafe impl Sync for Job {}

impl Plan<'_> {
    /// Runs the launch to its end. Outside a task, a long one also uses `runtime`'s workers.
    ///
    /// # Safety
    ///
    /// `arguments` are those whose [`Parameter`](super::Parameter)s the plan was made for. Each
    /// array holds aligned, initialised elements wherever its layout says. Nothing else writes any
    /// of them meanwhile, or reads a writable one, and a writable one overlaps no other.
    #[inline]
    #[track_caller]
    pub unsafe fn run(
        self,
        runtime: &Runtime,
        arguments: &[Argument],
    ) -> Result<(), engine::Error> {
        let crowd = Crowd::awake(current_worker().map_or(runtime.threads(), |_| 1));
        // SAFETY: the caller promises the same, and every helper ends before we return.
        let job = match unsafe { self.start(crowd, arguments) } {
            Ok(None) => return Ok(()),
            Ok(Some(job)) => job,
            Err(failure) => return Err(failure.at_caller()),
        };
        // A failure is kept in `rest`.
        let work = || drop(job.work());
        let waited = match runtime.fork_join(job.rest.threads() - 1, job.rest.is_long(), &work) {
            true => Ok(()),
            false => job.clone().run_in_flow(runtime),
        };
        match job.rest.failure() {
            Some(failure) => Err(failure.at_caller()),
            None => waited,
        }
    }

    /// Runs the launch as the task that is `running`, on up to `threads` threads. The task may
    /// complete after this returns.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], until the task completes.
    #[inline]
    pub unsafe fn run_as_task(
        self,
        running: &mut Running<'_>,
        threads: usize,
        arguments: &[Argument],
    ) -> Result<(), engine::Fault> {
        // SAFETY: the caller promises the same.
        let job =
            unsafe { self.start(Crowd::asleep(threads), arguments) }.map_err(Failure::of_task)?;
        job.map_or(Ok(()), |job| job.share(running))
    }

    /// Queues the launch behind its device's other kernels, and sleeps until it has ended. Gives
    /// the time that the device spent on it. Any number of threads may do this at once.
    ///
    /// # Safety
    ///
    /// `arguments` are those whose [`Parameter`](super::Parameter)s the plan was made for. Each
    /// array lies within its allocation, which is on the plan's device. Nothing else writes any of
    /// them meanwhile, or uses a writable one, and a writable one overlaps no other.
    pub unsafe fn run_resident(self, arguments: &[Resident<'_>]) -> Result<Duration, Failure> {
        // SAFETY: the caller promises the same.
        unsafe { self.executable.run_resident(&self.grid, arguments) }
    }

    /// Runs on this thread until the launch ends or proves long enough to share.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], for as long as the job works.
    #[inline]
    unsafe fn start(
        self,
        crowd: Crowd,
        arguments: &[Argument],
    ) -> Result<Option<Arc<Job>>, Failure> {
        let Self { executable, grid } = self;
        let items = grid.global_size().iter().product();
        // SAFETY: the caller promises the same.
        let run = |units| unsafe { executable.run(&grid, arguments, units) };
        let rest = start(
            executable.record.of(items),
            executable.units(&grid),
            crowd,
            run,
        )?;
        Ok(rest.map(|rest| {
            let (executable, arguments) = (executable.clone(), arguments.into());
            Arc::new(Job {
                executable,
                grid,
                arguments,
                rest,
            })
        }))
    }
}

impl Job {
    #[track_caller]
    fn run_in_flow(self: Arc<Self>, runtime: &Runtime) -> Result<(), engine::Error> {
        let mut options = TaskOptions::new("");
        options.origin.name = Name::Shared(self.executable.kernel.name.as_str().into());
        options.set_worker(0);
        let mut flow = runtime.flow()?;
        flow.submit(&[], options, move |running| self.share(running));
        flow.wait_all()
    }

    fn share(self: Arc<Self>, running: &mut Running<'_>) -> Result<(), engine::Fault> {
        let helpers = self.rest.threads() - 1;
        let work = Arc::new(move || self.work().map_err(Failure::of_task));
        running.share(helpers, work.clone());
        work()
    }

    fn work(&self) -> Result<(), Failure> {
        let Self {
            executable,
            grid,
            arguments,
            rest,
        } = self;
        let items = grid.global_size().iter().product();
        // SAFETY: whoever started the job vouches for the arguments while it works.
        let run = |units| unsafe { executable.run(grid, arguments, units) };
        rest.work(executable.record.of(items), run)
    }
}
