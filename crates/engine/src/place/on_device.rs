//! Takes one task through a device: compile, gather memory, fetch, run, and complete or give back.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::placement::TaskArrays;
use super::{Candidate, DeviceSet, Placement, Placer, Work};
use crate::coherence::{CopyReporter, Purpose, Use};
use crate::error::{ErrorKind, warn};
use crate::failure::{Failure, Stage};
use crate::origin::Origin;
use crate::sched::{Arena, Ready, Runner, SUBMITTER, guarded};
use crate::sync::lock;
use crate::task::Activity;
use crate::trace::Event;

/// What launching a kernel and waking up may add to its time. Beyond that, a driver was compiling.
const MOST_OVERHEAD: Duration = Duration::from_micros(200);

pub(super) fn run(arena: &Arc<Arena>, mut task: Ready, memory: usize) {
    if arena.outcomes.cancellation().is_some() {
        arena.push(SUBMITTER, task);
        return arena.leave();
    }
    task.set_activity(Some(Activity::OnDevice));
    let (placer, seq, origin) = (Placer::of(arena), task.seq(), task.origin().clone());
    let placement = Placement::of(&mut task).expect("it came with one");
    let (worker, arrays) = (placement.worker(), placement.arrays.clone());
    let selection = placement.selection.as_mut().expect("it has a choice");
    let (worker, index) = worker.zip(selection.chosen).expect("it was assigned");
    let (device_set, candidate) = (&*placer.device_set, &selection.candidates.list[index]);
    let has_other_way = || placer.has_other_way(seq, index);

    let mut attempt = Attempt {
        device_set,
        candidate,
        arrays: &arrays,
        work: &mut *selection.work,
    };
    let mut outcome = None;
    let survived = guarded(|| {
        let prepared = attempt.prepare(&origin, has_other_way);
        let run = |reporter: CopyReporter<'_>| attempt.run(reporter);
        outcome =
            Some(prepared.and_then(|()| arena.with_copy_reporter(Purpose::Fetch, Some(seq), run)));
        Ok(())
    });

    let ran = match survived.map(|()| outcome.expect("it did not panic")) {
        Err(panic) => Err(panic),
        Ok(Ok(time)) => {
            device_set.succeeded(memory);
            Ok(time)
        }
        Ok(Err(failure)) if is_final(&failure) => Err(failure.of_task()),
        Ok(Err(failure)) => {
            candidate.costs.record(f64::NAN);
            if failure.is_unfit() {
                selection.candidates.unfit[index].store(true, Relaxed);
            }
            if has_other_way() {
                task.set_activity(None);
                return placer.give_back(arena, task, worker, index);
            }
            Err(failure.of_task())
        }
    };
    drop(arrays);
    arena.trace(|| {
        // A failure shows as an instant, which still lies after the task's predecessors.
        let instant = |_| device_set.state(memory).occupancy(Instant::now());
        let time = ran.as_ref().map_or_else(instant, Range::clone);
        Event::RanOnDevice {
            task: seq,
            memory,
            time,
        }
    });
    // This thread is about to be free for the task's successor, unless the program's code keeps it.
    let has_callback = (task.extras().as_ref()).is_some_and(|extras| extras.on_done.is_some());
    let complete = || Runner::complete_deferred(arena, task, None, ran.map(drop));
    match has_callback {
        true => complete(),
        false => device_set.state(memory).tasks.while_looking(complete),
    }
}

/// Whether the task would fail anywhere.
fn is_final(failure: &Failure) -> bool {
    matches!(failure.stage(), Stage::Invalid | Stage::Faulted)
}

struct Attempt<'a> {
    device_set: &'a DeviceSet,
    candidate: &'a Candidate,
    arrays: &'a TaskArrays,
    work: &'a mut dyn Work,
}

impl Attempt<'_> {
    /// Warns the first time that a code will not build for a task that `has_other_way`.
    fn prepare(&mut self, task: &Origin, has_other_way: impl Fn() -> bool) -> Result<(), Failure> {
        let (device_set, &Candidate { memory, code, .. }) = (self.device_set, self.candidate);
        let unbuildable = &device_set.state(memory).unbuildable;
        if lock(unbuildable).contains(&code) && has_other_way() {
            return Err(Failure::not_compiled("it did not compile"));
        }
        let device = device_set.info(memory);
        let prepared = self.work.prepare(self.candidate.variant, Some(device));
        if let Err(failure) = &prepared
            && failure.is_unfit()
            && has_other_way()
            && lock(unbuildable).insert(code)
        {
            warn(format_args!(
                "{task} runs elsewhere; on {device} it failed: {failure}"
            ));
        }
        prepared.inspect_err(|failure| self.blame_device(failure))
    }

    /// Gives the time for which the task had the device to itself.
    fn run(&mut self, reporter: CopyReporter<'_>) -> Result<Range<Instant>, Failure> {
        let (memories, uses) = (&self.device_set.memories, &*self.arrays.uses);
        let &Candidate {
            memory, variant, ..
        } = self.candidate;
        self.arrays.called_off.store(true, SeqCst);
        let temporaries = self.work.temporaries(variant);
        let sizes = Use::distinct_sizes(uses).chain(temporaries.iter().copied());
        // The sizes of temporaries may differ among the tasks that share their candidates.
        let never_fits = |failure: Failure| match temporaries.is_empty() {
            true => failure.at(Stage::NotStarted),
            false => failure,
        };
        memories.check_fit(memory, sizes).map_err(never_fits)?;
        let lease = memories.reserve(memory, uses, &temporaries, reporter);
        let lease = lease.inspect_err(|failure| self.blame_device(failure))?;
        lease.fetch(None).inspect_err(|failure| {
            if memories.has_failed_a_copy(memory) {
                self.blame_device(failure);
            }
        })?;
        lease.settle();

        let queued = Instant::now();
        let ran = self.work.run_on_device(variant, &lease);
        match ran.inspect_err(|failure| self.blame_device(failure)) {
            Ok(on_device) => {
                let time = self.device_set.state(memory).occupancy(queued);
                lease.commit();
                let busy = (time.end - time.start).clamp(on_device, on_device + MOST_OVERHEAD);
                self.candidate.costs.record(busy.as_secs_f64());
                Ok(time)
            }
            Err(failure) if is_final(&failure) => {
                lease.commit();
                Err(failure)
            }
            Err(failure) if failure.stage() == Stage::Interrupted => Err(match lease.roll_back() {
                true => failure,
                // Only the device had the old value, so the task cannot run again.
                false => failure.at(Stage::Invalid),
            }),
            Err(failure) => Err(failure),
        }
    }

    fn blame_device(&self, failure: &Failure) {
        if failure.kind() == ErrorKind::Device {
            (self.device_set).failed(self.candidate.memory, &format!("failed: {failure}"));
        }
    }
}
