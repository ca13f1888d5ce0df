//! The workers, what each holds, and when it is expected to be free.

use super::{Cost, TaskKey, Worker, World};

/// A set of memories, with one bit for each.
pub(super) type MemorySet = u64;

#[derive(Default)]
pub(super) struct WorkerTable {
    members: Vec<Member>,
    by_memory: Vec<MemoryWorkers>,
}

struct Member {
    worker: Worker,
    /// Among the workers of its memory.
    position: usize,
    /// In the order in which they run.
    held: Vec<Held>,
}

struct Held {
    task: TaskKey,
    /// As expected.
    seconds: f64,
}

/// The workers of one memory.
#[derive(Clone, Default)]
struct MemoryWorkers {
    members: Vec<usize>,
    /// When each member is expected to have run what it holds.
    ends: Vec<f64>,
    /// The last has been idle for the shortest time, so it is likely to be awake.
    idle: Vec<usize>,
    /// How many more tasks the members could hold.
    room: usize,
}

impl WorkerTable {
    pub(super) fn new(workers: &[Worker]) -> Self {
        let memories = workers.iter().map(|worker| worker.memory + 1).max();
        let mut by_memory = vec![MemoryWorkers::default(); memories.unwrap_or(0)];
        let members = workers.iter().enumerate().map(|(index, &worker)| {
            let peers = &mut by_memory[worker.memory];
            peers.members.push(index);
            peers.ends.push(0.0);
            peers.idle.insert(0, index);
            peers.room += worker.depth;
            Member {
                worker,
                position: peers.members.len() - 1,
                held: Vec::new(),
            }
        });
        Self {
            members: members.collect(),
            by_memory,
        }
    }

    pub(super) fn count(&self) -> usize {
        self.members.len()
    }

    pub(super) fn memories(&self) -> usize {
        self.by_memory.len()
    }

    pub(super) fn memory_of(&self, worker: usize) -> usize {
        self.members[worker].worker.memory
    }

    pub(super) fn of_memory(&self, memory: usize) -> &[usize] {
        &self.by_memory[memory].members
    }

    pub(super) fn all_idle(&self) -> bool {
        (0..self.memories()).all(|memory| self.busy(memory) == 0)
    }

    /// How many tasks `worker` holds.
    pub(super) fn held(&self, worker: usize) -> usize {
        self.members[worker].held.len()
    }

    pub(super) fn has_room(&self, worker: usize) -> bool {
        let member = &self.members[worker];
        member.held.len() < member.worker.depth
    }

    pub(super) fn idle(&self, memory: usize) -> Option<usize> {
        self.by_memory[memory].idle.last().copied()
    }

    pub(super) fn busy(&self, memory: usize) -> usize {
        self.by_memory[memory].members.len() - self.by_memory[memory].idle.len()
    }

    /// The worker of `memory` that has room and would start another task first.
    pub(super) fn open(&self, memory: usize) -> Option<usize> {
        let peers = &self.by_memory[memory];
        if peers.room == 0 {
            return None;
        }
        self.idle(memory).or_else(|| {
            let open = peers.members.iter().copied().filter(|&w| self.has_room(w));
            open.min_by(|&a, &b| self.end(a).total_cmp(&self.end(b)))
        })
    }

    /// An idle worker of each memory that has one, and then the [`open`](Self::open) one of each.
    pub(super) fn with_room(&self) -> impl Iterator<Item = usize> {
        let idle = (0..self.memories()).filter_map(|memory| self.idle(memory));
        idle.chain((0..self.memories()).filter_map(|memory| self.open(memory)))
    }

    /// When `worker` was expected to have run what it holds. That may be in the past.
    pub(super) fn end(&self, worker: usize) -> f64 {
        let member = &self.members[worker];
        self.by_memory[member.worker.memory].ends[member.position]
    }

    /// How long until `worker` is idle. One that is overdue is expected to overrun as much again.
    pub(super) fn wait(&self, worker: usize, now: f64) -> f64 {
        match self.members[worker].held.is_empty() {
            true => 0.0,
            false => (self.end(worker) - now).abs(),
        }
    }

    /// The shortest [`wait`](Self::wait) among the workers of `memory`.
    pub(super) fn shortest_wait(&self, memory: usize, now: f64) -> f64 {
        let peers = &self.by_memory[memory];
        if !peers.idle.is_empty() {
            return 0.0;
        }
        let waits = peers.ends.iter().map(|end| (end - now).abs());
        waits.fold(f64::INFINITY, f64::min)
    }

    /// `seconds` is how much longer the task is expected to keep the worker busy.
    pub(super) fn give(&mut self, task: TaskKey, worker: usize, now: f64, seconds: f64) {
        let member = &mut self.members[worker];
        let peers = &mut self.by_memory[member.worker.memory];
        let end = &mut peers.ends[member.position];
        if let Some(position) = peers.idle.iter().rposition(|&idle| idle == worker) {
            peers.idle.remove(position);
            *end = now;
        }
        *end = end.max(now) + seconds;
        member.held.push(Held { task, seconds });
        peers.room -= 1;
    }

    pub(super) fn release(&mut self, task: TaskKey, worker: usize, now: f64) {
        let member = &mut self.members[worker];
        let Some(position) = member.held.iter().position(|held| held.task == task) else {
            return;
        };
        member.held.remove(position);
        let peers = &mut self.by_memory[member.worker.memory];
        peers.ends[member.position] =
            now + member.held.iter().map(|held| held.seconds).sum::<f64>();
        if member.held.is_empty() {
            peers.idle.push(worker);
        }
        peers.room += 1;
    }

    /// Replaces `costs` with the task's cost in each memory. At least one is not impossible, and
    /// every prediction is a usable number.
    pub(super) fn costs(&self, task: TaskKey, world: &dyn World, costs: &mut Vec<Cost>) {
        costs.clear();
        costs.extend((0..self.memories()).map(|memory| self.cost(task, memory, world)));
        if costs.iter().all(|&cost| cost == Cost::Impossible) {
            costs[self.memory_of(0)] = Cost::Unmeasured;
        }
    }

    /// Where the task can run. The set is never empty.
    pub(super) fn able(&self, task: TaskKey, world: &dyn World) -> MemorySet {
        let able = (0..self.memories()).filter(|&m| self.cost(task, m, world) != Cost::Impossible);
        match able.fold(0, |set, memory| set | 1 << memory) {
            0 => 1 << self.memory_of(0),
            set => set,
        }
    }

    fn cost(&self, task: TaskKey, memory: usize, world: &dyn World) -> Cost {
        const SHORTEST: f64 = 1e-9;
        if self.of_memory(memory).is_empty() {
            return Cost::Impossible;
        }
        match world.cost(task, memory) {
            Cost::Seconds(seconds) if seconds.is_finite() => Cost::Seconds(seconds.max(SHORTEST)),
            Cost::Seconds(_) => Cost::Unmeasured,
            cost => cost,
        }
    }
}

pub(super) fn contains(set: MemorySet, memory: usize) -> bool {
    set >> memory & 1 == 1
}
