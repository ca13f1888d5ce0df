//! Using data on the submitting thread.

use std::collections::BTreeSet;

use super::{Goal, LocalFlow};
use crate::coherence::{CopyReporter, Purpose};
use crate::data::{Access, Handle, Mode};
use crate::error::{Error, by_caller};
use crate::order::Needs;
use crate::origin::Line;
use crate::task::Need;

impl LocalFlow {
    /// Waits for the tasks that an access in `mode` would follow, and brings the data to the host.
    #[track_caller]
    pub(crate) fn acquire(&mut self, handle: Handle, mode: Mode) -> Result<(), Error> {
        if self.joins.are_possible {
            self.join_before(&[Access::new(handle, mode)], Line::caller());
        }
        let mut cover = by_caller(self.table.cover(handle))?;
        let (writes, mut unwritten) = (mode != Mode::Read, false);
        let mut needs = Needs::new(self.arena.clone());
        if writes && !cover.writable {
            return by_caller(Err(self.table.read_only_fault(handle)));
        }
        if cover.empty {
            return Ok(());
        }
        cover.for_each(|_, block| {
            unwritten |= block.unwritten && mode != Mode::Write;
            block.predecessors(mode, &mut needs);
        });
        if unwritten {
            return by_caller(Err(self.table.unwritten_fault(handle)));
        }
        for earlier in &needs.tasks {
            self.wait_until(Goal::Task(earlier.task));
        }
        let values = (needs.tasks.iter()).filter(|earlier| earlier.need == Need::Value);
        let causes = values.filter_map(|earlier| self.arena.outcomes.cause_of(earlier.task.seq));
        self.report(causes.collect::<BTreeSet<_>>())?;
        if let Some(used) = self.table.use_of(handle, mode) {
            let claim = |reporter: CopyReporter<'_>| used.claim_on_host(reporter);
            by_caller(self.arena.with_copy_reporter(Purpose::Fetch, None, claim))?;
        }
        if writes {
            by_caller(self.table.cover(handle))?.for_each(|_, block| block.replace_value(None));
        }
        Ok(())
    }
}
