//! The policies against a scripted world. The simulator's tests measure how well they do.

mod contract;
mod examples;

use std::collections::HashMap;

use super::{Cost, TaskKey, Worker, World};

pub(super) const CPU: Worker = Worker {
    memory: 0,
    depth: 1,
};

pub(super) fn device(memory: usize) -> Worker {
    Worker { memory, depth: 2 }
}

/// Panics when asked about a task that it has not been told of.
#[derive(Default)]
pub(super) struct Script {
    now: f64,
    kinds: HashMap<TaskKey, usize>,
    /// By kind and memory.
    costs: Vec<Vec<Cost>>,
    /// For the ready tasks, by memory.
    transfers: HashMap<TaskKey, Vec<f64>>,
    prefetched: Vec<(TaskKey, usize)>,
}

impl World for Script {
    fn now(&self) -> f64 {
        self.now
    }

    fn cost(&self, task: TaskKey, memory: usize) -> Cost {
        self.costs[self.kinds[&task]][memory]
    }

    fn transfer(&self, task: TaskKey, memory: usize) -> f64 {
        self.transfers[&task][memory]
    }

    fn prefetch(&mut self, task: TaskKey, memory: usize) {
        assert!(self.transfers.contains_key(&task));
        let costs = &self.costs[self.kinds[&task]];
        assert!(costs[memory] != Cost::Impossible || costs.iter().all(|&c| c == costs[memory]));
        self.prefetched.push((task, memory));
    }
}
