//! Completes the tasks that the host has seen end on a device, or takes them back if it has failed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::placer::Way;
use super::queue::{DeviceQueue, QueuedTask};
use super::{DeviceSet, Placement, Placer};
use crate::device::{Reports, Stream};
use crate::error::Fault;
use crate::failure::Failure;
use crate::sched::{Runner, guarded};
use crate::sync::lock;
use crate::task::Seq;
use crate::trace::Event;

/// What queueing a task may add to its time. Beyond that, a driver was compiling.
const MOST_OVERHEAD: Duration = Duration::from_micros(50);

/// The life of the thread that waits on one device.
pub(super) fn run(queue: &DeviceQueue, memory: usize) {
    while let Some((ended, waited)) = queue.next_ended() {
        let device_set = Placer::of(&ended[0].arena).device_set.clone();
        let mut ended = VecDeque::from(ended);
        let mut outcome = waited.and_then(|()| fetch_reports(&device_set, memory, &ended));
        while outcome.is_ok()
            && let Some(mut queued) = ended.pop_front()
        {
            match verdict(&device_set, memory, &mut queued) {
                Ok(verdict) => complete(&device_set, memory, queued, verdict),
                Err(failure) => {
                    ended.push_front(queued);
                    outcome = Err(failure);
                }
            }
        }
        if let Err(failure) = outcome {
            take_back(
                &device_set,
                memory,
                ended.into(),
                Failure::interrupted(failure),
            );
        }
    }
}

fn fetch_reports(
    device_set: &DeviceSet,
    memory: usize,
    ended: &VecDeque<QueuedTask>,
) -> Result<(), Failure> {
    let mut fetched = SmallVec::<[&Arc<dyn Reports>; 2]>::new();
    for report in ended.iter().filter_map(|queued| queued.report.as_ref()) {
        if !(fetched.iter()).any(|table| Arc::ptr_eq(table, &report.table)) {
            report.table.fetch(&**device_set.memories.device(memory))?;
            fetched.push(&report.table);
        }
    }
    Ok(())
}

enum Verdict {
    Ran(Result<(), Fault>),
    /// A guard has kept it from running, because of this failure.
    Stopped(Seq),
    /// It has run, behind a task whose failure only the host could see.
    Spoilt(Seq),
}

/// The error is the device's.
fn verdict(
    device_set: &DeviceSet,
    memory: usize,
    queued: &mut QueuedTask,
) -> Result<Verdict, Failure> {
    let placer = Placer::of(&queued.arena);
    match placer.skip_cause(queued.task.seq()) {
        Some(cause) if queued.is_guarded => return Ok(Verdict::Stopped(cause)),
        Some(cause) => return Ok(Verdict::Spoilt(cause)),
        None => {}
    }
    let placement = Placement::of(&mut queued.task).expect("it came with one");
    let selection = placement.selection.as_mut().expect("it has a choice");
    let variant = selection.candidates.list[selection.pick().index].variant;
    let (device, mut outcome) = (&**device_set.memories.device(memory), Ok(()));
    let survived = guarded(|| {
        outcome = match queued.failure.take() {
            Some(failure) => Err(*failure),
            None => (selection.work).end_on_device(variant, device, queued.report.as_ref()),
        };
        Ok(())
    });
    match outcome {
        Err(failure) if !failure.is_final() => Err(failure),
        outcome => Ok(Verdict::Ran(
            survived.and(outcome.map_err(Failure::of_task)),
        )),
    }
}

fn complete(device_set: &DeviceSet, memory: usize, queued: QueuedTask, verdict: Verdict) {
    let QueuedTask {
        arena,
        mut task,
        pins,
        timing,
        ..
    } = queued;
    let seq = task.seq();
    let placement = Placement::of(&mut task).expect("it came with one");
    let (skipped, result) = match verdict {
        Verdict::Stopped(cause) => {
            device_set.memories.withdraw(&placement.arrays.uses, pins);
            (Some(cause), Ok(()))
        }
        Verdict::Spoilt(cause) => {
            device_set.memories.commit(&placement.arrays.uses, pins);
            (Some(cause), Ok(()))
        }
        Verdict::Ran(result) => {
            device_set.memories.commit(&placement.arrays.uses, pins);
            device_set.succeeded(memory);
            (None, result)
        }
    };
    if let Some(timing) = timing {
        let selection = placement.selection.as_ref().expect("it has a choice");
        let spent = (timing.timer.as_ref()).and_then(|timer| timer.read());
        let spent = spent.filter(|_| skipped.is_none() && result.is_ok());
        let sample = spent.filter(|_| !timing.has_compiled);
        let seconds = sample.map(|spent| (spent + timing.on_host.min(MOST_OVERHEAD)).as_secs_f64());
        let costs = &selection.candidates.list[selection.pick().index].costs;
        costs.record(seconds.unwrap_or(f64::NAN));
        arena.trace(|| Event::RanOnDevice {
            task: seq,
            memory,
            time: device_set
                .state(memory)
                .place_in_time(timing.queued, spent.unwrap_or_default()),
        });
    }
    let has_callback = (task.extras().as_ref()).is_some_and(|extras| extras.on_done.is_some());
    let end = move || Runner::complete_deferred(&arena, task, skipped, result);
    // A callback may block, and nothing else could end the device's other tasks meanwhile.
    match has_callback {
        true => device_set.state(memory).tasks.push(end),
        false => end(),
    }
}

/// Nothing is known of the tasks that were queued on a device when it failed. So each runs again
/// elsewhere, unless it has no other way or needs a value that is lost.
#[cold]
fn take_back(device_set: &DeviceSet, memory: usize, mut all: Vec<QueuedTask>, failure: Failure) {
    device_set.blame(memory, &failure);
    let state = device_set.state(memory);
    let mut streams = lock(&state.streams);
    streams.take_back_all();
    // After a library's failure the device still works, and later tasks still use their memory.
    for stream in (0..Stream::FOR_TASKS).map(Stream) {
        let _ = device_set.memories.device(memory).record(stream).wait();
    }
    all.extend(state.queue.take_all());
    let (mut tasks, mut arrays, mut pins) = (Vec::new(), Vec::new(), Vec::new());
    for mut queued in all {
        let placement = Placement::of(&mut queued.task).expect("it came with one");
        arrays.push(placement.arrays.clone());
        pins.push(queued.pins);
        tasks.push((queued.arena, queued.task));
    }
    let uses = arrays.iter().map(|arrays| &*arrays.uses);
    let can_run = device_set.memories.roll_back(uses.zip(pins).collect());
    drop(arrays);
    // The last goes first, so that none of them is sent to follow another.
    for ((arena, mut task), can_run) in tasks.into_iter().zip(can_run).rev() {
        let (placer, seq) = (Placer::of(&arena), task.seq());
        let placement = Placement::of(&mut task).expect("it came with one");
        let index = (placement.selection.as_ref()).map_or(0, |selection| selection.pick().index);
        let way = match can_run && placer.has_other_way(seq, index) {
            true => Way::Other(index),
            false => Way::Nowhere(failure.clone().of_task()),
        };
        placer.give_back(&arena, task, way);
    }
}
