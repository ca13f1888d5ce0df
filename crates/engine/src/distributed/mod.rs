//! A distributed flow: what this rank submits to its local flow for each thing that the program does
//! on all of them.

mod checkpoints;
mod messages;

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::data::{Access, Handle, Mode};
use crate::error::{ErrorKind, Fault};
use crate::local::{LocalFlow, TaskId, TaskOptions};
use crate::origin::Origin;
use crate::ranks::{Act, BoxAccess, Directory, Exchange, Membership, Problem, Registration};

pub(crate) struct Ranks {
    member: Membership,
    pub(crate) directory: Directory,
    /// Receives follow it, so that the memory is free first.
    last_discard: Option<TaskId>,
    /// With a submitter that is kept free: whether it has yet to wait at the last checkpoint.
    pub(crate) owes_wait: Option<bool>,
    /// What has been recorded, and the bytes of new data, since the last comparison.
    recorded: usize,
    bytes: usize,
    comparisons: VecDeque<TaskId>,
    pub(crate) has_ended: bool,
}

pub(crate) enum Destination {
    Here(TaskOptions),
    /// With the task that holds its place here.
    Elsewhere(TaskId),
}

impl Ranks {
    pub(crate) fn new(local: &mut LocalFlow, member: Membership) -> Self {
        assert_eq!(local.submitted, 0, "a flow is distributed from its start");
        let exchange = Exchange::new(local.arena.clone(), true);
        local.exchange.insert(exchange).connect(&member.network);
        (local.rank, local.size) = (member.rank as u32, member.size);
        local.window.next_check = u64::MAX;
        Self {
            directory: Directory::new(member.rank, member.size),
            last_discard: None,
            owes_wait: None,
            recorded: 0,
            bytes: 0,
            comparisons: VecDeque::new(),
            has_ended: false,
            member,
        }
    }

    pub(crate) fn fail(&self, local: &LocalFlow, cause: &dyn std::fmt::Display) {
        let earlier = local.arena.outcomes.first_failure();
        (self.member.network).fail(earlier.as_ref().map_or(cause, |error| error));
    }

    /// Submits what has to precede a task here, and a placeholder if another rank runs it.
    #[inline(never)]
    pub(crate) fn route(
        &mut self,
        local: &mut LocalFlow,
        accesses: &[Access],
        mut options: TaskOptions,
    ) -> Destination {
        match self.plan_task(local, accesses, &mut options) {
            Ok(runner) if runner != local.rank => {
                return Destination::Elsewhere(local.submit_placeholder(options.origin, runner));
            }
            Ok(_) => {}
            // Every rank finds the same fault, and fails the task itself.
            Err(fault) => {
                let earlier = options.rare.iter_mut().map(|rare| &mut rare.after_tasks);
                earlier.for_each(|tasks| tasks.retain(|task| task.rank == local.rank));
                options.refuse(fault);
            }
        }
        Destination::Here(options)
    }

    fn plan_task(
        &mut self,
        local: &mut LocalFlow,
        accesses: &[Access],
        options: &mut TaskOptions,
    ) -> Result<u32, Fault> {
        let mut boxes = SmallVec::<[_; 4]>::new();
        for access in accesses {
            local.table.whole_bounds(access.handle)?;
            boxes.push(self.locate(local, access.handle, access.mode));
        }
        let (rare, origin) = (options.rare.as_deref_mut(), &options.origin);
        if (rare.as_ref())
            .is_some_and(|rare| rare.completes.is_some() || !rare.after_tags.is_empty())
        {
            let message = "uses a tag, which orders nothing across ranks: use `after`, or data";
            return Err(Fault::new(ErrorKind::InvalidArgument, message));
        }
        let runner = match rare.as_ref().and_then(|rare| rare.rank) {
            Some(rank) if rank >= local.size => {
                return Err(local.no_such_rank("is placed on", rank));
            }
            Some(rank) => rank as u32,
            None => self.directory.runner(&boxes),
        };
        self.record(local, Act::Task { rank: runner }, origin.clone(), &boxes);
        self.checkpoint_if_due(local, origin.location);
        let planned = self.directory.run(&boxes, runner);
        self.submit_steps(local, origin.location);
        for earlier in rare.into_iter().flat_map(|rare| &mut rare.after_tasks) {
            if earlier.flow == local.id && earlier.rank != runner {
                let signal = Origin::at("a signal", origin.location);
                self.record(local, Act::Task { rank: earlier.rank }, signal, &[]);
                *earlier = self.signal(local, *earlier, runner, origin.location);
            }
        }
        planned.map_err(|problem| explain(local, problem))?;
        Ok(runner)
    }

    /// The whole of a valid handle, and its box there.
    pub(crate) fn locate(&self, local: &LocalFlow, handle: Handle, mode: Mode) -> BoxAccess {
        let (whole, bounds) = local.table.locate(handle);
        let bounds = match whole == handle {
            true => self.directory.extent(whole).clone(),
            false => bounds.clone(),
        };
        BoxAccess {
            whole,
            mode,
            bounds,
        }
    }

    #[track_caller]
    pub(crate) fn register(&mut self, local: &LocalFlow, whole: Handle, data: Registration) {
        self.directory.register(whole, data);
        let access = self.locate(local, whole, Mode::Read);
        self.record(local, Act::Other, Origin::here("a registration"), &[access]);
    }

    #[track_caller]
    pub(crate) fn set_owner(&mut self, local: &LocalFlow, handle: Handle, rank: u32) {
        let access = self.locate(local, handle, Mode::Read);
        self.directory.set_owner(access.whole, &access.bounds, rank);
        self.record(local, Act::Owner { rank }, Origin::here(""), &[access]);
    }

    #[track_caller]
    pub(crate) fn keep_received(&mut self, local: &LocalFlow, bytes: usize) {
        self.record(local, Act::Limit { bytes }, Origin::here(""), &[]);
        self.directory.cache_bytes = bytes;
    }

    pub(crate) fn is_unwritten(&mut self, local: &LocalFlow, handle: Handle) -> bool {
        let access = self.locate(local, handle, Mode::Read);
        self.directory.is_unwritten(access.whole, &access.bounds)
    }

    /// Records that the program does `what`, and submits what `plan` finds that it takes.
    #[track_caller]
    pub(crate) fn carry_out(
        &mut self,
        local: &mut LocalFlow,
        what: &'static str,
        access: BoxAccess,
        plan: impl FnOnce(&mut Directory, &BoxAccess) -> Result<(), Problem>,
    ) -> Result<(), Fault> {
        let origin = Origin::here(what);
        self.record(
            local,
            Act::Other,
            origin.clone(),
            std::slice::from_ref(&access),
        );
        let planned = plan(&mut self.directory, &access);
        self.submit_steps(local, origin.location);
        planned.map_err(|problem| explain(local, problem))
    }

    /// Sends all that the program will see to its home. The flow fails if something cannot go.
    #[track_caller]
    pub(crate) fn end(&mut self, local: &mut LocalFlow) {
        let origin = Origin::here("the end of the flow");
        self.record(local, Act::Other, origin.clone(), &[]);
        for whole in self.directory.wholes() {
            let planned = self.directory.send_home(whole);
            self.submit_steps(local, origin.location);
            if let Err(problem) = planned {
                let mut options = TaskOptions::internal(Origin::at("write back", origin.location));
                options.refuse(explain(local, problem));
                local.submit(&[], options, |_| Ok(()));
            }
        }
        self.has_ended = true;
    }
}

#[cold]
fn explain(local: &LocalFlow, problem: Problem) -> Fault {
    match problem {
        Problem::Unwritten(whole) => local.table.unwritten_fault(whole),
        Problem::Immovable {
            whole,
            from,
            to,
            why,
        } => {
            let data = local.table.describe(whole);
            let message = format!("needs {data} on rank {to}, but rank {from} has it, and {why}");
            Fault::new(ErrorKind::InvalidArgument, message)
        }
    }
}
