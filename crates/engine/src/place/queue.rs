//! The tasks that one device has been given, until the host has seen them end.
//!
//! They end in the order of their tickets, which is one that their dependencies allow. An event is
//! recorded only where somebody needs one, and stands for all before it on its stream.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use crate::coherence::Pins;
use crate::device::{Device, Event, Report, Stream, Timer};
use crate::failure::Failure;
use crate::sched::{Arena, Ready};
use crate::sync::lock;

/// The host runs at most this far ahead of a device, in seconds, since nothing can take queued
/// work back. Each queued task also keeps its temporaries, up to so many bytes in all.
const MOST_SECONDS: f64 = 1.0;
const MOST_TEMPORARY_BYTES: usize = 256 << 20;
/// A stream gets an event after so much work, so that a wait for one task takes in little after it.
const SECONDS_BETWEEN_EVENTS: f64 = 2e-3;

/// A task's place among those of its device, from 1.
pub(super) type Ticket = u64;

pub(super) struct QueuedTask {
    pub(super) arena: Arc<Arena>,
    pub(super) task: Ready,
    pub(super) pins: Pins,
    pub(super) stream: Stream,
    pub(super) report: Option<Report>,
    /// Whether a guard may stop it.
    pub(super) is_guarded: bool,
    pub(super) timing: Option<Box<Timing>>,
    /// As expected.
    pub(super) seconds: f64,
    pub(super) temporary_bytes: usize,
    /// Why only some of its kernels were queued.
    pub(super) failure: Option<Box<Failure>>,
}

pub(super) struct Timing {
    pub(super) timer: Option<Box<dyn Timer>>,
    pub(super) queued: Instant,
    /// What queueing it took the host.
    pub(super) on_host: Duration,
    /// Whether the timer may have run while a kernel was compiled.
    pub(super) has_compiled: bool,
}

pub(super) struct DeviceQueue {
    device: Arc<dyn Device>,
    state: Mutex<State>,
    /// For the thread that waits on the device.
    is_wanted: Condvar,
    has_room: Condvar,
    has_settled: Condvar,
    is_crowded: AtomicBool,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<QueuedTask>,
    /// How many have left `tasks`.
    ended: Ticket,
    /// How many of those coherence has been told of.
    settled: Ticket,
    streams: [StreamState; Stream::FOR_TASKS],
    /// It may hold the ticket of a task that is about to be pushed.
    wanted: BTreeSet<Ticket>,
    seconds: f64,
    temporary_bytes: usize,
    is_closed: bool,
}

#[derive(Default)]
struct StreamState {
    last: Ticket,
    /// Each with the last task before it.
    events: VecDeque<(Ticket, Arc<dyn Event>)>,
    seconds_since_event: f64,
}

impl DeviceQueue {
    pub(super) fn new(device: Arc<dyn Device>) -> Self {
        Self {
            device,
            state: Mutex::default(),
            is_wanted: Condvar::new(),
            has_room: Condvar::new(),
            has_settled: Condvar::new(),
            is_crowded: AtomicBool::new(false),
        }
    }

    /// Adds the task with the next ticket.
    pub(super) fn push(&self, queued: QueuedTask) {
        let (mut state, stream) = (lock(&self.state), queued.stream);
        let ticket = state.last() + 1;
        state.seconds += queued.seconds;
        state.temporary_bytes += queued.temporary_bytes;
        let on = &mut state.streams[stream.0];
        (on.last, on.seconds_since_event) = (ticket, on.seconds_since_event + queued.seconds);
        let is_due = on.seconds_since_event >= SECONDS_BETWEEN_EVENTS;
        state.tasks.push_back(queued);
        self.note_crowding(&state);
        let is_wanted = state.wanted.last() == Some(&ticket);
        if is_due || is_wanted {
            self.event_in(&mut state, stream, ticket);
        }
        drop(state);
        if is_wanted {
            self.is_wanted.notify_one();
        }
    }

    /// Has the host wait for this task, and so for those before it.
    pub(super) fn want(&self, ticket: Ticket) {
        self.want_in(&mut lock(&self.state), ticket);
    }

    pub(super) fn want_oldest(&self) {
        let mut state = lock(&self.state);
        let oldest = state.last().min(state.ended + 1);
        self.want_in(&mut state, oldest);
    }

    /// Sleeps while the device has too much to do.
    pub(super) fn wait_for_room(&self) {
        if !self.is_crowded.load(Relaxed) {
            return;
        }
        let mut state = lock(&self.state);
        while self.is_crowded.load(Relaxed) {
            let middle = state.ended + state.tasks.len() as Ticket / 2;
            self.want_in(&mut state, middle);
            state = (self.has_room.wait(state)).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Sleeps until the tasks of cancelled flows have ended, and coherence knows what they wrote.
    pub(super) fn wait_for_cancelled(&self) {
        let mut state = lock(&self.state);
        let is_cancelled = |queued: &QueuedTask| queued.arena.outcomes.cancellation().is_some();
        let count = (state.tasks.iter().rposition(is_cancelled)).map_or(0, |last| last + 1);
        let last = state.ended + count as Ticket;
        self.want_in(&mut state, last);
        drop((self.has_settled).wait_while(state, |state| state.settled < last));
    }

    /// An event after the task with this `ticket` on `stream`, unless that has ended.
    pub(super) fn event_after(&self, stream: Stream, ticket: Ticket) -> Option<Arc<dyn Event>> {
        let mut state = lock(&self.state);
        (ticket > state.ended).then(|| self.event_in(&mut state, stream, ticket).1)
    }

    /// Sleeps until a task is wanted and has ended, and takes out all that are then known to have.
    /// The caller has dealt with the earlier ones. It gives `None` once the queue is closed.
    pub(super) fn next_ended(&self) -> Option<(Vec<QueuedTask>, Result<(), Failure>)> {
        let mut state = lock(&self.state);
        state.settled = state.ended;
        self.has_settled.notify_all();
        let wanted = loop {
            match state.wanted.first() {
                Some(&ticket) if ticket <= state.ended => _ = state.wanted.pop_first(),
                Some(&ticket) if ticket <= state.last() => break ticket,
                _ if state.is_closed => return None,
                _ => state = (self.is_wanted.wait(state)).unwrap_or_else(PoisonError::into_inner),
            }
        };
        Some(self.take_through(state, wanted))
    }

    /// Waits for all tasks, and takes them out however they have ended.
    pub(super) fn take_all(&self) -> Vec<QueuedTask> {
        let state = lock(&self.state);
        let last = state.last();
        self.take_through(state, last).0
    }

    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
        self.is_wanted.notify_all();
    }

    fn take_through(
        &self,
        mut state: MutexGuard<'_, State>,
        last: Ticket,
    ) -> (Vec<QueuedTask>, Result<(), Failure>) {
        let mut passed = [0; Stream::FOR_TASKS];
        for (ticket, queued) in (state.ended + 1..=last).zip(&state.tasks) {
            passed[queued.stream.0] = ticket;
        }
        let mut events = SmallVec::<[_; Stream::FOR_TASKS]>::new();
        for (stream, ticket) in passed.iter_mut().enumerate().filter(|(_, t)| **t > 0) {
            let (covered, event) = self.event_in(&mut state, Stream(stream), *ticket);
            *ticket = covered;
            events.push(event);
        }
        drop(state);
        let waited = events.iter().map(|event| event.wait());
        let waited = waited.fold(Ok(()), Result::and);

        let state = &mut *lock(&self.state);
        let tickets = (state.ended + 1..).zip(&state.tasks);
        let count = (tickets.take_while(|(ticket, q)| *ticket <= passed[q.stream.0])).count();
        let ended = Vec::from_iter(state.tasks.drain(..count));
        state.ended += count as Ticket;
        for queued in &ended {
            state.seconds -= queued.seconds;
            state.temporary_bytes -= queued.temporary_bytes;
        }
        for stream in &mut state.streams {
            let spent = stream
                .events
                .partition_point(|event| event.0 <= state.ended);
            stream.events.drain(..spent);
        }
        self.note_crowding(state);
        self.has_room.notify_all();
        (ended, waited)
    }

    fn want_in(&self, state: &mut State, ticket: Ticket) {
        if ticket > state.ended && state.wanted.insert(ticket) && ticket <= state.last() {
            self.is_wanted.notify_one();
        }
    }

    fn event_in(&self, state: &mut State, on: Stream, ticket: Ticket) -> (Ticket, Arc<dyn Event>) {
        let stream = &mut state.streams[on.0];
        let position = stream.events.partition_point(|event| event.0 < ticket);
        if position == stream.events.len() {
            (stream.events).push_back((stream.last, self.device.record(on)));
            stream.seconds_since_event = 0.0;
        }
        stream.events[position].clone()
    }

    /// One task runs while another is queued, however long they take.
    fn note_crowding(&self, state: &State) {
        let is_much = state.seconds > MOST_SECONDS || state.temporary_bytes > MOST_TEMPORARY_BYTES;
        (self.is_crowded).store(is_much && state.tasks.len() >= 2, Relaxed);
    }
}

impl State {
    fn last(&self) -> Ticket {
        self.ended + self.tasks.len() as Ticket
    }
}
