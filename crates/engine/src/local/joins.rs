//! Empty tasks that stand between many tasks and many others, which keeps the number of edges linear.
//!
//! A *join* is submitted in three cases:
//!
//! - A group of commuting accesses begins or ends.
//! - A block that many tasks use is cut. Each new block then inherits the join, and not all of them.
//! - Many tasks read a handle of many blocks. One join reads the blocks for them, and they follow it.
//!   Before anything else is done to those blocks, a second join follows them and becomes a reader of
//!   each. In between, such a *shared read* costs each task as much as one block.
//!
//! No join makes a task wait for one that it would not have waited for anyway.

use super::LocalFlow;
use super::options::Rare;
use crate::data::{Access, BlockId, Bounds, Handle, Mode};
use crate::error::Fault;
use crate::order::{Block, Division, Needs, Table};
use crate::origin::{Line, Origin};
use crate::sched::TaskRef;
use crate::task::Seq;

/// A handle of this many blocks is wide.
pub(super) const WIDE: usize = 128;
/// A wide handle is shared once it has been read this often with no write in between.
const READS_BEFORE_SHARING: u32 = 4;
/// Every write is compared with each of these.
const MOST_WIDE_READS: usize = 16;

#[derive(Default)]
pub(super) struct Joins {
    /// Whether the next access may need one. This is all that an ordinary submission looks at.
    pub(super) are_possible: bool,
    has_commuted: bool,
    wide_reads: Vec<WideRead>,
}

/// A wide handle that tasks have read since it was last written.
struct WideRead {
    handle: Handle,
    reads: u32,
    /// Unless it is read again, it is forgotten after as many more tasks as it has blocks.
    expires: Seq,
    /// Stands for all its blocks while the read is shared. The first join is its writer.
    shared: Option<Block>,
}

impl Joins {
    /// What a task that reads `handle` uses in place of its blocks, if the read is shared.
    pub(super) fn shared_block(&mut self, handle: Handle) -> Option<&mut Block> {
        let read = (self.wide_reads.iter_mut()).find(|read| read.handle == handle)?;
        read.shared.as_mut()
    }
}

impl LocalFlow {
    /// Handles for boxes within `parent`, given in the indices of the whole.
    pub(crate) fn parts(
        &mut self,
        parent: Handle,
        boxes: &[Bounds],
        location: Line,
    ) -> Result<Vec<Handle>, Fault> {
        let mut divisions = Vec::new();
        let cut = self.table.cut(parent, boxes, &mut divisions);
        for Division { from, new } in divisions {
            // The halves must not share a group's exclusion.
            if self.table.block(from).needs_join(false) {
                self.join_block(from, location);
            }
            if self.table.block(from).is_crowded(&self.needs) {
                self.submit_join(location, |join, table, needs| {
                    table.block(from).join_readers(join, needs);
                });
            }
            *self.table.block(new) = self.table.block(from).clone();
        }
        cut.and_then(|()| self.table.parts(parent, boxes))
    }

    /// Submits the joins that have to precede a task with these accesses.
    #[cold]
    pub(super) fn join_before(&mut self, accesses: &[Access], location: Line) {
        let is_plain_read = |access: &&Access| access.mode == Mode::Read && !access.commutes;
        for access in accesses.iter().filter(is_plain_read) {
            self.join_groups(access, location);
            self.count_read(access.handle, location);
        }
        // These come last, so that a task which writes what it reads meets itself in the blocks.
        for access in accesses.iter().filter(|access| !is_plain_read(access)) {
            self.end_shared_reads(access.handle, location);
            self.joins.has_commuted |= access.commutes && !self.runtime.settings.deterministic;
            self.join_groups(access, location);
        }
        let now = self.submitted;
        self.end_wide_reads(location, |read, _| read.expires < now);
        self.joins.are_possible = self.joins.has_commuted || !self.joins.wide_reads.is_empty();
    }

    /// Makes the blocks of `handle` list all their readers again.
    pub(crate) fn end_shared_reads(&mut self, handle: Handle, location: Line) {
        if !self.joins.wide_reads.is_empty() && self.table.is_whole(handle).is_ok() {
            self.end_wide_reads(location, |read, table| table.overlap(read.handle, handle));
        }
    }

    fn join_groups(&mut self, access: &Access, location: Line) {
        let mut joined = Vec::new();
        if self.joins.has_commuted
            && access.mode != Mode::Reduce
            && (access.commutes || self.joins.shared_block(access.handle).is_none())
            && let Ok(mut cover) = self.table.cover(access.handle)
            && !cover.empty
        {
            cover.for_each(|id, block| {
                joined.extend(block.needs_join(access.commutes).then_some(id))
            });
        }
        (joined.into_iter()).for_each(|block| self.join_block(block, location));
    }

    fn join_block(&mut self, block: BlockId, location: Line) {
        self.submit_join(location, |join, table, needs| {
            table.block(block).join(join, needs);
        });
    }

    /// Shares the read of a wide handle once it has proved frequent.
    fn count_read(&mut self, handle: Handle, location: Line) {
        let blocks = (self.table.cover(handle)).map_or(0, |cover| cover.block_count());
        if blocks < WIDE {
            return;
        }
        let reads = &mut self.joins.wide_reads;
        let mut read = match reads.iter().position(|read| read.handle == handle) {
            Some(index) => reads.remove(index),
            None => WideRead {
                handle,
                reads: 0,
                expires: 0,
                shared: None,
            },
        };
        read.reads = read.reads.saturating_add(1);
        read.expires = self.submitted + blocks as Seq;
        if read.reads == READS_BEFORE_SHARING {
            read.shared = self.share(handle, location);
        }
        self.joins.wide_reads.push(read);
        if self.joins.wide_reads.len() > MOST_WIDE_READS {
            let stalest = self.joins.wide_reads[0].handle;
            self.end_wide_reads(location, |read, _| read.handle == stalest);
        }
    }

    /// `None` if a part has no value, which each reader has to be told.
    fn share(&mut self, handle: Handle, location: Line) -> Option<Block> {
        let (mut has_gaps, mut shared) = (false, Block::default());
        (self.table.cover(handle).ok()?).for_each(|_, block| has_gaps |= block.unwritten);
        if has_gaps {
            return None;
        }
        self.submit_join(location, |join, table, needs| {
            let mut cover = table.cover(handle).expect("it was valid just now");
            cover.for_each(|_, block| block.access(join, Mode::Read, needs));
            shared.replace_value(Some(join));
        });
        Some(shared)
    }

    fn end_wide_reads(&mut self, location: Line, ends: impl Fn(&WideRead, &Table) -> bool) {
        while let Some(index) =
            (self.joins.wide_reads.iter()).position(|read| ends(read, &self.table))
        {
            let WideRead { handle, shared, .. } = self.joins.wide_reads.remove(index);
            let Some(shared) = shared else { continue };
            self.submit_join(location, |join, table, needs| {
                shared.predecessors(Mode::Write, needs);
                let mut cover = table.cover(handle).expect("a release ends its reads first");
                cover.for_each(|_, block| block.add_reader(join, needs));
            });
        }
    }

    /// `order` gives the join its place.
    fn submit_join(&mut self, location: Line, order: impl FnOnce(TaskRef, &mut Table, &mut Needs)) {
        let draft = self.draft(Origin::at("join", location), i32::MAX);
        order(draft.task(), &mut self.table, &mut self.needs);
        self.launch_special(draft, None, Rare::bookkeeping());
    }
}
