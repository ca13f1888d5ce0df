//! Where a run's time went. Times are nanoseconds, as floats because sums can exceed 64 bits.

mod arrays;
mod codelets;
mod critical_path;
mod idle;
mod links;
mod placements;
mod shares;
#[cfg(test)]
mod tests;

pub(crate) use arrays::{ArrayCost, Arrays};
pub(crate) use codelets::Codelet;
pub(crate) use critical_path::CriticalPath;
pub(crate) use idle::IdleCauses;
pub(crate) use links::Traffic;
pub(crate) use placements::Placements;
pub(crate) use shares::Shares;

use crate::trace::{Category, Task, Trace};

pub(crate) struct Measures {
    pub(crate) makespan: f64,
    /// How many tasks are the program's own.
    pub(crate) tasks: usize,
    /// The time that workers spent in tasks, the runtime's and transfers included.
    pub(crate) work: f64,
    pub(crate) overall: Shares,
    pub(crate) lanes: Vec<Shares>,
    pub(crate) idle: IdleCauses,
    /// The most time-consuming first.
    pub(crate) codelets: Vec<Codelet>,
    pub(crate) critical_path: CriticalPath,
    pub(crate) placements: Placements,
    /// For each link.
    pub(crate) traffic: Vec<Traffic>,
    pub(crate) transferred_bytes: f64,
    pub(crate) arrays: Arrays,
}

impl Measures {
    pub(crate) fn of(trace: &Trace) -> Self {
        let makespan = trace.makespan as f64;
        let on_workers = (0..trace.tasks.len()).filter(|&index| !trace.tasks[index].is_on_link);
        // Among several ranks, what one receives is what another has sent.
        let is_repeat = |task: &Task| {
            trace.parts.len() > 1 && trace.strings[trace.kind(task).name] == "receive"
        };
        let bytes = (trace.tasks.iter().filter(|task| !is_repeat(task))).map(Task::bytes);
        let codelets = Codelet::totals(trace, on_workers);
        let programs = codelets.iter().filter(|c| c.category == Category::Compute);
        let lanes = trace.lanes.iter();
        Self {
            makespan,
            tasks: programs.map(|codelet| codelet.count).sum(),
            work: codelets
                .iter()
                .fold(0.0, |sum, codelet| sum + codelet.total),
            overall: Shares::of(trace, &trace.lanes),
            lanes: (lanes.map(|lane| Shares::of(trace, std::slice::from_ref(lane)))).collect(),
            idle: IdleCauses::of(trace),
            codelets,
            critical_path: CriticalPath::of(trace),
            placements: Placements::of(trace),
            traffic: Vec::from_iter(trace.links.iter().map(|link| Traffic::of(trace, link))),
            transferred_bytes: bytes.fold(0.0, |sum, bytes| sum + bytes),
            arrays: Arrays::of(trace),
        }
    }

    /// How many workers the task graph could keep busy, on average.
    pub(crate) fn parallelism(&self) -> f64 {
        ratio(self.work, self.critical_path.length)
    }

    /// The critical path as a fraction of the makespan.
    pub(crate) fn critical_share(&self) -> f64 {
        ratio(self.critical_path.length, self.makespan)
    }
}

/// Zero for a run that took no time.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
