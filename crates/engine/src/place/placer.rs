//! Drives the policy for one flow: tells it the news, and carries out what it decides.
//!
//! A ready task that is here, or on a device, counts as a visit to its arena, so that the flow does
//! not seem to stand still.

use std::any::Any;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::chain::{Links, QueuePosition};
use super::placement::{Progress, TaskArrays};
use super::predictions::Predictions;
use super::wanted::OnDevice;
use super::{Candidates, DeviceSet, Placement, Wish, on_device};
use crate::coherence::{Purpose, Use};
use crate::error::{ErrorKind, Fault};
use crate::order::Needs;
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
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    policy: Box<dyn Policy>,
    pub(super) tasks: FxHashMap<Seq, Known>,
    /// Ready tasks that the policy keeps back, and those that workers hold.
    pub(super) waiting: usize,
    held: usize,
    alarm: Option<f64>,
    pub(super) devices: Box<[OnDevice]>,
    pub(super) wish: Wish,
    /// Tasks to send on their way, each to a memory, once the lock is free.
    departures: SmallVec<[(Ready, usize); 4]>,
}

/// An unfinished task with a choice.
pub(super) struct Known {
    pub(super) candidates: Arc<Candidates>,
    arrays: Arc<TaskArrays>,
    /// The candidates that have given it back.
    pub(super) barred: SmallVec<[usize; 2]>,
    /// While the policy keeps it back.
    ready: Option<Ready>,
    /// It has been sent back once because the models had changed their minds.
    bounced: bool,
    /// Its time has counted towards starting a device.
    has_paid: bool,
    pub(super) links: Links,
}

/// A task as it is submitted.
pub(crate) struct Submission {
    pub(crate) seq: Seq,
    pub(crate) priority: i32,
    /// Unless it is free to go anywhere, the task is only a node in the policy's graph.
    pub(crate) is_free: bool,
    /// Whether the placer may take its edges. The search for tags that wait in a circle, and the
    /// exclusions of commuting tasks, need them in the nodes.
    pub(crate) may_follow: bool,
}

/// How a task that a device has not run goes on, once its predecessors have ended.
pub(super) enum Way {
    /// As if it had not been sent.
    Later,
    /// As any candidate but this.
    Other(usize),
    Nowhere(Fault),
}

/// The policy's view.
struct View<'a> {
    placer: &'a Placer,
    tasks: &'a FxHashMap<Seq, Known>,
}

impl Placer {
    pub(crate) fn new(device_set: Arc<DeviceSet>, arena: &Arc<Arena>) -> Self {
        let state = State {
            policy: (device_set.new_policy)(device_set.scheduler, &device_set.workers()),
            tasks: FxHashMap::default(),
            waiting: 0,
            held: 0,
            alarm: None,
            devices: vec![OnDevice::default(); device_set.devices().len()].into(),
            wish: Wish::Nothing,
            departures: SmallVec::new(),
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
        Self::find(arena).expect("it was told of the task")
    }

    /// That of any flow, if it has one.
    #[inline]
    pub(crate) fn find(arena: &Arena) -> Option<&Self> {
        (&**arena.dispatcher.get()? as &dyn Any).downcast_ref()
    }

    /// Takes the edges that it keeps itself out of `needs`.
    pub(crate) fn submitted(&self, task: Submission, needs: &mut Needs, placement: &mut Placement) {
        let (state, key) = (&mut *lock(&self.state), task.seq);
        let after: SmallVec<[_; 8]> = needs.seqs().collect();
        let selection = placement.selection.as_ref().filter(|_| task.is_free);
        let candidates = selection.map(|selection| &selection.candidates);
        let may_follow = task.may_follow && candidates.is_some_and(|all| all.has_device());
        let mut links = Links::default();
        needs.tasks.retain(|earlier| {
            let (seq, need) = (earlier.task.seq, earlier.need);
            let known = state.tasks.get_mut(&seq).filter(|_| may_follow);
            let linked = known.map(|known| links.add(key, (seq, &mut known.links), need));
            linked.is_none()
        });
        (needs.seqs()).for_each(|earlier| self.want_in(state, earlier));
        if let Some(candidates) = candidates {
            placement.stage = Progress::Unplaced;
            let known = Known {
                candidates: candidates.clone(),
                arrays: placement.arrays.clone(),
                barred: SmallVec::new(),
                ready: None,
                bounced: false,
                has_paid: candidates.only_follows,
                links,
            };
            state.tasks.insert(key, known);
        }
        placement.is_known = true;
        if candidates.is_none_or(|candidates| candidates.only_device.is_none()) {
            let task = Submitted {
                key,
                after: &after,
                priority: task.priority,
                kind: candidates.filter(|all| !all.only_follows).map(|all| all.id),
            };
            state.policy.submitted(task, &self.view(&state.tasks));
        }
    }

    /// Whether a task could still run if its `candidate` were barred.
    pub(super) fn has_other_way(&self, task: Seq, candidate: usize) -> bool {
        let known = &lock(&self.state).tasks[&task];
        (0..known.candidates.list.len()).any(|i| i != candidate && !known.barred.contains(&i))
    }

    /// The failure of a task whose result `task` uses, if one has failed.
    pub(super) fn skip_cause(&self, task: Seq) -> Option<Seq> {
        lock(&self.state).tasks[&task].links.skipped
    }

    /// Takes note of a task that is queued, and of the worker that the policy may count as `freed`.
    /// Tasks that now go to the same device join `followers`.
    pub(super) fn queued(
        &self,
        arena: &Arena,
        task: Seq,
        position: QueuePosition,
        freed: Option<usize>,
        followers: &mut VecDeque<Ready>,
    ) {
        let (mut state, memory, ticket) = (lock(&self.state), position.memory, position.ticket);
        state.devices[memory - 1].arriving -= 1;
        state.devices[memory - 1].add(ticket);
        let links = &mut state.known(task).links;
        links.position = Some(position);
        if links.is_wanted {
            self.device_set.state(memory).queue.want(ticket);
        }
        freed.inspect(|&worker| self.release(&mut state, task, worker));
        self.announce(arena, &mut state, task);
        // What the policy hands out may have data to fetch, for which there is another thread.
        for (task, to) in std::mem::take(&mut state.departures) {
            match to == memory {
                true => followers.push_back(task),
                false => state.departures.push((task, to)),
            }
        }
        self.hand_out(arena, state);
    }

    /// Finds another way for a task that a device has not run.
    pub(super) fn give_back(&self, arena: &Arena, mut task: Ready, way: Way) {
        task.set_activity(None);
        let (mut guard, seq) = (lock(&self.state), task.seq());
        let state = &mut *guard;
        let placement = Placement::of(&mut task).expect("it came with one");
        (placement.worker()).inspect(|&worker| self.release(state, seq, worker));
        let selection = placement.selection.as_mut().expect("it has a choice");
        let memory = selection.abandon();
        match state.known(seq).links.position.as_ref() {
            Some(&QueuePosition { ticket, .. }) => state.devices[memory - 1].remove(ticket),
            None => state.devices[memory - 1].arriving -= 1,
        }
        self.retract(state, seq);
        placement.stage = Progress::Unplaced;
        match way {
            Way::Later => {}
            Way::Other(candidate) => state.known(seq).barred.push(candidate),
            Way::Nowhere(fault) => placement.stage = Progress::Refused(fault),
        }
        self.hold_until_ended(state, task);
        self.advance(arena, state, seq, None);
        self.hand_out(arena, guard);
    }

    /// For a task whose predecessors have all ended.
    pub(super) fn place(
        &self,
        arena: &Arena,
        state: &mut State,
        mut task: Ready,
        by: Option<usize>,
    ) {
        let (seq, known) = (task.seq(), state.known(task.seq()));
        let on_host = known.candidates.only_follows.then_some(HOST);
        let Some(memory) = known.candidates.only_device.or(on_host) else {
            self.pay(known);
            return self.mark_ready(state, task, by);
        };
        let predictions = Predictions::new(&known.candidates, &known.barred, None);
        let pick = predictions.pick(memory).expect("not all are barred");
        let placement = Placement::of(&mut task).expect("it came with one");
        placement.stage = Progress::Free;
        let selection = placement.selection.as_mut().expect("it has a choice");
        let transfer = |memory| known.arrays.transfer_seconds(memory);
        let why = "it can run nowhere else";
        selection.choose(arena, seq, &predictions, pick, why, transfer);
        drop(predictions);
        state.depart(task, memory);
    }

    /// Counts a task's time towards starting a device that could have run it, once that is known.
    fn pay(&self, known: &mut Known) {
        let mut memories = known
            .candidates
            .list
            .iter()
            .map(|candidate| candidate.memory);
        if !known.has_paid
            && let Some(memory) = memories.find(|&memory| self.device_set.is_dormant(memory))
            && let Some(seconds) =
                Predictions::new(&known.candidates, &[], Some(&self.device_set)).least()
        {
            known.has_paid = true;
            self.device_set.pay_for(memory, seconds);
        }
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
        let state = &mut *guard;
        while state.waiting > 0
            && let Some(assignment) = state.policy.next(&mut self.view(&state.tasks))
        {
            self.assign(arena, state, assignment);
        }
        if state.waiting > 0 && state.held == 0 {
            self.abandon_waiting(state);
        } else if state.waiting > 0 {
            self.set_alarm(state);
        }
        self.grant(state, state.wish);
        let departures = std::mem::take(&mut state.departures);
        drop(guard);
        for (task, memory) in departures {
            if memory == HOST {
                arena.push(SUBMITTER, task);
                arena.leave();
            } else {
                let (arena, threads) = (self.arena(), &self.device_set.state(memory).tasks);
                threads.push(move || on_device::run(&arena, task, memory));
            }
        }
    }

    fn assign(&self, arena: &Arena, state: &mut State, to: Assignment) {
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
            return self.mark_ready(state, task, None);
        };
        let placement = Placement::of(&mut task).expect("it came with one");
        placement.stage = Progress::Assigned(to.worker);
        let selection = placement.selection.as_mut().expect("it has a choice");
        let transfer = |memory| known.arrays.transfer_seconds(memory);
        selection.choose(arena, to.task, &predictions, pick, to.reason, transfer);
        drop(predictions);
        state.depart(task, memory);
    }

    /// Nothing would ever wake a policy that keeps tasks back while every worker is idle.
    #[cold]
    fn abandon_waiting(&self, state: &mut State) {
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
            (task, HOST)
        };
        state.departures.extend(waiting.map(refuse));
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
        // One that waits for a commuting task comes again.
        let ready: SmallVec<[_; 4]> = ready.filter_map(Claims::acquire).collect();
        let (mut guard, mut known) = (lock(&self.state), None);
        let (state, by) = (&mut *guard, ended.and_then(|ended| ended.worker));
        if let Some(Ended { task, failure, .. }) = ended {
            by.inspect(|&worker| self.release(state, task, worker));
            known = state.tasks.remove(&task);
            if (known.as_ref()).is_none_or(|known| known.candidates.only_device.is_none()) {
                state.policy.finished(task);
                known.iter_mut().for_each(|known| self.pay(known));
            }
            if let Some(Known { links, .. }) = &known {
                if let Some(position) = &links.position {
                    state.devices[position.memory - 1].remove(position.ticket);
                }
                self.release_successors(arena, state, links, (failure, by));
            }
        }
        for task in ready {
            arena.enter();
            let seq = task.seq();
            state.known(seq).links.held = Some(task);
            self.advance(arena, state, seq, by);
        }
        self.hand_out(arena, guard);
        drop(known);
    }

    fn hurry(&self) {
        self.grant(&mut lock(&self.state), Wish::All);
    }
}

impl State {
    pub(super) fn known(&mut self, task: Seq) -> &mut Known {
        self.tasks.get_mut(&task).expect("it has not finished")
    }

    pub(super) fn depart(&mut self, task: Ready, memory: usize) {
        if memory != HOST {
            self.devices[memory - 1].arriving += 1;
        }
        self.departures.push((task, memory));
    }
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
