//! The default policy. It binds a task only when a worker has room for it.
//!
//! - `graph` ranks the tasks by the longest path behind each.
//! - `kinds` prices each worker's time, which tells what suits whom.
//! - `ready` sorts the ready tasks by both.
//! - `front` tells how much work there is that does not wait for a task.
//! - `delays` learns what transfers really take, and so how crowded the links are.
//! - `estimate` weighs a task's delay on a worker against the time that it saves the others.
//! - `choice` picks a worker's task from those, and `exploration` may overrule it.
//!
//! A refresh renews the first four in time linear in the graph, but for a sort. Each submission and
//! each end pays for a few tasks' share of a refresh, so the cost for each task is bounded.

mod choice;
mod delays;
mod estimate;
mod exploration;
mod front;
mod graph;
mod kinds;
mod ready;

use self::choice::Choice;
use self::delays::{Delays, Forecast};
use self::estimate::Opening;
use self::front::{Front, Span};
use self::graph::{Graph, State};
use self::kinds::Kinds;
use self::ready::{Entry, ReadyTasks};
use super::workers::WorkerTable;
use super::{Assignment, Cost, HOST, Policy, Submitted, TaskKey, World};

/// How many tasks a refresh may visit for each submission or end.
const VISITS: usize = 3;
/// After this many ends without a submission, the graph is taken to be complete for now.
const PAUSE: usize = 4;
/// Up to this many tasks are not worth a refresh to be rid of.
const SMALL_GRAPH: usize = 256;

#[derive(Default)]
pub(super) struct Auto {
    workers: WorkerTable,
    graph: Graph,
    kinds: Kinds,
    front: Front,
    ready: ReadyTasks,
    delays: Delays,
    /// Descending.
    classes: Vec<Class>,
    /// For each worker, when the paths behind the tasks that it holds can end.
    path_ends: Vec<f64>,
    /// The seconds until the last of those.
    path_end: f64,
    /// For each memory, the seconds until one of its workers is idle.
    waits: Vec<f64>,
    /// For each worker, the task that it holds and has no prediction for.
    measured_by: Vec<Option<TaskKey>>,
    openings: Vec<Opening>,
    /// The seconds that may be spent on exploring.
    exploration_budget: f64,
    review_at: Option<f64>,
    news: News,
    order: Vec<(u64, u32)>,
}

/// A priority in the graph, with the work that has at least that priority.
struct Class {
    priority: i32,
    work: f64,
}

/// What has happened since the last refresh.
#[derive(Default)]
struct News {
    submitted: usize,
    finished: usize,
    finished_since_submission: usize,
    /// The visits that have been paid for and not made. They carry over.
    credit: usize,
}

impl Auto {
    pub(super) fn new(workers: WorkerTable) -> Self {
        Self {
            kinds: Kinds::new(&workers),
            ready: ReadyTasks::new(workers.memories()),
            delays: Delays::new(&workers),
            path_ends: vec![0.0; workers.count()],
            waits: vec![0.0; workers.memories()],
            measured_by: vec![None; workers.count()],
            workers,
            ..Self::default()
        }
    }

    fn refresh_is_due(&self) -> bool {
        let (news, size) = (&self.news, self.graph.nodes.len());
        let has_paused = news.submitted > 0 && news.finished_since_submission >= PAUSE;
        2 * (news.submitted + news.finished) > size
            || (has_paused || self.kinds.have_drifted) && news.credit >= size
    }

    fn refresh(&mut self, world: &dyn World) {
        let size = self.graph.nodes.len();
        self.news = News {
            credit: self.news.credit.saturating_sub(size).min(VISITS * size),
            ..News::default()
        };
        self.graph.compact();
        for (node, &key) in self.graph.nodes.iter().zip(&self.graph.keys) {
            if let Some(kind) = node.kind
                && self.kinds.count(kind)
            {
                self.kinds.read(kind, key, &self.workers, world);
            }
        }
        self.kinds.reprice(&self.workers);
        let kinds = &self.kinds;
        self.graph.rank(|kind| &kinds[kind], self.delays.fetch());

        let nodes = &mut self.graph.nodes;
        let unplaced = nodes.iter().zip(0..);
        let unplaced =
            unplaced.filter(|(node, _)| node.kind.is_some() && node.state != State::Held);
        self.order.clear();
        (self.order).extend(unplaced.map(|(node, index)| (!node.rank.to_bits(), index)));
        self.order.sort_unstable();
        for (&(_, index), place) in self.order.iter().zip(0..) {
            nodes[index as usize].place = Some(place);
        }
        let sorted =
            (self.order.iter()).map(|&(_, index)| (index as usize, &nodes[index as usize]));
        let work = |node: &graph::Node| node.kind.map_or(0.0, |kind| kinds[kind].work);
        (self.front).rebuild(sorted.clone().map(|(_, node)| Span {
            work: work(node),
            ready: match node.state {
                State::Ready(_) => work(node),
                _ => 0.0,
            },
            end: node.rank,
            rank: node.rank,
        }));

        self.classes.clear();
        for (_, node) in sorted.clone() {
            match self.classes.last_mut() {
                Some(class) if class.priority == node.priority => class.work += work(node),
                _ => self.classes.push(Class {
                    priority: node.priority,
                    work: work(node),
                }),
            }
        }
        self.classes.sort_unstable_by_key(|class| !class.priority);
        for index in 1..self.classes.len() {
            self.classes[index].work += self.classes[index - 1].work;
        }

        let ready = sorted.rev().filter_map(|(index, node)| match node.state {
            State::Ready(row) => Some((Entry::new(index, node), row, &kinds[node.kind?])),
            _ => None,
        });
        self.ready.rebuild(ready, kinds);
    }

    /// Reads a task's costs and transfers, and puts it in its buckets.
    fn add_ready(&mut self, index: usize, slot: usize, world: &dyn World) {
        let (task, node) = (self.graph.keys[index], &mut self.graph.nodes[index]);
        self.kinds.read(slot, task, &self.workers, world);
        let (kind, row) = (&self.kinds[slot], self.ready.new_row());
        node.kind = Some(slot);
        node.state = State::Ready(row);
        if let Some(place) = node.place {
            self.front.make_ready(place);
        }
        node.rank = node.rank.max(node.tail + kind.least);
        for (memory, fit) in self.ready.row_mut(row).iter_mut().enumerate() {
            fit.transfer = match kind.costs[memory] {
                Cost::Impossible => 0.0,
                _ => world.transfer(task, memory),
            };
        }
        (self.ready).insert(Entry::new(index, node), row, kind, &self.kinds);
    }

    fn remove_ready(&mut self, index: usize, state: State) {
        let node = &mut self.graph.nodes[index];
        if let State::Ready(row) = std::mem::replace(&mut node.state, state) {
            self.ready.remove(Entry::new(index, node), row);
        }
    }

    fn leave_front(&mut self, index: usize) {
        if let Some(place) = self.graph.nodes[index].place.take() {
            self.front.remove(place);
        }
    }

    fn assign(&mut self, choice: Choice, now: f64) -> Assignment {
        let (index, worker) = (choice.entry.node(), choice.worker);
        let task = self.graph.keys[index];
        let (slot, row) = self.slot_and_row(choice.entry);
        let (memory, wait) = (
            self.workers.memory_of(worker),
            self.workers.wait(worker, now),
        );
        match self.kinds[slot].costs[memory] {
            Cost::Unmeasured => self.measured_by[worker] = Some(task),
            Cost::Seconds(run) if memory != HOST => {
                let forecast = Forecast {
                    task,
                    given: now,
                    transfer: self.ready.row(row)[memory].transfer,
                    run,
                };
                self.delays.expect(worker, forecast);
            }
            _ => {}
        }
        self.remove_ready(index, State::Held);
        self.leave_front(index);
        self.workers.give(task, worker, now, choice.finish - wait);
        let path_end = now + choice.finish + self.graph.nodes[index].fastest_tail;
        self.path_ends[worker] = self.path_ends[worker].max(path_end);
        Assignment {
            task,
            worker,
            reason: choice.reason,
        }
    }
}

impl Policy for Auto {
    fn submitted(&mut self, task: Submitted<'_>, world: &dyn World) {
        // While no task is ready the driver need not call `next`, but the graph must not grow.
        if 2 * self.news.finished > self.graph.nodes.len().max(SMALL_GRAPH) {
            self.refresh(world);
        }
        let likely = self.graph.nodes.last().and_then(|node| node.kind);
        let kind = task.kind.map(|id| self.kinds.slot(id, likely));
        self.graph.add(task, kind);
        self.news.submitted += 1;
        self.news.finished_since_submission = 0;
        self.news.credit += VISITS;
    }

    fn ready(&mut self, task: TaskKey, kind: u64, _: Option<usize>, world: &mut dyn World) {
        if let Some(index) = self.graph.find(task) {
            let slot = self.kinds.slot(kind, self.graph.nodes[index].kind);
            self.add_ready(index, slot, world);
        }
    }

    fn next(&mut self, world: &mut dyn World) -> Option<Assignment> {
        self.review_at = None;
        if self.refresh_is_due() {
            self.refresh(world);
        }
        if self.ready.is_empty() {
            return None;
        }
        let now = world.now();
        let choice = self.choose(now, world)?;
        let choice = self.explore(choice).unwrap_or(choice);
        Some(self.assign(choice, now))
    }

    fn review_at(&self) -> Option<f64> {
        self.review_at
    }

    fn released(&mut self, task: TaskKey, worker: usize, world: &dyn World) {
        let now = world.now();
        self.workers.release(task, worker, now);
        self.delays.released(task, worker, now);
        self.measured_by[worker].take_if(|&mut measured| measured == task);
        if self.workers.held(worker) == 0 {
            self.path_ends[worker] = 0.0;
        }
    }

    fn finished(&mut self, task: TaskKey) {
        if let Some(index) = self.graph.find(task) {
            self.remove_ready(index, State::Finished);
            self.leave_front(index);
            self.news.finished += 1;
            self.news.finished_since_submission += 1;
            self.news.credit += VISITS;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::tests::{CPU, Script};

    #[test]
    fn finished_tasks_are_forgotten_though_none_is_ever_ready() {
        let mut auto = Auto::new(WorkerTable::new(&[CPU]));
        for key in 1..10_000 {
            let node = Submitted {
                key,
                after: &[key - 1],
                priority: 0,
                kind: None,
            };
            auto.submitted(node, &Script::default());
            auto.finished(key - 1);
            assert!(auto.graph.nodes.len() <= SMALL_GRAPH);
        }
    }
}
