//! Tasks that communicate, and the polling that completes them.

use std::sync::Arc;
use std::time::Duration;

use super::{LocalFlow, TaskOptions};
use crate::error::Fault;
use crate::ranks::{Exchange, Network, Pending};
use crate::sched::{Running, SUBMITTER};

impl LocalFlow {
    /// The body for a task with these `options` that ends with the operation which `start` makes.
    pub(crate) fn communicate<F>(
        &mut self,
        network: &Arc<dyn Network>,
        options: &mut TaskOptions,
        start: F,
    ) -> impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + use<F>
    where
        F: FnOnce() -> Result<Pending, Fault> + Send,
    {
        options.set_worker(SUBMITTER);
        options.priority = i32::MAX;
        let new = || Exchange::new(self.arena.clone(), false);
        self.exchange.get_or_insert_with(new).body(network, start)
    }

    /// Starts the operations that are ready, and moves the others on. It never blocks.
    pub(crate) fn poll_exchange(&mut self) {
        if self.can_wait_here() && self.exchange.is_some() {
            self.as_submitter(|flow| {
                while let Some(task) = flow.arena.queues.take_urgent_mail(SUBMITTER) {
                    flow.run_inline(task);
                }
                flow.advance_exchange();
            });
        }
    }

    /// Returns how soon to do so again.
    pub(super) fn advance_exchange(&mut self) -> Option<Duration> {
        self.exchange.as_mut().map(Exchange::poll)
    }

    pub(crate) fn rest_exchange(&mut self) {
        self.exchange.iter_mut().for_each(Exchange::rest);
    }
}
