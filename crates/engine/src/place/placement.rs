//! What a task carries if it has a choice, or uses an array that devices may hold.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use super::predictions::{Pick, Predictions};
use super::streams::Predecessors;
use super::{Candidates, Work};
use crate::coherence::{Purpose, Use};
use crate::error::Fault;
use crate::failure::Failure;
use crate::origin::Origin;
use crate::policy::HOST;
use crate::sched::{Arena, Ended, PlacementHooks, Ready, Running};
use crate::task::Seq;
use crate::trace::{Alternative, Decision, Event};

pub(crate) struct Placement {
    pub(super) arrays: Arc<TaskArrays>,
    pub(super) selection: Option<Selection>,
    /// Whether the flow's placer has been told of the task.
    pub(super) is_known: bool,
    pub(super) stage: Progress,
}

/// A task's arrays, which prefetches share.
pub(super) struct TaskArrays {
    pub(super) uses: Vec<Use>,
    /// The task has started, so a prefetch could overtake its successors.
    pub(super) called_off: AtomicBool,
}

/// A task's choice, and its body.
pub(crate) struct Selection {
    pub(super) candidates: Arc<Candidates>,
    pub(super) work: Box<dyn Work>,
    /// The candidate that it runs, once that is settled.
    chosen: Option<Pick>,
    /// Those that it is to be queued behind.
    pub(super) after: Predecessors,
    /// When it began on the host.
    started: Option<Instant>,
}

pub(super) enum Progress {
    /// The placer has yet to choose.
    Unplaced,
    /// The policy gave it to this worker.
    Assigned(usize),
    /// It holds none of the policy's workers. On the host, any thread takes it.
    Free,
    /// The thread that takes it fails it.
    Refused(Fault),
}

impl Selection {
    pub(crate) fn new(candidates: Arc<Candidates>, work: Box<dyn Work>) -> Self {
        Self {
            candidates,
            work,
            chosen: None,
            after: Predecessors::default(),
            started: None,
        }
    }

    /// For a task that has been sent to a device.
    pub(super) fn pick(&self) -> Pick {
        self.chosen.expect("it was assigned")
    }

    /// Forgets the choice of a device that has not run the task, and gives that device's memory.
    pub(super) fn abandon(&mut self) -> usize {
        let (pick, candidates) = (self.pick(), &self.candidates.list);
        if pick.is_trial {
            candidates[pick.index].costs.record(f64::NAN);
        }
        self.work.abandon(candidates[pick.index].variant);
        (self.chosen, self.after) = Default::default();
        candidates[pick.index].memory
    }

    /// Settles on `pick`, and tells the models and the trace. `transfer` gives the seconds that the
    /// task's data would take to a memory.
    pub(super) fn choose(
        &mut self,
        arena: &Arena,
        task: Seq,
        predictions: &Predictions<'_>,
        pick: Pick,
        why: &'static str,
        transfer: impl Fn(usize) -> f64,
    ) {
        predictions.commit(pick);
        self.chosen = Some(pick);
        let Some(events) = &arena.events else { return };
        let alternative = |pick: Pick| {
            let candidate = predictions.candidate(pick);
            Alternative {
                memory: candidate.memory,
                variant: candidate.name.clone(),
                predicted: pick.predicted,
                transfer: transfer(candidate.memory),
            }
        };
        let decision = Box::new(Decision {
            why: if pick.is_trial { "to measure it" } else { why },
            chosen: alternative(pick),
            alternatives: predictions.all().map(alternative).collect(),
        });
        events.add(Event::Decided { task, decision });
    }
}

impl Placement {
    /// `None` for a task that needs none of this.
    pub(crate) fn new(uses: Vec<Use>, selection: Option<Selection>) -> Option<Box<Self>> {
        (!uses.is_empty() || selection.is_some()).then(|| {
            let called_off = AtomicBool::new(false);
            Box::new(Self {
                arrays: Arc::new(TaskArrays { uses, called_off }),
                selection,
                is_known: false,
                stage: Progress::Free,
            })
        })
    }

    pub(crate) fn of(task: &mut Ready) -> Option<&mut Self> {
        (task.placement()? as &mut dyn Any).downcast_mut()
    }

    /// For a task that has one.
    pub(super) fn with_origin(task: &mut Ready) -> (&Origin, &mut Self) {
        let (origin, extras) = task.origin_and_extras();
        let hooks = extras.as_mut().and_then(|e| e.placement.as_deref_mut());
        let placement = hooks.and_then(|hooks| (hooks as &mut dyn Any).downcast_mut());
        (origin, placement.expect("it came with one"))
    }

    /// The worker that the policy counts as busy with the task.
    pub(super) fn worker(&self) -> Option<usize> {
        match self.stage {
            Progress::Assigned(worker) => Some(worker),
            _ => None,
        }
    }
}

impl PlacementHooks for Placement {
    fn is_unplaced(&self) -> bool {
        matches!(self.stage, Progress::Unplaced)
    }

    fn ending(&self, task: Seq) -> Option<Ended> {
        let worker = self.worker();
        self.is_known.then_some(Ended {
            task,
            worker,
            failure: None,
        })
    }

    fn get_ready(&mut self, arena: &Arena, task: Seq) -> Result<(), Fault> {
        self.arrays.called_off.store(true, SeqCst);
        if let Progress::Refused(_) = self.stage
            && let Progress::Refused(fault) = std::mem::replace(&mut self.stage, Progress::Free)
        {
            return Err(fault);
        }
        if let Some(selection) = &mut self.selection {
            let candidates = selection.candidates.clone();
            if selection.chosen.is_none() {
                let predictions = Predictions::new(&candidates, &[], None);
                let pick = (predictions.pick(HOST)).expect("without a placer, it is for the host");
                let why = match pick.predicted {
                    Some(_) => "it is the fastest variant",
                    None => "no variant has been timed yet",
                };
                selection.choose(arena, task, &predictions, pick, why, |_| 0.0);
            }
            let variant = (selection.chosen).map_or(0, |pick| candidates.list[pick.index].variant);
            (selection.work.prepare(variant, None)).map_err(Failure::of_task)?;
        }
        arena.with_copy_reporter(Purpose::Fetch, Some(task), |reporter| {
            (self.arrays.uses.iter()).try_for_each(|used| used.claim_on_host(reporter))
        })
    }

    fn run_on_host(&mut self, running: &mut Running<'_>) -> Result<(), Fault> {
        if let Some(selection) = &mut self.selection
            && let Some(Pick { index, .. }) = selection.chosen
        {
            let (variant, started) = (selection.candidates.list[index].variant, Instant::now());
            let result = selection.work.run_on_host(variant, running);
            selection.started = Some(started + running.untimed);
            return result;
        }
        Ok(())
    }

    fn finish(self: Box<Self>, succeeded: bool) {
        self.arrays.called_off.store(true, SeqCst);
        if let Some(selection) = self.selection.filter(|_| succeeded)
            && let Some((Pick { index, .. }, started)) = selection.chosen.zip(selection.started)
        {
            let costs = &selection.candidates.list[index].costs;
            costs.record(started.elapsed().as_secs_f64());
        }
    }
}

impl TaskArrays {
    pub(super) fn transfer_seconds(&self, memory: usize) -> f64 {
        let each = self.uses.iter().map(|used| used.transfer_seconds(memory));
        each.fold(0.0, |sum, seconds| sum + seconds)
    }
}
