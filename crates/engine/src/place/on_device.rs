//! Takes one task through a device: compile, gather memory, fetch, run, and complete or give back.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::job::Needs;
use super::{Candidate, Fleet, Placement, Placer, Setback, Work};
use crate::coherence::{Errand, Purpose, Use};
use crate::error::{ErrorKind, Fault, warn};
use crate::sched::{Arena, Ready, Runner, SUBMITTER, guarded};
use crate::trace::Event;

/// What launching a kernel and waking up may add to its time. Beyond that, a driver was compiling.
const MOST_OVERHEAD: Duration = Duration::from_micros(200);

pub(super) fn run(arena: &Arc<Arena>, mut task: Ready, memory: usize) {
    if arena.outcomes.cancellation().is_some() {
        arena.push(SUBMITTER, task);
        return arena.leave();
    }
    let (placer, seq, origin) = (Placer::of(arena), task.seq(), task.origin().clone());
    let placement = Placement::of(&mut task).expect("it came with one");
    let (worker, needs) = (placement.worker(), placement.needs.clone());
    let job = placement.job.as_mut().expect("it has a choice");
    let (worker, index) = worker.zip(job.chosen).expect("it was assigned");
    let (fleet, candidate) = (&*placer.fleet, &job.menu.candidates[index]);
    let has_other_way = || placer.has_other_way(seq, index);

    let mut attempt = Attempt {
        fleet,
        candidate,
        needs: &needs,
        work: &mut *job.work,
    };
    let mut outcome = None;
    let survived = guarded(|| {
        let prepared = attempt.prepare(has_other_way, |fault| {
            let (what, device) = (fault.message(), fleet.info(memory));
            warn(format_args!(
                "{origin} runs elsewhere; on {device} it {what}"
            ));
        });
        let run = |errand: Errand<'_>| attempt.run(errand);
        outcome = Some(prepared.and_then(|()| arena.with_errand(Purpose::Fetch, Some(seq), run)));
        Ok(())
    });
    let outcome = survived.map_or_else(|panic| Some(Err(Setback::Fatal(panic))), |()| outcome);

    let ran = match outcome.expect("it did not panic") {
        Ok(time) => {
            fleet.succeeded(memory);
            Ok(time)
        }
        Err(Setback::Fatal(fault)) => Err(fault),
        Err(setback) => {
            candidate.costs.record(f64::NAN);
            if let Setback::Unfit(_) = setback {
                job.menu.unfit[index].store(true, Relaxed);
            }
            if has_other_way() {
                return placer.give_back(arena, task, worker, index);
            }
            Err(setback.into_fault())
        }
    };
    drop(needs);
    arena.trace(|| {
        // A failure shows as an instant, which still lies after the task's predecessors.
        let instant = |_| fleet.post(memory).occupancy(Instant::now());
        let time = ran.as_ref().map_or_else(instant, Range::clone);
        Event::RanOnDevice {
            task: seq,
            memory,
            time,
        }
    });
    Runner::complete_deferred(arena, task, None, ran.map(drop));
}

struct Attempt<'a> {
    fleet: &'a Fleet,
    candidate: &'a Candidate,
    needs: &'a Needs,
    work: &'a mut dyn Work,
}

impl Attempt<'_> {
    /// Calls `complain` the first time that a code will not build for a task that `has_other_way`.
    fn prepare(
        &mut self,
        has_other_way: impl Fn() -> bool,
        complain: impl FnOnce(&Fault),
    ) -> Result<(), Setback> {
        let (fleet, &Candidate { memory, code, .. }) = (self.fleet, self.candidate);
        if fleet.is_unbuildable(memory, code) && has_other_way() {
            return Err(Setback::Unfit(Fault::new(
                ErrorKind::Compile,
                "did not compile",
            )));
        }
        let prepared = (self.work).prepare(self.candidate.variant, Some(fleet.info(memory)));
        if let Err(Setback::Unfit(fault)) = &prepared
            && has_other_way()
            && fleet.mark_unbuildable(memory, code)
        {
            complain(fault);
        }
        prepared.inspect_err(|setback| self.blame_device(setback))
    }

    /// Gives the time for which the task had the device to itself.
    fn run(&mut self, errand: Errand<'_>) -> Result<Range<Instant>, Setback> {
        let (memories, uses) = (&self.fleet.memories, &*self.needs.uses);
        let &Candidate {
            memory, variant, ..
        } = self.candidate;
        self.needs.called_off.store(true, SeqCst);
        let temporaries = self.work.temporaries(variant);
        let sizes = Use::distinct_sizes(uses).chain(temporaries.iter().copied());
        if let Err(error) = memories.check_fit(memory, sizes) {
            // The sizes of temporaries may differ among the tasks of one menu.
            let setback = if temporaries.is_empty() {
                Setback::Unfit
            } else {
                Setback::Full
            };
            return Err(setback(Setback::from(error).into_fault()));
        }
        let lease = memories.reserve(memory, (uses, &temporaries), errand);
        let lease = (lease.map_err(Setback::from)).inspect_err(|s| self.blame_device(s))?;
        lease
            .fetch(None)
            .map_err(Setback::from)
            .inspect_err(|setback| {
                if memories.has_failed_a_copy(memory) {
                    self.blame_device(setback);
                }
            })?;
        lease.settle();

        let queued = Instant::now();
        let ran = self.work.run_on_device(variant, &lease);
        match ran.inspect_err(|setback| self.blame_device(setback)) {
            Ok(on_device) => {
                let time = self.fleet.post(memory).occupancy(queued);
                lease.commit();
                let busy = (time.end - time.start).clamp(on_device, on_device + MOST_OVERHEAD);
                self.candidate.costs.record(busy.as_secs_f64());
                Ok(time)
            }
            Err(Setback::Fatal(fault)) => {
                lease.commit();
                Err(Setback::Fatal(fault))
            }
            Err(Setback::Interrupted(fault)) => Err(match lease.roll_back() {
                true => Setback::Interrupted(fault),
                false => Setback::Fatal(fault),
            }),
            Err(setback) => Err(setback),
        }
    }

    fn blame_device(&self, setback: &Setback) {
        if let Setback::NotStarted(fault) | Setback::Interrupted(fault) = setback {
            self.fleet.strike(self.candidate.memory, fault.message());
        }
    }
}
