//! Takes one task to a device: compile, gather memory, fetch, and queue it or give it back.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use anabranch_base::Counter;

use super::chain::QueuePosition;
use super::placement::{Progress, TaskArrays};
use super::placer::Way;
use super::queue::{QueuedTask, Timing};
use super::streams::{Predecessors, Streams};
use super::{DeviceSet, Placement, Placer, Selection};
use crate::coherence::{CopyReporter, Pins, Purpose};
use crate::device::{Queueing, Report, Stream};
use crate::error::{ErrorKind, warn};
use crate::failure::{Failure, Stage};
use crate::origin::Origin;
use crate::sched::{Arena, Ready, guarded};
use crate::sync::lock;
use crate::task::Activity;
use crate::trace::Event;

/// A task this short on a device is over sooner than the host could hear of it and send another.
pub(super) const SHORT_SECONDS: f64 = 50e-6;
/// What a task counts as until one like it has been timed. It may be long, so the host gets only a
/// few of them ahead before it waits and reads their times.
const GUESSED_SECONDS: f64 = 0.125;

thread_local! {
    static BINDING: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// For a device's thread that is ending.
pub(super) fn unbind_thread() {
    BINDING.take();
}

/// Queues `task`, and then the tasks that this lets follow it.
pub(super) fn run(arena: &Arc<Arena>, task: Ready, memory: usize) {
    let mut followers = VecDeque::new();
    let mut next = Some(task);
    while let Some(task) = next {
        queue_or_give_back(arena, task, memory, &mut followers);
        next = followers.pop_front();
    }
    Placer::of(arena).device_set.flush_soon(memory);
}

fn queue_or_give_back(
    arena: &Arc<Arena>,
    mut task: Ready,
    memory: usize,
    followers: &mut VecDeque<Ready>,
) {
    let (placer, seq) = (Placer::of(arena), task.seq());
    let (device_set, state) = (&*placer.device_set, placer.device_set.state(memory));
    // A wait could end the task that it has to be queued behind.
    let selection = Placement::with_origin(&mut task).1.selection.as_ref();
    if !selection.is_some_and(|selection| selection.candidates.only_follows) {
        state.queue.wait_for_room();
    }
    if arena.outcomes.cancellation().is_some() {
        return placer.give_back(arena, task, Way::Later);
    }
    task.set_activity(Some(Activity::OnDevice));
    // Its successors must not start before the program's callback has run.
    let (has_callback, is_awaited) = task.extras().as_ref().map_or((false, false), |extras| {
        (extras.on_done.is_some(), extras.must_end_promptly())
    });
    let (origin, placement) = Placement::with_origin(&mut task);
    let selection = placement.selection.as_mut().expect("it has a choice");
    let after = std::mem::take(&mut selection.after);
    let (pick, is_traced) = (selection.pick(), arena.events.is_some());
    let is_long = pick.predicted.is_some_and(|s| s > SHORT_SECONDS);
    let mut attempt = Attempt {
        device_set,
        memory,
        arrays: &placement.arrays,
        is_timed: is_traced || pick.is_trial || selection.candidates.is_sampled(pick.index),
        may_overlap: is_long && !is_traced,
        selection,
        after: &after,
    };
    let has_other_way = || placer.has_other_way(seq, pick.index);
    let mut outcome = None;
    let survived = guarded(|| {
        let prepared = attempt.prepare(origin, has_other_way);
        let queue = |reporter: CopyReporter<'_>| attempt.queue(arena, reporter);
        outcome = Some(
            prepared.and_then(|()| arena.with_copy_reporter(Purpose::Fetch, Some(seq), queue)),
        );
        Ok(())
    });

    let is_timed = attempt.is_timed;
    let way = match survived.map(|()| outcome.expect("it did not panic")) {
        Err(panic) => Way::Nowhere(panic),
        Ok(Ok((mut streams, started))) => {
            let ticket = streams.issue(started.stream, is_timed);
            // The policy counts a device as busy until a long task has ended.
            let keeps_worker = placement.worker().is_some()
                && (is_long || pick.is_trial || pick.predicted.is_none());
            let freed = placement.worker().filter(|_| !keeps_worker);
            if !keeps_worker {
                placement.stage = Progress::Free;
            }
            // Without a report, it could not tell its successors that a guard has stopped it.
            let passes_faults_on = after.guards.is_empty() || started.report.is_some();
            let position = QueuePosition {
                memory,
                ticket,
                stream: started.stream,
                report: started.report.clone(),
                can_be_followed: !has_callback && started.failure.is_none() && passes_faults_on,
            };
            if is_awaited || keeps_worker || !position.can_be_followed {
                state.queue.want(ticket);
            }
            // The placer hears first, since the task may end as soon as it is in the queue.
            placer.queued(arena, seq, position, freed, followers);
            state.queue.push(QueuedTask {
                arena: arena.clone(),
                task,
                pins: started.pins,
                stream: started.stream,
                report: started.report,
                is_guarded: !after.guards.is_empty(),
                timing: started.timing,
                seconds: pick.predicted.unwrap_or(GUESSED_SECONDS),
                temporary_bytes: started.temporary_bytes,
                failure: started.failure,
            });
            if device_set.memories.memory(memory).is_full() {
                state.queue.want(ticket);
            }
            return;
        }
        Ok(Err(_)) if arena.outcomes.cancellation().is_some() => Way::Later,
        // It may yet be skipped, and if not it will meet the failure again.
        Ok(Err(failure)) if after.oldest.is_some() && failure.kind() != ErrorKind::Device => {
            Way::Later
        }
        Ok(Err(failure)) if failure.is_final() => Way::Nowhere(failure.of_task()),
        Ok(Err(failure)) => {
            let candidates = &placement.selection.as_ref().expect("it has one").candidates;
            if failure.is_unfit() {
                candidates.unfit[pick.index].store(true, Relaxed);
            }
            match has_other_way() {
                true => Way::Other(pick.index),
                false => Way::Nowhere(failure.of_task()),
            }
        }
    };
    if matches!(way, Way::Nowhere(_)) && after.oldest.is_none() {
        arena.trace(|| Event::RanOnDevice {
            task: seq,
            memory,
            time: state.place_in_time(Instant::now(), Duration::ZERO),
        });
    }
    placer.give_back(arena, task, way);
}

struct Attempt<'a, 'd> {
    device_set: &'d DeviceSet,
    memory: usize,
    arrays: &'a TaskArrays,
    selection: &'a mut Selection,
    after: &'a Predecessors,
    is_timed: bool,
    may_overlap: bool,
}

/// A task whose kernels, or some of them, are on a stream.
struct Started {
    pins: Pins,
    stream: Stream,
    report: Option<Report>,
    timing: Option<Box<Timing>>,
    temporary_bytes: usize,
    failure: Option<Box<Failure>>,
}

impl<'d> Attempt<'_, 'd> {
    /// Compiles before any data moves and any timer starts, unless a task like it has been queued.
    /// Warns the first time that a code will not build for a task that `has_other_way`.
    fn prepare(&mut self, task: &Origin, has_other_way: impl Fn() -> bool) -> Result<(), Failure> {
        let (device_set, memory, index) =
            (self.device_set, self.memory, self.selection.pick().index);
        let is_first = !self.selection.candidates.has_queued(index);
        if is_first {
            device_set.start_device(memory)?;
        }
        BINDING.with_borrow_mut(|binding| {
            if binding.is_none() {
                *binding = device_set.memories.device(memory).bind_thread();
            }
        });
        if !is_first && !self.is_timed {
            return Ok(());
        }
        let candidate = &self.selection.candidates.list[index];
        let (unbuildable, code) = (&device_set.state(memory).unbuildable, candidate.code);
        if lock(unbuildable).contains(&code) && has_other_way() {
            return Err(Failure::not_compiled("it did not compile"));
        }
        let device = device_set.info(memory);
        let prepared = (self.selection.work).prepare(candidate.variant, Some(device));
        if let Err(failure) = &prepared
            && failure.is_unfit()
            && has_other_way()
            && lock(unbuildable).insert(code)
        {
            warn(format_args!(
                "{task} runs elsewhere; on {device} it failed: {failure}"
            ));
        }
        prepared.inspect_err(|failure| device_set.blame(memory, failure))
    }

    /// Leaves the device's streams locked, so that tasks reach its queue in their order.
    fn queue(
        &mut self,
        arena: &Arena,
        reporter: CopyReporter<'_>,
    ) -> Result<(std::sync::MutexGuard<'d, Streams>, Started), Failure> {
        let (device_set, memory, index) =
            (self.device_set, self.memory, self.selection.pick().index);
        let (memories, state) = (&device_set.memories, device_set.state(memory));
        let blame = |failure: &Failure| device_set.blame(memory, failure);
        let Selection {
            candidates, work, ..
        } = &mut *self.selection;
        let variant = candidates.list[index].variant;
        self.arrays.called_off.store(true, SeqCst);
        let room = work.room(variant);
        let lease = memories.reserve(memory, &self.arrays.uses, &room, reporter);
        let lease = lease.inspect_err(blame)?;
        // A predecessor that was taken back may be writing, on the host, what this would fetch.
        let streams = self.after.oldest.map(|_| lock(&state.streams));
        if (streams.as_ref()).is_some_and(|streams| streams.is_outdated(self.after)) {
            return Err(Failure::too_early());
        }
        lease.fetch(None).inspect_err(|failure| {
            if memories.has_failed_a_copy(memory) {
                blame(failure);
            }
        })?;

        let mut streams = streams.unwrap_or_else(|| lock(&state.streams));
        // Compiling and fetching take long enough for a Ctrl-C.
        if arena.outcomes.cancellation().is_some() {
            return Err(Failure::unavailable("its flow was cancelled"));
        }
        let (device, stream) = (lease.device(), streams.choose(self.after, self.may_overlap));
        (streams.order((device, &state.queue), stream, self.after, self.is_timed))
            .inspect_err(blame)?;
        let compiles = self.is_timed.then(|| Counter::Compiles.total());
        let mut timing = self.is_timed.then(|| Timing {
            timer: device.start_timer(stream),
            queued: Instant::now(),
            on_host: Duration::ZERO,
            has_compiled: false,
        });
        let mut queueing = Queueing {
            stream,
            guards: &self.after.guards,
            report: None,
        };
        let queued = work.queue(variant, &lease, &mut queueing);
        if let Some(timing) = &mut timing {
            timing.on_host = timing.queued.elapsed();
            timing.has_compiled = compiles != Some(Counter::Compiles.total());
            (timing.timer.iter_mut()).for_each(|timer| timer.stop());
        }
        let failure = match queued {
            Ok(()) => None,
            // What has been queued of it still needs its memory.
            Err(failure) if matches!(failure.stage(), Stage::Interrupted | Stage::Faulted) => {
                Some(Box::new(failure))
            }
            Err(failure) => return Err(failure).inspect_err(blame),
        };
        candidates.count_queued(index);
        let started = Started {
            pins: lease.promise(),
            stream,
            report: queueing.report,
            timing: timing.map(Box::new),
            temporary_bytes: room.temporaries.iter().sum(),
            failure,
        };
        Ok((streams, started))
    }
}
