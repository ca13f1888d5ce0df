//! Drives a policy in virtual time, as the runtime does in real time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use anabranch_engine::policy::{self, Cost, Policy, Scheduler, Submitted, TaskKey, Worker, World};

use super::machine::Machine;
use super::program::{DatumIndex, Program};
use super::traffic::{Claim, Traffic, Transfer};

/// What a run depends on, besides the program and the machine.
pub(super) struct Conditions {
    pub(super) scheduler: Scheduler,
    /// For each task, or empty.
    pub(super) priorities: Vec<i32>,
    /// For each task, its real time over the predicted one, or empty.
    pub(super) surprises: Vec<f64>,
    /// The most tasks that are submitted and unfinished.
    pub(super) window: usize,
    /// The policy is told that transfers take this many times as long as they do.
    pub(super) transfer_factor: f64,
}

/// What happened. Times are seconds.
#[derive(Default)]
pub(super) struct Schedule {
    pub(super) tasks: Vec<Placement>,
    pub(super) transfers: Vec<Transfer>,
}

#[derive(Clone, Default)]
pub(super) struct Placement {
    pub(super) submitted: f64,
    pub(super) worker: usize,
    pub(super) reason: &'static str,
    /// What bringing its data to each memory would have taken, when it was handed out.
    pub(super) transfers: Box<[f64]>,
    pub(super) start: f64,
    pub(super) end: f64,
}

impl Conditions {
    /// Exact predictions and no window. The schedulers that obey priorities and derive none are
    /// given those of the critical path.
    pub(super) fn ideal(scheduler: Scheduler, program: &Program) -> Self {
        Self {
            scheduler,
            priorities: match scheduler {
                Scheduler::Dmdas | Scheduler::Steal => program.critical_path_priorities(),
                _ => Vec::new(),
            },
            surprises: Vec::new(),
            window: usize::MAX,
            transfer_factor: 1.0,
        }
    }

    pub(super) fn priority(&self, task: usize) -> i32 {
        self.priorities.get(task).copied().unwrap_or(0)
    }
}

impl Schedule {
    pub(super) fn of(program: &Program, machine: &Machine, conditions: &Conditions) -> Self {
        Run::new(program, machine, conditions).complete()
    }

    pub(super) fn makespan(&self) -> f64 {
        self.tasks.iter().map(|task| task.end).fold(0.0, f64::max)
    }

    pub(super) fn transferred_bytes(&self, program: &Program) -> u64 {
        let transfers = self.transfers.iter();
        transfers.map(|moved| program.data[moved.datum].bytes).sum()
    }
}

/// What the policy can see.
struct Scene<'a> {
    now: f64,
    program: &'a Program,
    conditions: &'a Conditions,
    traffic: Traffic<'a>,
}

impl Scene<'_> {
    fn seconds(&self, task: usize, memory: usize) -> Option<f64> {
        self.program.kinds[self.program.tasks[task].kind].seconds[memory]
    }

    fn to_bring(&self, task: TaskKey, memory: usize, is_there: impl Fn(DatumIndex) -> bool) -> f64 {
        let data = self.program.tasks[task as usize].data.iter();
        let missing = data.filter(|&&datum| !is_there(datum));
        let seconds = missing.fold(0.0, |sum, &datum| sum + self.traffic.seconds(datum, memory));
        self.conditions.transfer_factor * seconds
    }

    fn request(&mut self, task: usize, memory: usize, is_fetch: bool) {
        let priority = self.conditions.priority(task);
        (self.traffic).request(task, memory, Claim { is_fetch, priority });
    }
}

impl World for Scene<'_> {
    fn now(&self) -> f64 {
        self.now
    }

    fn cost(&self, task: TaskKey, memory: usize) -> Cost {
        (self.seconds(task as usize, memory)).map_or(Cost::Impossible, Cost::Seconds)
    }

    fn transfer(&self, task: TaskKey, memory: usize) -> f64 {
        self.to_bring(task, memory, |d| self.traffic.is_valid_or_coming(d, memory))
    }

    fn absent(&self, task: TaskKey, memory: usize) -> f64 {
        self.to_bring(task, memory, |datum| self.traffic.is_valid(datum, memory))
    }

    fn prefetch(&mut self, task: TaskKey, memory: usize) {
        self.request(task as usize, memory, false);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrival { from: usize, to: usize },
    End { worker: usize },
}

struct SimulatedWorker {
    memory: usize,
    held: VecDeque<usize>,
    is_running: bool,
}

struct Run<'a> {
    scene: Scene<'a>,
    policy: Box<dyn Policy>,
    workers: Vec<SimulatedWorker>,
    /// Under the bits of their times, which sort as the times do.
    events: BinaryHeap<Reverse<(u64, Event)>>,
    successors: Vec<Vec<usize>>,
    /// For each task, how many of its predecessors have not ended.
    pending: Vec<usize>,
    ended: usize,
    /// Of the tasks that have been submitted.
    schedule: Schedule,
}

impl<'a> Run<'a> {
    fn new(program: &'a Program, machine: &'a Machine, conditions: &'a Conditions) -> Self {
        let mut successors = vec![Vec::new(); program.tasks.len()];
        for (index, task) in program.tasks.iter().enumerate() {
            (task.after.iter()).for_each(|&earlier| successors[earlier as usize].push(index));
        }
        let workers = machine.workers();
        let state = |&Worker { memory, .. }| SimulatedWorker {
            memory,
            held: VecDeque::new(),
            is_running: false,
        };
        Self {
            scene: Scene {
                now: 0.0,
                program,
                conditions,
                traffic: Traffic::new(machine, program),
            },
            policy: policy::new(conditions.scheduler, &workers),
            workers: workers.iter().map(state).collect(),
            events: BinaryHeap::new(),
            successors,
            pending: program.tasks.iter().map(|task| task.after.len()).collect(),
            ended: 0,
            schedule: Schedule::default(),
        }
    }

    fn complete(mut self) -> Schedule {
        let (tasks, window) = (self.pending.len(), self.scene.conditions.window);
        while self.ended < tasks {
            if self.schedule.tasks.len() < tasks.min(self.ended.saturating_add(window)) {
                self.submit();
            } else if !self.advance() {
                self.start_what_can();
                continue;
            }
            self.hand_out();
            self.start_what_can();
        }
        self.schedule
    }

    fn submit(&mut self) {
        let index = self.schedule.tasks.len();
        self.schedule.tasks.push(Placement {
            submitted: self.scene.now,
            ..Placement::default()
        });
        let task = &self.scene.program.tasks[index];
        let submitted = Submitted {
            key: index as TaskKey,
            after: &task.after,
            priority: self.scene.conditions.priority(index),
            kind: Some(task.kind as u64),
        };
        self.policy.submitted(submitted, &self.scene);
        self.announce_if_ready(index, None);
    }

    fn announce_if_ready(&mut self, task: usize, by: Option<usize>) {
        if self.pending[task] == 0 && task < self.schedule.tasks.len() {
            let kind = self.scene.program.tasks[task].kind as u64;
            (self.policy).ready(task as TaskKey, kind, by, &mut self.scene);
        }
    }

    /// Goes on to the next event, and returns whether the policy is to be asked again.
    fn advance(&mut self) -> bool {
        let next = self.events.peek();
        let &Reverse((time, event)) = next.expect("a policy keeps no task from idle workers");
        let time = f64::from_bits(time);
        if let Some(review) = self.policy.review_at().filter(|&review| review < time) {
            self.scene.now = review;
            return true;
        }
        self.events.pop();
        self.scene.now = time;
        match event {
            Event::Arrival { from, to } => self.scene.traffic.arrive(from, to),
            Event::End { worker } => self.end(worker),
        }
        matches!(event, Event::End { .. })
    }

    fn end(&mut self, worker: usize) {
        let state = &mut self.workers[worker];
        let task = state.held.pop_front().expect("it was running one");
        state.is_running = false;
        if let Some(&updated) = self.scene.program.tasks[task].data.last() {
            self.scene.traffic.write(updated, state.memory);
        }
        self.policy.released(task as TaskKey, worker, &self.scene);
        self.policy.finished(task as TaskKey);
        self.ended += 1;
        for successor in std::mem::take(&mut self.successors[task]) {
            self.pending[successor] -= 1;
            self.announce_if_ready(successor, Some(worker));
        }
    }

    fn hand_out(&mut self) {
        while let Some(given) = self.policy.next(&mut self.scene) {
            let (task, state) = (given.task as usize, &mut self.workers[given.worker]);
            let memories = 0..self.scene.traffic.memories();
            let placement = &mut self.schedule.tasks[task];
            (placement.worker, placement.reason) = (given.worker, given.reason);
            placement.transfers = memories.map(|m| self.scene.absent(given.task, m)).collect();
            state.held.push_back(task);
            self.scene.request(task, state.memory, true);
        }
    }

    fn start_what_can(&mut self) {
        let scene = &mut self.scene;
        let mut expect = |time: f64, event| self.events.push(Reverse((time.to_bits(), event)));
        while let Some(transfer @ Transfer { from, to, .. }) = scene.traffic.start(scene.now) {
            expect(transfer.end, Event::Arrival { from, to });
            self.schedule.transfers.push(transfer);
        }
        for (worker, state) in self.workers.iter_mut().enumerate() {
            let Some(&task) = state.held.front().filter(|_| !state.is_running) else {
                continue;
            };
            let mut data = scene.program.tasks[task].data.iter();
            if data.all(|&datum| scene.traffic.is_valid(datum, state.memory)) {
                let predicted = scene.seconds(task, state.memory).expect("it can run here");
                let surprise = scene.conditions.surprises.get(task).unwrap_or(&1.0);
                let placement = &mut self.schedule.tasks[task];
                (placement.start, placement.end) = (scene.now, scene.now + predicted * surprise);
                state.is_running = true;
                expect(placement.end, Event::End { worker });
            }
        }
    }
}
