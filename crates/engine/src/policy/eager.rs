//! One queue for all workers.

use std::collections::VecDeque;

use super::{Assignment, Cost, Policy, Submitted, TaskKey, Worker, World};

pub(super) struct Eager {
    workers: Vec<(Worker, usize)>,
    ready: VecDeque<TaskKey>,
}

impl Eager {
    pub(super) fn new(workers: &[Worker]) -> Self {
        Self {
            workers: workers.iter().map(|&worker| (worker, 0)).collect(),
            ready: VecDeque::new(),
        }
    }
}

impl Policy for Eager {
    fn submitted(&mut self, _: Submitted<'_>, _: &dyn World) {}

    fn ready(&mut self, task: TaskKey, _: u64, _: Option<usize>, _: &mut dyn World) {
        self.ready.push_back(task);
    }

    fn next(&mut self, world: &mut dyn World) -> Option<Assignment> {
        let mut workers = self.workers.iter_mut().enumerate();
        workers.find_map(|(worker, (Worker { memory, depth }, held))| {
            let fits = |&task: &TaskKey| world.cost(task, *memory) != Cost::Impossible;
            let position = (held < depth).then(|| self.ready.iter().position(fits))??;
            *held += 1;
            Some(Assignment {
                task: self.ready.remove(position)?,
                worker,
                reason: "it was the next in the queue",
            })
        })
    }

    fn released(&mut self, _: TaskKey, worker: usize, _: &dyn World) {
        self.workers[worker].1 -= 1;
    }

    fn finished(&mut self, _: TaskKey) {}
}
