//! StarPU's `dmda` and `dmdas`: a task is bound to a worker as soon as it is ready.
//!
//! As in StarPU 1.4, a worker's expected end counts its whole queue, even where the task would be
//! sorted ahead of some of it.

use std::collections::BTreeMap;

use super::queue::{Ticket, Tickets};
use super::workers::{WorkerTable, contains};
use super::{Assignment, Cost, Policy, Scheduler, Submitted, TaskKey, World};

/// How many tasks of equal priority are searched for one whose data is present. StarPU searches
/// all, but data arrives in the order of the queue.
const SEARCHED: usize = 16;

#[derive(Default)]
pub(super) struct Dmda {
    workers: WorkerTable,
    is_sorted: bool,
    tickets: Tickets,
    queues: Vec<Queue>,
    /// Workers that may have both room and a queued task.
    stirred: Vec<usize>,
    costs: Vec<Cost>,
}

#[derive(Default)]
struct Queue {
    tasks: BTreeMap<Ticket, Booking>,
    seconds: f64,
}

struct Booking {
    /// The run, and any wait for data that the queue ahead does not hide.
    seconds: f64,
    reason: &'static str,
}

impl Dmda {
    pub(super) fn new(workers: WorkerTable, scheduler: Scheduler) -> Self {
        Self {
            is_sorted: scheduler == Scheduler::Dmdas,
            queues: (0..workers.count()).map(|_| Queue::default()).collect(),
            workers,
            ..Self::default()
        }
    }

    fn push(&mut self, ticket: Ticket, world: &mut dyn World) {
        self.workers.costs(ticket.task, world, &mut self.costs);
        let choice = (self.least_loaded_unmeasured()).or_else(|| self.fittest(ticket.task, world));
        let (worker, booking) = choice.expect("some cost is not impossible");
        world.prefetch(ticket.task, self.workers.memory_of(worker));
        self.queues[worker].seconds += booking.seconds;
        self.queues[worker].tasks.insert(ticket, booking);
        self.stirred.push(worker);
    }

    fn least_loaded_unmeasured(&self) -> Option<(usize, Booking)> {
        let memories = (0..self.costs.len()).filter(|&m| self.costs[m] == Cost::Unmeasured);
        let worker = (memories.flat_map(|memory| self.workers.of_memory(memory)))
            .min_by_key(|&&w| self.queues[w].tasks.len() + self.workers.held(w))?;
        let booking = Booking {
            seconds: 0.0,
            reason: "its cost here had to be measured",
        };
        Some((*worker, booking))
    }

    /// Minimises the expected end plus the transfer, which is thus charged twice.
    fn fittest(&self, task: TaskKey, world: &dyn World) -> Option<(usize, Booking)> {
        let now = world.now();
        let options = self.costs.iter().enumerate().filter_map(|(memory, cost)| {
            let Cost::Seconds(run) = cost else {
                return None;
            };
            let peers = self.workers.of_memory(memory).iter();
            let waits = peers.map(|&w| ((self.workers.end(w) - now).max(0.0), w));
            let (wait, worker) = (waits.map(|(held, w)| (held + self.queues[w].seconds, w)))
                .min_by(|a, b| a.0.total_cmp(&b.0))?;
            let transfer = world.transfer(task, memory);
            let end = wait.max(transfer) + run;
            Some((end + transfer, worker, end - wait))
        });
        let (_, worker, seconds) = options.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let reason = "its expected end plus its transfers was least here";
        Some((worker, Booking { seconds, reason }))
    }

    fn pop(&mut self, worker: usize, world: &dyn World) -> Option<(Ticket, Booking)> {
        let queue = &mut self.queues[worker];
        let first = *queue.tasks.keys().next()?;
        let mut best = (first, f64::INFINITY);
        if self.is_sorted {
            let equals = (queue.tasks.keys()).take_while(|next| next.priority == first.priority);
            for &ticket in equals.take(SEARCHED) {
                let absent = world.absent(ticket.task, self.workers.memory_of(worker));
                if absent < best.1 {
                    best = (ticket, absent);
                }
                if absent == 0.0 {
                    break;
                }
            }
        }
        let booking = queue.tasks.remove(&best.0)?;
        queue.seconds = match queue.tasks.is_empty() {
            true => 0.0,
            false => queue.seconds - booking.seconds,
        };
        Some((best.0, booking))
    }
}

impl Policy for Dmda {
    fn submitted(&mut self, task: Submitted<'_>, _: &dyn World) {
        if self.is_sorted {
            self.tickets.note_priority(task);
        }
    }

    fn ready(&mut self, task: TaskKey, _: u64, _: Option<usize>, world: &mut dyn World) {
        let ticket = self.tickets.issue(task);
        self.push(ticket, world);
    }

    fn next(&mut self, world: &mut dyn World) -> Option<Assignment> {
        while let Some(&worker) = self.stirred.last() {
            let popped = (self.workers.has_room(worker)).then(|| self.pop(worker, world));
            let Some((ticket, Booking { seconds, reason })) = popped.flatten() else {
                self.stirred.pop();
                continue;
            };
            let (task, able) = (ticket.task, self.workers.able(ticket.task, world));
            if contains(able, self.workers.memory_of(worker)) {
                self.workers.give(task, worker, world.now(), seconds);
                return Some(Assignment {
                    task,
                    worker,
                    reason,
                });
            }
            self.push(ticket, world);
        }
        None
    }

    fn released(&mut self, task: TaskKey, worker: usize, world: &dyn World) {
        self.workers.release(task, worker, world.now());
        self.stirred.push(worker);
    }

    fn finished(&mut self, task: TaskKey) {
        self.tickets.forget(task);
    }
}
