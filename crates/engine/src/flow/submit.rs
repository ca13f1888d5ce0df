//! Submitting a task, on this rank or on the one that its data calls for.
//!
//! Ownership: the duty to wait for a body that borrows passes to the caller.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::Flow;
use crate::data::Access;
use crate::distributed::Destination;
use crate::error::{ErrorKind, Fault};
use crate::local::{TaskId, TaskOptions};
use crate::ranks::{Network, Pending};
use crate::sched::Running;

impl Flow {
    /// Adds a task. A mistake in `accesses` or `options` makes the task fail.
    ///
    /// If the window is full, this first runs tasks or waits until there is room.
    pub fn submit<F>(&mut self, accesses: &[Access], options: TaskOptions, body: F) -> TaskId
    where
        F: FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + 'static,
    {
        // SAFETY: `body` borrows nothing.
        unsafe { self.submit_borrowing(accesses, options, body) }
    }

    /// As [`Flow::submit`], for a body that borrows.
    ///
    /// # Safety
    /// What `body` borrows must stay valid until the task is done, as it is once the flow has been
    /// dropped.
    #[inline(always)]
    pub unsafe fn submit_borrowing(
        &mut self,
        accesses: &[Access],
        options: TaskOptions,
        body: impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send,
    ) -> TaskId {
        let options = match &mut self.ranks {
            None => options,
            Some(ranks) => match ranks.route(&mut self.local, accesses, options) {
                Destination::Here(options) => options,
                Destination::Elsewhere(placeholder) => return placeholder,
            },
        };
        // SAFETY: the caller promises the same.
        unsafe { self.local.submit_borrowing(accesses, options, body) }
    }

    /// The body for a task with these `options` that ends when the operation which `start` makes
    /// does. If the task is skipped the job fails, since other ranks count on it.
    pub fn communicate<F>(
        &mut self,
        network: &Arc<dyn Network>,
        options: &mut TaskOptions,
        start: F,
    ) -> impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + use<F>
    where
        F: FnOnce() -> Result<Pending, Fault> + Send,
    {
        if self.ranks.is_some() {
            let message = "is a collective, but a distributed flow moves its data by itself";
            options.refuse(Fault::new(ErrorKind::InvalidArgument, message));
        }
        self.local.communicate(options).body(network, start)
    }

    /// Keeps back the ready ones among the next `tasks`, until [`Flow::end_batch`] or any wait. A
    /// worker then steals neighbours in one go, where it would fight the submitter for each.
    pub fn begin_batch(&mut self, tasks: usize) {
        self.local.batch.get_or_insert_default().reserve(tasks);
    }

    /// Queues the tasks that were kept back.
    pub fn end_batch(&mut self) {
        self.local.end_batch();
    }
}
