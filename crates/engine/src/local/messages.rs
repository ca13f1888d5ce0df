//! Tasks that communicate, and the polling that completes them.

use super::{LocalFlow, TaskOptions};
use crate::ranks::Exchange;
use crate::sched::SUBMITTER;

impl LocalFlow {
    /// Makes a task with these `options` one that communicates. The exchange gives its body.
    pub(crate) fn communicate(&mut self, options: &mut TaskOptions) -> &mut Exchange {
        options.set_worker(SUBMITTER);
        options.priority = i32::MAX;
        let new = || Exchange::new(self.arena.clone(), false);
        self.exchange.get_or_insert_with(new)
    }

    /// Starts the operations that are ready, and moves the others on. It never blocks.
    pub(crate) fn poll_exchange(&mut self) {
        if self.can_wait_here() && self.exchange.is_some() {
            self.as_submitter(|flow| {
                while let Some(task) = flow.arena.queues.take_urgent_mail(SUBMITTER) {
                    flow.run_inline(task);
                }
                flow.exchange.as_mut().map(Exchange::poll);
            });
        }
    }

    pub(crate) fn rest_exchange(&mut self) {
        self.exchange.iter_mut().for_each(Exchange::rest);
    }
}
