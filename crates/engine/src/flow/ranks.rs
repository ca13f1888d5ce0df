//! The calls that concern all ranks of a distributed flow. On any other flow they do little.

use super::Flow;
use crate::data::{Handle, Mode};
use crate::distributed::Ranks;
use crate::error::{Error, by_caller};
use crate::origin::Line;
use crate::ranks::{Act, BoxAccess, Directory, Membership, Problem};

impl Flow {
    /// Makes this flow, which is still empty, one rank's side of a distributed flow. It has to end
    /// with [`Flow::start_write_back`] and [`Flow::wait_all`], or the job fails.
    pub fn distribute(&mut self, member: Membership) {
        self.ranks = Some(Box::new(Ranks::new(&mut self.local, member)));
    }

    /// This rank, and how many there are. A flow that is not distributed is rank 0 of 1.
    #[inline]
    pub fn rank_and_size(&self) -> (usize, usize) {
        (self.local.rank as usize, self.local.size)
    }

    /// Makes `rank` the owner of data, whole or part.
    #[track_caller]
    pub fn set_owner(&mut self, handle: Handle, rank: usize) -> Result<(), Error> {
        by_caller(self.local.table.whole_bounds(handle))?;
        if rank >= self.local.size {
            return by_caller(Err(self.local.no_such_rank("gives data to", rank)));
        }
        if let Some(ranks) = &mut self.ranks {
            let (access, rank) = (ranks.locate(&self.local, handle, Mode::Read), rank as u32);
            (ranks.directory).set_owner(access.whole, &access.bounds, rank);
            ranks.record(&self.local, Act::Owner { rank }, &[access]);
        }
        Ok(())
    }

    /// Sets how much of other ranks' data each rank keeps, for the tasks from here on.
    #[track_caller]
    pub fn keep_received(&mut self, bytes: usize) {
        if let Some(ranks) = &mut self.ranks {
            ranks.record(&self.local, Act::Limit { bytes }, &[]);
            ranks.directory.cache_bytes = bytes;
        }
    }

    /// Fails the job, if the flow is distributed.
    pub fn fail_ranks(&mut self, cause: &dyn std::fmt::Display) {
        (self.ranks.as_ref()).inspect(|ranks| ranks.fail(&self.local, cause));
    }

    /// Records that the program does `what` to a valid handle, and submits what `plan` finds it takes.
    #[track_caller]
    pub(super) fn on_all_ranks(
        &mut self,
        what: &'static str,
        handle: Handle,
        mode: Mode,
        plan: impl FnOnce(&mut Directory, &BoxAccess) -> Result<(), Problem>,
    ) -> Result<(), Error> {
        let Some(ranks) = &mut self.ranks else {
            return Ok(());
        };
        let access = ranks.locate(&self.local, handle, mode);
        ranks.record(&self.local, Act::Other(what), std::slice::from_ref(&access));
        let planned = plan(&mut ranks.directory, &access);
        let done = ranks.carry_out(&mut self.local, planned, Line::caller());
        // The directory may now be ahead of the data.
        by_caller(done).inspect_err(|error| self.fail_ranks(error))
    }

    /// Checks that all ranks have come to the same wait.
    #[track_caller]
    pub(super) fn meet_ranks(&mut self, what: &'static str) -> Result<(), Error> {
        match &mut self.ranks {
            Some(ranks) => ranks.meet(&mut self.local, what),
            None => Ok(()),
        }
    }
}

impl Drop for Flow {
    /// Other ranks would wait in vain for one that leaves early.
    fn drop(&mut self) {
        if self.ranks.as_ref().is_some_and(|ranks| !ranks.has_ended) {
            self.fail_ranks(&"it left a distributed flow before its end");
        }
    }
}
