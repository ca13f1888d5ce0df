//! What every policy owes its driver, on random graphs, machines and events.

use std::collections::{BTreeMap, BTreeSet};

use super::{CPU, Script, device};
use crate::policy::{self, Cost, Policy, Scheduler, Submitted, TaskKey, Worker, World};

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }

    fn seconds(&mut self) -> f64 {
        [0.0, 1e-6, 1e-3, 2e-3, 0.1, 1e4][self.below(6)]
    }

    fn costs(&mut self, memories: usize) -> Vec<Cost> {
        let mut costs = Vec::from_iter((0..memories).map(|_| match self.below(16) {
            0..4 => Cost::Impossible,
            4..6 => Cost::Unmeasured,
            6 => Cost::Seconds([f64::NAN, f64::INFINITY, -1.0, 1e30][self.below(4)]),
            _ => Cost::Seconds(self.seconds()),
        }));
        if costs.iter().all(|&cost| cost == Cost::Impossible) {
            costs[self.below(memories)] = Cost::Seconds(self.seconds());
        }
        costs
    }
}

struct Driver {
    random: Random,
    policy: Box<dyn Policy>,
    world: Script,
    workers: Vec<Worker>,
    /// Tasks that are not yet ready, with their predecessors.
    waiting: BTreeMap<TaskKey, Vec<TaskKey>>,
    unfinished: BTreeSet<TaskKey>,
    ready: BTreeSet<TaskKey>,
    held: Vec<Vec<TaskKey>>,
    last_key: TaskKey,
}

impl Driver {
    fn new(scheduler: Scheduler, seed: u64) -> Self {
        let mut random = Random(seed);
        let memories = 1 + random.below(4);
        let mut workers = vec![CPU; 1 + random.below(4)];
        for memory in 1..memories {
            workers.extend(vec![device(memory); 1 + random.below(5) / 4]);
        }
        let kinds = [1, 3, 40][random.below(3)];
        Self {
            policy: policy::new(scheduler, &workers),
            world: Script {
                costs: (0..kinds).map(|_| random.costs(memories)).collect(),
                ..Script::default()
            },
            held: vec![Vec::new(); workers.len()],
            workers,
            waiting: BTreeMap::new(),
            unfinished: BTreeSet::new(),
            ready: BTreeSet::new(),
            last_key: 0,
            random,
        }
    }

    fn submit(&mut self) {
        let key = self.last_key + 1 + self.random.below(3) as u64;
        let after = (0..self.random.below(3)).map(|_| 1 + self.random.below(30) as u64);
        let after = Vec::from_iter(after.filter_map(|back| key.checked_sub(back)));
        let kind = (self.random.below(8) > 0).then(|| self.random.below(self.world.costs.len()));
        self.world.kinds.extend(kind.map(|kind| (key, kind)));
        let task = Submitted {
            key,
            after: &after,
            priority: [0, 0, 0, 1, i32::MIN, i32::MAX][self.random.below(6)],
            kind: kind.map(|kind| kind as u64),
        };
        self.policy.submitted(task, &self.world);
        self.waiting.insert(key, after);
        self.unfinished.insert(key);
        self.last_key = key;
    }

    fn make_ready(&mut self, task: TaskKey, by: Option<usize>) {
        let transfers = (0..self.world.costs[0].len()).map(|_| self.random.seconds());
        self.world.transfers.insert(task, transfers.collect());
        self.ready.insert(task);
        let kind = self.world.kinds[&task] as u64;
        self.policy.ready(task, kind, by, &mut self.world);
    }

    fn finish(&mut self, task: TaskKey) {
        self.world.kinds.remove(&task);
        self.unfinished.remove(&task);
        self.policy.finished(task);
    }

    fn unblock(&mut self, by: Option<usize>) {
        for (task, after) in std::mem::take(&mut self.waiting) {
            if after
                .iter()
                .any(|earlier| self.unfinished.contains(earlier))
            {
                self.waiting.insert(task, after);
            } else if self.world.kinds.contains_key(&task) && self.random.below(10) > 0 {
                self.make_ready(task, by);
            } else {
                self.finish(task);
            }
        }
    }

    fn end_a_task(&mut self) {
        let worker = self.random.below(self.workers.len());
        if self.held[worker].is_empty() {
            return;
        }
        let position = self.random.below(self.held[worker].len());
        let task = self.held[worker].remove(position);
        self.policy.released(task, worker, &self.world);
        if self.random.below(10) == 0 {
            let kind = self.random.below(self.world.costs.len());
            self.world.kinds.insert(task, kind);
            self.make_ready(task, None);
        } else {
            self.finish(task);
            self.unblock(Some(worker));
        }
    }

    fn hand_out(&mut self) {
        while let Some(given) = self.policy.next(&mut self.world) {
            let Worker { memory, depth } = self.workers[given.worker];
            assert!(self.ready.remove(&given.task), "{given:?} is not ready");
            assert_ne!(self.world.cost(given.task, memory), Cost::Impossible);
            assert!(self.held[given.worker].len() < depth);
            self.world.transfers.remove(&given.task);
            self.held[given.worker].push(given.task);
        }
        assert!(self.ready.is_empty() || self.held.iter().any(|held| !held.is_empty()));
        let review = self.policy.review_at();
        assert!(review.is_none_or(|at| at.is_finite() && at > self.world.now));
    }

    fn run(mut self) {
        while self.last_key < 200 || !self.unfinished.is_empty() {
            self.world.now += self.random.seconds();
            match self.random.below(10) {
                0 if self.last_key < 200 => {
                    (0..self.random.below(20)).for_each(|_| self.submit());
                    self.unblock(None);
                }
                1 => {
                    let kind = self.random.below(self.world.costs.len());
                    self.world.costs[kind] = self.random.costs(self.world.costs[0].len());
                }
                _ => self.end_a_task(),
            }
            self.hand_out();
        }
    }
}

#[test]
fn every_task_goes_once_to_an_able_worker_with_room_and_none_is_kept_from_idle_workers() {
    for (scheduler, name) in Scheduler::ALL {
        for seed in 0..if scheduler == Scheduler::Auto {
            300
        } else {
            50
        } {
            let run = std::panic::catch_unwind(|| Driver::new(scheduler, seed).run());
            assert!(run.is_ok(), "{name} fails with seed {seed}");
        }
    }
}
