//! Who runs which task next. A policy is plain logic over predictions, with no threads and no
//! clocks, so the runtime and the simulator run the same code. All times are in seconds.
//!
//! Its driver tells it of each task as it is submitted, becomes ready and finishes. After each batch
//! of news, the driver calls [`Policy::next`] until that has nothing more to hand out. A policy may
//! keep a ready task back, but not while every worker is idle.

mod auto;
mod dmda;
mod eager;
mod queue;
mod steal;
#[cfg(test)]
mod tests;
mod workers;

use std::fmt;

/// Names a task. Keys grow with the order of submission, and may have gaps.
pub type TaskKey = u64;

/// The host's memory. Each device has one more.
pub const HOST: usize = 0;

/// Something that runs one task at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Worker {
    /// Where its tasks need their data. Workers that share a memory are equally fast.
    pub memory: usize,
    /// The most tasks that it holds at once. It runs them in order, and fetches the data of later
    /// ones meanwhile.
    pub depth: usize,
}

/// What a task would take on the workers of one memory, without transfers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cost {
    /// It cannot run there.
    Impossible,
    /// It can, and a measurement is wanted.
    Unmeasured,
    /// The prediction for its best variant.
    Seconds(f64),
}

/// What a policy may ask. Answers change as models learn and data moves.
pub trait World {
    /// Since any fixed moment.
    fn now(&self) -> f64;

    /// The cost of a submitted, unfinished task that has a kind.
    fn cost(&self, task: TaskKey, memory: usize) -> Cost;

    /// How long it takes to bring to `memory` what a ready task reads, leaving out what is there or
    /// on its way, and as if the links were free.
    fn transfer(&self, task: TaskKey, memory: usize) -> f64;

    /// As `transfer`, but what is still on its way counts too.
    fn absent(&self, task: TaskKey, memory: usize) -> f64 {
        self.transfer(task, memory)
    }

    /// Starts to bring a ready task's data to `memory`, if there is room. It is only a hint.
    fn prefetch(&mut self, task: TaskKey, memory: usize);
}

/// A task as it is submitted.
#[derive(Clone, Copy, Debug)]
pub struct Submitted<'a> {
    /// Its name in later calls.
    pub key: TaskKey,
    /// Earlier tasks that it follows. Some may have finished, or never been submitted here.
    pub after: &'a [TaskKey],
    /// The program's own priority. Larger is more urgent.
    pub priority: i32,
    /// Tasks of one kind have the same costs. A task without one is only a node in the graph: it
    /// never becomes ready here, and just finishes.
    pub kind: Option<u64>,
}

/// A policy's decision.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assignment {
    /// A ready task.
    pub task: TaskKey,
    /// The index of a worker that can run it and holds fewer tasks than its depth.
    pub worker: usize,
    /// For traces: why, as a phrase such as "it would finish first here".
    pub reason: &'static str,
}

/// Chooses workers for one flow's tasks.
pub trait Policy: Send {
    /// Tasks arrive in the order of their keys.
    fn submitted(&mut self, task: Submitted<'_>, world: &dyn World);

    /// `by` is the worker whose task released it, if any. A task that a worker gave back is
    /// submitted already, and is ready again. It keeps its key but may have a new kind.
    fn ready(&mut self, task: TaskKey, kind: u64, by: Option<usize>, world: &mut dyn World);

    /// The next task to hand to a worker.
    fn next(&mut self, world: &mut dyn World) -> Option<Assignment>;

    /// When to call `next` again even without news, asked after it has returned `None`. By then a
    /// task has overrun so far that an idle worker may be the better choice for one kept back.
    fn review_at(&self) -> Option<f64> {
        None
    }

    /// `worker` no longer holds `task`, because it has ended or could not run there.
    fn released(&mut self, task: TaskKey, worker: usize, world: &dyn World);

    /// The task is over. It is neither ready nor held, and may never have been.
    fn finished(&mut self, task: TaskKey);
}

/// The policies by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scheduler {
    /// Ranks tasks by the critical path, and binds them late to the workers that they suit best.
    #[default]
    Auto,
    /// One queue in order of readiness, with no predictions.
    Eager,
    /// A queue for each worker, and stealing, with no predictions.
    Steal,
    /// Gives each task, once ready, to the worker that would finish it first, transfers included.
    Dmda,
    /// As `Dmda`, with each worker's queue sorted by priority.
    Dmdas,
}

impl Scheduler {
    /// Each with its name.
    #[doc(hidden)]
    pub const ALL: [(Self, &'static str); 5] = [
        (Self::Auto, "auto"),
        (Self::Eager, "eager"),
        (Self::Steal, "steal"),
        (Self::Dmda, "dmda"),
        (Self::Dmdas, "dmdas"),
    ];
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = Self::ALL.iter().find(|(scheduler, _)| scheduler == self);
        f.pad(named.map_or("", |(_, name)| name))
    }
}

/// A policy for `workers`, whose memories are numbered without gaps from [`HOST`] and are at most
/// 64. A task that can run nowhere goes to the first worker's memory, for the driver to fail it.
pub fn new(scheduler: Scheduler, workers: &[Worker]) -> Box<dyn Policy> {
    let workers = workers::WorkerTable::new(workers);
    match scheduler {
        Scheduler::Auto => Box::new(auto::Auto::new(workers)),
        Scheduler::Eager => Box::new(eager::Eager::new(workers)),
        Scheduler::Steal => Box::new(steal::Steal::new(workers)),
        Scheduler::Dmda | Scheduler::Dmdas => Box::new(dmda::Dmda::new(workers, scheduler)),
    }
}
