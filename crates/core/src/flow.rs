//! A flow, and the last step of every submission.
//!
//! Ownership: a task's work may borrow. The engine erases that lifetime, so the duty to wait for the
//! task passes to the front end.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_comm::Communicator;
use anabranch_devices::launch::Device;
use anabranch_engine::place::{Candidates, Work};
use anabranch_engine::{self as engine, Access, Fault, Handle, Running, TaskId};

use crate::choice::{Catalog, memory_of};
use crate::reduce::Merge;
use crate::{Options, Result, at_caller, network};

/// Tasks in the order of their submission. Dropping a flow waits for them.
pub struct Flow {
    /// For what needs nothing of the core, such as registering data and waiting.
    pub engine: engine::Flow,
    /// Those of the task that is being submitted. They are kept here to reuse their memory.
    pub(crate) accesses: Vec<Access>,
    pub(crate) merges: Vec<Merge>,
    /// Whether its tasks may have taught the cost models something.
    has_learned: bool,
}

impl Flow {
    /// An empty flow. With `ranks` it is distributed, and each of them calls this.
    #[track_caller]
    pub fn open(runtime: &engine::Runtime, ranks: Option<&Communicator>) -> Result<Self> {
        let mut engine = match ranks {
            Some(_) => runtime.outermost_flow()?,
            None => runtime.flow()?,
        };
        if let Some(ranks) = ranks.filter(|ranks| ranks.size() > 1) {
            engine.distribute(at_caller(network::join(runtime, ranks))?);
        }
        Ok(Self {
            engine,
            accesses: Vec::new(),
            merges: Vec::new(),
            has_learned: false,
        })
    }

    /// Waits for every task, and brings the arrays home. `result` is that of the program's own code,
    /// and the earliest failure wins.
    #[track_caller]
    pub fn finish<R>(&mut self, result: Result<R>) -> Result<R> {
        if result.is_ok() {
            self.engine.start_write_back();
        }
        let (result, written) = (self.wait_all(result), self.engine.write_back());
        if self.has_learned {
            Catalog::of(&self.engine.runtime()).save_if_due();
        }
        result.and_then(|value| written.map(|()| value))
    }

    /// Waits for every task, and returns the earliest of their failures and `result`.
    #[track_caller]
    pub fn wait_all<R>(&mut self, result: Result<R>) -> Result<R> {
        match result {
            Ok(value) => self.engine.wait_all().map(|()| value),
            Err(error) => Err(self.engine.abandon(error)),
        }
    }

    /// Starts to copy an array to `device` once it has its value, if the runtime has that device.
    #[track_caller]
    pub fn prefetch(&mut self, array: Handle, device: Device) -> Result {
        match memory_of(device, &self.engine.runtime()) {
            Some(memory) => self.engine.prefetch(array, memory),
            None => self.engine.whole_bounds(array).map(drop),
        }
    }

    /// Starts a task, which has declared nothing so far.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.accesses.clear();
        // Merges are left over only if a submission was given up.
        if !self.merges.is_empty() {
            self.merges = Vec::new();
        }
    }

    /// Adds to the accesses of the task that has begun.
    #[inline(always)]
    pub fn declare(&mut self, access: Access) {
        self.accesses.push(access);
    }

    /// Submits a task that fails, and poisons what it was declared to write.
    #[cold]
    pub(crate) fn refuse(&mut self, mut options: Options, fault: Fault) -> TaskId {
        options.task.refuse(fault);
        self.submit_empty(options)
    }

    /// Submits a task that runs `work` as one of `candidates`.
    ///
    /// # Safety
    /// As for [`Flow::submit`].
    pub(crate) unsafe fn submit_choice(
        &mut self,
        mut options: Options,
        candidates: Arc<Candidates>,
        work: Box<dyn Work + '_>,
    ) -> TaskId {
        self.has_learned = true;
        if !self.merges.is_empty() {
            self.let_merges_follow(&candidates);
        }
        // SAFETY: the caller promises the same.
        unsafe {
            self.engine
                .give_choice(&self.accesses, &mut options.task, candidates, work)
        };
        self.submit_empty(options)
    }

    pub(crate) fn submit_empty(&mut self, options: Options) -> TaskId {
        // SAFETY: the body borrows nothing.
        unsafe { self.submit(options, |_| Ok(())) }
    }

    /// Submits the task that has begun, as a function for the CPU. One whose options are not
    /// [plain](Options::is_plain) goes to [`Flow::submit_timed`] instead.
    ///
    /// # Safety
    /// What `body` borrows must stay valid until the task is done, as it is once the flow has been
    /// dropped.
    #[inline(always)]
    pub unsafe fn submit(
        &mut self,
        options: Options,
        body: impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send,
    ) -> TaskId {
        if options.all_commute {
            (self.accesses.iter_mut()).for_each(|access| access.commutes = true);
        }
        let (engine, line) = (&mut self.engine, options.task.origin.location);
        // SAFETY: the caller promises the same.
        let task = unsafe { engine.submit_borrowing(&self.accesses, options.task, body) };
        if !self.merges.is_empty() {
            self.submit_merges(task, line);
        }
        task
    }

    /// How many threads may share a task on the host.
    pub(crate) fn threads_for(&self, options: &Options) -> usize {
        match options.task.is_placed() {
            true => 1,
            false => self.engine.threads(),
        }
    }
}
