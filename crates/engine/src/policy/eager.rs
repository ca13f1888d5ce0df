//! One queue for all workers.

use super::line::{Line, Tickets};
use super::staff::{Staff, contains};
use super::{Assignment, Policy, Submitted, TaskKey, World};

pub(super) struct Eager {
    staff: Staff,
    tickets: Tickets,
    line: Line,
}

impl Eager {
    pub(super) fn new(staff: Staff) -> Self {
        Self {
            staff,
            tickets: Tickets::default(),
            line: Line::default(),
        }
    }
}

impl Policy for Eager {
    fn submitted(&mut self, _: Submitted<'_>, _: &dyn World) {}

    fn ready(&mut self, task: TaskKey, _: u64, _: Option<usize>, world: &mut dyn World) {
        let able = self.staff.able(task, world);
        self.line.push(self.tickets.issue(task), able);
    }

    fn next(&mut self, world: &mut dyn World) -> Option<Assignment> {
        loop {
            let (staff, memories) = (&self.staff, 0..self.staff.memories());
            let idle = memories.clone().filter_map(|memory| staff.idle(memory));
            let mut workers = idle.chain(memories.filter_map(|memory| staff.open(memory)));
            let (worker, (ticket, _)) =
                workers.find_map(|w| Some((w, self.line.pop(staff.memory_of(w))?)))?;
            let able = staff.able(ticket.task, world);
            if contains(able, staff.memory_of(worker)) {
                self.staff.give(ticket.task, worker, 0.0, 1.0);
                return Some(Assignment {
                    task: ticket.task,
                    worker,
                    reason: "it was the next in the queue",
                });
            }
            self.line.push(ticket, able);
        }
    }

    fn released(&mut self, task: TaskKey, worker: usize, _: &dyn World) {
        self.staff.release(task, worker, 0.0);
    }

    fn finished(&mut self, _: TaskKey) {}
}
