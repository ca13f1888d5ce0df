//! One queue for all workers.

use super::queue::{TicketQueue, Tickets};
use super::workers::{WorkerTable, contains};
use super::{Assignment, Policy, Submitted, TaskKey, World};

pub(super) struct Eager {
    workers: WorkerTable,
    tickets: Tickets,
    queue: TicketQueue,
}

impl Eager {
    pub(super) fn new(workers: WorkerTable) -> Self {
        Self {
            workers,
            tickets: Tickets::default(),
            queue: TicketQueue::default(),
        }
    }
}

impl Policy for Eager {
    fn submitted(&mut self, _: Submitted<'_>, _: &dyn World) {}

    fn ready(&mut self, task: TaskKey, _: u64, _: Option<usize>, world: &mut dyn World) {
        let able = self.workers.able(task, world);
        self.queue.push(self.tickets.issue(task), able);
    }

    fn next(&mut self, world: &mut dyn World) -> Option<Assignment> {
        loop {
            let workers = &self.workers;
            let pop = |worker| Some((worker, self.queue.pop(workers.memory_of(worker))?.0));
            let (worker, ticket) = workers.with_room().find_map(pop)?;
            let able = workers.able(ticket.task, world);
            if contains(able, workers.memory_of(worker)) {
                self.workers.give(ticket.task, worker, 0.0, 1.0);
                return Some(Assignment {
                    task: ticket.task,
                    worker,
                    reason: "it was the next in the queue",
                });
            }
            self.queue.push(ticket, able);
        }
    }

    fn released(&mut self, task: TaskKey, worker: usize, _: &dyn World) {
        self.workers.release(task, worker, 0.0);
    }

    fn finished(&mut self, _: TaskKey) {}
}
