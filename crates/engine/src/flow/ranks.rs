//! A distributed flow: what this rank submits for each thing that the program does on all of them.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::data::by_caller;
use super::wait::Goal;
use super::{Flow, TaskId, TaskOptions};
use crate::data::{Access, Bounds, Handle, Mode};
use crate::error::{Error, ErrorKind, Fault};
use crate::ranks::{Act, Claim, Deed, Directory, Exchange, Membership, Problem, Shared};
use crate::task::{Line, Name, Origin};

/// Ranks compare their submissions this many times in a window, and at least this often.
const CHECKPOINTS: usize = 4;
const LONGEST_INTERVAL: usize = 1024;
/// New data brings the next checkpoint nearer, since only there does a rank wait for memory.
const INTERVAL_BYTES: usize = 64 << 20;
/// Messages move on after this many submissions, even if none has to wait.
const POLL_INTERVAL: usize = 32;

type Claims = SmallVec<[Claim; 4]>;

/// The flow lends this out while it plans, so what it submits meanwhile stays local.
pub(super) struct Ranks {
    pub(super) member: Membership,
    pub(super) directory: Directory,
    /// Receives follow it, so that the memory is free first.
    pub(super) last_discard: Option<TaskId>,
    pub(super) blamed: Option<Line>,
    /// With a submitter that is kept free: whether it has yet to wait at the last checkpoint.
    pub(super) owes_wait: Option<bool>,
    interval: usize,
    /// Since the last comparison.
    deeds: usize,
    bytes: usize,
    comparisons: VecDeque<TaskId>,
    has_ended: bool,
}

pub(super) enum Route {
    Here(TaskOptions),
    Elsewhere(TaskId),
}

impl Flow {
    /// Makes this flow, which is still empty, one rank's side of a distributed flow. It has to end
    /// with [`Flow::start_write_back`] and [`Flow::wait_all`], or the job fails.
    pub fn distribute(&mut self, member: Membership) {
        assert_eq!(self.submitted, 0, "a flow is distributed from its start");
        let exchange = self
            .exchange
            .insert(Exchange::new(self.arena.clone(), true));
        exchange.connect(&member.network);
        (self.rank, self.size) = (member.rank as u32, member.size);
        self.window.next_check = u64::MAX;
        self.ranks = Some(Box::new(Ranks {
            directory: Directory::new(member.rank, member.size),
            last_discard: None,
            blamed: self.blamed,
            owes_wait: None,
            interval: (member.window / CHECKPOINTS).clamp(1, LONGEST_INTERVAL),
            deeds: 0,
            bytes: 0,
            comparisons: VecDeque::new(),
            has_ended: false,
            member,
        }));
    }

    /// This rank, and how many there are. A flow that is not distributed is rank 0 of 1.
    #[inline]
    pub fn rank_and_size(&self) -> (usize, usize) {
        (self.rank as usize, self.size)
    }

    /// Makes `rank` the owner of data, whole or part.
    #[track_caller]
    pub fn set_owner(&mut self, handle: Handle, rank: usize) -> Result<(), Error> {
        by_caller(self.table.whole_bounds(handle))?;
        if rank >= self.size {
            return by_caller(Err(self.no_such_rank("gives data to", rank)));
        }
        let origin = Origin::here("");
        self.with_ranks(|flow, ranks| {
            let claim = flow.claim(ranks, handle, Mode::Read);
            ranks.directory.set_owner(claim.0, &claim.2, rank as u32);
            ranks.record(Act::Owner { rank: rank as u32 }, origin, &[claim]);
        });
        Ok(())
    }

    /// Sets how much of other ranks' data each rank keeps, for the tasks from here on.
    #[track_caller]
    pub fn keep_received(&mut self, bytes: usize) {
        if let Some(ranks) = &mut self.ranks {
            ranks.record(Act::Limit { bytes }, Origin::here(""), &[]);
            ranks.directory.cache_bytes = bytes;
        }
    }

    /// Fails the job, if the flow is distributed.
    pub fn fail_ranks(&mut self, cause: &dyn std::fmt::Display) {
        if let Some(ranks) = &self.ranks {
            let earlier = self.arena.outcomes.first_failure();
            (ranks.member.network).fail(earlier.as_ref().map_or(cause, |error| error));
        }
    }

    /// Calls `plan` if the flow is distributed.
    pub(super) fn with_ranks<R>(
        &mut self,
        plan: impl FnOnce(&mut Self, &mut Ranks) -> R,
    ) -> Option<R> {
        let mut ranks = self.ranks.take()?;
        let result = plan(self, &mut ranks);
        self.ranks = Some(ranks);
        Some(result)
    }

    /// Submits what has to precede a task here, and a stand-in if another rank runs it.
    #[inline(never)]
    pub(super) fn route(&mut self, accesses: &[Access], mut options: TaskOptions) -> Route {
        let runner = self.with_ranks(|flow, ranks| flow.plan_task(ranks, accesses, &mut options));
        match runner.expect("the flow is distributed") {
            Ok(runner) if runner != self.rank => {
                return Route::Elsewhere(self.submit_stand_in(options.origin, runner));
            }
            Ok(_) => {}
            // Every rank finds the same fault, and fails the task itself.
            Err(fault) => {
                let earlier = options.rare.iter_mut().map(|rare| &mut rare.after_tasks);
                earlier.for_each(|tasks| tasks.retain(|task| task.rank == self.rank));
                options.refuse(fault);
            }
        }
        Route::Here(options)
    }

    fn plan_task(
        &mut self,
        ranks: &mut Ranks,
        accesses: &[Access],
        options: &mut TaskOptions,
    ) -> Result<u32, Fault> {
        let claim = |access: &Access| {
            self.table.whole_bounds(access.handle)?;
            Ok(self.claim(ranks, access.handle, access.mode))
        };
        let claims = accesses
            .iter()
            .map(claim)
            .collect::<Result<Claims, Fault>>()?;
        let rare = options.rare.as_deref_mut();
        if rare
            .as_ref()
            .is_some_and(|r| r.completes.is_some() || !r.after_tags.is_empty())
        {
            let message = "uses a tag, which orders nothing across ranks: use `after`, or data";
            return Err(Fault::new(ErrorKind::InvalidArgument, message));
        }
        let runner = match rare.as_ref().and_then(|rare| rare.rank) {
            Some(rank) if rank >= self.size => return Err(self.no_such_rank("is placed on", rank)),
            Some(rank) => rank as u32,
            None => ranks.directory.runner(&claims),
        };
        let origin = &options.origin;
        ranks.record(Act::Task { rank: runner }, origin.clone(), &claims);
        self.checkpoint_if_due(ranks, origin.location);
        let planned = ranks.directory.run(&claims, runner);
        self.submit_steps(ranks, origin.location);
        for earlier in rare.into_iter().flat_map(|rare| &mut rare.after_tasks) {
            if earlier.flow == self.id && earlier.rank != runner {
                ranks.record(
                    Act::Task { rank: earlier.rank },
                    named("a signal", origin.location),
                    &[],
                );
                *earlier = self.signal(ranks, *earlier, runner, origin.location);
            }
        }
        planned
            .map(|()| runner)
            .map_err(|problem| self.explain(problem))
    }

    /// The whole of a valid handle, and its box there.
    fn claim(&self, ranks: &Ranks, handle: Handle, mode: Mode) -> Claim {
        let (whole, bounds) = self.table.locate(handle);
        let bounds = if whole == handle {
            ranks.directory.extent(whole)
        } else {
            bounds
        };
        (whole, mode, bounds.clone())
    }

    #[track_caller]
    pub(super) fn register_on_ranks(&mut self, whole: Handle, data: Shared) {
        let origin = Origin::here("a registration");
        self.with_ranks(|flow, ranks| {
            ranks.directory.register(whole, data);
            let claim = flow.claim(ranks, whole, Mode::Read);
            ranks.record(Act::Other, origin, &[claim]);
        });
    }

    pub(super) fn is_unwritten_on_ranks(&mut self, handle: Handle) -> Option<bool> {
        self.with_ranks(|flow, ranks| {
            let (whole, _, bounds) = flow.claim(ranks, handle, Mode::Read);
            ranks.directory.is_unwritten(whole, &bounds)
        })
    }

    /// Records that the program does `what` to a valid handle, and submits what `plan` finds it takes.
    #[track_caller]
    pub(super) fn on_all_ranks(
        &mut self,
        (what, handle, mode): (&'static str, Handle, Mode),
        plan: impl FnOnce(&mut Directory, &Claim) -> Result<(), Problem>,
    ) -> Result<(), Error> {
        let origin = Origin::here(what);
        let planned = self.with_ranks(|flow, ranks| {
            let claim = [flow.claim(ranks, handle, mode)];
            ranks.record(Act::Other, origin.clone(), &claim);
            let planned = plan(&mut ranks.directory, &claim[0]);
            flow.submit_steps(ranks, origin.location);
            planned.map_err(|problem| flow.explain(problem))
        });
        // The directory may now be ahead of the data.
        by_caller(planned.unwrap_or(Ok(()))).inspect_err(|error| self.fail_ranks(error))
    }

    /// Sends all that the program will see to its home. The flow fails if something cannot go.
    #[track_caller]
    pub(super) fn end_on_ranks(&mut self) {
        let origin = Origin::here("the end of the flow");
        self.with_ranks(|flow, ranks| {
            ranks.record(Act::Other, origin.clone(), &[]);
            for whole in ranks.directory.wholes() {
                let planned = ranks.directory.send_home(whole);
                flow.submit_steps(ranks, origin.location);
                if let Err(problem) = planned {
                    let mut options = TaskOptions::internal(named("write back", origin.location));
                    options.refuse(flow.explain(problem));
                    flow.submit(&[], options, |_| Ok(()));
                }
            }
            ranks.has_ended = true;
        });
    }

    /// Other ranks would wait in vain for one that leaves early.
    pub(super) fn leave_ranks(&mut self) {
        if self.ranks.as_ref().is_some_and(|ranks| !ranks.has_ended) {
            self.fail_ranks(&"it left a distributed flow before its end");
        }
    }

    /// Checks that all ranks have come to the same wait, if the flow is distributed.
    #[track_caller]
    pub(super) fn meet_ranks(&mut self, what: &'static str) -> Result<(), Error> {
        let origin = Origin::here(what);
        let comparison = self.with_ranks(|flow, ranks| {
            ranks.record(Act::Other, origin.clone(), &[]);
            let comparison = flow.compare(ranks, origin.location);
            ranks.comparisons.drain(..ranks.comparisons.len() - 1);
            comparison
        });
        let Some(TaskId { task, .. }) = comparison else {
            return Ok(());
        };
        self.wait_until(Goal::Task(task));
        let outcomes = &self.arena.outcomes;
        let failure = outcomes.cause_of(task.seq);
        self.report(
            failure
                .into_iter()
                .flat_map(|cause| outcomes.unreported().into_iter().chain([cause])),
        )
    }

    /// Waits here, and then for every other rank to have done so.
    #[track_caller]
    pub(super) fn wait_on_all_ranks(
        &mut self,
        what: &'static str,
        wait_here: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        let met = self.meet_ranks(what);
        wait_here(self);
        met.and_then(|()| self.meet_ranks("the end of a wait"))
    }

    /// The only place where submitting blocks.
    fn checkpoint_if_due(&mut self, ranks: &mut Ranks, location: Line) {
        if ranks.deeds < ranks.interval && ranks.bytes < INTERVAL_BYTES {
            if ranks.deeds.is_multiple_of(POLL_INTERVAL) {
                self.poll_exchange();
            }
            return;
        }
        self.compare(ranks, location);
        self.poll_exchange();
        match &mut ranks.owes_wait {
            Some(owes_wait) => *owes_wait = true,
            None => self.wait_at_checkpoint(ranks),
        }
    }

    pub(super) fn wait_at_checkpoint(&mut self, ranks: &mut Ranks) {
        if ranks.comparisons.len() > CHECKPOINTS
            && let Some(oldest) = ranks.comparisons.pop_front()
        {
            // If the job has failed, a later wait says why.
            self.wait_until(Goal::Task(oldest.task));
        }
        self.make_room();
        self.window.next_check = u64::MAX;
        self.wait_until(Goal::Bytes(self.runtime.settings.window_bytes));
    }

    fn compare(&mut self, ranks: &mut Ranks, location: Line) -> TaskId {
        (ranks.deeds, ranks.bytes) = (0, 0);
        let comparison = ranks.member.peers.compare();
        let mut options = TaskOptions::internal(named("compare", location));
        // All that follow a difference differ too, and must not be heard first.
        ranks
            .comparisons
            .back()
            .inspect(|&&last| options.add_after(last));
        let task = self.submit_message(ranks, (&[], options), move || Ok(comparison));
        ranks.comparisons.push_back(task);
        task
    }

    pub(super) fn no_such_rank(&self, action: &str, rank: usize) -> Fault {
        let message = format!(
            "{action} rank {rank}, but the last rank is {}",
            self.size - 1
        );
        Fault::new(ErrorKind::InvalidArgument, message)
    }

    #[cold]
    fn explain(&self, problem: Problem) -> Fault {
        let (whole, from, to, why) = match problem {
            Problem::Unwritten(whole) => return self.unwritten_fault(whole),
            Problem::Opaque(whole, from, to) => (
                whole,
                from,
                to,
                "only arrays, numbers and slices of numbers can be sent",
            ),
            Problem::ReadOnly(whole, from, to) => (
                whole,
                from,
                to,
                "it is read-only, so there is no room to receive it",
            ),
        };
        let data = self.table.describe(whole);
        let message = format!("needs {data} on rank {to}, but rank {from} has it, and {why}");
        Fault::new(ErrorKind::InvalidArgument, message)
    }
}

impl Ranks {
    pub(super) fn count_bytes(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    fn record(&mut self, what: Act, mut origin: Origin, claims: &[Claim]) {
        origin.location = self.blamed.unwrap_or(origin.location);
        let numbered = |(whole, mode, bounds): &(_, _, Bounds)| {
            (self.directory.number(*whole), *mode, bounds.clone())
        };
        let data: SmallVec<[_; 3]> = claims.iter().map(numbered).collect();
        let line = (origin.location.number(), origin.name.as_str());
        let facts = FxBuildHasher.hash_one((&what, line, &data));
        self.deeds += 1;
        self.member.peers.record(facts, Deed { what, origin, data });
    }
}

pub(super) fn named(name: &'static str, location: Line) -> Origin {
    let name = Name::Static(name);
    Origin { name, location }
}
