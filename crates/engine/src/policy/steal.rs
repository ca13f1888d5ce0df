//! A queue for each worker, sorted by priority, from which the others steal.

use super::queue::{Ticket, TicketQueue, Tickets};
use super::workers::{MemorySet, WorkerTable, contains};
use super::{Assignment, Policy, Submitted, TaskKey, World};

#[derive(Default)]
pub(super) struct Steal {
    workers: WorkerTable,
    tickets: Tickets,
    queues: Vec<TicketQueue>,
    /// For each memory, how many queued tasks could run there.
    runnable: Vec<usize>,
    /// Workers that may have both room and a task of their own.
    stirred: Vec<usize>,
    /// Who gets the next task that no able worker released.
    turn: usize,
    /// Where the last theft succeeded, and the next search starts.
    victim: usize,
}

impl Steal {
    pub(super) fn new(workers: WorkerTable) -> Self {
        Self {
            queues: vec![TicketQueue::default(); workers.count()],
            runnable: vec![0; workers.memories()],
            workers,
            ..Self::default()
        }
    }

    fn push(&mut self, ticket: Ticket, able: MemorySet, by: Option<usize>) {
        let mut owner = by.unwrap_or(self.turn);
        while !contains(able, self.workers.memory_of(owner)) {
            owner = (owner + 1) % self.queues.len();
        }
        if by.is_none() {
            self.turn = (owner + 1) % self.queues.len();
        }
        self.queues[owner].push(ticket, able);
        self.stirred.push(owner);
        self.count(able, 1);
    }

    fn count(&mut self, able: MemorySet, change: isize) {
        for (memory, count) in self.runnable.iter_mut().enumerate() {
            if contains(able, memory) {
                *count = count.wrapping_add_signed(change);
            }
        }
    }

    fn pop(&mut self, owner: usize, memory: usize) -> Option<Ticket> {
        let (ticket, able) = self.queues[owner].pop(memory)?;
        self.count(able, -1);
        Some(ticket)
    }

    fn own_task(&mut self) -> Option<(usize, Ticket)> {
        while let Some(&worker) = self.stirred.last() {
            if self.workers.has_room(worker)
                && let Some(ticket) = self.pop(worker, self.workers.memory_of(worker))
            {
                return Some((worker, ticket));
            }
            self.stirred.pop();
        }
        None
    }

    fn stolen_task(&mut self) -> Option<(usize, Ticket)> {
        let has_work = |&worker: &usize| self.runnable[self.workers.memory_of(worker)] > 0;
        let thief = self.workers.with_room().find(has_work)?;
        let mut victims = (self.victim..self.queues.len()).chain(0..self.victim);
        victims.find_map(|victim| {
            self.victim = victim;
            Some((thief, self.pop(victim, self.workers.memory_of(thief))?))
        })
    }
}

impl Policy for Steal {
    fn submitted(&mut self, task: Submitted<'_>, _: &dyn World) {
        self.tickets.note_priority(task);
    }

    fn ready(&mut self, task: TaskKey, _: u64, by: Option<usize>, world: &mut dyn World) {
        let ticket = self.tickets.issue(task);
        self.push(ticket, self.workers.able(task, world), by);
    }

    fn next(&mut self, world: &mut dyn World) -> Option<Assignment> {
        loop {
            let ((worker, ticket), reason) = match self.own_task() {
                Some(own) => (own, "it was first in this worker's queue"),
                None => (self.stolen_task()?, "it was stolen from a busy worker"),
            };
            let (task, able) = (ticket.task, self.workers.able(ticket.task, world));
            if contains(able, self.workers.memory_of(worker)) {
                self.workers.give(task, worker, 0.0, 1.0);
                return Some(Assignment {
                    task,
                    worker,
                    reason,
                });
            }
            self.push(ticket, able, None);
        }
    }

    fn released(&mut self, task: TaskKey, worker: usize, _: &dyn World) {
        self.workers.release(task, worker, 0.0);
        self.stirred.push(worker);
    }

    fn finished(&mut self, task: TaskKey) {
        self.tickets.forget(task);
    }
}
