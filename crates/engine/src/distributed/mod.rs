//! A distributed flow: what this rank submits to its local flow for each thing that the program does
//! on all of them.

mod checkpoints;
mod messages;

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::data::{Access, Handle, Mode};
use crate::error::{ErrorKind, Fault};
use crate::local::{LocalFlow, TaskId, TaskOptions};
use crate::origin::{Line, Origin};
use crate::ranks::marks::Whereabouts;
use crate::ranks::{Act, BoxAccess, Directory, Exchange, Membership, Problem};

pub(crate) struct Ranks {
    member: Membership,
    pub(crate) directory: Directory,
    /// Receives follow it, so that the memory is free first.
    last_discard: Option<TaskId>,
    /// With a submitter that is kept free: whether it has yet to wait at the last checkpoint.
    pub(crate) owes_wait: Option<bool>,
    /// What has been recorded, and the bytes of new data, since the last comparison.
    recorded: usize,
    pub(crate) bytes: usize,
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
        self.record_at(local, Act::Task { rank: runner }, origin.clone(), &boxes);
        self.checkpoint_if_due(local, origin.location);
        let planned = self.directory.run(&boxes, runner);
        let done = self.carry_out(local, planned, origin.location);
        for earlier in rare.into_iter().flat_map(|rare| &mut rare.after_tasks) {
            if earlier.flow == local.id && earlier.rank != runner {
                let signal = Origin::at("a signal", origin.location);
                self.record_at(local, Act::Task { rank: earlier.rank }, signal, &[]);
                *earlier = self.signal(local, *earlier, runner, origin.location);
            }
        }
        done.map(|()| runner)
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

    /// Submits what the directory has `planned` for this rank, and explains where it got no further.
    pub(crate) fn carry_out(
        &mut self,
        local: &mut LocalFlow,
        planned: Result<(), Problem>,
        location: Line,
    ) -> Result<(), Fault> {
        let fresh = self.refuse_stale_use(local, location);
        self.submit_steps(local, location);
        fresh.and(planned.map_err(|problem| explain(local, problem)))
    }

    /// The other ranks cannot see this mistake, so it fails the job before anything is sent.
    fn refuse_stale_use(&mut self, local: &LocalFlow, location: Line) -> Result<(), Fault> {
        let Some((whole, part, Whereabouts { owner, line })) = self.directory.stale_use.take()
        else {
            return Ok(());
        };
        let part = if part.is_empty() {
            String::new()
        } else {
            format!("{part:?} of ")
        };
        let (data, rank) = (local.table.describe(whole), local.rank);
        let message = format!(
            "needs {part}{data} from rank {rank}, but the flow at {line} left that value only at \
             its owner, rank {owner}: give the data the same owners as there before you use it or \
             give it others, or fill it again"
        );
        let location = local.blamed.unwrap_or(location);
        self.fail(local, &format_args!("{location}: the flow {message}"));
        Err(Fault::new(ErrorKind::InvalidArgument, message))
    }

    /// Sends all that the program will see to its home. The flow fails if something cannot go.
    #[track_caller]
    pub(crate) fn end(&mut self, local: &mut LocalFlow) {
        self.record(local, Act::Other("the end of the flow"), &[]);
        for whole in self.directory.wholes() {
            let planned = self.directory.send_home(whole);
            if let Err(fault) = self.carry_out(local, planned, Line::caller()) {
                let mut options = TaskOptions::internal(Origin::here("write back"));
                options.refuse(fault);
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
        Problem::Immovable { whole, why } => {
            let message = format!("needs {} {why}", local.table.describe(whole));
            Fault::new(ErrorKind::InvalidArgument, message)
        }
    }
}
