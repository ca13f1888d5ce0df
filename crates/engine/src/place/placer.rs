//! Drives the policy for one flow: tells it the news, and carries out what it decides.
//!
//! A ready task that is here, or on a device, counts as a visit to its arena, so that the flow does
//! not seem to stand still.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::placement::{Progress, TaskArrays};
use super::predictions::Predictions;
use super::{Candidates, DeviceSet, Placement, on_device};
use crate::coherence::{Purpose, Use};
use crate::error::{ErrorKind, Fault};
use crate::policy::{Assignment, Cost, HOST, Policy, Submitted, TaskKey, World};
use crate::sched::{Arena, Claims, Dispatcher, Ended, Ready, SUBMITTER};
use crate::sync::lock;
use crate::task::Seq;

/// A policy's alarm is set at least this far ahead, in seconds, and at most.
const SOONEST_ALARM: f64 = 50e-6;
const LATEST_ALARM: f64 = 60.0;

pub(crate) struct Placer {
    pub(super) device_set: Arc<DeviceSet>,
    arena: Weak<Arena>,
    epoch: Instant,
    state: Mutex<State>,
}

struct State {
    policy: Box<dyn Policy>,
    tasks: FxHashMap<Seq, Known>,
    /// Ready tasks that the policy keeps back, and those that workers hold.
    waiting: usize,
    held: usize,
    alarm: Option<f64>,
}

/// An unfinished task with a choice.
struct Known {
    candidates: Arc<Candidates>,
    arrays: Arc<TaskArrays>,
    /// The candidates that have given it back.
    barred: SmallVec<[usize; 2]>,
    /// While the policy keeps it back.
    ready: Option<Ready>,
    /// It has been sent back once because the models had changed their minds.
    bounced: bool,
}

/// The policy's view.
struct View<'a> {
    placer: &'a Placer,
    tasks: &'a FxHashMap<Seq, Known>,
}

/// Tasks to send on their way, each to a memory, once the lock is free.
type Departures = SmallVec<[Departure; 4]>;

struct Departure {
    task: Ready,
    memory: usize,
}

impl Placer {
    pub(crate) fn new(device_set: Arc<DeviceSet>, arena: &Arc<Arena>) -> Self {
        let state = State {
            policy: (device_set.new_policy)(device_set.scheduler, &device_set.workers()),
            tasks: FxHashMap::default(),
            waiting: 0,
            held: 0,
            alarm: None,
        };
        Self {
            device_set,
            arena: Arc::downgrade(arena),
            epoch: Instant::now(),
            state: Mutex::new(state),
        }
    }

    /// That of a flow which has had a task with the choice of a device.
    pub(crate) fn of(arena: &Arena) -> &Self {
        (arena.dispatcher() as &dyn Any)
            .downcast_ref()
            .expect("there is no other dispatcher")
    }

    /// Unless it `is_free` to go anywhere, the task is only a node in the policy's graph.
    pub(crate) fn submitted(
        &self,
        key: Seq,
        priority: i32,
        after: &[Seq],
        placement: &mut Placement,
        is_free: bool,
    ) {
        let state = &mut *lock(&self.state);
        let candidates = placement
            .selection
            .as_ref()
            .filter(|_| is_free)
            .map(|selection| &selection.candidates);
        if let Some(candidates) = candidates {
            placement.stage = Progress::Unplaced;
            let known = Known {
                candidates: candidates.clone(),
                arrays: placement.arrays.clone(),
                barred: SmallVec::new(),
                ready: None,
                bounced: false,
            };
            state.tasks.insert(key, known);
        }
        placement.is_known = true;
        let task = Submitted {
            key,
            after,
            priority,
            kind: candidates.map(|candidates| candidates.id),
        };
        state.policy.submitted(task, &self.view(&state.tasks));
    }

    /// Whether a task could still run if its `candidate` were barred.
    pub(super) fn has_other_way(&self, task: Seq, candidate: usize) -> bool {
        let known = &lock(&self.state).tasks[&task];
        (0..known.candidates.list.len()).any(|i| i != candidate && !known.barred.contains(&i))
    }

    /// Finds another way for a task that `worker` could not run as `candidate`.
    pub(super) fn give_back(&self, arena: &Arena, task: Ready, worker: usize, candidate: usize) {
        let mut state = lock(&self.state);
        self.release(&mut state, task.seq(), worker);
        state.known(task.seq()).barred.push(candidate);
        self.mark_ready(&mut state, task, None);
        self.hand_out(arena, state);
    }

    fn view<'a>(&'a self, tasks: &'a FxHashMap<Seq, Known>) -> View<'a> {
        let placer = self;
        View { placer, tasks }
    }

    fn release(&self, state: &mut State, task: Seq, worker: usize) {
        state.held -= 1;
        (state.policy).released(task, worker, &self.view(&state.tasks));
    }

    fn mark_ready(&self, state: &mut State, task: Ready, by: Option<usize>) {
        let key = task.seq();
        let known = state.known(key);
        let kind = match &known.barred[..] {
            [] => known.candidates.id,
            barred => FxBuildHasher.hash_one((known.candidates.id, barred)) | 1 << 63,
        };
        known.ready = Some(task);
        state.waiting += 1;
        (state.policy).ready(key, kind, by, &mut self.view(&state.tasks));
    }

    fn hand_out(&self, arena: &Arena, mut guard: MutexGuard<'_, State>) {
        let (state, mut departures) = (&mut *guard, Departures::new());
        while state.waiting > 0
            && let Some(assignment) = state.policy.next(&mut self.view(&state.tasks))
        {
            departures.extend(self.assign(arena, state, assignment));
        }
        if state.waiting > 0 && state.held == 0 {
            departures.extend(self.abandon_waiting(state));
        } else if state.waiting > 0 {
            self.set_alarm(state);
        }
        drop(guard);
        for Departure { task, memory } in departures {
            if memory == HOST {
                arena.push(SUBMITTER, task);
                arena.leave();
            } else {
                let arena = self.arena();
                (self.device_set.state(memory).tasks)
                    .push(move || on_device::run(&arena, task, memory));
            }
        }
    }

    fn assign(&self, arena: &Arena, state: &mut State, to: Assignment) -> Option<Departure> {
        (state.waiting, state.held) = (state.waiting - 1, state.held + 1);
        let (known, memory) = (state.known(to.task), self.device_set.memory_of(to.worker));
        let mut task = known.ready.take().expect("a policy hands out ready tasks");
        let predictions =
            Predictions::new(&known.candidates, &known.barred, Some(&self.device_set));
        // The policy read the costs when the task became ready, which may be long ago.
        let is_outdated = predictions.cost(memory, &self.device_set) == Cost::Impossible
            && !std::mem::replace(&mut known.bounced, true);
        let Some(pick) = predictions.pick(memory).filter(|_| !is_outdated) else {
            drop(predictions);
            self.release(state, to.task, to.worker);
            self.mark_ready(state, task, None);
            return None;
        };
        let placement = Placement::of(&mut task).expect("it came with one");
        placement.stage = Progress::Assigned(to.worker);
        let selection = placement.selection.as_mut().expect("it has a choice");
        let transfer = |memory| known.arrays.transfer_seconds(memory);
        selection.choose(arena, to.task, &predictions, pick, to.reason, transfer);
        Some(Departure { task, memory })
    }

    /// Nothing would ever wake a policy that keeps tasks back while every worker is idle.
    #[cold]
    fn abandon_waiting(&self, state: &mut State) -> Departures {
        let message = format!(
            "is ready, but the scheduler `{}` gives it to none of the idle workers; choose another \
             with ANABRANCH_SCHEDULER",
            self.device_set.scheduler
        );
        state.waiting = 0;
        let waiting = state.tasks.values_mut().filter_map(|k| k.ready.take());
        let refuse = |mut task: Ready| {
            state.policy.finished(task.seq());
            let placement = Placement::of(&mut task).expect("it came with one");
            placement.stage = Progress::Refused(Fault::new(ErrorKind::NoWorker, &message));
            Departure { task, memory: HOST }
        };
        waiting.map(refuse).collect()
    }

    fn set_alarm(&self, state: &mut State) {
        let now = self.epoch.elapsed().as_secs_f64();
        let Some(wanted) = state.policy.review_at().filter(|at| at.is_finite()) else {
            return;
        };
        let at = wanted.clamp(now + SOONEST_ALARM, now + LATEST_ALARM);
        if state.alarm.is_some_and(|set| set <= at) {
            return;
        }
        state.alarm = Some(at);
        let (arena, due) = (self.arena.clone(), self.epoch + Duration::from_secs_f64(at));
        self.device_set.copies(HOST).push_at(due, move || {
            let Some(arena) = arena.upgrade() else { return };
            let mut state = lock(&Placer::of(&arena).state);
            state.alarm.take_if(|set| *set <= at);
            Placer::of(&arena).hand_out(&arena, state);
        });
    }

    fn arena(&self) -> Arc<Arena> {
        self.arena.upgrade().expect("the placer is part of it")
    }
}

impl Dispatcher for Placer {
    fn report(&self, arena: &Arena, ended: Option<Ended>, ready: &mut dyn Iterator<Item = Ready>) {
        let ready: SmallVec<[_; 4]> = ready.filter_map(|task| screen(arena, task)).collect();
        let (mut state, mut known) = (lock(&self.state), None);
        if let Some(Ended { task, worker }) = ended {
            worker.inspect(|&worker| self.release(&mut state, task, worker));
            state.policy.finished(task);
            known = state.tasks.remove(&task);
        }
        for task in ready {
            arena.enter();
            self.mark_ready(&mut state, task, ended.and_then(|ended| ended.worker));
        }
        self.hand_out(arena, state);
        drop(known);
    }
}

impl State {
    fn known(&mut self, task: Seq) -> &mut Known {
        self.tasks.get_mut(&task).expect("it has not finished")
    }
}

/// Returns a task that is to run. One that waits for a commuting task comes again, and one that is
/// skipped needs no place.
fn screen(arena: &Arena, task: Ready) -> Option<Ready> {
    let mut task = Claims::acquire(task)?;
    let skipped = (task.skip_cause().or(arena.outcomes.cancellation()))
        .or_else(|| task.extras().as_ref()?.claims.poison());
    if skipped.is_none() {
        return Some(task);
    }
    Placement::of(&mut task)?.stage = Progress::Free;
    arena.push(SUBMITTER, task);
    None
}

impl World for View<'_> {
    fn now(&self) -> f64 {
        self.placer.epoch.elapsed().as_secs_f64()
    }

    fn cost(&self, task: TaskKey, memory: usize) -> Cost {
        let (known, device_set) = (&self.tasks[&task], &*self.placer.device_set);
        Predictions::new(&known.candidates, &known.barred, Some(device_set))
            .cost(memory, device_set)
    }

    fn transfer(&self, task: TaskKey, memory: usize) -> f64 {
        self.tasks[&task].arrays.transfer_seconds(memory)
    }

    fn prefetch(&mut self, task: TaskKey, memory: usize) {
        let (arrays, arena) = (self.tasks[&task].arrays.clone(), self.placer.arena());
        self.placer.device_set.copies(memory).push(move || {
            arena.with_copy_reporter(Purpose::Prefetch, Some(task), |reporter| {
                Use::prefetch(&arrays.uses, memory, &arrays.called_off, reporter);
            });
        });
    }
}
