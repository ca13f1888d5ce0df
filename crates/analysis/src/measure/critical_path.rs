//! The longest chain of dependent tasks, by measured duration.

use super::Codelet;
use crate::trace::{TaskIndex, Trace};

pub(crate) struct CriticalPath {
    /// From first to last.
    pub(crate) tasks: Vec<TaskIndex>,
    /// The sum of their durations. No number of workers could beat it.
    pub(crate) length: f64,
    pub(crate) codelets: Vec<Codelet>,
}

impl CriticalPath {
    pub(super) fn of(trace: &Trace) -> Self {
        let predecessors = |index: TaskIndex| trace.predecessors(&trace.tasks[index]).iter();
        // The length of the longest chain that ends with each task.
        let mut chains = vec![0; trace.tasks.len()];
        for &index in &trace.dependency_order {
            let before = predecessors(index).map(|&earlier| chains[earlier]).max();
            chains[index] = before.unwrap_or(0) + trace.tasks[index].duration();
        }
        let chain = |index: &TaskIndex| chains[*index];
        let on_workers = (0..chains.len()).filter(|&index| !trace.tasks[index].is_on_link);
        let last = on_workers.max_by_key(chain);
        let step_back = |&index: &TaskIndex| predecessors(index).copied().max_by_key(chain);
        let mut tasks: Vec<_> = std::iter::successors(last, step_back).collect();
        tasks.reverse();
        Self {
            length: last.as_ref().map_or(0, chain) as f64,
            codelets: Codelet::totals(trace, tasks.iter().copied()),
            tasks,
        }
    }
}
